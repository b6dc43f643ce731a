package language

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/services/template/internal/expression"
)

// Renderer fills templates in from one set of data.
type Renderer struct {
	// Unresolved lists, once each, the expressions that had no value.
	Unresolved []string
	// Bound is the names that a mapper has given values. They hide steps.
	Bound expression.Bindings[expression.Value]
	// Evaluator evaluates expressions on the data.
	Evaluator expression.Evaluator
	// Awkward is what a parser must know of the data's names.
	Awkward []string
	// OnInsert, if set, is told where in a text each reference's value goes.
	OnInsert func(reference string, start, end int)

	input, steps, inputs exactjson.Node
	loops                []loop
	// readInputs says that the current reference has read a step input.
	readInputs bool
	listed     map[string]bool
	misses     int
	room       int
}

// loop is where an {{#each}} is.
type loop struct {
	alias, key  string
	items, item expression.Value
	index       int
	// fields has the keys of all its items, once they have been needed.
	fields map[string]bool
}

// NewRenderer takes clean JSON, or "" for an empty object, and the names of steps that have no output.
func NewRenderer(input, steps, inputs string, absent ...string) *Renderer {
	r := &Renderer{room: limits.Value}
	r.input.JSON, r.steps.JSON, r.inputs.JSON = cmp.Or(input, "{}"), cmp.Or(steps, "{}"), cmp.Or(inputs, "{}")
	r.Evaluator.Scope, r.Awkward = r, Awkward(slices.Concat(r.steps.Keys(), r.inputs.Keys(), absent))
	return r
}

// Lookup implements expression.Scope.
func (r *Renderer) Lookup(name, key string) expression.Value {
	switch {
	case name == "inputs" && r.inputs.At(key) != nil:
		r.readInputs = true
		return &r.inputs
	case name == "input" || name == "inputs":
		return &r.input
	case name == "steps":
		return &r.steps
	}
	if value := r.inLoops(name); value != nil {
		return value
	}
	value, bound := r.Bound[name]
	if !bound {
		value = cmp.Or(r.inputs.At(name), r.steps.At(name))
	}
	switch {
	case value == nil || r.isField(name):
		return nil
	default:
		r.readInputs = r.readInputs || value == r.inputs.At(name)
		return value
	}
}

// Optional implements expression.Scope.
func (r *Renderer) Optional(name string) bool {
	_, bound := r.Bound[name]
	return bound || len(r.loops) > 0
}

// isField reports whether any item of the innermost loop has a key. Nothing else may then
// stand in for it in an item that lacks it.
func (r *Renderer) isField(name string) bool {
	if len(r.loops) == 0 {
		return false
	}
	l := &r.loops[len(r.loops)-1]
	if l.fields == nil {
		l.fields = map[string]bool{}
		for _, item := range l.items.Children() {
			_ = r.Evaluator.Spend(8 * len(item.Keys())) // the next operation reports it
			for _, key := range item.Keys() {
				l.fields[key] = true
			}
		}
	}
	return l.fields[name]
}

func (r *Renderer) inLoops(name string) expression.Value {
	if len(r.loops) == 0 {
		return nil
	}
	for _, l := range slices.Backward(r.loops) {
		if l.alias == name {
			return l.item
		}
	}
	switch l := r.loops[len(r.loops)-1]; name {
	case "this":
		return l.item
	case "@index":
		return expression.Int(l.index)
	case "@key":
		return expression.String(l.key)
	case "@first":
		return expression.Bool(l.index == 0)
	case "@last":
		return expression.Bool(l.index == l.items.Len()-1)
	default:
		// Never an outer item's field, which would stand in for one that this item lacks.
		return l.item.At(name)
	}
}

// ErrTooLarge reports a result past the limit.
var ErrTooLarge = fmt.Errorf("its references insert more than the limit of %d MiB", limits.Value>>20)

// Text renders a template to text.
func (r *Renderer) Text(text string) (string, error) {
	template, err := Parse(text, r.Awkward)
	if err != nil {
		return "", located(text, err)
	}
	return r.text(template)
}

func (r *Renderer) text(template *Template) (string, error) {
	var out strings.Builder
	out.Grow(len(template.Source) + len(template.Source)/4)
	r.room += len(template.Source)
	err := r.render(&out, template, template.Parts)
	return out.String(), located(template.Source, err)
}

