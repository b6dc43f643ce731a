package schema

import (
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Accept validates a model's answer, allowing for two things that providers' strict modes
// cause: null in place of an optional member, and an enum value in the wrong case. It returns
// the answer with those put right and a warning for each changed value, or else the problems.
func (s *Schema) Accept(answer string) (accepted string, warnings []string, problems problem.List) {
	failure := s.check(answer)
	if failure == nil {
		return answer, nil, nil
	}
	root := &exactjson.Node{JSON: answer}
	fixes, _ := s.findFixes(failure, root)
	if len(fixes) == 0 {
		return "", nil, describe(failure, root)
	}
	for _, f := range fixes {
		node := root.At(f.location...)
		if f.value != "" && node.JSON != f.value {
			warnings = append(warnings, fmt.Sprintf("%s: the model wrote %s, taken as %s", problem.PathIn(root, f.location), node.JSON, f.value))
		}
		node.Set(f.value)
	}
	accepted = root.String()
	if problems = s.Validate(accepted); problems != nil {
		return "", nil, problems
	}
	slices.Sort(warnings)
	return accepted, warnings, nil
}

type fix struct {
	location []string
	value    string // empty removes the member
}

// findFixes also reports whether the fixes cover the whole failure, which is what picks
// the branch of an anyOf or a oneOf.
func (s *Schema) findFixes(failure *jsonschema.ValidationError, root *exactjson.Node) (fixes []fix, complete bool) {
	at := failure.InstanceLocation
	if node := root.At(at...); s.optional[failure.SchemaURL] && len(at) > 0 && node != nil && node.JSON == "null" &&
		exactjson.IsObject(root.At(at[:len(at)-1]...).JSON) {
		return []fix{{location: at}}, true
	}
	if enum, ok := failure.ErrorKind.(*kind.Enum); ok {
		if meant, ok := sameButForCase(enum); ok && root.At(at...) != nil && exactjson.IsString(root.At(at...).JSON) {
			return []fix{{at, exactjson.Quote(meant)}}, true
		}
	}
	complete = len(failure.Causes) > 0 && !isChoice(failure)
	for _, cause := range failure.Causes {
		inner, covered := s.findFixes(cause, root)
		switch {
		case !isChoice(failure):
			fixes, complete = append(fixes, inner...), complete && covered
		case covered:
			return inner, true
		}
	}
	return fixes, complete
}

func sameButForCase(enum *kind.Enum) (meant string, ok bool) {
	got, isText := enum.Got.(string)
	matches := 0
	for _, want := range enum.Want {
		if text, ok := want.(string); ok && isText && strings.EqualFold(text, got) {
			meant = text
			matches++
		}
	}
	return meant, matches == 1
}
