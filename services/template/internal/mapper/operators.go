package mapper

import (
	"fmt"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
)

type operator struct {
	// An operator that requires no named argument takes one mapper.
	required, optional []string
	// perItem is the argument that is evaluated for each of the items.
	perItem    string
	keepsItems bool
	apply      func(*evaluation, *Node) (value, error)
}

// bindingArguments hold names for an operator's other arguments.
var bindingArguments = []string{"context", "args"}

// operators are written as an object's only key. Adding one is a line here.
var operators = map[string]*operator{
	"MAP()":         {required: []string{"items", "converter"}, optional: []string{"context"}, perItem: "converter", apply: convertItems},
	"FILTER()":      {required: []string{"items"}, optional: []string{"condition", "context"}, perItem: "condition", keepsItems: true, apply: filterItems},
	"COALESCE()":    {required: []string{"items"}, optional: []string{"condition", "context"}, perItem: "condition", apply: firstItem},
	"SORT()":        {required: []string{"items"}, optional: []string{"key", "desc", "context"}, perItem: "key", keepsItems: true, apply: sortItems},
	"CONDITIONAL()": {required: []string{"condition"}, optional: []string{"on_pass", "on_fail", "context"}, apply: branch},
	"LOOKUP()":      {required: []string{"key", "mapping"}, optional: []string{"default"}, apply: lookUp},
	"CONCAT()":      {required: []string{"items"}, optional: []string{"separator"}, apply: concat},
	"EVAL()":        giving("expression"),
	"RENDER()":      giving("template"),
	"MERGE()":       calling("$MERGE"),
	"FLATTEN()":     calling("$FLATTEN"),
	"STRIP_HTML()":  calling("$STRIP_HTML"),
}

// A scalar is never entered, so it can be shared.
var null = &exactjson.Node{JSON: "null"}

func giving(argument string) *operator {
	return &operator{required: []string{argument}, optional: []string{"args"}, apply: func(e *evaluation, n *Node) (value, error) {
		return e.need(n.argument(argument))
	}}
}

func calling(function string) *operator {
	return &operator{apply: func(e *evaluation, n *Node) (value, error) { return e.call(function, n.Children[0]) }}
}

func concat(e *evaluation, n *Node) (value, error) {
	if separator := n.argument("separator"); separator != nil {
		return e.call("$CONCAT", n.argument("items"), separator)
	}
	return e.call("$CONCAT", n.argument("items"))
}

func (e *evaluation) call(function string, args ...*Node) (value, error) {
	values, err := evaluateAll(args, e.need)
	if err != nil {
		return nil, err
	}
	return e.Evaluator.Call(function, values...)
}

func branch(e *evaluation, n *Node) (value, error) {
	passed, err := e.test(n.argument("condition"))
	if err != nil || passed == expression.Unknown {
		return passed, err
	}
	taken := n.argument("on_fail")
	if expression.Truthy(passed) {
		taken = n.argument("on_pass")
	}
	if taken == nil {
		return null, nil
	}
	return e.need(taken)
}

func lookUp(e *evaluation, n *Node) (value, error) {
	key, err := e.need(n.argument("key"))
	if err != nil || key == expression.Unknown {
		return key, err
	}
	if err := e.Evaluator.Spend(len(key.JSON)); err != nil {
		return nil, err
	}
	if found := n.argument("mapping").member(exactjson.Text(key.JSON)); found != nil {
		return e.need(found)
	}
	if fallback := n.argument("default"); fallback != nil {
		return e.need(fallback)
	}
	return nil, fmt.Errorf("the mapping has no key %s; add it, or a default, which may be null", problem.Shorten(key.JSON, 40))
}
