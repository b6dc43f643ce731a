package model

import (
	"github.com/tidwall/gjson"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// GivesLogprobs reports whether a provider can be asked for them. Many compatible servers refuse
// the request, so one that the table does not know gets the answer ifUnknown.
func GivesLogprobs(provider *agentv1.Provider, ifUnknown bool) bool {
	if !speaksChat(provider.GetType()) && provider.GetType() != agentv1.Provider_TYPE_OPENAI {
		return false
	} else if accepts := provider.GetCapabilities(); accepts != nil && accepts.Logprobs != nil {
		return accepts.GetLogprobs()
	}
	return ifUnknown
}

// addLogprobs keeps of each token only what places it in the text.
func addLogprobs(reply *runsv1.ModelReplied, tokens gjson.Result) {
	for _, token := range tokens.Array() {
		length := int64(len(token.Get("token").Str))
		if count := token.Get("bytes.#"); count.Exists() { // a token may be part of a character
			length = count.Int()
		}
		reply.Logprobs, reply.TokenLengths = append(reply.Logprobs, max(token.Get("logprob").Num, -9999)), append(reply.TokenLengths, int32(length)) //nolint:gosec // within a reply
	}
}
