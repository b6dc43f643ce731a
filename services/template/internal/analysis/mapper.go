package analysis

import (
	"errors"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
	"github.com/agentstep/agentstep/services/template/internal/mapper"
)

func (c *checker) checkMapper(w *walker, template *templatev1.Template, awkward []string) {
	parsed := mapper.Parse(template.GetValue(), awkward)
	w.needs.Literal, w.needs.OperatorDepth = parsed.Literal, int32(parsed.OperatorDepth) //nolint:gosec // JSON's depth is bounded
	sourceOf := func(n *mapper.Node) source { return source{template, n.Noun(), n.Text, n.Path} }
	for _, fault := range parsed.Faults {
		if inText, ok := errors.AsType[*expression.Error](fault.Err); ok {
			sourceOf(fault.Node).add(&c.problems, inText.Offset, inText.Error)
		} else {
			c.problems.Add(problem.Path(template.GetField()).Join(fault.Node.Path()), "%v", fault.Err)
		}
	}
	m := mapperWalker{w, func(n *mapper.Node) reporter { return c.reporter(sourceOf(n)) }, newShape(mapper.LoopSchema, "")}
	m.node(parsed.Root)
}

// mapperWalker takes a walker through a mapper's strings, with the names that are bound at each.
type mapperWalker struct {
	*walker
	reporterFor func(*mapper.Node) reporter
	loopShape   shape
}

func (m mapperWalker) node(n *mapper.Node) shape {
	switch n.Kind {
	case mapper.Expression:
		m.template, m.report = &language.Template{Source: n.Text}, m.reporterFor(n)
		return m.value(n.Expression)
	case mapper.Template:
		m.template, m.report = n.Template, m.reporterFor(n)
		m.parts(n.Template.Parts)
	case mapper.Operator:
		return m.call(n.Call())
	default:
		m.nodes(n.Children)
	}
	return shape{}
}

func (m mapperWalker) nodes(nodes []*mapper.Node) (shapes []shape) {
	for _, n := range nodes {
		shapes = append(shapes, m.node(n))
	}
	return shapes
}

func (m mapperWalker) call(call mapper.Call) shape {
	for i, value := range m.nodes(call.Bindings) {
		defer m.bound.Bind(call.Bindings[i].Key, value)()
	}
	var items shape
	if call.Items != nil {
		items = m.node(call.Items)
	}
	m.nodes(call.Others)
	if call.PerItem != nil {
		defer m.bound.Bind(mapper.ItemName, items.item())()
		defer m.bound.Bind(mapper.LoopName, m.loopShape)()
		m.node(call.PerItem)
	}
	if call.KeepsItems {
		return items
	}
	return shape{}
}
