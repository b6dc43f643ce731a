// Package dialect rewrites a JSON Schema into the subset that a provider can enforce. The
// result may allow more than the original, which answers are checked against, but it
// never keeps the model from giving something that the original asks for.
package dialect

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// Dialect is one provider's subset.
type Dialect struct {
	keeps, formats []string
	// allRequired says that optional properties must be required and nullable instead.
	allRequired bool
	recursion   bool
}

var (
	commonKeywords = []string{"type", "enum", "const", "description", "title"}
	commonFormats  = []string{"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}

	// OpenAI is OpenAI's strict mode.
	OpenAI = Dialect{
		keeps:   slices.Concat(commonKeywords, []string{"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minItems", "maxItems"}),
		formats: commonFormats, allRequired: true, recursion: true,
	}
	// Anthropic is Anthropic's structured outputs.
	Anthropic = Dialect{keeps: commonKeywords, formats: slices.Concat(commonFormats, []string{"uri"})}

	// These can admit members or items that a closed schema would shut out.
	inexpressible = []string{
		"allOf", "then", "else", "dependentSchemas", "dependencies", "patternProperties", "prefixItems", "$dynamicRef", "$recursiveRef",
	}
	localRef = regexp.MustCompile(`^#(/(\$defs|definitions)/[^/~%]+)?$`)
	// Patterns that every provider's grammar compiler takes: anchored, with plain classes.
	simplePattern = regexp.MustCompile(`^\^([\w -]|\[[\w .-]+\]|\\\.|[*+?]|\{\d{1,2}(,\d{0,2})?\})*\$$`)
)

// Derive returns the schema in the dialect, or false if the dialect cannot express it.
func (d Dialect) Derive(schema string) (string, bool) {
	r := rewriter{Dialect: d, refs: map[string][]string{}, ok: true}
	derived := r.schema(schema, "#")
	if exactjson.Member(derived, "type") != `"object"` || !d.recursion && r.recurs("#", map[string]bool{}) {
		return "", false
	}
	return derived, r.ok
}

type rewriter struct {
	Dialect
	refs map[string][]string // the references in the root and in each definition
	ok   bool
}

func (r *rewriter) recurs(from string, onPath map[string]bool) bool {
	if active, visited := onPath[from]; visited {
		return active
	}
	onPath[from] = true
	found := slices.ContainsFunc(r.refs[from], func(to string) bool { return r.recurs(to, onPath) })
	onPath[from] = false
	return found
}

// schema rewrites one subschema of the root or of the definition that owner names.
func (r *rewriter) schema(schema, owner string) string {
	has := map[string]string{}
	for keyword, value := range exactjson.Members(schema) {
		has[keyword] = value
		r.require(!slices.Contains(inexpressible, keyword))
	}
	var out exactjson.Object
	if ref := has["$ref"]; ref != "" {
		r.require(localRef.MatchString(exactjson.Text(ref)) && has["properties"] == "")
		r.refs[owner] = append(r.refs[owner], exactjson.Text(ref))
		return out.Add("$ref", ref).String()
	}
	if has["type"] == "" {
		r.inferType(has, &out)
	}
	for keyword, value := range exactjson.Members(schema) {
		switch {
		case keyword == "anyOf" || keyword == "oneOf":
			r.require(has["type"] == "" && (has["anyOf"] == "" || has["oneOf"] == ""))
			branches := exactjson.Items(value)
			for i, branch := range branches {
				branches[i] = r.schema(branch, owner)
			}
			out.Add("anyOf", exactjson.Array(branches))
		case keyword == "$defs" || keyword == "definitions":
			var definitions exactjson.Object
			for name, definition := range exactjson.Members(value) {
				definitions.Add(name, r.schema(definition, "#/"+keyword+"/"+name))
			}
			out.Add(keyword, definitions.String())
		case slices.Contains(r.keeps, keyword),
			keyword == "format" && slices.Contains(r.formats, exactjson.Text(value)),
			keyword == "pattern" && simplePattern.MatchString(exactjson.Text(value)):
			out.Add(keyword, value)
		}
	}
	if strings.Contains(has["type"], `"object"`) {
		r.closeObject(has, owner, &out)
	}
	if strings.Contains(has["type"], `"array"`) {
		out.Add("items", r.schema(has["items"], owner))
	}
	return out.String()
}

func (r *rewriter) inferType(has map[string]string, out *exactjson.Object) {
	values := exactjson.Items(has["enum"])
	if has["const"] != "" {
		values = []string{has["const"]}
	}
	switch {
	case has["properties"] != "":
		has["type"] = `"object"`
	case len(values) > 0 && !slices.ContainsFunc(values, func(value string) bool { return !exactjson.IsString(value) }):
		has["type"] = `"string"`
	default:
		r.require(has["anyOf"] != "" || has["oneOf"] != "")
		return
	}
	out.Add("type", has["type"])
}

func (r *rewriter) closeObject(has map[string]string, owner string, out *exactjson.Object) {
	// An object that names no members, or invites others, is a map: closing it would empty it.
	r.require(has["additionalProperties"] == "false" ||
		has["additionalProperties"] == "" && has["unevaluatedProperties"] == "" && has["properties"] != "" && has["properties"] != "{}")
	undefined := map[string]bool{}
	for _, name := range exactjson.Items(has["required"]) {
		undefined[exactjson.Text(name)] = true
	}
	var properties exactjson.Object
	var required []string
	for name, property := range exactjson.Members(has["properties"]) {
		property = r.schema(property, owner)
		if undefined[name] || r.allRequired {
			required = append(required, exactjson.Quote(name))
		}
		if !undefined[name] && r.allRequired {
			property = `{"anyOf":[` + property + `,{"type":"null"}]}`
		}
		properties.Add(name, property)
		delete(undefined, name)
	}
	r.require(len(undefined) == 0)
	out.Add("properties", properties.String()).Add("required", exactjson.Array(required)).Add("additionalProperties", "false")
}

func (r *rewriter) require(condition bool) { r.ok = r.ok && condition }
