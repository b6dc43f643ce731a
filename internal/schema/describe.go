package schema

import (
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

var english = message.NewPrinter(language.English)

// describe lists the innermost causes of a failure, in a stable order.
func describe(failure *jsonschema.ValidationError, root *exactjson.Node) problem.List {
	if failure == nil {
		return nil
	}
	var problems problem.List
	causes := leaves(failure, nil)
	slices.SortStableFunc(causes, func(a, b *jsonschema.ValidationError) int {
		return slices.Compare(a.InstanceLocation, b.InstanceLocation)
	})
	for _, cause := range causes {
		if problems.Full() {
			break
		}
		problems.Add(problem.PathIn(root, cause.InstanceLocation), "%s", explain(cause))
	}
	return problems
}

func leaves(failure *jsonschema.ValidationError, found []*jsonschema.ValidationError) []*jsonschema.ValidationError {
	if len(failure.Causes) == 0 || isChoice(failure) {
		return append(found, failure)
	}
	for _, cause := range failure.Causes {
		found = leaves(cause, found)
	}
	return found
}

func isChoice(failure *jsonschema.ValidationError) bool {
	switch failure.ErrorKind.(type) {
	case *kind.AnyOf, *kind.OneOf:
		return len(failure.Causes) > 0
	}
	return false
}

func explain(failure *jsonschema.ValidationError) string {
	// The library would print numbers rounded, with thousands separators.
	switch bound := failure.ErrorKind.(type) {
	case *kind.AdditionalProperties:
		slices.Sort(bound.Properties) // they come in a map's order
	case *kind.Minimum:
		return outOfBounds(bound, bound.Got, "at least", bound.Want)
	case *kind.Maximum:
		return outOfBounds(bound, bound.Got, "at most", bound.Want)
	case *kind.ExclusiveMinimum:
		return outOfBounds(bound, bound.Got, "more than", bound.Want)
	case *kind.ExclusiveMaximum:
		return outOfBounds(bound, bound.Got, "less than", bound.Want)
	case *kind.MultipleOf:
		return outOfBounds(bound, bound.Got, "a multiple of", bound.Want)
	}
	if !isChoice(failure) {
		return failure.ErrorKind.LocalizedString(english)
	}
	var alternatives []string
	for _, branch := range failure.Causes {
		first := leaves(branch, nil)[0]
		text := explain(first)
		if inner := first.InstanceLocation[min(len(failure.InstanceLocation), len(first.InstanceLocation)):]; len(inner) > 0 {
			text = fmt.Sprintf("%s: %s", strings.Join(inner, "."), text)
		}
		alternatives = append(alternatives, text)
	}
	return problem.Shorten(strings.Join(alternatives, ", or "), 400)
}

func outOfBounds(bound jsonschema.ErrorKind, got *big.Rat, relation string, want *big.Rat) string {
	exact := func(number *big.Rat) string {
		digits, _ := number.FloatPrec()
		return number.FloatString(digits)
	}
	return fmt.Sprintf("%s: got %s, want %s %s", bound.KeywordPath()[0], exact(got), relation, exact(want))
}
