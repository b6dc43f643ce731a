package mapper

import (
	"errors"
	"slices"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

// Kind is what a Node does.
type Kind uint8

// The kinds of Node.
const (
	Literal Kind = iota
	Expression
	Template // of RENDER()
	List
	Object
	Operator // its one child has its name for a key, and holds its arguments
)

// Node is one JSON value of a mapper.
type Node struct {
	Kind Kind
	// Key is its key or index in its parent.
	Key      string
	Children []*Node
	// Text is the source of its Expression or Template.
	Text       string
	Expression *expression.Node
	Template   *language.Template

	parent   *Node
	source   *exactjson.Node
	operator *operator
}

// Path is its place in the mapper.
func (n *Node) Path() problem.Path {
	var location []string
	for ; n.parent != nil; n = n.parent {
		location = append(location, n.Key)
	}
	slices.Reverse(location)
	return problem.PathIn(n.source, location)
}

// Noun says what its Text is.
func (n *Node) Noun() string {
	if n.Key == "template" && n.parent.parent != nil && n.parent.parent.Kind == Operator && n.parent.Key == "RENDER()" {
		return "template"
	}
	return "expression"
}

func (n *Node) member(key string) *Node {
	if child, position := n.source.Child(key); child != nil && position < len(n.Children) {
		return n.Children[position]
	}
	return nil
}

func (n *Node) argument(name string) *Node { return n.Children[0].member(name) }

// Call is the parts of an operator, by when they are evaluated.
type Call struct {
	// Bindings come first. The rest can read each by its key.
	Bindings []*Node
	// Items may be nil, and so may PerItem, which can read ItemName and LoopName.
	Items, PerItem *Node
	Others         []*Node
	// KeepsItems says that the result is a list of some of the items.
	KeepsItems bool
}

// Call takes an Operator apart.
func (n *Node) Call() Call {
	if n.operator.required == nil {
		return Call{Others: n.Children}
	}
	call := Call{KeepsItems: n.operator.keepsItems}
	for _, arguments := range n.Children {
		for _, argument := range arguments.Children {
			switch {
			case slices.Contains(bindingArguments, argument.Key):
				call.Bindings = argument.Children
			case argument.Key == "items":
				call.Items = argument
			case argument.Key == n.operator.perItem:
				call.PerItem = argument
			default:
				call.Others = append(call.Others, argument)
			}
		}
	}
	return call
}

// Fault is an error at a place in a mapper.
type Fault struct {
	Node *Node
	Err  error
}

func (f *Fault) Error() string {
	message := f.Err.Error()
	if inText, ok := errors.AsType[*expression.Error](f.Err); ok {
		message = language.Locate(f.Node.Noun(), f.Node.Text, inText.Offset, message)
	}
	if path := f.Node.Path(); path != "" {
		return problem.Shorten(string(path), 200) + ": " + message
	}
	return message
}

func (f *Fault) Unwrap() error { return f.Err }
