package expression

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

// Value is JSON, or nil where a path leads nowhere.
type Value = *exactjson.Node

// Scalars are never entered, so these can be shared.
var (
	yes, no = &exactjson.Node{JSON: "true"}, &exactjson.Node{JSON: "false"}

	// Unknown is what an operation gives when it needs a value that is missing. Unlike a
	// missing value it is not false, so that a typo cannot quietly pick a branch.
	Unknown = &exactjson.Node{}
	// stray is what an operator gives for a bare name that means nothing, as in a key such as
	// Price/unit. Not even a default covers it.
	stray = &exactjson.Node{}
)

// Bool returns true or false.
func Bool(truth bool) Value {
	if truth {
		return yes
	}
	return no
}

// Int returns a number.
func Int(n int) Value { return &exactjson.Node{JSON: strconv.Itoa(n)} }

// String returns a text.
func String(text string) Value { return &exactjson.Node{JSON: exactjson.Quote(text)} }

// Missing reports that there is no value, not even null.
func Missing(v Value) bool { return v == nil || v == Unknown || v == stray }

// Undecided reports a missing value that cannot count as false.
func Undecided(v Value) bool { return v != nil && Missing(v) }

// Truthy is false for a missing value, null, false, 0, "", [] and {}.
func Truthy(v Value) bool {
	if Missing(v) {
		return false
	}
	switch v.JSON {
	case "null", "false", `""`, "[]", "{}":
		return false
	}
	return exactjson.TypeOf(v.JSON) != "number" || exactjson.Identity(v.JSON) != "0"
}

// Scope gives names their values.
type Scope interface {
	// Lookup returns nil for a name that it lacks. key is what will be read from the value, or "".
	Lookup(name, key string) Value
	// Optional reports whether a name without a value still means something, such as a field
	// that only some items have.
	Optional(name string) bool
}

// Evaluator evaluates expressions, within one limit on their work together.
type Evaluator struct {
	Scope Scope
	items Bindings[Value] // of the lambdas under way
	work  int
}

// ErrTooMuch reports work past the limit.
var ErrTooMuch = fmt.Errorf("it takes more than the limit of %d million operations, or builds a value over %d MiB", limits.Operations/1_000_000, limits.Value>>20)

// Spend counts one operation, and more for the bytes that it goes through.
func (e *Evaluator) Spend(bytes int) error {
	if e.work += 1 + bytes/8; e.work > limits.Operations {
		return ErrTooMuch
	}
	return nil
}

// Evaluate returns an expression's value. A fault is an *Error or ErrTooMuch.
func (e *Evaluator) Evaluate(n *Node) (Value, error) {
	if err := e.Spend(0); err != nil {
		return nil, err
	}
	switch {
	case n.Kind == Literal:
		return &exactjson.Node{JSON: n.Text}, nil
	case n.Kind == Name:
		return e.lookup(n.Text, ""), nil
	case n.Kind == Member:
		return e.member(n.Args[0], n.Text)
	case n.Kind == Index:
		key, err := e.Evaluate(n.Args[1])
		if err != nil || Missing(key) {
			return Unknown, err
		} else if err := e.Spend(len(key.JSON)); err != nil {
			return nil, err
		}
		return e.member(n.Args[0], exactjson.Text(key.JSON))
	case n.Kind == Operator && len(n.Args) == 2 && n.Text != "??" && e.isStray(n.Args[1]):
		return stray, nil
	case n.Kind == Operator && slices.Contains([]string{"??", "&&", "||", "?", "!"}, n.Text):
		return e.choose(n)
	case n.Kind == Call && functions[n.Text].takesLambda():
		return e.iterate(n)
	default:
		return e.compute(n)
	}
}

func (e *Evaluator) lookup(name, key string) Value {
	if item, bound := e.items[name]; bound {
		return item
	}
	return e.Scope.Lookup(name, key)
}

func (e *Evaluator) isStray(n *Node) bool {
	return n.Kind == Name && !e.Scope.Optional(n.Text) && e.lookup(n.Text, "") == nil
}

