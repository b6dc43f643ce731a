package openapi

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// builder gathers an operation's parameters and its body into one object of arguments.
type builder struct {
	path      string
	body      httpcall.Body
	owned     func(string) bool
	arguments []argument
	places    map[string]httpcall.Place
}

type argument struct {
	name, description string
	schema            *openapi3.SchemaRef
	required          bool
}

func (b *builder) has(name string) bool {
	return slices.ContainsFunc(b.arguments, func(a argument) bool { return a.name == name })
}

func (b *builder) add(a argument) (name string) {
	a.name = unique(a.name[:min(len(a.name), 60)], b.has)
	b.arguments = append(b.arguments, a)
	return a.name
}

// addAll takes the operation's own parameters first, since they override the path's.
func (b *builder) addAll(parameters openapi3.Parameters, body *openapi3.RequestBodyRef) error {
	seen := map[[2]string]bool{}
	var renames []string
	for _, ref := range parameters {
		p := ref.Value
		if seen[[2]string{p.In, p.Name}] || p.In != "path" && b.owned(p.Name) || p.In == "header" && slices.Contains(ours, strings.ToLower(p.Name)) {
			continue
		}
		seen[[2]string{p.In, p.Name}] = true
		if p.In == "cookie" {
			if p.Required {
				return fmt.Errorf("it needs the cookie %q", p.Name)
			}
			continue
		}
		ref, style := describe(p)
		name := b.add(argument{p.Name, p.Description, ref, p.Required || p.In == "path"})
		b.places[name] = httpcall.Place{In: locations[p.In], Name: p.Name, Style: style}
		if p.In == "path" {
			renames = append(renames, "{"+p.Name+"}", "{"+name+"}")
		}
	}
	b.path = strings.NewReplacer(renames...).Replace(b.path)
	if body == nil {
		return nil
	}
	return b.addBody(body.Value)
}

var locations = map[string]httpcall.In{"query": httpcall.InQuery, "header": httpcall.InHeader, "path": httpcall.InPath}

// ours are the headers that no argument may set.
var ours = []string{"accept", "authorization", "content-length", "content-type", "cookie", "host", "idempotency-key", "transfer-encoding"}

func (b *builder) addBody(body *openapi3.RequestBody) error {
	types := slices.Sorted(maps.Keys(body.Content))
	for _, wanted := range []string{"application/json", "json", "*/*", "urlencoded"} {
		if i := slices.IndexFunc(types, func(t string) bool { return strings.Contains(t, wanted) }); i >= 0 {
			b.body.Styles = formStyles(body.Content[types[i]])
			b.addMembers(types[i], body.Content[types[i]].Schema, body.Required)
			return nil
		}
	}
	if len(types) > 0 {
		return fmt.Errorf("its body is %s, not JSON or a form", strings.Join(types, " or "))
	}
	return nil
}

// addMembers makes each member of a plain object an argument, and any other body one argument.
func (b *builder) addMembers(contentType string, ref *openapi3.SchemaRef, required bool) {
	if b.body.ContentType = contentType; strings.Contains(contentType, "*") {
		b.body.ContentType = "application/json"
	}
	s := valueOf(ref)
	isOpen := s.AdditionalProperties.Schema != nil || s.AdditionalProperties.Has != nil && *s.AdditionalProperties.Has
	if len(s.Properties) == 0 && s.AdditionalProperties.Has != nil && !isOpen {
		b.body.ContentType = "" // it can only be empty
		return
	}
	if len(s.Properties) == 0 || len(s.AllOf)+len(s.AnyOf)+len(s.OneOf) > 0 || isOpen {
		b.places[b.add(argument{name: "body", schema: ref, required: required})] = httpcall.Place{In: httpcall.WholeBody}
		return
	}
	for _, key := range slices.Sorted(maps.Keys(s.Properties)) {
		if !valueOf(s.Properties[key]).ReadOnly {
			name := b.add(argument{name: key, schema: s.Properties[key], required: slices.Contains(s.Required, key)})
			b.places[name] = httpcall.Place{In: httpcall.InBody, Name: key}
		}
	}
}

// A schema is cut to the depth at which it fits, since some APIs' types reach all the others.
const (
	deepest       = 8
	largestSchema = 16 << 10
)

func (b *builder) parameters() string {
	for depth := deepest; ; depth-- {
		var properties exactjson.Object
		var required []string
		w := writer{room: largestSchema, shallowest: depth == 0}
		for _, a := range b.arguments {
			if properties.Add(a.name, w.schema(a.schema, a.description, depth)); a.required {
				required = append(required, a.name)
			}
		}
		if w.room >= 0 || depth == 0 {
			return schema.Closed(&properties, required)
		}
	}
}
