package moveworks

import (
	"strings"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

// The actions that call a model.
const (
	generateText  = "mw.generate_text_action"
	generateValue = "mw.generate_structured_value_action"
)

func (p *plugin) generate(n *source.Node, structured bool) []native.JSON {
	args := n.Need("input_args")
	setting := func(key string) string { // which may be quoted for the DSL, or not
		return strings.Trim(args.Get(key).Text(), `'"`)
	}
	model, answer := setting("model"), "content"
	if strings.HasPrefix(model, "data.") {
		args.Get("model").Fail("a model is chosen before the run starts, so it cannot be a reference")
	}
	p.NeedModel(model)
	settings := []any{"model", model, "systemPrompt", p.message(args.Get("system_prompt")), "temperature", native.JSON(args.Get("temperature").Number(0, 2))}
	if structured {
		for _, key := range []string{"output_schema_name", "output_schema_description", "strict"} {
			args.Get(key).Omit("an answer is always checked against the schema itself")
		}
		schema := args.Need("output_schema")
		written := native.JSON(schema.Decoded().JSON())
		if schema.Decoded() == schema {
			written = p.value(schema)
		}
		outputSchema, inputs := p.OutputSchema(schema, written)
		answer, settings = "structured", append(settings, "prompt", p.text(args.Need("payload")), "inputs", inputs, "outputSchema", outputSchema)
	} else {
		settings = append(settings, "prompt", p.message(args.Need("user_input")))
	}
	agent := p.StepName("generate")
	return []native.JSON{
		native.Step(agent, "agent", native.Object(settings...)),
		native.Transform(p.named(n, "generated"), native.Object("generated_output", native.Ref(agent).At(answer).Mapper())),
	}
}
