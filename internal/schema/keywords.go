package schema

import (
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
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
	holdValues = []string{"default", "example", "examples", "contentSchema", "title", "description", "$schema", "$ref", "$id"}
	jsonType   = regexp.MustCompile(`^"(string|number|integer|boolean|array|object)"$`)
	dateTime   = regexp.MustCompile(`(?i)^"date[-_ ]?time"$`)
)

// Subschemas yields a schema and each one inside it, outer ones first, with their paths.
func Subschemas(root *exactjson.Node) iter.Seq2[problem.Path, *exactjson.Node] {
	return func(yield func(problem.Path, *exactjson.Node) bool) { visit("", root, yield) }
}

func visit(at problem.Path, node *exactjson.Node, yield func(problem.Path, *exactjson.Node) bool) bool {
	if exactjson.IsObject(node.JSON) && !yield(at, node) {
		return false
	}
	more := true
	for key, child := range node.Children() {
		switch {
		case exactjson.IsArray(node.JSON):
			more = more && visit(at.Join(problem.PathIn(node, []string{key})), child, yield)
		case slices.Contains(holdSchemas, key):
			more = more && visit(at.Key(key), child, yield)
		case slices.Contains(holdSchemaMaps, key):
			for name, inner := range child.Children() {
				more = more && visit(at.Key(key).Key(name), inner, yield)
			}
		}
	}
	return more
}

// Forbids reports that a schema is closed, and has no property of this name.
func Forbids(schema *exactjson.Node, name string) bool {
	others := schema.At("additionalProperties")
	return others != nil && others.JSON == "false" && schema.At("patternProperties") == nil && schema.At("properties", name) == nil
}

// mistakes finds what JSON Schema allows but nobody means. It ignores unknown keywords and
// formats, so the check that the author wanted would silently not happen.
func mistakes(text string) (problems problem.List) {
	count := 0
	for at, node := range Subschemas(&exactjson.Node{JSON: text}) {
		if count++; count > limits.Subschemas {
			problems.Add("", "the schema has more than the limit of %d parts", limits.Subschemas)
			break
		}
		for keyword, value := range node.Children() {
			if mistake := mistakeIn(node, keyword, value.JSON); mistake != "" {
				problems.Add(at.Key(keyword), "%s", mistake)
			}
		}
	}
	return problems
}

func mistakeIn(node *exactjson.Node, keyword, value string) string {
	switch {
	case keyword == "type" && (value == "null" || slices.Contains(exactjson.Items(value), "null")):
		return `write the type "null" in quotes`
	case keyword == "format" && exactjson.Text(value) != "date-time" && dateTime.MatchString(value):
		return fmt.Sprintf(`unknown format %s; did you mean "date-time"?`, value)
	case keyword == "required":
		for _, name := range exactjson.Items(value) {
			if Forbids(node, exactjson.Text(name)) {
				return fmt.Sprintf("%s is required but is not among the properties, so nothing can match", name)
			}
		}
	case slices.Contains(constraints, keyword) || strings.HasPrefix(keyword, "x-") || slices.Contains(holdValues, keyword):
	case jsonType.MatchString(exactjson.Member(value, "type")) && node.At("properties") == nil &&
		(node.At("type") == nil || node.At("type").JSON == `"object"`):
		return fmt.Sprintf("unknown schema keyword %q; a property belongs under properties", keyword)
	default:
		meant := problem.Nearest(keyword, constraints)
		if len(meant) > 3 && levenshtein.ComputeDistance(strings.ToLower(keyword), strings.ToLower(meant)) <= min(2, len(meant)/4) {
			return fmt.Sprintf("unknown schema keyword %q; did you mean %q?", keyword, meant)
		}
	}
	return ""
}

// withNullable turns OpenAPI's nullable into JSON Schema. Ignored, it would make a model
// invent a value where the author allowed none.
func withNullable(text string) string {
	if !strings.Contains(text, `"nullable":true`) {
		return text
	}
	root := &exactjson.Node{JSON: text}
	for _, node := range Subschemas(root) {
		if nullable, types := node.At("nullable"), node.At("type"); nullable != nil && nullable.JSON == "true" &&
			types != nil && jsonType.MatchString(types.JSON) && node != root {
			types.Set(`[` + types.JSON + `,"null"]`)
		}
	}
	return root.String()
}
