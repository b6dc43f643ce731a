package e2e_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/test/mock"
)

// router makes @-r a router over a world's own model and then a second, which it returns.
func (w *world) router(wire, members string) *mockModel {
	second := newMockModel(w.t, wire, w.name)
	w.apply(`{"providers":{"@-2":{"type":%q,"baseUrl":%q,"apiKey":"SECRET-of-model",%s},"@-r":{"type":"router","providers":["@","@-2"]}}}`, wire, second.baseURL, members)
	return second
}

func (w *world) route(members string) gjson.Result {
	w.t.Helper()
	return w.post("/v1/agents:run", `{"step":{"model":"@-r","prompt":"Go."%s}}`, lead(members))
}

var down = reply{raw: answersWith(http.StatusServiceUnavailable, `{"error":{"message":"overloaded"}}`)}

func TestARouterFailsOverInTheMiddleOfAStep(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		second := w.router(wires[(slices.Index(wires, w.model.wire)+1)%3], `"model":"other"`)
		w.tool("pay", "write", "", answers("1"))
		w.model.script(reply{thinking: "private", calls: []call{{"functions.pay:0", "@__pay", `{"n":1}`}}}, down)
		second.script(calls("pay", `{"n":2}`), says("Done."))
		output := succeeded(t, w.route(allTools))
		assert.Equal(t, w.name+"-2 3", output.Get("provider").Str+" "+output.Get("iterations").Raw)
		assert.Contains(t, output.Get("warnings.0").Str, "overloaded")
		assert.Len(t, w.model.seen(), 2)
		assert.Len(t, w.toolCalls(), 2)
		moved := second.seen()[0]
		assert.Regexp(t, `^\w+$`, moved.calls[0].id)
		assert.NotRegexp(t, "private|c2ln", moved.Raw)
	})
}

func TestARouterSkipsAProviderThatKeepsFailing(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		second := w.router(anthropic, `"model":"other"`)
		w.model.script(reply{refusal: "No."})
		failed(t, w.route(""), "REFUSED")
		assert.Empty(t, second.seen())

		unauthorized := reply{raw: answersWith(http.StatusUnauthorized, `{"error":{"message":"bad key"}}`)}
		w.model.script(unauthorized)
		second.script(down, down, down)
		assert.Regexp(t, `": HTTP 401: bad key; provider ".*-2": HTTP 503`, failed(t, w.route(""), "PROVIDER_ERROR"))
		assert.Equal(t, []int{1, 3}, []int{len(w.model.seen()), len(second.seen())})

		w.model.script(down, says("Back."))
		second.script(says("a"))
		assert.Equal(t, "Back.", succeeded(t, w.route("")).Get("content").Str, "the second is resting")

		w.apply(`{"providers":{"@-3":{"type":"scripted","script":[{"text":"c"}]},"@-r":{"type":"router","providers":["@","@-3"]}}}`)
		w.model.script(slices.Repeat([]reply{down}, 9)...)
		for range 9 {
			succeeded(t, w.route(""))
		}
		assert.Len(t, w.model.seen(), 3)
	})
}

func TestARouterPicksAModelThatCanReadTheDocuments(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.provider(`"model":"qwen3"`)
		second := w.router(anthropic, `"model":"other"`)
		for _, content := range [][]byte{mock.PNG(4), mock.PDF(t, 4, "Total 118.00")} {
			second.script(says("Read."))
			assert.Empty(t, succeeded(t, w.route(fmt.Sprintf(`"documents":[{"content":%q}]`, encode(content)))).Get("warnings").Array())
			assert.Contains(t, second.seen()[0].Raw, encode(content))
		}
		assert.Empty(t, w.model.seen())
		assert.Contains(t, failed(t, w.route(fmt.Sprintf(`"provider":"@","documents":[{"content":%q}]`, encode(mock.PNG(4)))), "DOCUMENT_ERROR"), "cannot read")

		second.script(down)
		w.model.script(says("Read."))
		assert.Contains(t, succeeded(t, w.route(fmt.Sprintf(`"documents":[{"content":%q}]`, encode(mock.PDF(t, 4, "Total 118.00"))))).Get("warnings").Raw, "text layer")
		assert.Contains(t, w.prompt(), "Total 118.00")
	})
}

func TestBadRouters(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		for members, want := range map[string]string{
			`"providers":[]`: "at least one", `"providers":["@x"]`: "unknown provider", `"providers":["@","@-r"]`: "leads back", `"providers":["@"],"maxConcurrency":1`: "maxConcurrency: a router has no",
		} {
			assert.Contains(t, w.refused(400, "POST", "/v1/providers", `{"name":"@-r","type":"router",`+members+`}`), want)
		}
	})
}

func TestAProviderHasNoMoreCallsInFlightThanItsLimit(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.provider(`"model":"mock","maxConcurrency":2`)
		held := newGate()
		paths := []string{w.start("", slices.Repeat([]reply{{gate: &held, text: "Done."}}, 5)...)}
		for range 4 {
			paths = append(paths, pathOf(w.post("/v1/flows/@:start", `{}`)))
		}
		for _, path := range paths {
			w.awaitEvent(path, "promptResolved")
		}
		for done := range 3 {
			for len(w.model.seen()) < done+2 {
				await(t, held.reached)
			}
			assert.Len(t, w.model.seen(), done+2)
			held.open <- struct{}{}
		}
		close(held.open)
		for _, path := range paths {
			succeeded(t, w.get(path+":wait"))
		}
	})
}
