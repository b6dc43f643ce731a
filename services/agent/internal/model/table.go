package model

import (
	"cmp"
	"path"
	"regexp"
	"strings"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
)

type capabilities = agentv1.Capabilities

// What a model accepts is its type's row, then each model row that matches, then the
// provider's own entry. A later one overrides an earlier.
var byType = map[agentv1.Provider_Type]*capabilities{
	agentv1.Provider_TYPE_ANTHROPIC: {
		StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_WITH_TOOLS, SchemaDialect: agentv1.Capabilities_SCHEMA_DIALECT_ANTHROPIC,
		Pdfs: new(true), Urls: new(true), CacheMarks: new(true),
	},
	agentv1.Provider_TYPE_OPENAI: {
		StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_WITH_TOOLS, SchemaDialect: agentv1.Capabilities_SCHEMA_DIALECT_OPENAI,
		Pdfs: new(true), Urls: new(true),
	},
	agentv1.Provider_TYPE_OPENAI_COMPATIBLE: compatible,
	agentv1.Provider_TYPE_QWEN:              compatible,
	agentv1.Provider_TYPE_SCRIPTED:          {StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_NEVER, Pdfs: new(true), Urls: new(true)},
}

// On local servers a schema becomes a grammar, under which no tool call can be written.
var compatible = &capabilities{
	StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_WITHOUT_TOOLS, SchemaDialect: agentv1.Capabilities_SCHEMA_DIALECT_OPENAI,
}

var byModel = []struct {
	model   *regexp.Regexp
	accepts *capabilities
}{
	{regexp.MustCompile(``), &capabilities{Temperature: new(true), ReasonsWithTools: new(true)}},
	{regexp.MustCompile(`^claude-`), &capabilities{Temperature: new(false)}},
	{regexp.MustCompile(`^claude-(3|haiku-4|sonnet-4|opus-4([.-][0-6]|$))`), &capabilities{Temperature: new(true)}},
	{regexp.MustCompile(`^(gpt-[5-9]|o\d)`), &capabilities{Temperature: new(false), MaxCompletionTokens: new(true)}},
	{regexp.MustCompile(`^gpt-5\.[1-4]($|-)`), &capabilities{Temperature: new(true)}},
	{regexp.MustCompile(`^gpt-5\.6`), &capabilities{ReasonsWithTools: new(false)}},
	{regexp.MustCompile(`^gpt-(4o|4\.1|[5-9])`), &capabilities{Pdfs: new(true)}},
	{regexp.MustCompile(`^gpt-(4o|4\.1)`), &capabilities{Logprobs: new(true)}},
	{regexp.MustCompile(`^(gpt-[5-9]|o\d|claude-)`), &capabilities{Logprobs: new(false)}},
	// Some servers drop an image that the model cannot read, and answer anyway.
	{regexp.MustCompile(`^(qwen|qwq|deepseek|smollm|(meta-)?llama-?[23]|gpt-(3|oss)|o[13]-mini)`), &capabilities{Images: new(false), Pdfs: new(false)}},
	{regexp.MustCompile(`^(qwen|deepseek|(meta-)?llama).*(vl|vision|omni|ocr)|^qwen3\.[5-9]-(plus|flash)`), &capabilities{Images: new(true)}},
}

var defaultModel = map[agentv1.Provider_Type]string{
	agentv1.Provider_TYPE_ANTHROPIC: "claude-opus-5",
	agentv1.Provider_TYPE_OPENAI:    "gpt-5.6-sol",
	agentv1.Provider_TYPE_SCRIPTED:  "scripted",
}

var snapshotDate = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)

// Describe returns a provider with everything that it leaves out filled in.
func Describe(given *agentv1.Provider) *agentv1.Provider {
	provider := proto.CloneOf(given)
	provider.Model = cmp.Or(given.GetModel(), defaultModel[given.GetType()])
	model := strings.ToLower(snapshotDate.ReplaceAllString(path.Base(provider.GetModel()), "")) // without a vendor/ prefix
	provider.Capabilities = &capabilities{Images: new(true)}
	proto.Merge(provider.GetCapabilities(), byType[given.GetType()])
	for _, row := range byModel {
		if row.model.MatchString(model) {
			proto.Merge(provider.GetCapabilities(), row.accepts)
		}
	}
	proto.Merge(provider.GetCapabilities(), given.GetCapabilities())
	provider.Price = cmp.Or(given.GetPrice(), Prices[model])
	if given.GetType() == agentv1.Provider_TYPE_SCRIPTED {
		provider.Price = price(0, 0, 0, 0, nil)
	}
	provider.Stream = cmp.Or(given.Stream, new(true))
	return provider
}