func (e *Evaluator) member(of *Node, key string) (parent Value, err error) {
	if of.Kind == Name {
		parent = e.lookup(of.Text, key)
	} else if parent, err = e.Evaluate(of); err != nil {
		return nil, err
	}
	if Missing(parent) {
		return parent, nil
	}
	switch isList := exactjson.IsArray(parent.JSON); {
	case key == "length" && isList:
		return Int(parent.Len()), nil
	case key == "length" && exactjson.IsString(parent.JSON):
		return Int(utf8.RuneCountInString(exactjson.Text(parent.JSON))), e.Spend(len(parent.JSON))
	case isList && strings.HasPrefix(key, "-"):
		if fromEnd, err := strconv.Atoi(key); err == nil {
			key = strconv.Itoa(parent.Len() + fromEnd)
		}
	}
	return parent.At(key), e.Spend(len(key))
}

// choose evaluates only the operands that matter.
func (e *Evaluator) choose(n *Node) (Value, error) {
	first, err := e.Evaluate(n.Args[0])
	switch {
	case err != nil:
		return nil, err
	case first == stray:
		return stray, nil
	case n.Text == "??" && (Missing(first) || first.JSON == "null"):
		return e.Evaluate(n.Args[1])
	case n.Text == "??" || first == Unknown:
		return first, nil
	case n.Text == "!":
		return Bool(!Truthy(first)), nil
	case n.Text == "?" && !Truthy(first):
		return e.Evaluate(n.Args[2])
	case n.Text == "?" || Truthy(first) == (n.Text == "&&"):
		return e.Evaluate(n.Args[1])
	default:
		return first, nil
	}
}

// compute evaluates every operand, and makes a new value of them.
func (e *Evaluator) compute(n *Node) (Value, error) {
	values := make([]Value, len(n.Args))
	for i, arg := range n.Args {
		var err error
		if values[i], err = e.Evaluate(arg); err != nil || values[i] == stray {
			return values[i], err
		}
	}
	return e.apply(n, values)
}

// Call applies a function that takes no lambda.
func (e *Evaluator) Call(name string, args ...Value) (Value, error) {
	return e.apply(&Node{Kind: Call, Text: name}, args)
}

func (e *Evaluator) apply(n *Node, values []Value) (Value, error) {
	if quick := shortcut(n, values); quick != nil {
		return quick, nil
	}
	args, size := make([]string, len(values)), 0
	for i, value := range values {
		if Missing(value) {
			return Unknown, nil
		}
		args[i], size = value.JSON, size+len(value.JSON)
	}
	if size > limits.Value || e.Spend(size) != nil {
		return nil, ErrTooMuch
	}
	var result string
	var err error
	switch n.Kind {
	case List:
		result, err = exactjson.Clean(exactjson.Array(args))
	case Object:
		var object exactjson.Object
		for pair := range slices.Chunk(args, 2) {
			object.Add(exactjson.Text(pair[0]), pair[1])
		}
		result, err = exactjson.Clean(object.String())
	case Call:
		result, err = functions[n.Text].apply(args)
	default:
		result, err = operate(n.Text, args[0], args[1])
	}
	if errors.Is(err, ErrTooMuch) || len(result) > limits.Value || e.Spend(len(result)) != nil {
		return nil, ErrTooMuch
	} else if err != nil {
		return nil, Errorf(n.Start, "%v", err)
	}
	return &exactjson.Node{JSON: result}, nil
}

// shortcut answers what needs no pass over its operands, which in a loop would add up.
func shortcut(n *Node, values []Value) Value {
	isNull := func(v Value) bool { return v != nil && v.JSON == "null" }
	switch {
	case slices.Contains(values, Unknown):
	case n.Kind == Operator && (n.Text == "==" || n.Text == "!=") && slices.ContainsFunc(values, isNull):
		return Bool(!slices.ContainsFunc(values, func(v Value) bool { return v != nil && !isNull(v) }) == (n.Text == "=="))
	case n.Kind == Call && n.Text == "$LENGTH" && values[0].Len() > 0:
		return Int(values[0].Len())
	}
	return nil
}
