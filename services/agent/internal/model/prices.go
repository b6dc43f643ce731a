package model

import (
	"cmp"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// pricesAsOf is when the vendors' pages were read.
const pricesAsOf = "2026-08"

var gptLongContext = &agentv1.LongContext{AboveTokens: 272_000, InputFactor: 2, OutputFactor: 1.5}

// Prices are the vendors' list prices by model, in US dollars for a million tokens: input,
// cache read, cache write and output. Nothing may change them.
var Prices = map[string]*agentv1.Price{
	"claude-opus-5":    price(5, 0.50, 6.25, 25, nil),
	"claude-opus-5-5":  price(4, 0.20, 5, 20, nil),
	"claude-fable-5-1": price(10, 0.25, 12.50, 50, nil),
	"claude-sonnet-5":  price(2, 0.20, 2.50, 10, nil),
	"claude-haiku-4-5": price(1, 0.10, 1.25, 5, nil),
	"gpt-5.6-sol":      price(4, 0.40, 5, 20, gptLongContext),
	"gpt-5.6-terra":    price(2, 0.20, 2.50, 12, gptLongContext),
	"gpt-5.6-luna":     price(0.20, 0.02, 0.25, 1.20, gptLongContext),
}

func price(input, cachedInput, cacheWrite, output float64, long *agentv1.LongContext) *agentv1.Price {
	return &agentv1.Price{Input: &input, CachedInput: &cachedInput, CacheWrite: &cacheWrite, Output: &output, LongContext: long, AsOf: pricesAsOf}
}

func costOf(usage *runsv1.Usage, price *agentv1.Price) *runsv1.Cost {
	if usage == nil || price == nil {
		return &runsv1.Cost{}
	}
	uncached := max(0, usage.GetPromptTokens()-usage.GetCachedTokens()-usage.GetCacheWriteTokens())
	input := float64(uncached)*price.GetInput() +
		float64(usage.GetCachedTokens())**cmp.Or(price.CachedInput, price.Input) +
		float64(usage.GetCacheWriteTokens())**cmp.Or(price.CacheWrite, price.Input)
	// Gemini bills thinking as output, and counts it only in the total.
	output := float64(usage.GetTotalTokens()-usage.GetPromptTokens()) * price.GetOutput()
	if long := price.GetLongContext(); long != nil && usage.GetPromptTokens() > long.GetAboveTokens() {
		input, output = input*long.GetInputFactor(), output*long.GetOutputFactor()
	}
	return &runsv1.Cost{Usd: runstate.RoundUSD((input + output) / 1e6), Complete: true}
}
