package analysis

import (
	"slices"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/schema"
)

// shape is what is known of a value before a run. The zero value knows nothing.
type shape struct {
	// variants are the schemas that may describe it, with $ref, allOf, anyOf and oneOf undone.
	variants []variant
	example  *exactjson.Node
}

// variant is a schema, and the one that its $refs start from.
type variant struct{ schema, root *exactjson.Node }

// mostVariants keeps a check quick. Of a value with more, nothing is assumed.
const mostVariants = 64

func newShape(schema, example string) shape {
	var s shape
	if example != "" {
		s.example = &exactjson.Node{JSON: example}
	}
	if schema != "" {
		root := &exactjson.Node{JSON: schema}
		s.variants = expand([]variant{{root, root}})
	}
	return s
}

func expand(queue []variant) (variants []variant) {
	for i := 0; i < len(queue); i++ {
		v, before := queue[i], len(queue)
		if v.schema == nil || len(queue) > mostVariants {
			return nil
		}
		if v.schema.At("$id") != nil {
			v.root = v.schema
		}
		if ref := v.schema.At("$ref"); ref != nil {
			path := strings.Split(exactjson.Text(ref.JSON), "/")
			if path[0] != "#" {
				return nil
			}
			queue = append(queue, variant{v.root.At(path[1:]...), v.root})
		}
		for _, keyword := range []string{"allOf", "anyOf", "oneOf"} {
			for _, branch := range v.schema.At(keyword).Children() {
				queue = append(queue, variant{branch, v.root})
			}
		}
		if len(queue) == before || v.schema.At("properties") != nil || v.schema.At("items") != nil {
			variants = append(variants, v)
		}
	}
	return variants
}

// verdict is what the schemas say of a key. A later one is worse.
type verdict int

const (
	possible verdict = iota
	unlisted         // among an open object's properties
	impossible
)

func (v variant) allows(kind string) bool {
	types := v.schema.At("type")
	return types == nil || strings.Contains(types.JSON, `"`+kind+`"`)
}

func isIndex(key string) bool {
	_, err := strconv.Atoi(key)
	return err == nil
}

// member returns the schema of a key or an index, or nil where it is not known.
func (v variant) member(key string) (*exactjson.Node, verdict) {
	has := func(keyword string) bool { return v.schema.At(keyword) != nil }
	others := v.schema.At("additionalProperties")
	switch listed := v.schema.At("properties", key); {
	case listed != nil:
		return listed, possible
	case has("properties") && !has("type"):
	case v.allows("array") && isIndex(key) && !has("prefixItems"):
		return v.schema.At("items"), possible
	case v.allows("array") && isIndex(key), key == "length" && (v.allows("array") || v.allows("string")):
		return nil, possible
	}
	switch {
	case !v.allows("object") || schema.Forbids(v.schema, key):
		return nil, impossible
	case others != nil && !has("patternProperties"):
		return others, possible
	case has("properties") && !slices.ContainsFunc([]string{"patternProperties", "if", "dependentSchemas"}, has) && !slices.Contains(v.required(), key):
		return nil, unlisted
	default:
		return nil, possible
	}
}

func (v variant) required() (names []string) {
	for _, name := range v.schema.At("required").Children() {
		names = append(names, exactjson.Text(name.JSON))
	}
	return names
}

func (s shape) member(key string) (shape, verdict) {
	inner, best := shape{example: s.example.At(key)}, impossible
	if len(s.variants) == 0 {
		return inner, possible
	}
	var found []variant
	for _, v := range s.variants {
		described, verdict := v.member(key)
		if best = min(best, verdict); verdict == possible {
			found = append(found, variant{described, v.root})
		}
	}
	inner.variants = expand(found)
	return inner, best
}

func (s shape) isList() bool { return s.kind() == "array" }

// item is the shape of what {{#each}} goes through.
func (s shape) item() shape {
	if !s.isList() {
		return shape{}
	}
	first, _ := s.member("0")
	return first
}

// keys lists the properties of the schemas, then any others of the example.
func (s shape) keys() (keys []string) {
	seen := map[string]bool{}
	add := func(object *exactjson.Node) {
		for _, key := range object.Keys() {
			if !seen[key] {
				seen[key], keys = true, append(keys, key)
			}
		}
	}
	for _, v := range s.variants {
		add(v.schema.At("properties"))
	}
	add(s.example)
	return keys
}

// keyword returns the first text that a schema gives for a keyword, leaving null aside.
func (s shape) keyword(name string) string {
	for _, v := range s.variants {
		if node := v.schema.At(name); node != nil {
			for _, value := range append(exactjson.Items(node.JSON), node.JSON) {
				if exactjson.IsString(value) && value != `"null"` {
					return exactjson.Text(value)
				}
			}
		}
	}
	return ""
}

func (s shape) kind() string {
	if kind := s.keyword("type"); kind != "" || s.example == nil {
		return kind
	}
	return exactjson.TypeOf(s.example.JSON)
}
