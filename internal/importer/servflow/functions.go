package servflow

import (
	"fmt"
	"strings"
	"text/template/parse"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

type function struct {
	least, most int
	translate   func(t *translation, args []value) value
}

const many = 100

// functions has Go's own and ServFlow's. Adding one is a line here.
var functions = map[string]function{
	"param": {1, 1, reading(parameter)}, "urlparam": {1, 1, reading(parameter)}, "input": {1, 1, reading(anything)},
	"header": {1, 1, header}, "body": {1, 1, requestBody},

	"eq": {2, many, comparing("==")}, "ne": {2, 2, comparing("!=")},
	"lt": {2, 2, comparing("<")}, "le": {2, 2, comparing("<=")}, "gt": {2, 2, comparing(">")}, "ge": {2, 2, comparing(">=")},
	"and": {1, many, combining("and")}, "or": {1, many, combining("or")},
	"not":      {1, 1, func(_ *translation, args []value) value { return yesOrNo(native.Not(args[0].truth())) }},
	"empty":    {1, 3, func(t *translation, args []value) value { return yesOrNo(t.blank(args)) }},
	"notempty": {1, 3, func(t *translation, args []value) value { return yesOrNo(native.Not(t.blank(args))) }},

	"len":      {1, 1, calling("$LENGTH", native.Empty)},
	"tostring": {1, 1, calling("$TEXT", native.Empty)},
	"jsonraw":  {1, 1, calling("$STRINGIFY_JSON", native.Null)},
	"join":     {2, 2, calling("$CONCAT", native.List())},
	"jsonout":  {1, 1, escaping}, "escape": {1, 1, escaping}, "stringescape": {1, 1, escaping},
	"index": {1, many, index}, "pluck": {2, 2, pluck},
	"now": {0, 0, func(*translation, []value) value {
		return value{Expr: native.Call("$FORMAT_TIME", native.Call("$TIME"), native.Text("%Y-%m-%d %H:%M:%S"))}
	}},
}

func (t *translation) apply(part parse.Node, name string, args []value) value {
	switch f, known := functions[name]; {
	case name == "secret":
		return t.refuse(part, "a flow never holds a credential; put it in a connection, and call a tool of that")
	case !known:
		return t.refuse(part, fmt.Sprintf("the function %s has no equivalent", name))
	case len(args) < f.least || len(args) > f.most:
		return t.refuse(part, fmt.Sprintf("%s cannot take %d arguments", name, len(args)))
	default:
		result := f.translate(t, args)
		for _, arg := range args {
			result.loops = max(result.loops, arg.loops)
		}
		return result
	}
}

func yesOrNo(test native.Expr) value { return value{Expr: test, kind: boolean} }

// key returns the text of an argument that must be written out.
func (t *translation) key(arg value) string {
	if arg.Constant() == "" {
		t.at.Fail("a key must be written out here, and %.60s is computed", arg.String())
	}
	return exactjson.Text(arg.Constant())
}

func reading(as kind) func(*translation, []value) value {
	return func(t *translation, args []value) value {
		return value{Expr: native.Input.At(t.key(args[0])), kind: as}
	}
}

func header(t *translation, args []value) value {
	t.at.Note("a flow sees no request, so headers are read from input.headers, by their names in lower case")
	return value{Expr: native.Input.At("headers", strings.ToLower(t.key(args[0]))), kind: parameter}
}

func requestBody(t *translation, args []value) value {
	return value{Expr: native.Input.At(dottedPath(t.at, t.key(args[0]))...), kind: parameter}
}

func dottedPath(at *source.Node, path string) []string {
	if strings.ContainsAny(path, `#*?@|\[{$`) {
		at.Fail("the path %.60q has no equivalent: only keys and indexes between dots do", path)
	}
	return strings.FieldsFunc(path, func(r rune) bool { return r == '.' })
}

func comparing(operator string) func(*translation, []value) value {
	return func(_ *translation, args []value) value {
		var tests []native.Expr
		for _, other := range args[1:] {
			tests = append(tests, native.Join(operator, args[0].typed(native.Null), other.typed(native.Null)))
		}
		return yesOrNo(native.Join("or", tests...))
	}
}

func combining(operator string) func(*translation, []value) value {
	return func(_ *translation, args []value) value {
		result, operands := value{kind: boolean}, make([]native.Expr, len(args))
		for i, arg := range args {
			if operands[i] = arg.typed(native.Null); arg.kind != boolean {
				result.kind = anything
			}
		}
		if result.Expr = native.Join(operator, operands...); result.kind != boolean {
			result.Expr = native.First(result.Expr) // it may be null, which renders as nothing
		}
		return result
	}
}

func (t *translation) blank(args []value) native.Expr {
	if len(args) > 1 && t.readsFailure {
		t.at.Note("a failed check adds no message to .error")
	}
	return native.IsBlank(args[0].Expr)
}

func calling(function string, missing native.Expr) func(*translation, []value) value {
	return func(_ *translation, args []value) value {
		var operands []native.Expr
		for _, arg := range args {
			operands = append(operands, arg.typed(missing))
		}
		return value{Expr: native.Call(function, operands...)}
	}
}

// escaping has nothing to do outside JSON text, since data never becomes part of our syntax.
func escaping(t *translation, args []value) value {
	if !t.escapes {
		t.at.Note("left out: jsonout, escape and stringescape do nothing here, so the value is used as it is")
		return args[0]
	}
	return value{Expr: native.Call("$ESCAPE_JSON", args[0].Or(native.Empty))}
}

func index(t *translation, args []value) value {
	found, keys := args[0].Expr, args[1:]
	if args[0].kind == top {
		found, keys = t.named(t.key(keys[0])), keys[1:]
	}
	for _, key := range keys {
		if key.Constant() != "" {
			found = found.At(t.key(key))
		} else {
			found = found.Index(key.typed(native.Null))
		}
	}
	return value{Expr: found}
}

// pluck gives an object's member, or that of each object in a list that has it.
func pluck(t *translation, args []value) value {
	one, key := t.Variable("one"), t.key(args[1])
	member := native.Ref(one).At(key)
	having := native.Call("$FILTER", native.Call("$FLATTEN", native.List(args[0].Or(native.List()))), native.Lambda(one, native.Join("!=", member, native.Null)))
	return value{Expr: args[0].At(key).Or(native.Call("$MAP", having, native.Lambda(one, member)))}
}
