// Package script runs flows' scripts with no network, files or environment, and with nothing
// left over from another script. Whatever a script does, only that script fails.
package script

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/tools/internal/script/javascript"
	"github.com/agentstep/agentstep/services/tools/internal/script/python"
	"github.com/agentstep/agentstep/services/tools/internal/script/worker"
)

const (
	defaultTimeoutMs = 5000
	// keepIdle trades the memory of an unused worker against the time to start another.
	keepIdle = 30 * time.Second
)

// ErrClosed reports a script that Close stopped or turned away.
var ErrClosed = worker.ErrClosed

type language struct {
	name        string
	memoryLimit int
	pool        *worker.Pool
}

// Runner checks and runs scripts. It starts no process before the first one.
type Runner struct{ javascript, python language }

// NewRunner returns a Runner.
func NewRunner() *Runner {
	// A few even on one core, so that one script that loops does not hold up the rest.
	size := min(max(runtime.GOMAXPROCS(0), 4), 16)
	return &Runner{
		javascript: language{"JavaScript", javascript.MemoryLimit, worker.NewPool(javascript.Command, size, keepIdle)},
		python:     language{"Python", python.MemoryLimit, worker.NewPool(python.Command, size, keepIdle)},
	}
}

// Close stops every script and worker.
func (r *Runner) Close() {
	r.javascript.pool.Close()
	r.python.pool.Close()
}

// Check compiles a script and lists what it reads. It fails only with ctx or ErrClosed.
func (r *Runner) Check(ctx context.Context, request *toolsv1.CheckScriptRequest) (*toolsv1.CheckScriptResponse, error) {
	reply, err := r.ask(ctx, request.GetLanguage(), worker.Request{Code: request.GetCode(), CheckOnly: true, TimeoutMs: defaultTimeoutMs})
	if err != nil {
		return nil, err
	}
	return &toolsv1.CheckScriptResponse{Error: reply.Error, Reads: outermost(reply.Reads)}, nil
}

// Run runs a script. It fails only with ctx or ErrClosed.
func (r *Runner) Run(ctx context.Context, request *toolsv1.RunScriptRequest) (*toolsv1.RunScriptResponse, error) {
	reply, err := r.ask(ctx, request.GetLanguage(), worker.Request{
		Code:      request.GetCode(),
		TimeoutMs: int64(cmp.Or(request.GetTimeoutMs(), defaultTimeoutMs)),
		Data:      exactjson.Array([]string{cmp.Or(request.GetInput(), "{}"), cmp.Or(request.GetSteps(), "{}"), cmp.Or(request.GetArgs(), "{}")}),
	})
	if err != nil {
		return nil, err
	}
	response := &toolsv1.RunScriptResponse{Error: reply.Error, Log: clip(reply.Log)}
	if response.Error != "" {
		return response, nil
	}
	if len(reply.Output) > worker.MaxOutput {
		response.Error = fmt.Sprintf("the result is larger than the limit of %d MiB", worker.MaxOutput>>20)
	} else if response.Output, err = exactjson.Clean(reply.Output); err != nil {
		response.Error = clip("the result cannot be used: " + err.Error())
	}
	return response, nil
}

// ask returns a reply whose Error is worded for the script's author.
func (r *Runner) ask(ctx context.Context, named toolsv1.Language, request worker.Request) (worker.Reply, error) {
	if len(request.Code) > worker.MaxCode {
		return worker.Reply{Error: fmt.Sprintf("the script is longer than the limit of %d KiB", worker.MaxCode>>10)}, nil
	}
	chosen := r.javascript
	if named == toolsv1.Language_LANGUAGE_PYTHON {
		chosen = r.python
	}
	reply, err := chosen.pool.Ask(ctx, request)
	if cause, ok := errors.AsType[worker.StartError](err); ok {
		reply.Error, err = fmt.Sprintf("%s scripts cannot run here: %v", chosen.name, cause), nil
	}
	switch reply.Exceeded {
	case worker.Time:
		reply.Error = fmt.Sprintf("the script ran past its time limit of %d ms", request.TimeoutMs)
	case worker.Memory:
		reply.Error = fmt.Sprintf("the script ran past its memory limit of %d MiB", chosen.memoryLimit>>20)
	}
	if reply.Error != "" && reply.Line > 0 {
		reply.Error = fmt.Sprintf("line %d: %s", reply.Line, reply.Error)
	}
	reply.Error = clip(reply.Error)
	return reply, err
}

func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), worker.MaxLog)], "") }

// outermost sorts paths and drops those that lie inside another.
func outermost(paths [][]string) (reads []*commonv1.Read) {
	slices.SortFunc(paths, slices.Compare)
	var last []string
	for _, path := range paths {
		if last == nil || len(path) < len(last) || !slices.Equal(path[:len(last)], last) {
			reads, last = append(reads, &commonv1.Read{Keys: path}), path
		}
	}
	return reads
}
