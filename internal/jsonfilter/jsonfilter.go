// Package jsonfilter applies an outputFilter.
package jsonfilter

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/theory/jsonpath"
	"github.com/theory/jsonpath/spec"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

// Filter picks a part of a result by JSONPath, keeping its digits and key order.
type Filter struct{ path *jsonpath.Path }

var (
	quotedText = regexp.MustCompile(`"([^"\\]|\\.)*"|'([^'\\]|\\.)*'`)
	longNumber = regexp.MustCompile(`\W(\d\.?){16}`)
)

// New parses a JSONPath.
func New(text string) (*Filter, error) {
	path, err := jsonpath.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("not a JSONPath such as $.lines[*].sku: %w", err)
	}
	if longNumber.MatchString(quotedText.ReplaceAllString(text, "")) {
		return nil, errors.New("a filter compares numbers only to 15 digits, so this one could match another")
	}
	return &Filter{path}, nil
}

// Apply returns the one value that a singular path names, or null. For any other path
// it returns the list of matches, in the order that they have in the value.
func (f *Filter) Apply(value string) (string, error) {
	if exactjson.IsString(value) && len(f.path.Query().Segments()) > 0 {
		return "", fmt.Errorf("outputFilter needs JSON, and this is text: %.200s", value)
	}
	decoder := json.NewDecoder(strings.NewReader(value))
	decoder.UseNumber()
	var document any
	if err := decoder.Decode(&document); err != nil {
		return "", err
	}
	type match struct {
		place []int
		value string
	}
	var matches []match
	root := &exactjson.Node{JSON: value}
	for _, located := range f.path.SelectLocated(document) {
		node, place := root, make([]int, len(located.Path))
		for i, selector := range located.Path {
			node, place[i] = node.Child(keyOf(selector))
		}
		matches = append(matches, match{place, node.JSON})
	}
	if f.path.Query().Singular() != nil {
		if len(matches) == 0 {
			return "null", nil
		}
		return matches[0].value, nil
	}
	slices.SortFunc(matches, func(a, b match) int { return slices.Compare(a.place, b.place) })
	values, size := make([]string, len(matches)), 0
	for i, m := range matches {
		if size += len(m.value); size > limits.Value {
			return "", fmt.Errorf("what outputFilter picks is larger than the limit of %d MiB", limits.Value>>20)
		}
		values[i] = m.value
	}
	return exactjson.Array(values), nil
}

func keyOf(selector spec.NormalSelector) string {
	if name, ok := selector.(spec.Name); ok {
		return string(name)
	}
	return fmt.Sprint(selector)
}
