package e2e_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// trickle streams one piece of text, waits at the gate, and then ends the reply or breaks off.
func trickle(wire string, held gate, first, rest string, breaksOff bool) reply {
	return reply{raw: func(w http.ResponseWriter, r *http.Request) {
		_, events := says(first + rest).encode(wire)
		cut := 1 + slices.IndexFunc(events, func(event string) bool { return strings.Contains(event, quote(first)) })
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "data: "+strings.Join(events[:cut], "\n\ndata: ")+"\n\n")
		_ = http.NewResponseController(w).Flush()
		if held.hold(r.Context()); !breaksOff {
			_, _ = io.WriteString(w, "data: "+strings.Join(events[cut:], "\n\ndata: ")+"\n\n")
		}
	}}
}

// watchUntil describes a run's events, up to the first whose description ends so.
func watchUntil(t *testing.T, stream runsv1.RunsService_WatchRunClient, last string) string {
	var seen []string
	for len(seen) == 0 || !strings.HasSuffix(seen[len(seen)-1], last) {
		event, err := stream.Recv()
		require.NoError(t, err, seen)
		kind := event.ProtoReflect().WhichOneof(event.ProtoReflect().Descriptor().Oneofs().Get(0)).JSONName()
		if delta := event.GetTextDelta(); delta != nil {
			kind = fmt.Sprint(delta.GetFirst(), ":", delta.GetText())
		}
		seen = append(seen, fmt.Sprint(event.GetSequence(), ":", kind))
	}
	return strings.Join(seen, " ")
}

func TestWatchersGetTextAsItArrives(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		broken, whole := newGate(), newGate()
		path := w.start("", trickle(w.model.wire, broken, "Wro", "ng.", true), trickle(w.model.wire, whole, "Grö", "ße!", false))
		runs := runsv1.NewRunsServiceClient(dial(t, w.by["agent"].grpc))
		watch := func(after int32, storedOnly bool) runsv1.RunsService_WatchRunClient {
			stream, err := runs.WatchRun(t.Context(), &runsv1.WatchRunRequest{Id: strings.TrimPrefix(path, "/v1/runs/"), AfterSequence: after, StoredOnly: storedOnly})
			require.NoError(t, err)
			return stream
		}
		early, stored := watch(0, false), watch(3, true)
		assert.Equal(t, "1:runStarted 2:stepStarted 3:promptResolved 3:true:Wro", watchUntil(t, early, "Wro"))
		close(broken.open)
		assert.Equal(t, "4:modelFailed 4:true:Grö", watchUntil(t, early, "Grö"))

		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+w.by["agent"].http+path+"/events", nil)
		request.Header = http.Header{"Accept": {"text/event-stream"}, "Last-Event-Id": {"4"}}
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		late := bufio.NewReader(response.Body)
		soFar, err := late.ReadString('}')
		require.NoError(t, err)
		assert.Regexp(t, `^: watching\n\nevent: delta\ndata: \{"sequence":4,.*"textDelta":\{"text":"Grö","first":true\}$`, soFar)

		close(whole.open)
		lastText := ""
		if w.by["runs2"] != nil {
			lastText = "?" // on its way to another replica, the stored reply may overtake it
		}
		assert.Regexp(t, "^(4:false:ße! )"+lastText+"5:modelReplied 6:stepEnded 7:runEnded$", watchUntil(t, early, "runEnded"))
		assert.Equal(t, "4:modelFailed 5:modelReplied 6:stepEnded 7:runEnded", watchUntil(t, stored, "runEnded"))
		rest, _ := io.ReadAll(late)
		assert.Regexp(t, `(?s)("text":"ße!".*)`+lastText+`id: 5\n.*event: end`, string(rest))
		assert.Empty(t, w.events(path, "textDelta"))
	})
}

func TestTextStartsOverWhenTheRunsServiceRestarts(t *testing.T) {
	t.Parallel()
	w, held := newWorld(t, ownStack(t, topologies[1]), chat, true), newGate()
	path := w.start("", trickle(chat, held, "Hel", "lo!", false))
	await(t, held.reached)
	w.restart(t, "runs", syscall.SIGKILL)
	stream, err := runsv1.NewRunsServiceClient(dial(t, w.by["runs"].grpc)).WatchRun(t.Context(), &runsv1.WatchRunRequest{Id: strings.TrimPrefix(path, "/v1/runs/"), AfterSequence: 3})
	require.NoError(t, err)
	assert.Equal(t, "3:true:Hel", watchUntil(t, stream, "Hel"))
	close(held.open)
	assert.Equal(t, "3:false:lo! 4:modelReplied", watchUntil(t, stream, "modelReplied"))
}
