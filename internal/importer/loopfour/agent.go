package loopfour

import (
	"cmp"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

const (
	usualToolRounds = 8
	mostToolRounds  = 30
)

var usualModel = map[string]string{"anthropic": "claude-opus-5", "openai": "gpt-5.6-sol"}

func (w *workflow) agent(config *source.Node) native.JSON {
	provider, model := w.model(config)
	inputs, documents, variables := w.inputs(config.Get("input"))
	schema := config.Get("outputSchema").Decoded()
	outputSchema, schemaInputs := w.OutputSchema(schema, w.read.Value(schema))
	tools := w.tools(config.Get("tools").Decoded())
	// Loopfour counts the rounds that call tools, and we count the answer too. It repairs no answer.
	rounds := 1 + config.Get("maxToolIterations").Int(1, mostToolRounds, usualToolRounds)
	if len(tools) == 0 {
		rounds = 1
	}
	var connections []any
	for _, account := range config.Get("connections").Decoded().Members() {
		connections = append(connections, account.Key, w.read.Text(account))
		w.Need("connection %s for the service %s", account.Text(), account.Key)
	}
	w.variables = variables
	systemPrompt, prompt := w.read.Text(config.Get("systemPrompt")), w.read.Text(config.Get("prompt"))
	if w.variables = nil; systemPrompt+prompt == "" {
		config.Need("prompt")
	}
	return native.Object("provider", provider, "model", model, "systemPrompt", systemPrompt, "prompt", prompt,
		"inputs", append(inputs, schemaInputs...), "documents", documents, "tools", tools, "connections", native.Optional(connections...),
		"outputSchema", outputSchema, "maxIterations", rounds, "temperature", native.JSON(config.Get("temperature").Number(0, 2)),
		"maxTokens", config.Get("maxTokens").Int(1, 128_000, 0), "timeoutMs", config.Get("timeoutMs").Int(1000, 300_000, 0))
}

func (w *workflow) model(config *source.Node) (provider, model string) {
	provider = config.Get("provider").OneOf("anthropic", "openai")
	model = cmp.Or(config.Get("model").Text(), usualModel[cmp.Or(provider, "anthropic")])
	for family, maker := range map[string]string{"claude": "anthropic", "gpt": "openai"} {
		if strings.HasPrefix(model, family) && provider != "" && provider != maker {
			config.Get("model").Fail("the model %q is not one of the provider %q", model, provider)
		}
	}
	if strings.Contains(model, "{{") {
		config.Get("model").Fail("a model is chosen before the run starts, so it cannot be a reference")
	}
	if provider == "" {
		w.NeedModel(model)
	} else {
		w.Need("provider of the type or name %s, for the model %s", provider, model)
	}
	return provider, model
}

// inputs parts an agent's input into its document and its variables, whose names it returns by key.
func (w *workflow) inputs(input *source.Node) (inputs, documents []native.JSON, names map[string]string) {
	names = map[string]string{}
	add := func(key string, value *source.Node) {
		names[key] = w.Variable(key)
		inputs = append(inputs, native.Object("name", names[key], "value", w.read.Value(value)))
	}
	if input.IsEmpty() {
		return nil, nil, nil
	} else if !input.Decoded().IsObject() {
		add("content", input)
		return inputs, nil, names
	}
	input = input.Decoded()
	var document []any
	for _, member := range input.Members() {
		if key := documentKeys[member.Key]; key == "" {
			add(member.Key, member)
		} else {
			document = append(document, key, w.read.Text(member))
		}
	}
	switch hasURL, hasContent := !input.Get("documentUrl").IsEmpty(), !input.Get("documentContent").IsEmpty(); {
	case hasURL && hasContent:
		input.Fail("give documentUrl or documentContent, not both")
	case hasURL || hasContent:
		documents = append(documents, native.Object(document...))
	case native.Optional(document...) != "":
		input.Fail("a document needs documentUrl or documentContent")
	}
	return inputs, documents, names
}

var documentKeys = map[string]string{"documentUrl": "url", "documentContent": "content", "documentMimetype": "mimeType", "documentName": "name"}

func (w *workflow) tools(list *source.Node) (names []string) {
	if list.IsEmpty() {
		return nil
	}
	for _, tool := range list.Items() {
		action := tool.Need("action").Text()
		names = append(names, w.Tool(tool.Need("name"), action,
			native.Object("description", tool.Get("description").Text(), "action", action, "parameters", native.Schema(tool.Get("parameters")))))
		w.NeedTool(action)
	}
	return names
}
