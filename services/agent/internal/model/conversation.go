// Package model talks to providers. It encodes each message once, never changes one that
// was sent, and makes one attempt a call: whether to try again is the caller's decision.
package model

import (
	"context"
	"slices"
	"strconv"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// Task is what stays the same over the rounds of a step.
type Task struct {
	Step         string
	ProviderName string
	Provider     *agentv1.Provider // as Describe returns it
	Tools        *Toolset
	Temperature  *float64
	MaxTokens    int32
	Timeout      time.Duration
	// StableSystem says that every run of the step has the same system prompt.
	StableSystem bool
	// Logprobs asks for the log-probability of each token.
	Logprobs bool
}

// Options is what may differ from one call to the next.
type Options struct {
	// NoTools forbids tool calls. The tools stay in the request, since providers bind
	// reasoning to them.
	NoTools bool
	// Format asks the provider to enforce a schema.
	Format *Format
	// OnText is given each piece of a streamed reply's text.
	OnText func(string)
}

// Format is an output schema in the form that a provider takes.
type Format struct {
	Schema string
	Strict bool
}

// Message is a reply of the model, or else what it is told next: results, attachments, then text.
type Message struct {
	Reply       *runsv1.ModelReplied
	Results     []Result
	Attachments []Attachment
	Text        string
}

// Result is what the model is told of one tool call.
type Result struct {
	CallID string
	Text   string
	Failed bool
}

// Conversation is one step's exchange with a model.
type Conversation interface {
	// Add appends a message to the history.
	Add(Message)
	// Ask makes one attempt to get the next reply. It does not add it. A failure of the
	// provider is an *Error.
	Ask(context.Context, Options) (*runsv1.ModelReplied, error)
}

// wire is one request and response format. Adding one is a file and a line in wires.
type wire interface {
	connect(endpoint) poster
	// tool completes the definition of a tool, which has its name and description.
	tool(definition *exactjson.Object, parameters string) string
	// opening starts the body, and ends inside the list of messages.
	opening(task *Task, system string) string
	appendUser(body []byte, message Message) []byte
	appendReply(body []byte, parts []*runsv1.Part, tools *Toolset) []byte
	// settings returns the members that follow the messages.
	settings(task *Task, options Options) *exactjson.Object
	newDecoder() decoder
}

var wires = map[agentv1.Provider_Type]wire{
	agentv1.Provider_TYPE_ANTHROPIC:         anthropicWire{},
	agentv1.Provider_TYPE_OPENAI:            responsesWire{},
	agentv1.Provider_TYPE_OPENAI_COMPATIBLE: chatWire{},
	agentv1.Provider_TYPE_QWEN:              chatWire{defaultURL: "https://dashscope-intl.aliyuncs.com/compatible-mode/v1"},
}

func speaksChat(t agentv1.Provider_Type) bool {
	_, ok := wires[t].(chatWire)
	return ok
}

// NewConversation starts a conversation with no messages.
func (p *Providers) NewConversation(task *Task, system string) Conversation {
	w, ok := wires[task.Provider.GetType()]
	if !ok {
		return &scripted{task: task}
	}
	return &remote{providers: p, task: task, wire: w, history: []byte(w.opening(task, system))}
}

type remote struct {
	providers *Providers
	task      *Task
	wire      wire
	history   []byte // the start of every request body; it only grows
}

func (c *remote) Add(message Message) {
	if message.Reply == nil {
		c.history = c.wire.appendUser(c.history, message)
	} else {
		c.history = c.wire.appendReply(c.history, replayable(message.Reply, c.task.ProviderName), c.task.Tools)
	}
}

func (c *remote) Ask(ctx context.Context, options Options) (*runsv1.ModelReplied, error) {
	settings := c.wire.settings(c.task, options)
	if c.task.Temperature != nil {
		settings.Add("temperature", strconv.FormatFloat(*c.task.Temperature, 'f', -1, 64))
	}
	settings.Add("stream", strconv.FormatBool(c.task.Provider.GetStream()))
	members := exactjson.Overlay(settings.String(), c.task.Provider.GetExtraBody())
	return c.providers.call(ctx, c.task, c.wire, body{history: c.history, closing: "]," + members[1:]}, options.OnText)
}

// ReservedKeys are the request members that a provider's extraBody may not set.
var ReservedKeys = []string{"model", "messages", "input", "system", "instructions", "tools", "tool_choice", "stream"}

// openBody starts a request body and its list of messages.
func openBody(head *exactjson.Object, task *Task, listKey string) string {
	head.AddText("model", task.Provider.GetModel())
	if task.Tools.Len() > 0 {
		head.Add("tools", task.Tools.encoded)
	}
	text := head.Add(listKey, "[").String()
	return text[:len(text)-1]
}

// appendItem starts the next item of the list that body ends in.
func appendItem(body []byte, start string) []byte {
	if body[len(body)-1] != '[' {
		body = append(body, ',')
	}
	return append(body, start...)
}

// appendText adds a quoted text and what follows it.
func appendText(body []byte, text, then string) []byte {
	// append grows a large slice by a quarter, which would copy a long history five times over.
	if need := len(text) + len(text)/8; len(body) > 16<<10 && cap(body)-len(body) < need {
		body = slices.Grow(body, len(body)+need)
	}
	return append(exactjson.AppendQuote(body, text), then...)
}
