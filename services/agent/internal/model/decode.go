package model

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/openai/openai-go/v3/packages/ssestream"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/runstate"
)

// decoder builds one reply from a whole body or from the events of a stream. The SDKs'
// own types would round big numbers in arguments and drop what compatible servers add.
type decoder interface {
	whole(body gjson.Result) error
	event(data gjson.Result, onText func(string)) (progress, error)
	// reply returns what has been read so far, even with an error.
	reply() (*runsv1.ModelReplied, error)
}

// progress is how far a stream has come.
type progress int

const (
	partial progress = iota
	usable           // complete, though usage or an error may follow
	over
)

// Framing multiplies a stream's size, since each token comes in an event of its own.
const largestStream = 8 * limits.Value

var errCutShort = errors.New("the stream ended before the reply was complete")

// readReply goes by the response's content type, since servers ignore what was asked for.
func readReply(response *http.Response, d decoder, onText func(string)) (*runsv1.ModelReplied, error) {
	var err error
	failed := response.StatusCode >= http.StatusMultipleChoices
	if !failed && strings.HasPrefix(strings.ToLower(response.Header.Get("Content-Type")), "text/event-stream") {
		err = readStream(response, d, onText)
	} else {
		var body []byte
		var parsed gjson.Result
		if body, err = outbound.ReadBody(response); failed {
			return nil, httpError(response, body)
		} else if err == nil {
			parsed, err = parse(body)
		}
		if err == nil {
			err = d.whole(parsed)
		}
	}
	if err != nil {
		return nil, err
	}
	reply, err := d.reply()
	if err != nil {
		return nil, err
	}
	size := 0
	for _, part := range reply.GetParts() {
		if part.GetProviderData() != "" {
			if part.ProviderData, err = exactjson.Clean(part.GetProviderData()); err != nil {
				return nil, fmt.Errorf("the reply cannot be read: %w", err)
			}
		}
		size += proto.Size(part)
	}
	if size > limits.Value {
		return nil, outbound.ErrTooLarge
	}
	return reply, nil
}

func readStream(response *http.Response, d decoder, onText func(string)) error {
	limited := &io.LimitedReader{R: response.Body, N: largestStream}
	// The blank line completes a last event that the server did not.
	events := ssestream.NewDecoder(&http.Response{Body: io.NopCloser(io.MultiReader(limited, strings.NewReader("\n\n")))})
	complete := false
	for events.Next() {
		data := bytes.TrimSpace(events.Event().Data)
		if len(data) == 0 {
			continue
		}
		if string(data) == "[DONE]" {
			break
		}
		parsed, err := parse(data)
		if err != nil {
			complete = false
			break
		}
		reached, err := d.event(parsed, onText)
		if err != nil || reached == over {
			return err
		}
		complete = reached == usable
	}
	switch {
	case limited.N == 0:
		return outbound.ErrTooLarge
	case complete:
		return nil
	case events.Err() != nil:
		return fmt.Errorf("%w: %w", errCutShort, events.Err())
	default:
		return errCutShort
	}
}

// parse lets duplicate keys by, since in a tool's arguments they are the model's mistake.
func parse(data []byte) (gjson.Result, error) {
	text := strings.ToValidUTF8(string(data), "\uFFFD")
	if !jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return gjson.Result{}, fmt.Errorf("the response is not JSON: %s", text)
	}
	return gjson.Parse(text), nil
}

// notAReply is the error for JSON of some other API.
func notAReply(body gjson.Result) error {
	return &Error{Reason: runstate.ProviderError, Message: "the response is not a reply in this provider type's format: " + body.Raw}
}

func tokens(count gjson.Result) int32 {
	// No real count comes near this, and sums of them stay in range.
	return int32(max(0, min(count.Int(), 10_000_000)))
}

// openAIUsage reads the usage of both OpenAI formats, which differ in two words.
func openAIUsage(usage gjson.Result, input, output string) *runsv1.Usage {
	if !usage.IsObject() {
		return nil
	}
	details := usage.Get(input + "_tokens_details")
	u := &runsv1.Usage{
		PromptTokens:     tokens(usage.Get(input + "_tokens")),
		CompletionTokens: tokens(usage.Get(output + "_tokens")),
		CachedTokens:     tokens(details.Get("cached_tokens")),
		CacheWriteTokens: tokens(details.Get("cache_write_tokens")),
	}
	u.TotalTokens = max(u.GetPromptTokens()+u.GetCompletionTokens(), tokens(usage.Get("total_tokens")))
	return u
}

// textOrJSON returns arguments, which most servers send as a string and some as an object.
func textOrJSON(value gjson.Result) string {
	if value.Type == gjson.String || value.Type == gjson.Null {
		return value.Str
	}
	return value.Raw
}

// pick returns an object of those of the keys that have a value, or "" if none has.
func pick(from gjson.Result, keys ...string) string {
	var picked exactjson.Object
	for _, key := range keys {
		if value := from.Get(key); value.Type != gjson.Null {
			picked.Add(key, value.Raw)
		}
	}
	if picked.Empty() {
		return ""
	}
	return picked.String()
}

// stopOf maps a provider's word for why it stopped. A word that is not known may mean
// that the reply is incomplete, so it is a failure.
func stopOf(reply *runsv1.ModelReplied) error {
	switch strings.ToLower(reply.GetProviderStop()) {
	case "", "end_turn", "tool_use", "stop_sequence", "completed", "stop", "tool_calls", "function_call", "eos", "eos_token":
		reply.Stop = runsv1.ModelReplied_STOP_COMPLETE
	case "max_tokens", "max_output_tokens", "length", "incomplete":
		reply.Stop = runsv1.ModelReplied_STOP_TRUNCATED
	case "refusal", "content_filter":
		reply.Stop = runsv1.ModelReplied_STOP_REFUSED
	case "model_context_window_exceeded", "model_length":
		reply.Stop = runsv1.ModelReplied_STOP_CONTEXT_OVERFLOW
	default:
		return &Error{Reason: runstate.ProviderError, Retryable: true, Message: fmt.Sprintf("the reply stopped with %q", reply.GetProviderStop())}
	}
	if reply.GetRefusal() != "" {
		reply.Stop = runsv1.ModelReplied_STOP_REFUSED
	}
	return nil
}
