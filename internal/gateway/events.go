package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
)

// streamEvents is WatchRun as server-sent events. The last is named end, or error if the
// stream broke, so a client can tell a finished run from a lost connection.
func streamEvents(w http.ResponseWriter, r *http.Request, runs runsv1.RunsServiceClient) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	stream, err := watch(ctx, r, runs)
	if err != nil {
		writeError(w, 0, err)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("X-Accel-Buffering", "no")
	for frame, last := ": watching\n\n", false; ; frame, last = nextFrame(stream) {
		if _, err := io.WriteString(w, frame); err != nil || http.NewResponseController(w).Flush() != nil || last {
			return
		}
	}
}

func watch(ctx context.Context, r *http.Request, runs runsv1.RunsServiceClient) (runsv1.RunsService_WatchRunClient, error) {
	after, err := strconv.ParseInt(cmp.Or(r.Header.Get("Last-Event-ID"), r.URL.Query().Get("pageToken"), "0"), 10, 32)
	if err != nil || after < 0 {
		return nil, problem.At("Last-Event-ID", "not the sequence of an event")
	}
	// A stream would report an unknown run only after the 200.
	if _, err := runs.GetRun(ctx, &runsv1.GetRunRequest{Id: r.PathValue("id")}); err != nil {
		return nil, err
	}
	return runs.WatchRun(ctx, &runsv1.WatchRunRequest{Id: r.PathValue("id"), AfterSequence: int32(after), StoredOnly: r.URL.Query().Get("storedOnly") == "true"})
}

func nextFrame(stream runsv1.RunsService_WatchRunClient) (frame string, last bool) {
	event, err := stream.Recv()
	if errors.Is(err, io.EOF) {
		return "event: end\ndata: {}\n\n", true
	}
	var data []byte
	if err == nil {
		data, err = apijson.Marshal(event)
	}
	if err != nil {
		return fmt.Sprintf("event: error\ndata: %s\n\n", errorBody(err)), true
	}
	if event.GetHeartbeat() != nil {
		return ": keep-alive\n\n", false
	}
	if event.GetTextDelta() != nil {
		return fmt.Sprintf("event: delta\ndata: %s\n\n", data), false
	}
	return fmt.Sprintf("id: %d\ndata: %s\n\n", event.GetSequence(), data), false
}
