package servflow

import (
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

const (
	// longestExpression stops variables, which are written out at each use, from doubling the output.
	longestExpression = 8 << 10
	// mostTags bounds the stack of Go's parser, which takes blocks at any depth.
	mostTags = 10_000
)

// value is what a part of a Go template gives.
type value struct {
	native.Expr
	kind kind
	// loops is how many were open where it was read, if it holds only in the innermost of those.
	loops int
}

type kind uint8

const (
	anything kind = iota
	// top is the data itself, whose keys are the actions.
	top
	boolean
	// parameter is text in ServFlow, and may be any JSON in our input.
	parameter
)

type translation struct {
	*config
	native.Template
	at *source.Node
	// escapes says that the text is JSON, so that jsonout and escape have work to do.
	escapes   bool
	dot       value
	variables map[string]value
	loops     int
	depth     int
	// hidden has what the declarations so far have replaced.
	hidden []binding
	failed bool
}

// asValue reads templates whose result is used as it is.
func (c *config) asValue() native.Reader {
	return func(n *source.Node) *native.Template { return c.template(n, false) }
}

// asJSONText reads templates that spell out a body.
func (c *config) asJSONText() native.Reader {
	return func(n *source.Node) *native.Template { return c.template(n, true) }
}

func (c *config) template(n *source.Node, escapes bool) *native.Template {
	t, root := c.parse(n, n.Text())
	t.escapes = escapes
	if action := lone(root); action != nil {
		t.Insert(t.pipeline(action.Pipe).typed(native.Empty))
	} else {
		t.list(root)
	}
	return &t.Template
}

// test translates a conditional's expression, which holds if it renders as true.
func (c *config) test(n *source.Node) native.Expr {
	t, root := c.parse(n, strings.TrimSpace(n.Text()))
	if action := lone(root); action == nil {
		t.list(root)
	} else if found := t.pipeline(action.Pipe); found.kind == boolean {
		return found.Expr
	} else {
		t.Insert(found.Or(native.Empty))
	}
	return native.Join("==", native.Call("$TRIM", native.Call("$TEXT", t.Expr(n))), native.Text("true"))
}

func lone(root *parse.ListNode) *parse.ActionNode {
	if root != nil && len(root.Nodes) == 1 {
		if action, isAction := root.Nodes[0].(*parse.ActionNode); isAction && action.Pipe.Decl == nil {
			return action
		}
	}
	return nil
}

func (c *config) parse(n *source.Node, text string) (*translation, *parse.ListNode) {
	t := &translation{config: c, at: n, dot: value{kind: top}, variables: map[string]value{"$": {kind: top}}}
	t.KeepLines = true
	if strings.Count(text, "{{") > mostTags {
		n.Fail("the template has more than the limit of %d tags", mostTags)
		return t, nil
	}
	tree, trees := parse.New("template"), map[string]*parse.Tree{}
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		n.Fail("not a valid Go template: line %s", strings.TrimPrefix(err.Error(), "template: template:"))
		return t, nil
	}
	if len(trees) > 1 || trees["template"] != tree {
		n.Fail("define and block have no equivalent")
	}
	return t, tree.Root
}

func (t *translation) refuse(part parse.Node, why string) value {
	if !t.failed {
		t.at.Fail("%s: %s", problem.Shorten(part.String(), 80), why)
	}
	t.failed = true
	return value{Expr: native.Null}
}

// typed returns it with the type that it has in ServFlow, or missing if it is missing.
func (v value) typed(missing native.Expr) native.Expr {
	if v.kind == parameter {
		return native.Call("$TEXT", v.Or(native.Empty))
	}
	return v.Or(missing)
}

func (t *translation) list(list *parse.ListNode) {
	if list == nil {
		return
	}
	for _, part := range list.Nodes {
		switch part := part.(type) {
		case *parse.TextNode:
			t.Write(string(part.Text))
		case *parse.ActionNode:
			if found := t.pipeline(part.Pipe); part.Pipe.Decl == nil {
				t.Insert(found.Or(native.Empty))
			} else {
				t.declare(part.Pipe, found)
			}
		case *parse.IfNode:
			t.block(&part.BranchNode)
		case *parse.WithNode:
			t.block(&part.BranchNode)
		case *parse.RangeNode:
			t.block(&part.BranchNode)
		default:
			t.refuse(part, "this has no equivalent")
		}
	}
}

// declare gives a pipeline's variables values, from the last.
func (t *translation) declare(pipe *parse.PipeNode, values ...value) {
	if pipe.IsAssign {
		t.refuse(pipe, "a variable cannot be changed here")
	}
	for i, variable := range pipe.Decl {
		name := variable.Ident[0]
		t.hidden = append(t.hidden, binding{name, t.variables[name]})
		t.variables[name] = values[min(len(pipe.Decl)-1-i, len(values)-1)]
	}
}

type binding struct {
	name  string
	value value
}

