package schema

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

type fieldType struct{ name, schema string }

var fieldTypes = []fieldType{
	{"text", `{"type":"string"}`},
	{"number", `{"type":"number"}`},
	{"whole number", `{"type":"integer"}`},
	{"yes/no", `{"type":"boolean"}`},
	{"list of text", `{"type":"array","items":{"type":"string"}}`},
	{"list of numbers", `{"type":"array","items":{"type":"number"}}`},
}

var (
	notLetters   = regexp.MustCompile(`[^a-z]`)
	typeSynonyms = map[string]string{"": "text", "string": "text", "integer": "wholenumber", "boolean": "yesno"}
)

func schemaOfType(written string) (string, error) {
	wanted := notLetters.ReplaceAllString(strings.ToLower(written), "")
	var choices []string
	for _, t := range fieldTypes {
		if notLetters.ReplaceAllString(t.name, "") == cmp.Or(typeSynonyms[wanted], wanted) && (wanted != "" || written == "") {
			return t.schema, nil
		}
		choices = append(choices, t.name)
	}
	return "", fmt.Errorf("%.40q is not one of %s; for anything else, write a JSON Schema", written, strings.Join(choices, ", "))
}

// FromFields returns the schema of an object that has each of the fields and no others.
func FromFields(fields []*templatev1.Field) (_ string, problems problem.List) {
	if len(fields) == 0 {
		problems.Add("", "a field list needs at least one field")
	}
	var properties exactjson.Object
	var required []string
	seen := map[string]bool{}
	for i, field := range fields {
		at := problem.Path("").Index(i)
		if strings.TrimSpace(field.GetName()) == "" {
			problems.Add(at.Key("name"), "value is required")
		} else if seen[field.GetName()] {
			problems.Add(at.Key("name"), "two fields are named %q", field.GetName())
		}
		seen[field.GetName()] = true
		ofType, err := schemaOfType(field.GetType())
		if err != nil {
			problems.Add(at.Key("type"), "%v", err)
		}
		property := new(exactjson.Object).AddAll(ofType)
		if field.GetDescription() != "" {
			property.AddText("description", field.GetDescription())
		}
		properties.Add(field.GetName(), property.String())
		required = append(required, field.GetName())
	}
	return Closed(&properties, required), problems
}

// Closed returns the schema of an object that has no other properties than these.
func Closed(properties *exactjson.Object, required []string) string {
	quoted := make([]string, len(required))
	for i, name := range required {
		quoted[i] = exactjson.Quote(name)
	}
	return fmt.Sprintf(`{"type":"object","properties":%s,"required":%s,"additionalProperties":false}`, properties, exactjson.Array(quoted))
}

// OfParams returns the schema of an object with these keys, of any type, and no others.
func OfParams(params []string) string {
	var properties exactjson.Object
	for _, param := range params {
		properties.Add(param, "{}")
	}
	return Closed(&properties, params)
}

// CompileOutput compiles an output schema in any form that authors may give it: an object,
// a field list, or a string that holds either.
func CompileOutput(value string) (*Schema, problem.List) {
	if exactjson.IsString(value) {
		var err error
		if value, err = exactjson.Clean(strings.TrimPrefix(exactjson.Text(value), "\uFEFF")); err != nil {
			return nil, problem.From(problem.At("", "a schema in a string must be JSON; this is %v", err))
		}
	}
	if exactjson.IsObject(value) {
		return CompileObject(value)
	}
	if !exactjson.IsArray(value) {
		return nil, problem.From(problem.At("", "expected a JSON Schema, a list of fields, or a string that holds one of them"))
	}
	var fields []*templatev1.Field
	var problems problem.List
	for i, item := range exactjson.Items(value) {
		fields = append(fields, &templatev1.Field{})
		problems.AddAll(problem.Path("").Index(i), problem.From(apijson.UnmarshalLoose([]byte(item), fields[i])))
	}
	if problems == nil {
		value, problems = FromFields(fields)
	}
	if problems != nil {
		return nil, problems
	}
	return CompileObject(value)
}

// Fields returns an object's schema as a field list, or else what no field list can say.
func (s *Schema) Fields() (fields []*templatev1.Field, beyond problem.List) {
	root := &exactjson.Node{JSON: s.JSON}
	for keyword, value := range root.Children() {
		if !slices.Contains([]string{"type", "properties", "required", "$schema"}, keyword) && (keyword != "additionalProperties" || value.JSON != "false") {
			beyond.Add(problem.Path("").Key(keyword), "a field list has no %s", keyword)
		}
	}
	required := map[string]bool{}
	for _, item := range root.At("required").Children() {
		name := exactjson.Text(item.JSON)
		if required[name] = true; root.At("properties", name) == nil {
			beyond.Add("required", "%q is required but is not among the properties", name)
		}
	}
	for name, property := range root.At("properties").Children() {
		field, at := &templatev1.Field{Name: name}, problem.Path("properties").Key(name)
		if description := property.At("description"); description != nil {
			field.Description = exactjson.Text(description.JSON)
			description.Set("")
		}
		identity := exactjson.Identity(property.String())
		if i := slices.IndexFunc(fieldTypes, func(t fieldType) bool { return exactjson.Identity(t.schema) == identity }); i >= 0 {
			field.Type = fieldTypes[i].name
		} else {
			beyond.Add(at, "no field type means %s", problem.Shorten(property.String(), 100))
		}
		if !required[name] {
			beyond.Add(at, "it is optional, and every field of a list is required")
		}
		fields = append(fields, field)
	}
	if fields == nil {
		beyond.Add("properties", "a field list needs at least one field")
	}
	if beyond != nil {
		return nil, beyond
	}
	return fields, nil
}
