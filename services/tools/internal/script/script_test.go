package script_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/services/tools/internal/script"
)

const (
	javascript = toolsv1.Language_LANGUAGE_JAVASCRIPT
	python     = toolsv1.Language_LANGUAGE_PYTHON
)

// bench is a runner, with one language chosen.
type bench struct {
	*script.Runner
	language toolsv1.Language
}

func newBench(t testing.TB, language toolsv1.Language) bench {
	if language == python && runtime.GOOS != "linux" {
		t.Skip("Python is only jailed on Linux")
	}
	runner := script.NewRunner()
	t.Cleanup(runner.Close)
	return bench{runner, language}
}

func inBothLanguages(t *testing.T, test func(*testing.T, bench)) {
	t.Run("JavaScript", func(t *testing.T) { test(t, newBench(t, javascript)) })
	t.Run("Python", func(t *testing.T) { test(t, newBench(t, python)) })
}

func (b bench) either(inJavaScript, inPython string) string {
	if b.language == python {
		return inPython
	}
	return inJavaScript
}

// example is a script with its output, or else with the start of its error.
type example struct {
	code, input, args string
	timeoutMs         int32
	output, error     string
}

func (b bench) run(t testing.TB, e example) *toolsv1.RunScriptResponse {
	t.Helper()
	if e.timeoutMs == 0 {
		e.timeoutMs = 60_000
	}
	response, err := b.Run(t.Context(), &toolsv1.RunScriptRequest{
		Language: b.language, Code: e.code, Input: e.input, Args: e.args, TimeoutMs: e.timeoutMs,
		Steps: `{"Weigh crate":{"structured":{"kilos":12}}}`,
	})
	require.NoError(t, err)
	return response
}

func (b bench) expect(t *testing.T, examples ...example) {
	t.Helper()
	for _, e := range examples {
		response := b.run(t, e)
		assert.Equal(t, e.output, response.GetOutput(), "%.200s\n%s", e.code, response.GetError())
		assert.True(t, strings.HasPrefix(response.GetError(), e.error), "%.200s\n%s", e.code, response.GetError())
	}
}

func (b bench) check(t *testing.T, code string) *toolsv1.CheckScriptResponse {
	t.Helper()
	response, err := b.Check(t.Context(), &toolsv1.CheckScriptRequest{Language: b.language, Code: code})
	require.NoError(t, err)
	return response
}

// expectReads takes paths with slashes between keys and commas between paths.
func (b bench) expectReads(t *testing.T, byCode map[string]string) {
	for code, want := range byCode {
		response := b.check(t, code)
		var paths []string
		for _, read := range response.GetReads() {
			paths = append(paths, strings.Join(read.GetKeys(), "/"))
		}
		assert.Empty(t, response.GetError(), code)
		assert.Equal(t, want, strings.Join(paths, ","), code)
	}
}

func TestDataPassesThrough(t *testing.T) {
	const data = `{"z":[9007199254740993,-123456789012345678901234567890,0.1234567890123456789012,1e999,1e-999,1.5e18,2.5],"a":"ü😀\n\u0000","__proto__":null}`
	inBothLanguages(t, func(t *testing.T, b bench) {
		b.expect(t,
			example{code: "return input", input: data, output: data},
			example{code: `return input["z"][2]`, input: data, output: "0.1234567890123456789012"},
			example{code: "return input", input: "9007199254740993", output: "9007199254740993"},
			example{code: "return input", input: "1250.10", output: b.either("1250.1", "1250.10")},
			example{code: "return [input, input_args]", output: "[{},{}]"},
			example{code: `return [steps["Weigh crate"]["structured"]["kilos"] * rate, input_args["a b"], input]`,
				args: `{"rate":3,"a b":1,"input":2,"class":3,"JSON":4,"Object":5,"undefined":6,"__builtins__":7}`, output: "[36,1,{}]"},
			example{code: "", output: "null"},
		)
	})
}

