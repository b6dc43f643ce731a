package expression

import (
	"slices"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

// List makes a list of values, or Unknown if one is missing.
func (e *Evaluator) List(items []Value) (Value, error) {
	return e.build(items, func() string {
		texts := make([]string, len(items))
		for i, item := range items {
			texts[i] = item.JSON
		}
		return exactjson.Array(texts)
	})
}

// Object makes an object of distinct keys and their values, or Unknown if one is missing.
func (e *Evaluator) Object(keys []string, values []Value) (Value, error) {
	return e.build(values, func() string {
		var object exactjson.Object
		for i, key := range keys {
			object.Add(key, values[i].JSON)
		}
		return object.String()
	})
}

// build measures before it joins, since the parts may be one large value many times over.
func (e *Evaluator) build(parts []Value, join func() string) (Value, error) {
	if slices.ContainsFunc(parts, Missing) {
		return Unknown, nil
	}
	size := 0
	for _, part := range parts {
		size += len(part.JSON)
	}
	if size > limits.Value {
		return nil, ErrTooMuch
	}
	text := join()
	if len(text) > limits.Value || e.Spend(len(text)) != nil {
		return nil, ErrTooMuch
	}
	if len(text) > 2*limits.Depth { // a shorter one cannot be too deep
		if _, err := exactjson.Clean(text); err != nil {
			return nil, err
		}
	}
	return &exactjson.Node{JSON: text}, nil
}
