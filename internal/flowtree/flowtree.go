// Package flowtree walks the steps of a flow, however they nest.
package flowtree

import (
	"iter"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/problem"
)

// Kind returns the key that says what a step does, such as agent.
func Kind(step *agentv1.Step) string {
	message := step.ProtoReflect()
	if field := message.WhichOneof(message.Descriptor().Oneofs().ByName("kind")); field != nil {
		return field.JSONName()
	}
	return ""
}

// Body is a list of steps, and where it stands in its flow.
type Body struct {
	At    problem.Path
	Steps []*agentv1.Step
}

// Top returns a flow's own steps.
func Top(flow *agentv1.Flow) Body { return Body{"steps", flow.GetSteps()} }

// Bodies returns the lists directly inside the step at a path. A switch's default and a try's
// catch come last, even if they are empty.
func Bodies(at problem.Path, step *agentv1.Step) (bodies []Body) {
	add := func(in problem.Path, steps []*agentv1.Step) {
		bodies = append(bodies, Body{at.Key(Kind(step)).Join(in), steps})
	}
	switch kind := step.GetKind().(type) {
	case *agentv1.Step_Switch:
		for i, one := range kind.Switch.GetCases() {
			add(problem.Path("cases").Index(i).Key("steps"), one.GetSteps())
		}
		add("default", kind.Switch.GetDefault())
	case *agentv1.Step_Parallel:
		for i, branch := range kind.Parallel.GetBranches() {
			add(problem.Path("branches").Index(i).Key("steps"), branch.GetSteps())
		}
	case *agentv1.Step_For:
		add("steps", kind.For.GetSteps())
	case *agentv1.Step_Try:
		add("steps", kind.Try.GetSteps())
		add("catch", kind.Try.GetCatch())
	}
	return bodies
}

// All yields every step at or inside a body with its path, each before those inside it.
func (b Body) All() iter.Seq2[problem.Path, *agentv1.Step] {
	return func(yield func(problem.Path, *agentv1.Step) bool) { b.visit(yield) }
}

func (b Body) visit(yield func(problem.Path, *agentv1.Step) bool) bool {
	for i, step := range b.Steps {
		if !yield(b.At.Index(i), step) {
			return false
		}
		for _, inner := range Bodies(b.At.Index(i), step) {
			if !inner.visit(yield) {
				return false
			}
		}
	}
	return true
}
