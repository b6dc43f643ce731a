package schema

import (
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

var (
	holdSchemaMaps = []string{"properties", "patternProperties", "dependentSchemas", "$defs", "definitions"}
	holdSchemas    = []string{
		"items", "prefixItems", "additionalItems", "additionalProperties", "unevaluatedItems", "unevaluatedProperties",
		"contains", "propertyNames", "allOf", "anyOf", "oneOf", "not", "if", "then", "else",
	}
	constraints = slices.Concat(holdSchemaMaps, holdSchemas, []string{
		"type", "enum", "const", "required", "format", "pattern", "minimum", "maximum", "exclusiveMinimum",
		"exclusiveMaximum", "multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems",
		"minProperties", "maxProperties", "minContains", "maxContains", "dependentRequired", "dependencies",
	})
)

// misspeltKeywords finds near misses such as "requried". JSON Schema ignores unknown
// keywords, so the check that the author meant would silently not happen.
func misspeltKeywords(root string) problem.List {
	var problems problem.List
	var visit func(at problem.Path, schema string)
	visit = func(at problem.Path, schema string) {
		for i, item := range exactjson.Items(schema) {
			visit(at.Index(i), item)
		}
		for keyword, value := range exactjson.Members(schema) {
			switch {
			case slices.Contains(holdSchemaMaps, keyword):
				for name, inner := range exactjson.Members(value) {
					visit(at.Key(keyword).Key(name), inner)
				}
			case slices.Contains(holdSchemas, keyword):
				visit(at.Key(keyword), value)
			case !slices.Contains(constraints, keyword) && !strings.HasPrefix(keyword, "x-"):
				meant := problem.Nearest(keyword, constraints)
				if len(meant) > 3 && levenshtein.ComputeDistance(strings.ToLower(keyword), strings.ToLower(meant)) <= min(2, len(meant)/4) {
					problems.Add(at.Key(keyword), "unknown schema keyword %q; did you mean %q?", keyword, meant)
				}
			}
		}
	}
	visit("", root)
	return problems
}
