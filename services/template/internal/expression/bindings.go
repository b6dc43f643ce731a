package expression

import (
	"fmt"
	"slices"
)

// Reserved are the names that nothing else may have.
var Reserved = []string{"input", "inputs", "steps", "this", "else", "@index", "@key", "@first", "@last"}

// CheckBindable says why a name cannot be given to a value, if it cannot.
func CheckBindable(name string) error {
	switch {
	case slices.Contains(Reserved, name) || IsLiteral(name):
		return fmt.Errorf("the name %q means something else in an expression; choose another", name)
	case !IsBare(name) || IsAwkward(name):
		return fmt.Errorf("%q would not be read as one name; use words without symbols or keywords", name)
	default:
		return nil
	}
}

// Bindings holds names that stand for something for a while. The zero value is empty.
type Bindings[T any] map[string]T

// Bind hides what a name stood for, until unbind is called.
func (b *Bindings[T]) Bind(name string, value T) (unbind func()) {
	if *b == nil {
		*b = Bindings[T]{}
	}
	outer, hides := (*b)[name]
	(*b)[name] = value
	return func() {
		if hides {
			(*b)[name] = outer
		} else {
			delete(*b, name)
		}
	}
}
