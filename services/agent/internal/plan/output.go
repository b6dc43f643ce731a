package plan

import (
	"cmp"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/reflect/protoreflect"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/agent/internal/dialect"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// Output is an output schema in every form that a provider may need.
type Output struct {
	*schema.Schema
	openAI, anthropic *model.Format // nil where the dialect cannot express it
}

// Callers of RunAgent send the same few schemas with every request.
var outputs, _ = lru.New[string, *Output](256)

const largestCachedSchema = 64 << 10

// CompileOutput takes what schema.CompileOutput does.
func CompileOutput(text string) (*Output, problem.List) {
	if cached, ok := outputs.Get(text); ok {
		return cached, nil
	}
	compiled, problems := schema.CompileOutput(text)
	if problems != nil {
		return nil, problems
	}
	strict := func(d dialect.Dialect) *model.Format {
		if derived, ok := d.Derive(compiled.JSON); ok {
			return &model.Format{Schema: derived, Strict: true}
		}
		return nil
	}
	o := &Output{compiled, strict(dialect.OpenAI), strict(dialect.Anthropic)}
	if len(text) <= largestCachedSchema {
		outputs.Add(text, o)
	}
	return o, nil
}

// FormatFor returns nil unless there is a schema that the provider can enforce.
func (o *Output) FormatFor(provider *agentv1.Provider) *model.Format {
	accepts := provider.GetCapabilities()
	switch {
	case o == nil || accepts.GetStructuredOutput() == agentv1.Capabilities_STRUCTURED_OUTPUT_NEVER:
		return nil
	case accepts.GetSchemaDialect() == agentv1.Capabilities_SCHEMA_DIALECT_ANTHROPIC:
		return o.anthropic // Anthropic has no loose mode
	case accepts.GetSchemaDialect() == agentv1.Capabilities_SCHEMA_DIALECT_OPENAI && o.openAI != nil:
		return o.openAI
	default:
		return &model.Format{Schema: o.JSON}
	}
}

func isSet(value string) bool { return value != "" && value != "null" }

func isReference(value string) bool {
	return exactjson.IsString(value) && strings.HasPrefix(strings.TrimSpace(exactjson.Text(value)), "{{")
}

// ResultSchema returns the schema of a step's output, or "" if it is not known.
func ResultSchema(step *agentv1.Step) string {
	switch {
	case step.GetAsk() != nil:
		return slotsSchema(step.GetAsk().GetSlots())
	case step.GetApproval() != nil:
		return schema.OfParams([]string{"approved", "by", "comment", "value"})
	case step.GetFor() != nil && step.GetFor().GetInitial() == "":
		var properties exactjson.Object
		for _, inner := range (flowtree.Body{Steps: step.GetFor().GetSteps()}).All() {
			properties.Add(inner.GetName(), "{}")
		}
		return `{"type":"array","items":` + schema.Closed(&properties, nil) + `}`
	case step.GetAgent() == nil:
		return ""
	}
	var answer string
	if source := step.GetAgent().GetOutputSchema(); isSet(source) {
		answer = `{"type":"object"}`
		if output, _ := CompileOutput(source); output != nil {
			answer = output.JSON
		}
		// With an id, its references still start from its own root.
		if exactjson.Member(answer, "$id") == "" {
			answer = new(exactjson.Object).AddText("$id", "answer").AddAll(answer).String()
		}
	}
	return new(exactjson.Object).AddAll(messageSchema(new(agentv1.AgentOutput).ProtoReflect().Descriptor(), answer)).
		AddText("x-whole", "this inserts the step's whole output, with its tokens, cost and timing; for the answer alone, add .content or .structured").String()
}

var failureSchema = messageSchema(new(runsv1.Failure).ProtoReflect().Descriptor(), "")

var typeOfKind = map[protoreflect.Kind]string{protoreflect.BoolKind: "boolean", protoreflect.Int32Kind: "integer", protoreflect.DoubleKind: "number"}

// messageSchema describes a message as apijson writes it, with inline for its JSON field.
func messageSchema(message protoreflect.MessageDescriptor, inline string) string {
	var properties exactjson.Object
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		value := `{"type":"` + cmp.Or(typeOfKind[field.Kind()], "string") + `"}`
		switch {
		case field.IsMap():
			value = `{"type":"object"}`
		case field.Message() != nil:
			value = messageSchema(field.Message(), inline)
		case apijson.KindOf(field) != commonv1.Json_JSON_UNSPECIFIED:
			value = inline
		}
		if field.IsList() {
			value = `{"type":"array","items":` + value + `}`
		}
		if value != "" {
			properties.Add(field.JSONName(), value)
		}
	}
	return schema.Closed(&properties, nil)
}
