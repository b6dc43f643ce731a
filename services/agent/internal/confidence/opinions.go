package confidence

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/internal/textmatch"
)

// Question is a model call that gives a signal. The model also gets the step's own prompts and tool results.
type Question struct {
	// Instructions are the system prompt, and Ask ends the user's message.
	Instructions, Ask, Schema string
	// Hear takes in the reply, which matches the schema.
	Hear func(reply string)
}

const (
	statedInstructions = "You review an answer that was given to the task below. For each of its fields, quote the few words of the data " +
		"that support it, exactly, or give an empty quote if none do. Then give the chance, from 0 to 100 percent, that the field is right. " +
		`Reply with one JSON object and no other text. It has a member for each field: {"<field>": {"quote": "…", "confidence": <0 to 100>}}.`
	rereadInstructions = "You are an auditor. Someone has done the task below, and may have picked the wrong value or invented one. You are not " +
		"shown their answer. Do the task afresh from the data alone, and rule out the other candidates before you settle on a value."
	verifyInstructions = "You are an auditor. Someone has answered the task below. Look for any claim in the answer that is wrong or that " +
		"the data does not support, and for any part of the task that it leaves out."

	claimSchema   = `{"type":"object","properties":{"quote":{"type":"string"},"confidence":{"type":"integer","minimum":0,"maximum":100}},"required":["quote","confidence"],"additionalProperties":false}`
	verdictSchema = `{"type":"object","properties":{"objection":{"type":"string"},"right":{"type":"boolean"}},"required":["objection","right"],"additionalProperties":false}`
	schemaNote    = " Reply with one JSON object that matches this JSON Schema, and no other text:\n"
	answerHeading = "## The answer to review\n\n"
)

// member is the key of the answer that a field is under.
func (f *field) member() string {
	if len(f.keys) == 0 {
		return calibration.FreeText
	}
	return f.keys[0]
}

// Stated asks for one claim for each member of the answer, so a long list costs no more than a value.
func (a *Assessment) Stated(outputSchema string) Question {
	var claims exactjson.Object
	var members []string
	for _, f := range a.fields {
		if len(members) == 0 || members[len(members)-1] != f.member() {
			members = append(members, f.member())
			claims.Add(f.member(), claimSchema)
		}
	}
	instructions := statedInstructions
	if outputSchema == "" {
		instructions += " The whole answer is one field, named " + calibration.FreeText + "."
	} else {
		instructions += "\n\nThe answer had to match this JSON Schema:\n" + outputSchema
	}
	return Question{instructions, answerHeading + exactjson.Text(a.answer), schema.Closed(&claims, members), a.hearClaims}
}

func (a *Assessment) hearClaims(reply string) {
	claims := &exactjson.Node{JSON: reply}
	for _, f := range a.fields {
		claimed, quote := gjson.Parse(claims.At(f.member(), "confidence").JSON).Num/100, claims.At(f.member(), "quote").JSON
		switch _, evidence := a.search(calibration.Stated, textmatch.Parse(quote), nil); {
		case evidence == nil && strings.TrimSpace(exactjson.Text(quote)) != "" && !a.unreadable && len(a.sources) > 0:
			f.note(calibration.Stated, claimed/2, "the model's quote %s is not in the step's data", problem.Shorten(quote, 100))
		case claimed < calibration.Levels[len(calibration.Levels)-1].Least:
			f.note(calibration.Stated, claimed, "the model's own confidence is %v", claimed)
			fallthrough
		default:
			if f.note(calibration.Stated, claimed, ""); evidence != nil {
				f.Evidence = append(f.Evidence, evidence)
			}
		}
	}
}

// Agreement asks for a second reading that has not seen the first. No two texts are the same, so
// free text gets a verdict instead.
func (a *Assessment) Agreement(outputSchema string) Question {
	if outputSchema == "" {
		return Question{verifyInstructions + schemaNote + verdictSchema, answerHeading + exactjson.Text(a.answer), verdictSchema, a.hearVerdict}
	}
	return Question{rereadInstructions + schemaNote + outputSchema, "Give your own reading now.", outputSchema, a.hearReading}
}

func (a *Assessment) hearVerdict(reply string) {
	if f := a.fields[0]; exactjson.Member(reply, "right") == "true" {
		f.note(calibration.Agreement, agrees, "")
	} else {
		f.note(calibration.Agreement, disagrees, "a second reading objects: %s", exactjson.Text(exactjson.Member(reply, "objection")))
	}
}

func (a *Assessment) hearReading(reply string) {
	verdicts := map[string]calibration.Verdict{}
	for _, v := range calibration.Compare(a.answer, reply) {
		verdicts[v.Path] = v
	}
	first, second := &exactjson.Node{JSON: a.answer}, &exactjson.Node{JSON: reply}
	for _, f := range a.fields {
		switch v := verdicts[f.path]; {
		case f.kind == written || f.kind == worded:
		case !v.Right:
			f.note(calibration.Agreement, disagrees, "a second reading gives %s", problem.Shorten(cmp.Or(v.Got, "something else"), 100))
		case inShorterList(first, second, f.keys):
			f.note(calibration.Agreement, disagrees, "a second reading has more items in this list")
		case f.amongAll && leftOut(first, second, f.keys[:len(f.keys)-1]):
			f.note(calibration.Agreement, disagrees, "a second reading has a field beside this that the answer leaves out")
		default:
			f.note(calibration.Agreement, agrees, "")
		}
	}
}

func leftOut(first, second *exactjson.Node, keys []string) bool {
	first, second = first.At(keys...), second.At(keys...)
	// Each field of an object asks this, so the usual case is quick.
	return second.Len() > first.Len() && slices.ContainsFunc(second.Keys(), func(key string) bool { return first.At(key) == nil && second.At(key).JSON != "null" })
}

func inShorterList(first, second *exactjson.Node, keys []string) bool {
	for _, key := range keys {
		if first, second = first.At(key), second.At(key); exactjson.IsArray(first.JSON) && second.Len() > first.Len() {
			return true
		}
	}
	return false
}