// Apart renders a template to a text with a limit of size of its own, or to expression.Unknown
// if it lists anything as unresolved.
func (r *Renderer) Apart(template *Template) (expression.Value, error) {
	misses := r.misses
	r.room = limits.Value
	text, err := r.text(template)
	if err = cmp.Or(err, r.Evaluator.Spend(len(template.Source)+len(text))); err != nil || r.misses > misses {
		return expression.Unknown, err
	}
	return expression.String(text), nil
}

// Value renders every string in a JSON value. A lone reference keeps its JSON type.
func (r *Renderer) Value(value string) (string, error) {
	root := &exactjson.Node{JSON: value}
	for _, node := range root.Strings() {
		text := exactjson.Text(node.JSON)
		template, err := Parse(text, r.Awkward)
		if err != nil {
			return "", located(text, err)
		}
		if len(template.Parts) != 1 || template.Parts[0].Kind != Insert {
			if text, err = r.text(template); err != nil {
				return "", err
			}
			node.Set(exactjson.Quote(text))
			continue
		}
		switch found, err := r.Evaluator.Evaluate(template.Parts[0].Value); {
		case err != nil:
			return "", located(text, err)
		case expression.Missing(found):
			r.List(template.Written(template.Parts[0].Value))
		case len(found.JSON) > r.room:
			return "", ErrTooLarge
		default:
			r.room -= len(found.JSON)
			node.Set(found.JSON)
		}
	}
	return exactjson.Clean(root.String()) // values put inside others may pass the limit of depth
}

func located(text string, err error) error {
	if fault, ok := errors.AsType[*expression.Error](err); ok {
		return errors.New(Locate("template", text, fault.Offset, fault.Message))
	}
	return err
}

func (r *Renderer) render(out *strings.Builder, template *Template, parts []*Part) error {
	for _, part := range parts {
		text, misses, err := part.Text, r.misses, error(nil)
		if part.Kind != Text {
			text, err = r.expand(out, template, part)
		}
		if err != nil {
			return err
		}
		if r.room -= len(text); r.room < 0 {
			return ErrTooLarge
		}
		if r.OnInsert != nil && part.Kind == Insert && r.misses == misses && text != "" {
			r.OnInsert(template.Written(part.Value), out.Len(), out.Len()+len(text))
		}
		out.WriteString(text)
	}
	return nil
}

// expand renders a block, or returns the text to put in a part's place.
func (r *Renderer) expand(out *strings.Builder, template *Template, part *Part) (string, error) {
	r.readInputs = false
	value, err := r.Evaluator.Evaluate(part.Value)
	switch {
	case err != nil:
		return "", err
	case expression.Undecided(value) || value == nil && part.Kind != If && !part.HasElse:
		r.List(template.Written(part.Value))
		return part.Text, nil
	case part.Kind == Insert && r.readInputs:
		text, fits := exactjson.ForReading(value.JSON, r.room)
		if !fits {
			return "", ErrTooLarge
		}
		return text, nil
	case part.Kind == Insert:
		return exactjson.Text(value.JSON), nil
	case part.Kind == If && expression.Truthy(value):
		return "", r.render(out, template, part.Body)
	case part.Kind == If || value == nil || value.JSON == "null" || value.JSON == "[]" || value.JSON == "{}":
		return "", r.render(out, template, part.Else)
	case value.Len() == 0:
		return "", expression.Errorf(part.Value.Start, "{{#each}} needs a list or an object, and found %s", expression.Describe(value.JSON))
	default:
		return "", r.each(out, template, part, value)
	}
}

func (r *Renderer) each(out *strings.Builder, template *Template, part *Part, items expression.Value) error {
	depth := len(r.loops)
	r.loops = append(r.loops, loop{alias: part.Alias, items: items})
	for key, item := range items.Children() {
		r.loops[depth].key, r.loops[depth].item = key, item
		if err := cmp.Or(r.Evaluator.Spend(0), r.render(out, template, part.Body)); err != nil {
			return err
		}
		r.loops[depth].index++
	}
	r.loops = r.loops[:depth]
	return nil
}

// List records an expression that had no value.
func (r *Renderer) List(unresolved string) {
	if r.misses++; r.listed == nil {
		r.listed = map[string]bool{}
	}
	if !r.listed[unresolved] {
		r.listed[unresolved], r.Unresolved = true, append(r.Unresolved, unresolved)
	}
}
