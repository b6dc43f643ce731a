//go:build !linux || !(amd64 || arm64)

package python

import (
	"context"
	"errors"
	"os/exec"
)

// Command is a worker.Command.
func Command(context.Context) (*exec.Cmd, error) {
	return nil, errors.New("their jail needs Linux on amd64 or arm64; use JavaScript, or run the tools service there")
}
