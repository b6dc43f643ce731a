//go:build amd64 || arm64

package python

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"

	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/services/tools/internal/script/worker"
)

//go:embed runner/*.py
var runner embed.FS

// modules are the runner's, each after those that it imports.
var modules = []string{"settings", "jail", "program", "reads", "values", "answer", "serve"}

// boot loads the runner from the environment, so that nothing is written to disk.
const boot = `# agentstep-python-worker
import json, os, sys
try:
    for name, source in json.loads(os.environ["MODULES"]):
        module = sys.modules[name] = type(sys)(name)
        exec(compile(source, name, "exec"), vars(module))
    module.main()
except Exception as error:
    sys.exit(str(error))`

// Command is a worker.Command.
func Command(ctx context.Context) (*exec.Cmd, error) {
	interpreter, err := locate(ctx)
	if err != nil {
		return nil, err
	}
	filter, err := syscallFilter()
	if err != nil {
		return nil, err
	}
	var sources [][2]string
	for _, name := range modules {
		source, err := runner.ReadFile("runner/" + name + ".py")
		if err != nil {
			return nil, err
		}
		sources = append(sources, [2]string{name, string(source)})
	}
	encoded, err := json.Marshal(sources)
	cmd := exec.CommandContext(ctx, interpreter, "-I", "-S", "-B", "-X", "utf8", "-c", boot) //nolint:gosec // the host's python3
	cmd.Dir = "/"
	cmd.Env = []string{
		"TZ=UTC0",
		"MODULES=" + string(encoded),
		fmt.Sprintf("SYSCALL_FILTER=%x", filter),
		fmt.Sprint("MAX_MEMORY=", MemoryLimit),
		fmt.Sprint("MAX_DEPTH=", limits.Depth),
		fmt.Sprint("MAX_LOG=", worker.MaxLog),
		fmt.Sprint("MAX_OUTPUT=", worker.MaxOutput),
		fmt.Sprint("MAX_REPLY=", worker.MaxReply),
	}
	return cmd, err
}

// locate finds the interpreter itself: python3 is often a shim that needs the environment.
func locate(ctx context.Context) (string, error) {
	const ask = `import sys; sys.stdout.write(sys.executable if sys.version_info >= (3, 9) else "")`
	path, err := exec.CommandContext(ctx, "python3", "-I", "-S", "-c", ask).Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return "", errors.New("python3 is not on the PATH; install Python 3.9 or later")
	case err != nil:
		return "", fmt.Errorf("python3 does not start: %w", err)
	case len(path) == 0:
		return "", errors.New("python3 is too old; install Python 3.9 or later")
	}
	return string(path), nil
}
