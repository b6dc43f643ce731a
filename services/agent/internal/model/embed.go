package model

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/tidwall/gjson"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// EmbedTool describes the built-in tool that Embed carries out.
var EmbedTool = &toolsv1.Tool{
	Description: "Turn a text into a vector, or a list of texts into a list of vectors.",
	Effect:      toolsv1.Effect_EFFECT_READ,
	Parameters: `{"type":"object","properties":{"text":{"type":["string","array"],"minLength":1,"items":{"type":"string","minLength":1},"minItems":1,"maxItems":256}},` +
		`"required":["text"],"additionalProperties":false}`,
}

// CanEmbed reports whether a type of provider has embeddings. A router has none, since two
// models' vectors cannot be compared.
func CanEmbed(t agentv1.Provider_Type) bool {
	return t != agentv1.Provider_TYPE_ANTHROPIC && t != agentv1.Provider_TYPE_ROUTER
}

// Embed makes one attempt to get a vector for each text. The reply has a part for each, as JSON text.
func (p *Providers) Embed(ctx context.Context, task *Task, texts []string) (*runsv1.ModelReplied, error) {
	w, ok := wires[task.Provider.GetType()]
	if !ok {
		return wordVectors(texts), nil
	}
	quoted := make([]string, len(texts))
	for i, text := range texts {
		quoted[i] = exactjson.Quote(text)
	}
	request := new(exactjson.Object).AddText("model", task.Provider.GetModel()).Add("input", exactjson.Array(quoted)).AddText("encoding_format", "float")
	return p.call(ctx, task, embeddings{w, len(texts)}, body{closing: exactjson.Overlay(request.String(), task.Provider.GetExtraBody()), path: "embeddings"}, nil)
}

// embeddings is a wire whose replies are vectors.
type embeddings struct {
	wire
	count int
}

func (e embeddings) newDecoder() decoder {
	return &embeddingsDecoder{runsv1.ModelReplied{Parts: make([]*runsv1.Part, e.count)}}
}

type embeddingsDecoder struct{ result runsv1.ModelReplied }

func (d *embeddingsDecoder) whole(body gjson.Result) error {
	d.result.Usage = openAIUsage(body.Get("usage"), "prompt", "completion")
	for i, item := range body.Get("data").Array() {
		if index := item.Get("index"); index.Exists() {
			i = int(index.Int())
		}
		if vector, err := exactjson.Clean(item.Get("embedding").Raw); err == nil && item.Get("embedding.0").Type == gjson.Number && i >= 0 && i < len(d.result.GetParts()) {
			d.result.Parts[i] = textPart(vector)
		}
	}
	if slices.Contains(d.result.GetParts(), nil) {
		return cmp.Or(errorIn(body), notAReply(body))
	}
	return nil
}

func (*embeddingsDecoder) event(data gjson.Result, _ func(string)) (progress, error) {
	return over, notAReply(data)
}

func (d *embeddingsDecoder) reply() (*runsv1.ModelReplied, error) { return &d.result, nil }

// wordVectors is a scripted provider's embeddings: texts are near if they share words.
func wordVectors(texts []string) *runsv1.ModelReplied {
	reply := &runsv1.ModelReplied{Usage: &runsv1.Usage{}, Cost: &runsv1.Cost{Complete: true}}
	for _, text := range texts {
		counts := [256]int{1}
		for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }) {
			counts[sha256.Sum256([]byte(word))[0]]++
		}
		reply.Parts = append(reply.Parts, textPart(strings.ReplaceAll(fmt.Sprint(counts), " ", ",")))
	}
	return reply
}
