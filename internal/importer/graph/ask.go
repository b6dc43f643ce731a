package graph

import (
	"slices"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

func (p *plan) ask(name string, input *source.Node) shaped {
	asking := p.StepName(name + "_ask")
	slots := p.slots(input.Need(either("output_schema")...).Decoded(), p.read.Text(input.Need("prompt")))
	step := native.Step(asking, "ask", native.Object("slots", slots))
	answer := native.Steps.At(asking)
	fields := []any{"answered", native.Join("!=", answer, native.Null).Mapper(), "answer"}
	if input.Get(either("when_unanswered")...).OneOf("fail", "default") != "default" {
		return shaped{[]native.JSON{step}, append(fields, answer.Mapper())}
	}
	try := native.Step(p.StepName(name+"_try"), "try", native.Object("steps", []native.JSON{step}, "on", []string{"REJECTED", "EXPIRED"}))
	return shaped{[]native.JSON{try}, append(fields, answer.Or(p.read.Expr(input.Need("default"))).Mapper())}
}

// slots turns a form into questions. The first carries the prompt.
func (p *plan) slots(schema *source.Node, prompt string) (slots []native.JSON) {
	schema.Get("type").OneOf("object")
	schema.Get("additionalProperties") // an answer never has any
	required, properties := schema.Get("required").Texts(), schema.Need("properties").Members()
	if len(properties) == 0 || len(properties) > 50 {
		schema.Fail("an ask needs from 1 to 50 properties")
		return nil
	}
	if len(required) == 0 {
		schema.Note("no property is required, so all are asked for and must be answered; list those that you need under required")
	}
	for _, property := range properties {
		optional, question := len(required) > 0 && !slices.Contains(required, property.Key), ""
		if optional {
			property.Note("an optional property is not asked for, and is null unless the person gives it")
		} else if question, prompt = prompt, ""; question != "" && len(properties) > 1 {
			question += "\nFirst, give " + native.Escape(property.Key) + "."
		}
		property.Get("title").Omit("a slot is known by its name")
		slots = append(slots, native.Object("name", property.Key, "type", property.Get("type").OneOf("string", "integer", "number", "boolean"),
			"description", property.Get("description").Text(), "question", question, "options", p.read.Value(property.Get("enum")),
			"validate", bounds(property), "optional", optional, "alwaysAsk", !optional && question != ""))
	}
	return slots
}

func bounds(property *source.Node) string {
	var tests []native.Expr
	for _, bound := range [][2]string{{"minimum", "value >="}, {"maximum", "value <="}, {"minLength", "value.length >="}, {"maxLength", "value.length <="}} {
		if limit := property.Get(bound[0]); limit.Exists() && exactjson.TypeOf(limit.JSON()) != "number" {
			limit.Fail("expected a number")
		} else if limit.Exists() {
			tests = append(tests, native.Raw(bound[1]+" "+limit.JSON()))
		}
	}
	return native.Join("and", tests...).String()
}
