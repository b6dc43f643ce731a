package engine

import (
	"errors"
	"fmt"

	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

var embedParameters = schema.CompileForeign(model.EmbedTool.GetParameters())

// embed carries out the tool of that name, with a model call's retries.
func (r *run) embed(arguments string) *runsv1.ToolReturned {
	if problems := embedParameters.Validate(arguments); problems != nil {
		return &runsv1.ToolReturned{Outcome: failed, Error: "the arguments do not match the tool's parameters: " + problems.Error()}
	}
	given := gjson.Get(arguments, "text")
	var texts []string
	for _, text := range given.Array() {
		texts = append(texts, text.Str)
	}
	for failures := 1; ; failures++ {
		reply, err := r.engine.Providers.Embed(r.ctx, r.plan.Embedder, texts)
		if err == nil {
			var vectors []string
			for _, part := range reply.GetParts() {
				vectors = append(vectors, part.GetText())
			}
			result := &runsv1.ToolReturned{Outcome: succeeded, Result: vectors[0], Usage: reply.GetUsage(), Cost: reply.GetCost()}
			if given.IsArray() {
				result.Result = exactjson.Array(vectors)
			}
			return result
		}
		if cause, ok := errors.AsType[*model.Error](err); !ok || !cause.Retryable || failures > mostRetries || backOff(r.ctx, failures) != nil {
			return &runsv1.ToolReturned{Outcome: failed, Error: fmt.Sprintf("provider %q: %v", r.plan.Embedder.ProviderName, err)}
		}
	}
}
