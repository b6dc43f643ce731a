package schema

import (
	"maps"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// survey notes the optional properties, and meters the choices of a schema that has references.
func (s *Schema) survey() {
	var choices []*jsonschema.Schema
	hasReferences := false
	seen := map[*jsonschema.Schema]bool{nil: true}
	for queue := []*jsonschema.Schema{s.compiled}; len(queue) > 0; queue = queue[1:] {
		part := queue[0]
		if seen[part] {
			continue
		}
		seen[part], queue = true, append(queue, inside(part)...)
		hasReferences = hasReferences || part.Ref != nil || part.DynamicRef != nil || part.RecursiveRef != nil
		if len(part.AnyOf)+len(part.OneOf)+len(part.AllOf) > 1 || part.If != nil {
			choices = append(choices, part)
		}
		for name, property := range part.Properties {
			s.optional[property.Location] = !slices.Contains(part.Required, name)
		}
	}
	if hasReferences && choices != nil {
		s.meter = &meter{}
		for _, choice := range choices {
			choice.Extensions = append(choice.Extensions, s.meter)
		}
	}
}

// inside returns the schemas directly inside one. Some are nil.
func inside(s *jsonschema.Schema) []*jsonschema.Schema {
	parts := slices.Concat(s.AllOf, s.AnyOf, s.OneOf, s.PrefixItems,
		slices.Collect(maps.Values(s.Properties)), slices.Collect(maps.Values(s.PatternProperties)), slices.Collect(maps.Values(s.DependentSchemas)),
		[]*jsonschema.Schema{s.Ref, s.RecursiveRef, s.Not, s.If, s.Then, s.Else, s.Contains, s.Items2020, s.UnevaluatedItems, s.UnevaluatedProperties})
	for _, loose := range []any{s.Items, s.AdditionalItems, s.AdditionalProperties} {
		one, _ := loose.(*jsonschema.Schema)
		several, _ := loose.([]*jsonschema.Schema)
		parts = append(append(parts, one), several...)
	}
	if s.DynamicRef != nil {
		parts = append(parts, s.DynamicRef.Ref)
	}
	return parts
}
