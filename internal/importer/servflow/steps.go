package servflow

import (
	"slices"

	"github.com/agentstep/agentstep/internal/importer/native"
)

// failure is the step that holds an action's error. The zero value is none.
type failure struct {
	step string
	// rank is higher for a step that is written later.
	rank int
}

func (c *config) newFailure(n *node) failure {
	c.failures++
	return failure{c.StepName(n.Key + "_error"), c.failures}
}

func (c *config) writeAll(top []*node) (steps []native.JSON) {
	for _, n := range top {
		written := c.rejoin(n)
		if written = append(written, c.write(n)...); n.guarded {
			written = []native.JSON{c.marks.Guard(c.Flow, n.kind+"_"+n.Key, written)}
		}
		steps = append(steps, written...)
	}
	return steps
}

// rejoin sets the latest failure where ways meet, with a step if that depends on the way.
func (c *config) rejoin(n *node) []native.JSON {
	slices.SortFunc(n.failures, func(a, b failure) int { return b.rank - a.rank })
	var latestFirst []native.Expr
	c.failure = failure{}
	for _, f := range slices.Compact(n.failures) {
		if f.step != "" {
			c.failure, latestFirst = f, append(latestFirst, native.Steps.At(f.step))
		}
	}
	if len(latestFirst) < 2 || !c.readsFailure {
		return nil
	}
	c.failure = c.newFailure(n)
	return []native.JSON{native.Transform(c.failure.step, native.Join("??", append(latestFirst, native.Null)...).Mapper())}
}

// write returns the steps of a node, and of all that is written inside or after it.
func (c *config) write(n *node) []native.JSON {
	switch n.kind {
	case response:
		c.anywhere = n.isCopied()
		defer func() { c.anywhere = false }()
		return []native.JSON{c.respond(n)}
	case result:
		return []native.JSON{native.Step(c.StepName("result"), "return", native.Quote(c.asJSONText().Text(n.Node)))}
	case conditional:
		return c.fork(n, n.name, c.condition(n), c.failure)
	}
	work := c.action(n)
	if c.sight.Add(n.Key); len(n.exits) == 1 {
		return append(work, c.leave(n, 0, c.failure)...)
	}
	before, failed := c.failure, c.newFailure(n)
	catch := []native.JSON{native.Transform(failed.step, native.Ref(c.Variable("error")).At("message").Mapper())}
	var rest []native.JSON
	if n.aside() == 1 {
		catch, rest = append(catch, c.leave(n, 1, failed)...), c.leave(n, 0, before)
	} else {
		rest = c.fork(n, c.StepName(n.Key+"_done"), native.Not(native.Steps.At(failed.step)), failed)
	}
	return append([]native.JSON{native.Step(c.StepName(n.Key+"_try"), "try", native.Object("steps", work, "catch", catch))}, rest...)
}

// fork takes a node's first exit if a condition holds, and else its second, which follows a failure.
func (c *config) fork(n *node, name string, condition native.Expr, second failure) []native.JSON {
	first := c.failure
	yes, no := c.sight.Either(func() []native.JSON { return c.leave(n, 0, first) }, func() []native.JSON { return c.leave(n, 1, second) })
	switch aside := n.aside(); {
	case yes == nil && no == nil:
		return nil
	case aside == 0:
		return append([]native.JSON{native.If(name, condition, yes, nil)}, no...)
	case aside == 1:
		return append([]native.JSON{native.If(name, condition, nil, no)}, yes...)
	default:
		return []native.JSON{native.If(name, condition, yes, no)}
	}
}

// leave returns the steps of one of a node's exits.
func (c *config) leave(n *node, exit int, latest failure) []native.JSON {
	c.failure = latest
	switch to := n.exits[exit].to; {
	case to == nil && n.kind == action && exit == 0:
		return []native.JSON{native.Step(c.StepName("end_"+n.Key), "return", n.output(false).Value())}
	case to == nil:
		return []native.JSON{native.Step(c.StepName("end_"+n.Key), "return", "null")}
	case !to.atTop:
		return c.write(to)
	default:
		if to.failures = append(to.failures, latest); to.guarded {
			return []native.JSON{c.marks.Leave(c.Flow, to.kind+"_"+to.Key)}
		}
		return nil
	}
}

// output is what templates see of an action.
func (n *node) output(inLoop bool) native.Expr {
	if n.isAgent() {
		return native.RefFrom(inLoop, n.name).At("content")
	}
	return native.RefFrom(inLoop, n.name)
}

func (c *config) condition(n *node) native.Expr {
	n.Get("structure").Refuse("a structured conditional has no equivalent; write it as an expression")
	n.Get("type").OneOf("template", "structured")
	return c.test(n.Need("expression"))
}
