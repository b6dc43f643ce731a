package analysis

import (
	"slices"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/services/template/internal/expression"
)

// spelledOut returns the name that a path starts with, and the keys after it.
func spelledOut(path *expression.Node) (keys []string) {
	for ; path.Kind == expression.Member; path = path.Args[0] {
		keys = append(keys, path.Text)
	}
	keys = append(keys, path.Text)
	slices.Reverse(keys)
	return keys
}

func (w *walker) needInput(path *expression.Node) {
	keys := spelledOut(path)
	keys[0] = "input"
	w.reads = append(w.reads, keys)
}

func (w *walker) needStep(path *expression.Node) {
	keys := spelledOut(path)
	if keys[0] != "steps" {
		keys = slices.Insert(keys, 0, "steps")
	}
	w.reads = append(w.reads, keys)
}

func isPath(n *expression.Node) bool {
	return n.Kind == expression.Name || n.Kind == expression.Member && isPath(n.Args[0])
}

// narrow notes that the one read since a position is of a table that a variable picks from.
func (w *walker) narrow(index *expression.Node, since int) {
	if len(w.reads) != since+1 || len(w.loops) > 0 || !isPath(index.Args[0]) || !isPath(index.Args[1]) {
		return
	}
	by := spelledOut(index.Args[1])
	_, isVariable := w.variables[by[0]]
	_, isItem := w.lambdaItems[by[0]]
	if _, bound := w.bound[by[0]]; isVariable && !isItem && !bound && !w.inputs.has(by[0]) {
		w.picks, w.reads = append(w.picks, &commonv1.Read{Keys: w.reads[since], PickedBy: by}), w.reads[:since]
	}
}

// allNeeds sums up a finished walk.
func (w *walker) allNeeds() *templatev1.Needs {
	if w.readsAllSteps {
		for _, name := range w.inSight() {
			w.reads = append(w.reads, []string{"steps", name})
		}
	}
	slices.SortFunc(w.reads, slices.Compare)
	needs := w.needs
	var covered []string
	for _, keys := range w.reads {
		if len(keys) > 1 && keys[0] == "input" {
			needs.InputKeys = append(needs.InputKeys, keys[1]) // even beside the whole
		}
		// In this order, a path comes right before those that go on from it.
		if covered == nil || !slices.Equal(covered, keys[:min(len(keys), len(covered))]) {
			covered, needs.Reads = keys, append(needs.Reads, &commonv1.Read{Keys: keys})
		}
	}
	needs.Reads = append(needs.Reads, w.picks...)
	for _, read := range needs.GetReads() {
		switch keys := read.GetKeys(); {
		case keys[0] == "steps":
			needs.Steps = append(needs.Steps, keys[1])
		case len(keys) == 1:
			needs.WholeInput = true
		default:
			needs.InputKeys = append(needs.InputKeys, keys[1])
		}
	}
	needs.Steps, needs.InputKeys = compact(needs.GetSteps()), compact(needs.GetInputKeys())
	needs.Inputs, needs.ShownInputs = compact(needs.GetInputs()), compact(needs.GetShownInputs())
	return needs
}

func compact(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
