package reference

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

// Resolver fills in references from one input and one set of step outputs.
type Resolver struct {
	// Unresolved lists, once each, the references that had no value.
	Unresolved []string

	input, steps *exactjson.Node
	listed       map[string]bool
	inserted     int
}

// NewResolver takes clean JSON, or "" for an empty object.
func NewResolver(input, steps string) *Resolver {
	return &Resolver{
		input:  &exactjson.Node{JSON: cmp.Or(input, "{}")},
		steps:  &exactjson.Node{JSON: cmp.Or(steps, "{}")},
		listed: map[string]bool{},
	}
}

var errTooLarge = fmt.Errorf("its references insert more than the limit of %d MiB", limits.Value>>20)

// Text resolves a template to text.
func (r *Resolver) Text(text string) (string, error) {
	template, err := Parse(text)
	if err != nil {
		return "", err
	}
	return r.render(template)
}

func (r *Resolver) render(template *Template) (string, error) {
	var out strings.Builder
	for i, reference := range template.References {
		value, err := r.resolve(reference)
		if err != nil {
			return "", err
		}
		out.WriteString(template.texts[i])
		out.WriteString(exactjson.Text(value))
	}
	out.WriteString(template.texts[len(template.References)])
	return out.String(), nil
}

// Value resolves every string in a JSON value. A lone reference keeps its JSON type.
func (r *Resolver) Value(value string) (string, error) {
	root := &exactjson.Node{JSON: value}
	for _, node := range root.Strings() {
		template, err := Parse(exactjson.Text(node.JSON))
		if err != nil {
			return "", err
		}
		var resolved string
		if len(template.References) == 1 && template.texts[0] == "" && template.texts[1] == "" {
			resolved, err = r.resolve(template.References[0])
		} else {
			resolved, err = r.render(template)
			resolved = exactjson.Quote(resolved)
		}
		if err != nil {
			return "", err
		}
		node.Set(resolved)
	}
	return root.String(), nil
}

// resolve returns a reference's JSON, which for an unresolved one is its own text.
func (r *Resolver) resolve(reference Reference) (string, error) {
	var value string
	for _, choice := range reference.Choices {
		if value = r.lookUp(choice); value != "" && value != "null" {
			break
		}
	}
	if value == "" {
		value = exactjson.Quote(reference.Source)
		if expression := reference.Expression(); !r.listed[expression] {
			r.listed[expression] = true
			r.Unresolved = append(r.Unresolved, expression)
		}
	}
	if r.inserted += len(value); r.inserted > limits.Value {
		return "", errTooLarge
	}
	return value, nil
}

func (r *Resolver) lookUp(choice Choice) string {
	if choice.Literal != "" {
		return choice.Literal
	}
	root := r.input
	if choice.InSteps {
		root = r.steps
	}
	if node := root.At(choice.Path...); node != nil {
		return node.JSON
	}
	if last := len(choice.Path) - 1; choice.Path[last] == "length" {
		switch parent := root.At(choice.Path[:last]...); {
		case parent == nil:
		case exactjson.IsArray(parent.JSON):
			return strconv.Itoa(parent.Len())
		case exactjson.IsString(parent.JSON):
			return strconv.Itoa(utf8.RuneCountInString(exactjson.Text(parent.JSON)))
		}
	}
	return ""
}
