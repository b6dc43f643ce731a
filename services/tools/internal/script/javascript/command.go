// Package javascript runs scripts in QuickJS, each in a new runtime that has no host API but
// a log. It does so in workers, because QuickJS cannot interrupt its own built-in functions:
// Array.prototype.indexOf.call({length: 2**50}, 1) would hold a goroutine for months.
package javascript

import (
	"context"
	"os"
	"os/exec"
	"runtime"

	"github.com/agentstep/agentstep/services/tools/internal/script/worker"
)

// workerName is the name under which this program, started again, is a worker.
const workerName = "agentstep-javascript-worker"

// Here and not in main, so that every program that hosts the service, tests too, can be its own worker.
func init() {
	if len(os.Args) == 1 && os.Args[0] == workerName {
		worker.Serve(answer)
	}
}

// Command is a worker.Command.
func Command(ctx context.Context) (cmd *exec.Cmd, err error) {
	self := "/proc/self/exe" // still this program after an upgrade replaces its file
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	cmd = exec.CommandContext(ctx, self)
	cmd.Args = []string{workerName}
	cmd.Env = []string{"TZ=UTC0", "GOMAXPROCS=2"}
	return cmd, nil
}
