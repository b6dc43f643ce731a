// Package mapper parses and evaluates data mappers: JSON in which every string is an
// expression, and a key such as MAP() is an operator. Only the author's text is ever parsed.
package mapper

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

// QuoteHint ends a message about a string that may have been meant as text.
const QuoteHint = `a mapper's strings are expressions, so text needs quotes of its own: "'like this'"`

// mostFaults is more than a list of problems shows.
const mostFaults = 20

// Mapper is a parsed mapper. It can be evaluated only if it has no faults.
type Mapper struct {
	Root   *Node
	Faults []*Fault
	// Literal says that it has no strings or operators, and so gives itself.
	Literal bool
	// OperatorDepth is how deep its operators nest.
	OperatorDepth int
}

// Parse parses clean JSON. It goes on after a fault, and leaves that place a Literal.
func Parse(mapper string, awkward []string) *Mapper {
	p := parser{Mapper: Mapper{Root: &Node{source: &exactjson.Node{JSON: mapper}}, Literal: true}, awkward: awkward}
	p.value(p.Root)
	return &p.Mapper
}

type parser struct {
	Mapper
	awkward      []string
	parts, depth int
}

func (p *parser) fail(n *Node, format string, args ...any) {
	p.Faults = append(p.Faults, &Fault{Node: n, Err: fmt.Errorf(format, args...)})
}

func (p *parser) stopped() bool { return len(p.Faults) >= mostFaults || p.parts > limits.TemplateParts }

func isOperator(key string) bool { return strings.HasSuffix(key, "()") }

func (p *parser) value(n *Node) {
	switch json := n.source.JSON; {
	case exactjson.IsString(json):
		p.expression(n)
	case exactjson.IsArray(json):
		p.children(n, List, p.value)
	case slices.ContainsFunc(n.source.Keys(), isOperator):
		p.operator(n)
	case exactjson.IsObject(json):
		p.children(n, Object, p.value)
	}
	if p.parts++; p.parts > limits.TemplateParts && n == p.Root {
		p.fail(n, "the mapper has more than the limit of %d parts", limits.TemplateParts)
	}
}

func (p *parser) children(n *Node, kind Kind, parse func(*Node)) {
	n.Kind = kind
	for key, source := range n.source.Children() {
		if p.stopped() {
			return
		}
		child := &Node{Key: key, parent: n, source: source}
		n.Children = append(n.Children, child)
		parse(child)
	}
}

func (p *parser) expression(n *Node) {
	p.Literal, n.Text = false, exactjson.Text(n.source.JSON)
	reader := expression.Parser{Text: n.Text, Awkward: p.awkward}
	parsed := reader.Expression()
	reader.ExpectEnd()
	p.parts += reader.Parts
	fault, failed := errors.AsType[*expression.Error](reader.Err)
	switch {
	case !failed:
		n.Kind, n.Expression = Expression, parsed
		return
	case strings.HasPrefix(n.Text[max(0, fault.Offset-1):], "{{"), strings.HasPrefix(n.Text[fault.Offset:], "{{"):
		fault.Message = "this is an expression, so leave out {{ }}; in a mapper, RENDER() takes a template"
	case strings.HasPrefix(fault.Message, "expected a"):
		fault.Message += "; " + QuoteHint
	}
	p.Faults = append(p.Faults, &Fault{Node: n, Err: fault})
}

func (p *parser) template(n *Node) {
	n.Text = exactjson.Text(n.source.JSON)
	if parsed, err := language.Parse(n.Text, p.awkward); err != nil {
		p.Faults = append(p.Faults, &Fault{Node: n, Err: err})
	} else {
		n.Kind, n.Template = Template, parsed
	}
}

func (p *parser) operator(n *Node) {
	keys := n.source.Keys()
	name := keys[slices.IndexFunc(keys, isOperator)]
	switch p.Literal, n.operator = false, operators[name]; {
	case n.operator == nil:
		p.fail(n, "unknown operator %q%s", problem.Shorten(name, 40), problem.Hint(name, slices.Collect(maps.Keys(operators))))
	case len(keys) > 1:
		p.fail(n, "%s must be the only key of its object; to add keys to its result, use MERGE()", name)
	default:
		p.depth++
		p.OperatorDepth = max(p.OperatorDepth, p.depth)
		p.children(n, Operator, p.arguments)
		p.depth--
	}
}

func (p *parser) arguments(n *Node) {
	op := n.parent.operator
	switch {
	case op.required == nil:
		p.value(n)
	case !exactjson.IsObject(n.source.JSON):
		p.fail(n, "%s takes an object with %s", n.Key, strings.Join(op.required, " and "))
	default:
		p.children(n, Object, p.argument)
		for _, name := range op.required {
			if n.source.At(name) == nil {
				p.fail(n, "%s needs %q", n.Key, name)
			}
		}
	}
}

func (p *parser) argument(n *Node) {
	call := n.parent.parent
	known := slices.Concat(call.operator.required, call.operator.optional)
	wantsText, wantsObject := n.Key == "separator" || n.Key == "template", n.Key == "mapping" || slices.Contains(bindingArguments, n.Key)
	switch {
	case !slices.Contains(known, n.Key):
		p.fail(n, "%s has no argument %q%s", n.parent.Key, problem.Shorten(n.Key, 40), problem.Hint(n.Key, known))
	case wantsText && !exactjson.IsString(n.source.JSON):
		p.fail(n, "%w", expression.WrongType("text", n.source.JSON))
	case wantsObject && !exactjson.IsObject(n.source.JSON):
		p.fail(n, "%w", expression.WrongType("an object", n.source.JSON))
	case n.Key == "separator": // plain text, and so a Literal
	case n.Key == "template":
		p.template(n)
	case n.Key == "mapping":
		p.children(n, Object, p.value)
	case wantsObject:
		p.children(n, Object, p.binding)
	default:
		p.value(n)
	}
}

func (p *parser) binding(n *Node) {
	if err := expression.CheckBindable(n.Key); err != nil {
		p.fail(n, "%w", err)
	} else if call := n.parent.parent.parent; call.operator.perItem != "" && (n.Key == ItemName || n.Key == LoopName) {
		p.fail(n, "%s binds %q itself; choose another name", n.parent.parent.Key, n.Key)
	}
	p.value(n)
}