func (t *translation) block(branch *parse.BranchNode) {
	if t.depth++; t.depth > limits.Depth {
		t.at.Fail("its blocks are %v", exactjson.ErrTooDeep)
		return
	}
	dot, loops, declared, word := t.dot, t.loops, len(t.hidden), "if"
	subject := t.pipeline(branch.Pipe)
	switch branch.NodeType {
	case parse.NodeRange:
		word, t.loops = "each", loops+1
		item := t.Variable("item" + strconv.Itoa(t.loops))
		t.Block("#each", subject.Or(native.List()).String(), "as", item)
		t.dot = value{Expr: native.Ref(item)}
		t.declare(branch.Pipe, t.dot, value{Expr: native.Raw("@key == $TEXT(@index) ? @index : @key"), loops: t.loops})
	case parse.NodeWith:
		t.dot = subject
		fallthrough
	default:
		t.Block("#if", subject.truth().String())
		t.declare(branch.Pipe, subject)
	}
	inside := len(t.hidden)
	t.list(branch.List)
	t.forget(inside)
	if t.dot, t.loops = dot, loops; branch.ElseList != nil {
		if word == "each" { // with nothing to go through, the variables hold the list
			t.declare(branch.Pipe, subject)
		}
		t.Block("else")
		t.list(branch.ElseList)
	}
	t.Block("/" + word)
	t.forget(declared)
	t.depth--
}

// forget ends the variables that were declared after the first few.
func (t *translation) forget(keep int) {
	for ; len(t.hidden) > keep; t.hidden = t.hidden[:len(t.hidden)-1] {
		last := t.hidden[len(t.hidden)-1]
		t.variables[last.name] = last.value
	}
}

// truth is true where Go takes the value for true.
func (v value) truth() native.Expr {
	if v.kind == parameter {
		return v.typed(native.Empty)
	}
	return v.Expr
}

func (t *translation) pipeline(pipe *parse.PipeNode) (result value) {
	var piped []value
	for _, command := range pipe.Cmds {
		if function, isCall := command.Args[0].(*parse.IdentifierNode); isCall {
			var args []value
			for i, arg := range command.Args[1:] {
				if i == 0 && function.Ident == "index" && len(command.Args) > 2 && t.isTop(arg) {
					args = append(args, value{kind: top})
				} else {
					args = append(args, t.operand(arg))
				}
			}
			result = t.apply(command, function.Ident, append(args, piped...))
		} else if len(command.Args) > 1 || piped != nil {
			return t.refuse(command, "only a function takes arguments")
		} else {
			result = t.operand(command.Args[0])
		}
		if len(result.String()) > longestExpression {
			return t.refuse(command, "written out, this expression is too long")
		}
		piped = []value{result}
	}
	return result
}

// isTop finds the start of `index . "a-b"`, which is how a key with symbols is read.
func (t *translation) isTop(part parse.Node) bool {
	return part.Type() == parse.NodeDot && t.dot.kind == top || part.Type() == parse.NodeVariable && t.variables[part.String()].kind == top
}

func (t *translation) operand(part parse.Node) value {
	switch part := part.(type) {
	case *parse.StringNode:
		return value{Expr: native.Text(strings.ToValidUTF8(part.Text, "\uFFFD"))}
	case *parse.BoolNode:
		return value{Expr: native.Literal(part.String()), kind: boolean}
	case *parse.NilNode:
		return value{Expr: native.Null}
	case *parse.NumberNode:
		if digits, err := exactjson.Clean(part.Text); err == nil {
			return value{Expr: native.Literal(digits)}
		}
		return t.refuse(part, "write the number in decimal")
	case *parse.IdentifierNode:
		return t.apply(part, part.Ident, nil)
	case *parse.PipeNode:
		if part.Decl == nil {
			return t.pipeline(part)
		}
	case *parse.DotNode:
		return t.inside(part, t.dot, nil)
	case *parse.FieldNode:
		return t.inside(part, t.dot, part.Ident)
	case *parse.VariableNode:
		return t.inside(part, t.variables[part.Ident[0]], part.Ident[1:])
	case *parse.ChainNode:
		return t.inside(part, t.operand(part.Node), part.Field)
	}
	return t.refuse(part, "this has no equivalent")
}

func (t *translation) inside(part parse.Node, of value, keys []string) value {
	switch {
	case of.loops != 0 && of.loops != t.loops:
		return t.refuse(part, "an inner loop cannot read the position of an outer one")
	case of.kind == top && len(keys) > 0:
		return value{Expr: t.named(keys[0]).At(keys[1:]...)}
	case of.String() == "":
		return t.refuse(part, "all the data at once has no equivalent; name an action")
	case len(keys) == 0:
		return of
	default:
		return value{Expr: of.At(keys...)}
	}
}

// named returns a key of the data: an action's result, the latest error, or what the request brought.
func (t *translation) named(key string) native.Expr {
	n := t.byLink["action."+strings.TrimPrefix(key, "variable_actions_")]
	switch {
	case n != nil && (t.sight.Has(n.Key) || t.delegated && n.reached):
		return n.output(t.loops > 0)
	case n != nil:
		if !t.anywhere {
			t.at.Note("the action %q cannot have run by then, so it reads as empty", n.Key)
		}
		return native.Null
	case key == "error" && t.delegated:
		t.at.Fail("an agent that is called as a tool cannot read .error")
		return native.Null
	case key == "error" && t.failure.step == "":
		return native.Null
	case key == "error":
		return native.RefFrom(t.loops > 0, t.failure.step)
	}
	t.at.Note("no action is named %q, so it is read from the input", key)
	return native.Input.At(key)
}
