// Package schema checks values against users' JSON Schemas, with exact numbers.
// It never loads a schema from a file or a URL.
package schema

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/dlclark/regexp2"
	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// Schema is a compiled schema, safe for concurrent use.
type Schema struct {
	// JSON is the schema as its author wrote it, but for nullable.
	JSON     string
	compiled *jsonschema.Schema
	// optional has the location of each property that its object does not require.
	optional map[string]bool
	meter    *meter // nil where the work cannot grow faster than the value
}

const location = "agentstep:///schema"

// Compile returns the schema, or its problems at paths inside it.
func Compile(text string) (*Schema, problem.List) {
	var problems problem.List
	if len(text) > limits.Schema {
		problems.Add("", "the schema is larger than the limit of %d MiB", limits.Schema>>20)
		return nil, problems
	}
	if problems = mistakes(text); problems != nil {
		return nil, problems
	}
	return compileAsItIs(text)
}

// CompileForeign compiles a schema that no user of ours wrote or can mend, so it looks for no
// mistakes. It returns nil if the schema cannot be used.
func CompileForeign(text string) *Schema {
	if len(text) > limits.Schema || strings.Count(text, "{") > limits.Subschemas {
		return nil
	}
	s, _ := compileAsItIs(text)
	return s
}

func compileAsItIs(text string) (_ *Schema, problems problem.List) {
	text = withNullable(text)
	compiled, err := compile(text)
	if err == nil {
		s := &Schema{JSON: text, compiled: compiled, optional: map[string]bool{}}
		s.survey()
		return s, nil
	}
	if invalid, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if failure, ok := errors.AsType[*jsonschema.ValidationError](invalid.Err); ok {
			for _, p := range describe(failure, &exactjson.Node{JSON: text}) {
				problems.Add(problem.Path(p.GetField()), "not a valid JSON Schema: %s", p.GetMessage())
			}
			return nil, problems
		}
	}
	if load, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		problems.Add("", "the schema refers to %q; only references inside it (#/...) are followed", strings.TrimPrefix(load.URL, "agentstep:///"))
	} else {
		problems.Add("", "not a valid JSON Schema: %s", strings.ReplaceAll(err.Error(), location, ""))
	}
	return nil, problems
}

// CompileObject is Compile for a schema whose root must describe an object.
func CompileObject(text string) (*Schema, problem.List) {
	s, problems := Compile(text)
	if s == nil {
		return nil, problems
	}
	seen := map[*jsonschema.Schema]bool{nil: true}
	for queue := []*jsonschema.Schema{s.compiled}; len(queue) > 0; queue = queue[1:] {
		switch root := queue[0]; {
		case seen[root]:
		case root.Types == nil && root.Properties != nil, root.Types != nil && slices.Equal(root.Types.ToStrings(), []string{"object"}):
			return s, nil
		case root.Types == nil:
			seen[root], queue = true, append(append(queue, root.Ref), root.AllOf...)
		}
	}
	problems.Add("type", "the root of this schema must have type: object, with its fields under properties")
	return nil, problems
}

func compile(text string) (*jsonschema.Schema, error) {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	compiler.UseRegexpEngine(compilePattern)
	compiler.AssertFormat()
	if err := compiler.AddResource(location, document); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// compilePattern prefers Go's linear-time engine. Look-around needs one that backtracks.
func compilePattern(pattern string) (jsonschema.Regexp, error) {
	if linear, err := regexp.Compile(pattern); err == nil {
		return linear, nil
	}
	compiled, err := regexp2.Compile(pattern, regexp2.ECMAScript)
	if err != nil {
		return nil, err
	}
	compiled.MatchTimeout = 250 * time.Millisecond
	return backtracking{compiled}, nil
}

type backtracking struct{ *regexp2.Regexp }

func (b backtracking) MatchString(text string) bool {
	matched, err := b.Regexp.MatchString(text)
	return matched && err == nil
}

// Validate returns how a clean JSON value misses the schema, at paths inside the value.
func (s *Schema) Validate(value string) problem.List {
	return describe(s.check(value), &exactjson.Node{JSON: value})
}

func (s *Schema) check(value string) *jsonschema.ValidationError {
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(value))
	if err != nil {
		return &jsonschema.ValidationError{ErrorKind: &kind.InvalidJsonValue{Value: value}}
	}
	failure, _ := errors.AsType[*jsonschema.ValidationError](s.meter.run(len(value), func() error { return s.compiled.Validate(document) }))
	return failure
}
