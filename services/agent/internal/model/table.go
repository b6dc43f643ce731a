package model

import (
	"cmp"
	"path"
	"regexp"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

type capabilities = agentv1.Capabilities

// What a model accepts is its type's row, then each model row that matches, then the
// provider's own entry. A later one overrides an earlier.
var byType = map[agentv1.Provider_Type]*capabilities{
	agentv1.Provider_TYPE_ANTHROPIC: {
		StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_WITH_TOOLS, SchemaDialect: agentv1.Capabilities_SCHEMA_DIALECT_ANTHROPIC,
	},
	agentv1.Provider_TYPE_OPENAI: {
		StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_WITH_TOOLS, SchemaDialect: agentv1.Capabilities_SCHEMA_DIALECT_OPENAI,
	},
	// On local servers a schema becomes a grammar, under which no tool call can be written.
	agentv1.Provider_TYPE_OPENAI_COMPATIBLE: {
		StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_WITHOUT_TOOLS, SchemaDialect: agentv1.Capabilities_SCHEMA_DIALECT_OPENAI,
	},
	agentv1.Provider_TYPE_SCRIPTED: {StructuredOutput: agentv1.Capabilities_STRUCTURED_OUTPUT_NEVER},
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
}

// prices are the vendors' list prices of mid-2026, in US dollars for a million tokens.
var prices = map[string]*agentv1.Price{
	"claude-opus-5":    price(5, 0.50, 6.25, 25),
	"claude-opus-5-5":  price(4, 0.20, 5, 20),
	"claude-fable-5-1": price(10, 0.25, 12.50, 50),
	"claude-sonnet-5":  price(2, 0.20, 2.50, 10),
	"claude-haiku-4-5": price(1, 0.10, 1.25, 5),
	"gpt-5.6-sol":      price(4, 0.40, 5, 20),
	"gpt-5.6-terra":    price(2, 0.20, 2.50, 12),
	"gpt-5.6-luna":     price(0.20, 0.02, 0.25, 1.20),
}

func price(input, cachedInput, cacheWrite, output float64) *agentv1.Price {
	return &agentv1.Price{Input: &input, CachedInput: &cachedInput, CacheWrite: &cacheWrite, Output: &output}
}

var snapshotDate = regexp.MustCompile(`-\d{4}-?\d\d-?\d\d$`)

// Describe returns a provider with everything that it leaves out filled in.
func Describe(given *agentv1.Provider) *agentv1.Provider {
	provider := proto.CloneOf(given)
	model := snapshotDate.ReplaceAllString(path.Base(given.GetModel()), "") // without a router's vendor/ prefix
	provider.Capabilities = &capabilities{}
	proto.Merge(provider.GetCapabilities(), byType[given.GetType()])
	for _, row := range byModel {
		if row.model.MatchString(model) {
			proto.Merge(provider.GetCapabilities(), row.accepts)
		}
	}
	proto.Merge(provider.GetCapabilities(), given.GetCapabilities())
	provider.Model = cmp.Or(given.GetModel(), "scripted")
	provider.Price = cmp.Or(given.GetPrice(), prices[model])
	provider.Stream = cmp.Or(given.Stream, new(true))
	return provider
}

func costOf(usage *runsv1.Usage, price *agentv1.Price) *runsv1.Cost {
	if usage == nil || price == nil {
		return &runsv1.Cost{}
	}
	uncached := max(0, usage.GetPromptTokens()-usage.GetCachedTokens()-usage.GetCacheWriteTokens())
	perMillion := float64(uncached)*price.GetInput() +
		float64(usage.GetCachedTokens())**cmp.Or(price.CachedInput, price.Input) +
		float64(usage.GetCacheWriteTokens())**cmp.Or(price.CacheWrite, price.Input) +
		// Gemini bills thinking as output, and counts it only in the total.
		float64(usage.GetTotalTokens()-usage.GetPromptTokens())*price.GetOutput()
	return &runsv1.Cost{Usd: runstate.RoundUSD(perMillion / 1e6), Complete: true}
}
