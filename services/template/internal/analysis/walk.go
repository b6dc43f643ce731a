package analysis

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
	"github.com/agentstep/agentstep/services/template/internal/mapper"
)

// names is the steps of a flow, or the inputs of a step.
type names struct {
	inOrder  []string
	position map[string]int
	shapes   []shape
}

func newNames(given []*templatev1.StepName) *names {
	n := &names{position: map[string]int{}}
	for i, step := range given {
		n.inOrder, n.shapes = append(n.inOrder, step.GetName()), append(n.shapes, newShape(step.GetSchema(), step.GetExample()))
		if _, taken := n.position[step.GetName()]; !taken {
			n.position[step.GetName()] = i
		}
	}
	return n
}

func (n *names) has(name string) bool {
	_, found := n.position[name]
	return found
}

// walker follows a template's references through what is known of the data, by the same
// rules as language.Renderer.
type walker struct {
	template      *language.Template
	input         shape
	steps, inputs *names
	stepsBefore   int
	hidden        []*templatev1.Hidden
	variables     map[string]shape
	// elsewhere names the steps of other flows that the template may turn out to read.
	elsewhere []string
	// Names are looked for among the items of lambdas, then in loops, then among those that a mapper binds.
	lambdaItems, bound expression.Bindings[shape]
	loops              []loop

	needs         *templatev1.Needs
	reads         [][]string
	picks         []*commonv1.Read
	readsAllSteps bool

	report reporter
	// reached, if set, sees each name, and each key with what it is read from.
	reached func(n *expression.Node, parent shape)

	// defaulted says that a ?? covers the path under way, and showing that its value is inserted.
	defaulted, showing bool
}

// reporter is told of each reference that may not resolve. certain is false where it still might.
type reporter func(n *expression.Node, certain bool, message func() string)

func newWalker(input shape, steps *names, template *templatev1.Template) *walker {
	w := &walker{
		input: input, steps: steps, inputs: newNames(template.GetInputs()), needs: &templatev1.Needs{},
		stepsBefore: min(int(template.GetStepsBefore()), len(steps.inOrder)), hidden: template.GetHidden(), variables: map[string]shape{},
	}
	for _, variable := range template.GetVariables() {
		w.variables[variable.GetName()] = newShape(variable.GetSchema(), variable.GetExample())
	}
	return w
}

type loop struct {
	alias string
	item  shape
}

func (w *walker) parts(parts []*language.Part) {
	for _, part := range parts {
		if part.Kind == language.Text {
			continue
		}
		outer := w.loops
		w.showing = part.Kind != language.If
		if value := w.value(part.Value); part.Kind == language.Insert && len(w.template.Parts) > 1 && value.keyword("x-whole") != "" {
			w.report(part.Value, false, func() string { return value.keyword("x-whole") })
		} else if part.Kind == language.Each {
			w.loops = append(w.loops, loop{part.Alias, value.item()})
			if slices.Contains(expression.Reserved, part.Alias) {
				w.report(part.Value, true, func() string { return fmt.Sprintf("an item cannot be named %q", part.Alias) })
			}
		}
		w.parts(part.Body)
		w.loops = outer
		w.parts(part.Else)
	}
}

func (w *walker) value(n *expression.Node) shape {
	// A fault is reported with the whole path that it is in.
	return w.path(n, n)
}

func (w *walker) path(n, whole *expression.Node) shape {
	switch n.Kind {
	case expression.Name:
		w.reach(n, shape{})
		return w.name(n.Text, whole)
	case expression.Member:
		return w.member(n, whole)
	case expression.Index:
		if w.value(n.Args[1]); isName(n.Args[0], "inputs") {
			for _, name := range w.inputs.inOrder {
				w.stepInput(name)
			}
		}
		defer w.narrow(n, len(w.reads))
		return w.value(n.Args[0]).item()
	}
	isDefault, defaulted, showing := n.Kind == expression.Operator && n.Text == "??", w.defaulted, w.showing
	var first shape
	for i, arg := range n.Args {
		w.defaulted = isDefault || defaulted && n.Kind == expression.Call
		w.showing = showing && !slices.Contains([]string{"$LENGTH", "$ANY", "$ALL"}, n.Text) && (n.Text != "?" || i > 0)
		if arg.Kind == expression.Lambda {
			unbind := w.lambdaItems.Bind(arg.Text, first.item())
			w.value(arg.Args[0])
			unbind()
		} else if found := w.value(arg); i == 0 {
			first = found
		}
	}
	w.defaulted, w.showing = defaulted, showing
	// A plain default, such as [], adds no keys.
	if n.Text == "$FILTER" || isDefault && len(n.Args[1].Args) == 0 && n.Args[1].Kind != expression.Name {
		return first
	}
	return shape{}
}

func (w *walker) reach(n *expression.Node, parent shape) {
	if w.reached != nil {
		w.reached(n, parent)
	}
}

func (w *walker) member(n, whole *expression.Node) shape {
	var parent shape
	switch of, key := n.Args[0], n.Text; {
	case isName(of, "steps"):
		w.reach(n, shape{})
		return w.step(key, whole, func() []string { return nil })
	case isName(of, "inputs") && w.inputs.has(key):
		return w.stepInput(key)
	case isName(of, "input") || isName(of, "inputs"):
		parent = w.input
		w.needInput(whole)
	default:
		showing := w.showing
		w.showing = showing && key != "length"
		parent, w.showing = w.path(of, whole), showing
	}
	w.reach(n, parent)
	found, verdict := parent.member(n.Text)
	if verdict != possible {
		w.complain(whole, verdict == impossible, func() string {
			return fmt.Sprintf("%s has no %q in its schema%s", w.template.Written(n.Args[0]), n.Text, keyHint(parent, n.Text))
		})
	}
	return found
}

