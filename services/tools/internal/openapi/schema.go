package openapi

import (
	"cmp"
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

func valueOf(ref *openapi3.SchemaRef) *openapi3.Schema {
	if ref == nil || ref.Value == nil {
		return &openapi3.Schema{}
	}
	return ref.Value
}

// writer writes JSON Schemas that accept at least what OpenAPI's do. The API has the last word.
type writer struct {
	room       int
	shallowest bool
	inside     []*openapi3.Schema
}

func (w *writer) schema(ref *openapi3.SchemaRef, description string, depth int) string {
	if w.room < 0 && !w.shallowest {
		return "{}"
	}
	s := valueOf(ref)
	var out exactjson.Object
	add := func(keyword string, value any) {
		// The parser has read numbers as floats, which are exact only so far.
		if text, err := json.Marshal(value); err == nil && !longNumber.Match(text) {
			clean, _ := exactjson.Clean(text)
			out.Add(keyword, cmp.Or(clean, "null"))
			w.room -= len(text) + len(keyword)
		}
	}
	if types := slices.Clone(s.Type.Slice()); len(types) > 0 && !slices.Contains(types, "file") {
		if s.Nullable && !slices.Contains(types, "null") {
			types = append(types, "null")
		}
		if len(types) == 1 {
			add("type", types[0])
		} else {
			add("type", types)
		}
	}
	if s.Format != "" {
		description = strings.TrimSpace(cmp.Or(description, s.Description) + " Format: " + s.Format + ".")
	}
	if description = cmp.Or(description, s.Description); description != "" {
		add("description", problem.Shorten(description, 300))
	}
	if choices := slices.Clone(s.Enum); len(choices) > 0 && len(choices) <= 100 {
		if s.Nullable && !slices.Contains(choices, nil) {
			choices = append(choices, nil)
		}
		add("enum", choices)
	}
	if s.Const != nil {
		add("const", s.Const)
	}
	if s.Min != nil {
		add("minimum", *s.Min)
	}
	if s.Max != nil {
		add("maximum", *s.Max)
	}
	if w.room -= 8; depth > 0 && !slices.Contains(w.inside, s) {
		w.inside = append(w.inside, s)
		w.addInner(&out, s, depth-1)
		w.inside = w.inside[:len(w.inside)-1]
	}
	return out.String()
}

var longNumber = regexp.MustCompile(`(^|[\[,:])-?(\d{16}|[\d.]+e\+)`)

func (w *writer) addInner(out *exactjson.Object, s *openapi3.Schema, depth int) {
	var properties exactjson.Object
	var required []string
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if w.room -= len(key); !valueOf(s.Properties[key]).ReadOnly {
			if properties.Add(key, w.schema(s.Properties[key], "", depth)); slices.Contains(s.Required, key) {
				required = append(required, exactjson.Quote(key))
			}
		}
	}
	if !properties.Empty() {
		out.Add("properties", properties.String())
	}
	if required != nil {
		out.Add("required", exactjson.Array(required))
	}
	if s.Items != nil {
		out.Add("items", w.schema(s.Items, "", depth))
	}
	if s.AdditionalProperties.Schema != nil {
		out.Add("additionalProperties", w.schema(s.AdditionalProperties.Schema, "", depth))
	}
	// Once cut, the branches of a oneOf may overlap.
	for i, branches := range []openapi3.SchemaRefs{s.AllOf, slices.Concat(s.AnyOf, s.OneOf)} {
		var written []string
		for _, branch := range branches {
			written = append(written, w.schema(branch, "", depth))
		}
		switch all := `{"allOf":` + exactjson.Array(written) + `}`; {
		case written == nil:
		case i == 0 && s.Nullable && len(s.AnyOf)+len(s.OneOf) == 0:
			out.Add("anyOf", `[`+all+`,{"type":"null"}]`)
		case i == 0:
			out.AddAll(all)
		case s.Nullable:
			out.Add("anyOf", exactjson.Array(append(written, `{"type":"null"}`)))
		default:
			out.Add("anyOf", exactjson.Array(written))
		}
	}
}
