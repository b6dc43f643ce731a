package mapper

import (
	"errors"
	"strings"

	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

// Evaluate gives a mapper's value, or else the expressions that had none. All three arguments are
// clean JSON, and the data may be "" for an empty object.
func Evaluate(mapper, input, steps string, absent ...string) (result string, unresolved []string, err error) {
	e := &evaluation{language.NewRenderer(input, steps, "", absent...)}
	parsed := Parse(mapper, e.Awkward)
	if parsed.Faults != nil {
		return "", nil, parsed.Faults[0]
	}
	switch root, err := e.need(parsed.Root); {
	case err != nil:
		return "", nil, err
	case e.Unresolved != nil:
		return "", e.Unresolved, nil
	case len(root.JSON) > limits.Value:
		return "", nil, expression.ErrTooMuch
	default:
		return root.JSON, nil, nil
	}
}

type value = expression.Value

// evaluation goes on past what is unresolved, with expression.Unknown in its place, so as to
// list the rest too.
type evaluation struct{ *language.Renderer }

// need evaluates something that must have a value.
func (e *evaluation) need(n *Node) (value, error) {
	v, err := e.try(n)
	if err != nil || !expression.Missing(v) {
		return v, err
	}
	return expression.Unknown, e.miss(n)
}

// miss lists an expression. Any other node has listed what it lacked.
func (e *evaluation) miss(n *Node) error {
	if n.Kind == Expression {
		e.List(strings.TrimSpace(n.Text))
	}
	return at(n, e.Evaluator.Spend(len(n.Text)))
}

// test evaluates a condition to true, false or expression.Unknown.
func (e *evaluation) test(n *Node) (value, error) {
	v, err := e.try(n)
	if err == nil && expression.Undecided(v) {
		return expression.Unknown, e.miss(n)
	}
	return expression.Bool(expression.Truthy(v)), err
}

// try evaluates a node, and leaves it to the caller whether an expression may lack a value.
func (e *evaluation) try(n *Node) (v value, err error) {
	switch n.Kind {
	case Literal:
		v, err = n.source, e.Evaluator.Spend(0)
	case Expression:
		v, err = e.Evaluator.Evaluate(n.Expression)
	case Template:
		v, err = e.Apart(n.Template)
	case Operator:
		v, err = e.operate(n)
	default:
		v, err = e.build(n)
	}
	return v, at(n, err)
}

// at gives an error a place, unless it has a closer one.
func at(n *Node, err error) error {
	if _, placed := errors.AsType[*Fault](err); err == nil || placed {
		return err
	}
	if n.Kind == Operator {
		n = n.Children[0]
		err = withoutOffset(err)
	}
	return &Fault{n, err}
}

// withoutOffset is for a function that an operator has called, which stands in no text.
func withoutOffset(err error) error {
	if inText, ok := errors.AsType[*expression.Error](err); ok {
		return errors.New(inText.Message)
	}
	return err
}

func (e *evaluation) build(n *Node) (value, error) {
	values, err := evaluateAll(n.Children, e.need)
	switch {
	case err != nil:
		return nil, err
	case n.Kind == List:
		return e.Evaluator.List(values)
	default:
		return e.Evaluator.Object(n.source.Keys(), values)
	}
}

func evaluateAll(nodes []*Node, evaluate func(*Node) (value, error)) (values []value, err error) {
	values = make([]value, len(nodes))
	for i, n := range nodes {
		if values[i], err = evaluate(n); err != nil {
			return nil, err
		}
	}
	return values, nil
}

func (e *evaluation) operate(n *Node) (value, error) {
	bindings := n.Call().Bindings
	values, err := evaluateAll(bindings, e.try)
	if err != nil {
		return nil, err
	}
	unbind := make([]func(), len(bindings))
	for i, binding := range bindings {
		unbind[i] = e.Bound.Bind(binding.Key, values[i])
	}
	result, err := n.operator.apply(e, n)
	for _, undo := range unbind {
		undo()
	}
	return result, err
}
