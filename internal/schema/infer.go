package schema

import (
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Infer returns a schema that a clean JSON value matches, with properties in the value's
// order, and the places where the value does not show a type.
func Infer(example string) (string, problem.List) {
	var guesses problem.List
	return infer("", []string{example}, &guesses), guesses
}

// infer describes every value that was seen at one place.
func infer(at problem.Path, values []string, guesses *problem.List) string {
	byType := map[string][]string{}
	var types []string
	for _, value := range values {
		kind := exactjson.TypeOf(value)
		if byType[kind] == nil && kind != "null" {
			types = append(types, kind)
		}
		byType[kind] = append(byType[kind], value)
	}
	if types == nil {
		guesses.Add(at, "the example shows no value here, so the schema allows any")
		return "{}"
	}
	branches := make([]string, len(types))
	for i, kind := range types {
		switch seen := byType[kind]; {
		case kind == "object":
			branches[i] = inferObject(at, seen, guesses)
		case kind == "array":
			var items []string
			for _, list := range seen {
				items = append(items, exactjson.Items(list)...)
			}
			// A field list has lists of numbers, but none of whole numbers.
			item := infer(at.Index(0), items, guesses)
			if item == `{"type":"integer"}` {
				item = `{"type":"number"}`
			}
			branches[i] = `{"type":"array","items":` + item + `}`
		case kind == "number" && !slices.ContainsFunc(seen, func(n string) bool { return strings.ContainsAny(n, ".eE") }):
			branches[i] = `{"type":"integer"}`
		default:
			branches[i] = `{"type":"` + kind + `"}`
		}
	}
	if byType["null"] != nil {
		branches = append(branches, `{"type":"null"}`)
	}
	if len(branches) == 1 {
		return branches[0]
	}
	return `{"anyOf":` + exactjson.Array(branches) + `}`
}

// inferObject requires the keys that every one of the objects has.
func inferObject(at problem.Path, objects []string, guesses *problem.List) string {
	var keys, required []string
	values := map[string][]string{}
	for _, object := range objects {
		for key, value := range exactjson.Members(object) {
			if values[key] == nil {
				keys = append(keys, key)
			}
			values[key] = append(values[key], value)
		}
	}
	if keys == nil {
		guesses.Add(at, "the example shows no keys here, so the schema allows any")
		return `{"type":"object"}`
	}
	var properties exactjson.Object
	for _, key := range keys {
		properties.Add(key, infer(at.Key(key), values[key], guesses))
		if len(values[key]) == len(objects) {
			required = append(required, key)
		}
	}
	return Closed(&properties, required)
}
