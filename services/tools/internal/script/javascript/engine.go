package javascript

import (
	"cmp"
	_ "embed"
	"errors"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"

	"modernc.org/quickjs"

	"github.com/agentstep/agentstep/services/tools/internal/script/worker"
)

// MemoryLimit bounds a script's heap, its data included.
const MemoryLimit = 256 << 20

//go:embed harness.js
var harnessSource string

// QuickJS gives all code one file name, so the harness is told apart by lines that no script reaches.
const harnessLine = worker.MaxCode + 3

var compiledHarness = sync.OnceValues(func() ([]byte, error) {
	vm, err := quickjs.NewVM()
	if err != nil {
		return nil, err
	}
	defer vm.Close()
	return vm.Compile(strings.Repeat("\n", harnessLine)+harnessSource, quickjs.EvalGlobal)
})

func answer(request worker.Request) worker.Reply {
	vm, err := quickjs.NewVM()
	if err != nil {
		return worker.Reply{Error: err.Error()}
	}
	defer vm.Close()
	vm.SetMemoryLimit(MemoryLimit)

	var reply worker.Reply
	var log strings.Builder
	compiled, err := compile(vm, request.Code)
	switch {
	case err != nil:
	case request.CheckOnly:
		reply.Reads = reads(request.Code)
	default:
		reply.Output, err = run(vm, compiled, request, &log)
	}
	if err != nil {
		reply = failure(err, request.Code)
	}
	reply.Log = log.String()
	return reply
}

// asDeclaration, like compile, adds no line before the code.
func asDeclaration(code string) string { return "function script() {" + code + "\n}" }

func compile(vm *quickjs.VM, code string) ([]byte, error) {
	// Code that closes one wrapper to get out of it does not fit the other.
	if _, err := vm.Compile(asDeclaration(code), quickjs.EvalGlobal); err != nil {
		return nil, err
	}
	// Parameters, unlike globals, can only be reached by name, which reads relies on.
	return vm.Compile("((input, steps) => function () {"+code+"\n})", quickjs.EvalGlobal)
}

func run(vm *quickjs.VM, compiled []byte, request worker.Request, log *strings.Builder) (string, error) {
	bytecode, err := compiledHarness()
	if err != nil {
		return "", err
	}
	err = errors.Join(
		vm.SetEvalTimeout(time.Duration(request.TimeoutMs)*time.Millisecond),
		vm.RegisterHostFunc("appendToLog", func(args []any) (any, error) {
			text, _ := args[0].(string)
			log.WriteString(text[:min(len(text), worker.MaxLog-log.Len())])
			return log.Len() < worker.MaxLog, nil
		}),
	)
	if err != nil {
		return "", err
	}
	harness, err := vm.EvalBytecodeValue(bytecode)
	if err != nil {
		return "", err
	}
	defer harness.Free()
	script, err := vm.EvalBytecodeValue(compiled)
	if err != nil {
		return "", err
	}
	defer script.Free()
	result, err := harness.Call(quickjs.UndefinedValue, script, request.Data)
	output, _ := result.(string)
	return output, err
}

var stackLine = regexp.MustCompile(`<eval>:(\d+)`)

func failure(err error, code string) worker.Reply {
	reply := worker.Reply{Error: cmp.Or(err.Error(), "the script threw an empty error")}
	thrown, ok := errors.AsType[*quickjs.Error](err)
	if !ok {
		return reply
	}
	switch reply.Error {
	case "InternalError: interrupted":
		reply.Exceeded = worker.Time
	case "InternalError: out of memory", "InternalError: out of memory in regexp execution",
		"null": // what QuickJS throws when it has no room for an error
		reply.Exceeded = worker.Memory
	}
	reply.Error = reply.Error[:min(len(reply.Error), worker.MaxLog)]
	for _, match := range stackLine.FindAllStringSubmatch(thrown.Stack, -1) {
		if line, _ := strconv.Atoi(match[1]); line < harnessLine {
			// What is left open is only noticed at the wrapper's end.
			reply.Line = min(line, 1+strings.Count(strings.TrimRight(code, "\n"), "\n"))
			break
		}
	}
	return reply
}