func isName(n *expression.Node, name string) bool { return n.Kind == expression.Name && n.Text == name }

func keyHint(parent shape, key string) string {
	keys := parent.keys()
	if answer, _ := parent.member("structured"); slices.Contains(answer.keys(), key) {
		return fmt.Sprintf("; did you mean %q?", "structured."+key)
	}
	if key == "output" && slices.Contains(keys, "structured") {
		return `; did you mean "structured"?`
	}
	switch beforeMinus, _, _ := strings.Cut(key, "-"); {
	case parent.isList():
		return "; it is a list, so write an index or use {{#each}}"
	case len(keys) == 0:
		return ""
	case slices.Contains(keys, beforeMinus):
		return "; to subtract, put spaces around the minus"
	default:
		return problem.Hint(key, keys)
	}
}

func (w *walker) complain(whole *expression.Node, certain bool, cause func() string) {
	w.report(whole, certain && !w.defaulted, func() string {
		return fmt.Sprintf("unknown reference %q: %s", problem.Shorten(w.template.Written(whole), 120), cause())
	})
}

func (w *walker) name(name string, whole *expression.Node) shape {
	switch name {
	case "input", "inputs":
		w.needInput(whole)
		return w.input
	case "steps":
		w.readsAllSteps = true
		return shape{}
	}
	if item, bound := w.lambdaItems[name]; bound {
		return item
	}
	for _, l := range slices.Backward(w.loops) {
		if l.alias == name {
			return l.item
		}
	}
	value, bound := w.bound[name]
	_, isVariable := w.variables[name]
	declared := bound || isVariable || w.inputs.has(name) || w.steps.has(name) || slices.Contains(w.elsewhere, name)
	if len(w.loops) > 0 {
		item := w.loops[len(w.loops)-1].item
		switch field, verdict := item.member(name); {
		case name == "this":
			return item
		case slices.Contains(expression.Reserved, name):
			return shape{}
		case declared && verdict == possible: // the item may or may not have it
			if w.inputs.has(name) {
				w.stepInput(name)
			} else if !bound && w.hiding(name) == nil {
				w.needStep(whole)
			}
			return shape{}
		case verdict == possible:
			return field
		case !declared:
			w.complain(whole, verdict == impossible, func() string { return fmt.Sprintf("the item has no %q in its schema%s", name, keyHint(item, name)) })
			return shape{}
		}
	}
	switch {
	case bound:
		return value
	case w.inputs.has(name):
		return w.stepInput(name)
	default:
		return w.step(name, whole, w.namesBesideSteps)
	}
}

func (w *walker) namesBesideSteps() []string {
	return slices.Concat([]string{"input"}, w.inputs.inOrder, slices.Collect(maps.Keys(w.bound)), slices.Collect(maps.Keys(w.lambdaItems)))
}

func (w *walker) stepInput(name string) shape {
	if w.needs.Inputs = append(w.needs.Inputs, name); w.showing {
		w.needs.ShownInputs = append(w.needs.ShownInputs, name)
	}
	return w.inputs.shapes[w.inputs.position[name]]
}

// inSight lists what `steps` holds.
func (w *walker) inSight() []string {
	earlier := slices.DeleteFunc(slices.Clone(w.steps.inOrder[:w.stepsBefore]), func(name string) bool { return w.hiding(name) != nil })
	return slices.AppendSeq(earlier, maps.Keys(w.variables))
}

// hiding returns what keeps a name out of sight, or nil.
func (w *walker) hiding(name string) *templatev1.Hidden {
	position, isStep := w.steps.position[name]
	if _, isVariable := w.variables[name]; isVariable || !isStep {
		return nil
	}
	for _, hidden := range w.hidden {
		if int(hidden.GetFrom()) <= position && position < int(hidden.GetTo()) {
			return hidden
		}
	}
	return nil
}

func (w *walker) step(name string, whole *expression.Node, otherNames func() []string) shape {
	hidden := w.hiding(name)
	if hidden == nil {
		w.needStep(whole)
	}
	if variable, isVariable := w.variables[name]; isVariable {
		return variable
	}
	position, known := w.steps.position[name]
	if known && position < w.stepsBefore && hidden == nil {
		return w.steps.shapes[position]
	}
	w.report(whole, !w.defaulted || hidden != nil, func() string {
		written := problem.Shorten(w.template.Written(whole), 120)
		switch {
		case hidden != nil:
			return fmt.Sprintf("the reference %q reads the step %q, which %s", written, name, hidden.GetReason())
		case known:
			return fmt.Sprintf("the reference %q reads the step %q, which has not ended by then", written, name)
		case slices.Contains(expression.Reserved, name):
			return fmt.Sprintf("%s has a value only inside {{#each}}", name)
		case slices.Contains(w.input.keys(), name):
			return fmt.Sprintf("unknown reference %q; did you mean %q?", written, "input."+name)
		}
		candidates := slices.Concat(w.inSight(), otherNames())
		if name == strings.TrimSpace(w.template.Source) && problem.Nearest(name, candidates) == "" {
			// Only a mapper has a name without braces around it.
			return fmt.Sprintf("unknown reference %q; %s", written, mapper.QuoteHint)
		}
		return fmt.Sprintf("unknown reference %q%s", written, problem.Hint(name, candidates))
	})
	return shape{}
}