func TestSizeLimits(t *testing.T) {
	inBothLanguages(t, func(t *testing.T, b bench) {
		b.expect(t,
			example{code: b.either(`return "x".repeat(17 << 20)`, `"x" * (17 << 20)`), error: "the result is larger than the limit of 16 MiB"},
			example{code: b.either(`return 10n ** 2000n`, `10 ** 2000`), error: "the result cannot be used: the number"},
			example{code: strings.Repeat(" ", 300<<10), error: "the script is longer than the limit of 256 KiB"},
		)
		output := b.run(t, example{code: b.either(`return "x".repeat((16 << 20) - 2)`, `"x" * ((16 << 20) - 2)`)}).GetOutput()
		assert.Zero(t, 16<<20-len(output), "a result at the limit is whole")

		response := b.run(t, example{timeoutMs: 3000, code: b.either(`console.log("a", 1); for (;;) console.log("é".repeat(999))`, "print('a', 1)\nwhile True: print('é' * 999)")})
		assert.Contains(t, response.GetError(), "time limit of 3000 ms")
		assert.Regexp(t, "^a 1\n[é\n]+$", response.GetLog())
		assert.InDelta(t, 16<<10, len(response.GetLog()), 1)
	})
}

func TestNothingIsCarriedOver(t *testing.T) {
	inBothLanguages(t, func(t *testing.T, b bench) {
		code := b.either(`Math.seen = (Math.seen ?? 0) + 1; return Math.seen`, "import math\nmath.seen = getattr(math, 'seen', 0) + 1\nmath.seen")
		b.expect(t, example{code: code, output: "1"}, example{code: code, output: "1"})
		random := example{code: b.either("return Math.random()", "import random\nrandom.random()")}
		first := b.run(t, random).GetOutput()
		assert.NotEqual(t, first, b.run(t, random).GetOutput())
	})
}

func TestCheckingDoesNotRun(t *testing.T) {
	inBothLanguages(t, func(t *testing.T, b bench) {
		assert.Empty(t, b.check(t, b.either("for (;;);", "while True: pass")).GetError())
		assert.Regexp(t, "^line 2: SyntaxError", b.check(t, "a = 1\nb = = 2\nc = 3").GetError())
		assert.NotEmpty(t, b.check(t, strings.Repeat("(", 100_000)).GetError())
	})
}

func TestManyAtOnce(t *testing.T) {
	inBothLanguages(t, func(t *testing.T, b bench) {
		var group sync.WaitGroup
		for i := range 100 {
			group.Go(func() { b.expect(t, example{code: "return input", input: fmt.Sprint(i), output: fmt.Sprint(i)}) })
		}
		group.Wait()
	})
}

func TestCancellingAndClosing(t *testing.T) {
	inBothLanguages(t, func(t *testing.T, b bench) {
		endless := &toolsv1.RunScriptRequest{Language: b.language, Code: b.either("for (;;);", "while True: pass"), TimeoutMs: 60_000}
		healthy := example{code: "return 1", output: "1"}
		began := time.Now()

		b.expect(t, healthy)
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		_, err := b.Run(ctx, endless)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		b.expect(t, healthy)
		time.AfterFunc(100*time.Millisecond, b.Close)
		_, err = b.Run(t.Context(), endless)
		require.ErrorIs(t, err, script.ErrClosed)
		assert.Less(t, time.Since(began), 30*time.Second)
	})
}

func BenchmarkSmallScript(b *testing.B) {
	for name, language := range map[string]toolsv1.Language{"JavaScript": javascript, "Python": python} {
		b.Run(name, func(b *testing.B) {
			runner := newBench(b, language)
			small := example{
				code:  runner.either(`return {kilos: input.crates.reduce((sum, c) => sum + c.kilos, 0)}`, `{"kilos": sum(c["kilos"] for c in input["crates"])}`),
				input: `{"crates":[{"kilos":4},{"kilos":7.5},{"kilos":1}]}`,
			}
			runner.run(b, small)
			for b.Loop() {
				require.Equal(b, `{"kilos":12.5}`, runner.run(b, small).GetOutput())
			}
		})
	}
}
