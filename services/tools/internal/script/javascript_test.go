package script_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestJavaScriptValues(t *testing.T) {
	newBench(t, javascript).expect(t,
		example{code: "const rate = 5; return rate // shadows", args: `{"rate":3}`, output: "5"},
		example{code: "return [typeof input, input + 1n, JSON.stringify({input})]", input: "9007199254740993", output: `["bigint",9007199254740994,"{\"input\":9007199254740993}"]`},
		example{code: "return [input * 2, `${input}`]", input: "0.25000000000000000001", output: `[0.5,"0.25000000000000000001"]`},
		example{code: "return typeof input", input: "0.30000000000000004", output: `"number"`},
		example{code: `return JSON.parse('{"id": 9007199254740993}')`, output: `{"id":9007199254740993}`},
		example{code: "return {id: Number(input)}", input: "9007199254740993", error: `TypeError: the result at "id" is 9007199254740992, which may have been rounded`},
		example{code: `return {gone: undefined, a: [undefined, new Set([1]), new Map([["k", 2]]), new Date(0), "😀"[0]]}`, output: `{"a":[null,[1],{"k":2},"1970-01-01T00:00:00.000Z","�"]}`},
		example{code: "return {mean: 0 / 0}", error: `TypeError: the result at "mean" is NaN`},
		example{code: `return new Date("soon")`, error: "TypeError: the result is an invalid date"},
		example{code: "return (async () => 1)()", error: "TypeError: the result is a promise"},
		example{code: "return () => 1", error: "TypeError: the result is a function"},
		example{code: "const a = []; a.push(a); return a", error: "TypeError: the result is circular"},
		example{code: "return [typeof require, typeof fetch, typeof process, typeof std, typeof os, typeof appendToLog].filter(t => t != 'undefined')", output: "[]"},
	)
}

func TestJavaScriptErrors(t *testing.T) {
	b := newBench(t, javascript)
	b.expect(t,
		example{code: "function f() {\n  return input.a.b;\n}\nreturn f();", error: "line 2: TypeError: cannot read property 'b' of undefined"},
		example{code: "\n\nthrow new RangeError('too heavy')", error: "line 3: RangeError: too heavy"},
		example{code: "\n\nJSON.parse('{')", error: "line 3: SyntaxError"},
		example{code: "\nreturn missing", error: "line 2: ReferenceError"},
		example{code: "throw {code: 7}", error: `{"code":7}`},
		example{code: "throw ''", error: "the script threw an empty error"},
		example{code: "if (1) {\nreturn 1\n", error: "line 2: SyntaxError"},
		example{code: "import x from 'os'", error: "line 1: SyntaxError"},
	)
	assert.Contains(t, b.check(t, "}); for (;;); (function () {").GetError(), "SyntaxError")
}

func TestJavaScriptWithoutEnd(t *testing.T) {
	const late = "the script ran past its time limit of 200 ms"
	b := newBench(t, javascript)
	b.expect(t,
		example{code: "for (;;) try { for (;;); } catch {}", timeoutMs: 200, error: "line 1: " + late},
		example{code: "\n/^(a+)+$/.test('a'.repeat(60) + 'b')", timeoutMs: 200, error: "line 2: " + late},
		example{code: "Array.prototype.indexOf.call({length: 2 ** 50}, 1)", timeoutMs: 200, error: late},
		example{code: "return {toJSON() { for (;;); }}", timeoutMs: 200, error: "line 1: " + late},
		example{code: "const f = () => f() + 1; f()", error: "line 1: InternalError: stack overflow"},
		example{code: "JSON.parse('['.repeat(1e5))", error: "line 1: SyntaxError: stack overflow"},
		example{code: "let a = []; for (let i = 0; i < 1e5; i++) a = [a]; return a", error: "TypeError: the result is nested too deeply"},
		example{code: "let a = []; for (let i = 0; i < 200; i++) a = [a]; return a", error: "the result cannot be used: nested deeper"},
	)
	for _, code := range []string{"const a = [new ArrayBuffer(250 << 20)]; for (;;) a.push({})", "const a = []; for (;;) a.push(new ArrayBuffer(1 << 20))"} {
		assert.Contains(t, b.run(t, example{code: code}).GetError(), "memory limit of 256 MiB", code)
	}
	b.expect(t, example{code: "return 1", output: "1"})
}

func TestJavaScriptReads(t *testing.T) {
	newBench(t, javascript).expectReads(t, map[string]string{
		`return steps["Weigh crate"].structured.kilos + input?.tare?.["kg"]`: "input/tare/kg,steps/Weigh crate/structured/kilos",
		`return input.crates.map((c, i) => c.kilos * input.rate)`:            "input/crates,input/rate",
		`return (input.a.hasOwnProperty)("b")`:                               "input/a",
		`return input.a[input.key].b`:                                        "input/a,input/key",
		`return [input.a.b, input.a, input.ab[0].c]`:                         "input/a,input/ab",
		`return input.a["\x62"]`:                                             "input/a",
		"return `${input.a}` // the input, and steps":                        "input/a",
		`const {a} = input; return {steps}`:                                  "input,steps",
		`return {input: other.steps, [input.k]: /input/}`:                    "input/k",
		`for (const c of input.a) { let n = c; total += n } return total`:    "input/a",
		`function f(a = input.a) { return a } return f()`:                    "input/a",
		`return input.valueOf()`:                                             "input",
		`return eval("inp" + "ut")`:                                          "input,steps",
		`return \u0069nput`:                                                  "input,steps",
		`input.a.f = function () { return this.b }`:                          "input,steps",
		`class A { [input.k]() {} }`:                                         "input,steps", // the walk passes it by
		`return input_args.rate`:                                             "",
	})
	// No path is listed for these, so they must find nothing.
	newBench(t, javascript).expect(t, example{code: `return [globalThis.input, arguments[0], Function("return typeof steps")()]`, output: `[null,null,"undefined"]`})
}
