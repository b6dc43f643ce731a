package engine

import (
	"cmp"
	"slices"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// scope is where steps run: at the top of a flow, or in one item, branch or catch.
type scope struct {
	run        *run
	outer      *scope // nil at the top
	iterations []int32
	key        string // the iterations, as in a place
	variables  map[string]*exactjson.Node
	// crowded says that other steps of the run may be under way.
	crowded bool
	// examination is set for the step that makes a call to score an answer.
	examination *examination
}

// with returns an inner scope that has some names and values in turn, and further iterations.
func (sc *scope) with(bound []string, iterations ...int32) *scope {
	inner := &scope{run: sc.run, outer: sc, iterations: slices.Concat(sc.iterations, iterations), crowded: sc.crowded, variables: map[string]*exactjson.Node{}}
	inner.key = placeOf("", inner.iterations).iterations
	for pair := range slices.Chunk(bound, 2) {
		inner.variables[pair[0]] = &exactjson.Node{JSON: pair[1]}
	}
	delete(inner.variables, "")
	return inner
}

func (sc *scope) placeOf(step string) place { return place{step, sc.key} }

// lookup returns a variable or a step's output, or nil. The caller holds run.mu.
func (sc *scope) lookup(name string) *exactjson.Node {
	for ; sc != nil; sc = sc.outer {
		if value := sc.variables[name]; value != nil {
			return value
		}
		if ended := sc.run.ended[sc.placeOf(name)]; ended != nil && ended.output.JSON != "" {
			return &ended.output
		}
	}
	return nil
}

// data is what a template or a script is given.
type data struct {
	input, steps string
	// absent names the steps that it reads and that have no output.
	absent []string
}

// dataFor returns only what is read, so that a step's cost does not grow with the input, with
// the steps before it, or with the list that a loop around it goes through.
func (sc *scope) dataFor(reads *plan.Reads) (d data) {
	r := sc.run
	r.mu.Lock()
	defer r.mu.Unlock()
	if d.input, d.steps = sc.project(r.input, reads.Input, reads.Sparse), r.started.GetSteps(); d.steps != "" && !r.plan.Delegated {
		return d
	}
	if reads.Input == nil {
		d.input = "{}"
	}
	names, steps := reads.Names, new(exactjson.Object)
	if reads.AllSteps {
		names = nil
		for _, step := range r.plan.All {
			names = append(names, step.Name)
		}
		names = append(names, slices.DeleteFunc(slices.Clone(reads.Names), func(name string) bool { return slices.Contains(names, name) })...)
	}
	for _, name := range names {
		switch value := sc.lookup(name); {
		case value == nil:
			d.absent = append(d.absent, name)
		case reads.AllSteps:
			steps.Add(name, value.JSON)
		default:
			steps.Add(name, sc.project(value, reads.Steps[name], reads.Sparse))
		}
	}
	d.steps = cmp.Or(d.steps, steps.String())
	return d
}

func (sc *scope) project(value *exactjson.Node, reads []*commonv1.Read, sparse bool) string {
	paths := make([][]string, len(reads))
	for i, read := range reads {
		paths[i] = read.GetKeys()
		if by := read.GetPickedBy(); by != nil {
			if key := sc.lookup(by[0]).At(by[1:]...); key != nil {
				paths[i] = append(slices.Clip(paths[i]), exactjson.Text(key.JSON))
			}
		}
	}
	if sparse {
		return exactjson.ProjectSparse(value, paths)
	}
	return exactjson.Project(value, paths)
}

// gather returns the outputs that some steps have in this very scope, by name.
func (sc *scope) gather(names []string) string {
	sc.run.mu.Lock()
	defer sc.run.mu.Unlock()
	var outputs exactjson.Object
	for _, name := range names {
		if ended := sc.run.ended[sc.placeOf(name)]; ended != nil && ended.output.JSON != "" {
			outputs.Add(name, ended.output.JSON)
		}
	}
	return outputs.String()
}
