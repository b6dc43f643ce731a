package engine

import (
	"cmp"
	"fmt"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// continueKey is the argument with which a model reads on in a result that was cut. A tool
// for that would change the step's tools midway, which voids providers' caches and signatures.
const continueKey = "_continue"

const (
	// leastShown lets a short result through when the budget is spent, so that the model
	// still learns that a write succeeded.
	leastShown = 256
	// What tools can put before a model in one step, within what providers take in a request.
	mostAttached      = 20
	mostAttachedBytes = 16 << 20
)

// remainder is the part of a result that a model has not seen.
type remainder struct {
	result string
	from   int
}

// closeRound gives the model its results in call order, however they finished.
func (t *transcript) closeRound() {
	message := model.Message{Results: make([]model.Result, len(t.open))}
	for i, c := range t.open {
		use, result := &agentv1.ToolUse{Round: t.round, Tool: c.name}, &message.Results[i]
		attached := len(message.Attachments)
		*result = model.Result{CallID: t.callIDs[i], Failed: c.result.GetOutcome() != succeeded}
		switch {
		case result.Failed:
			result.Text = describeError(c.result)
			use.Error = new(result.Text)
			t.warn("a call of %s failed in round %d", c.name, t.round)
		case c.result.GetResult() == "":
			// Calling this a failure would invite a second try.
			result.Text = describeError(c.result)
			t.warn("%s in round %d: %s", c.name, t.round, result.Text)
		default:
			result.Text = t.show(c, cmp.Or(c.continues, &remainder{result: c.result.GetResult()}))
			message.Attachments = append(message.Attachments, t.attachable(c)...)
		}
		if c.approval.edited {
			result.Text = editedNote(c.fields) + result.Text
		}
		// A server's tool is a write only for want of knowing better, and may well be a read.
		if c.repeated && t.started.GetDiscovered()[c.tool.Action] != nil {
			result.Text += repeatNote
			t.warn("%s was not sent again in round %d, since it counts as a write; if it is not, say so under the connection's effects", c.name, t.round)
		}
		t.observe(c, *result, message.Attachments[attached:])
		t.toolsCalled = append(t.toolsCalled, use)
	}
	if message.Attachments != nil {
		message.Text = resultFilesNote
	}
	t.messages, t.reply = append(t.messages, message), nil
}

func (t *transcript) show(c *call, rest *remainder) string {
	room := max(leastShown, min(t.Agent.ResultBytes, t.Agent.TotalResultBytes-t.shownBytes))
	part, next := rest.result, 0
	if rest.from > 0 || len(part) > room {
		part, next = exactjson.Window(rest.result, rest.from, room)
	}
	text := cmp.Or(exactjson.Text(part), `""`)
	if t.shownBytes += len(part); next == 0 {
		if rest.from > 0 { // it has read on to the end
			t.trouble.CutResults--
		}
		return text
	}
	if rest.from == 0 {
		t.trouble.CutResults++
		t.warn("the model saw only the first %d of %d bytes from %s in round %d", next, len(rest.result), c.name, t.round)
	}
	if t.shownBytes+leastShown >= t.Agent.TotalResultBytes {
		return text + cutNote(next, len(rest.result), "")
	}
	token := fmt.Sprintf("r%d-%d", t.round, c.index)
	t.remainders[token] = &remainder{rest.result, next}
	return text + cutNote(next, len(rest.result), token)
}

func (t *transcript) attachable(c *call) (attachments []model.Attachment) {
	for _, file := range c.result.GetAttachments() {
		if t.attached++; t.attached > mostAttached || t.attachedBytes+int(file.GetSize()) > mostAttachedBytes {
			t.warn("the model was not shown %s from %s in round %d, past the limit of %d files or %d MiB", file.GetName(), c.name, t.round, mostAttached, mostAttachedBytes>>20)
			continue
		}
		t.attachedBytes += int(file.GetSize())
		attachments = append(attachments, model.Attachment{Attachment: file})
	}
	return attachments
}

// addAsked adds a call that the model asked for, with the reason if it may not be sent.
func (t *transcript) addAsked(asked *runsv1.ToolCall) {
	c := t.add(asked.GetTool(), t.toolbox.Offer(asked.GetTool()))
	token := exactjson.Member(asked.GetArguments(), continueKey)
	switch {
	case c.tool == nil:
		c.refusal = fmt.Sprintf("no tool named %.100q is on offer", asked.GetTool())
	case asked.GetArguments() == "":
		c.refusal = "the arguments must be a JSON object"
		if _, err := exactjson.Clean(asked.GetMalformedArguments()); err != nil {
			c.refusal = fmt.Sprintf("the arguments cannot be read: %.300v", err)
		}
	case token == "":
		t.setArguments(c, asked.GetArguments())
		if c.effect != toolsv1.Effect_EFFECT_READ && !c.tool.GetRepeatable() && c.refusal == "" {
			c.identity = cmp.Or(c.tool.Action, c.name) + " " + exactjson.Identity(c.fields)
		}
	default:
		if c.continues = t.remainders[exactjson.Text(token)]; c.continues == nil {
			c.refusal = fmt.Sprintf("no result goes on at %.40s", token)
		}
	}
}
