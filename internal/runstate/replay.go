package runstate

import (
	"context"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// Replay visits, in order, the events that a run has so far.
func Replay(ctx context.Context, runs runsv1.RunsServiceClient, id string, visit func(*runsv1.Event)) error {
	for request := (&runsv1.ListEventsRequest{Id: id}); ; {
		page, err := runs.ListEvents(ctx, request)
		if err != nil {
			return err
		}
		for _, event := range page.GetEvents() {
			visit(event)
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return nil
		}
	}
}
