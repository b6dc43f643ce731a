package runs

import (
	"cmp"
	"context"
	"strconv"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/runs/internal/journal"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

const (
	defaultRunsPage = 50
	largestPage     = 1000
)

var errBadToken = problem.At("pageToken", "not a token that this method returned")

type runsServer struct {
	runsv1.UnimplementedRunsServiceServer
	*Service
}

func (s *runsServer) head(ctx context.Context, id string) (store.Head, error) {
	head, err := s.store.Head(ctx, tenant.Of(ctx), id)
	return head, describe(err, id)
}

func (s *runsServer) GetRun(ctx context.Context, request *runsv1.GetRunRequest) (*runsv1.Run, error) {
	head, err := s.head(ctx, request.GetId())
	if err != nil {
		return nil, err
	}
	return s.store.Run(ctx, head)
}

// follow shows visit the head of a run now and after every change, until it is done.
// With live, it also passes on text as it is written. It calls idle after each long silence.
func (s *runsServer) follow(
	ctx context.Context, id string, live func(*journal.Watcher) error, idle func() error, visit func(store.Head, *journal.Watcher) (done bool, err error),
) error {
	watcher := s.journal.Watch(id, live != nil)
	defer watcher.Stop()
	for own := false; ; { // a watcher knows only an id, so nothing is sent until the tenant has been checked
		var err error
		select {
		case <-watcher.Committed:
			var head store.Head
			if head, err = s.head(ctx, id); err != nil {
				return err
			}
			own = true
			if done, err := visit(head, watcher); done || err != nil {
				return err
			}
		case <-watcher.Written:
		case <-time.After(s.heartbeat):
			err = idle()
		case <-ctx.Done():
			return ctx.Err()
		}
		if live != nil && own && err == nil {
			err = live(watcher)
		}
		if err != nil {
			return err
		}
	}
}

func (s *runsServer) WaitRun(ctx context.Context, request *runsv1.WaitRunRequest) (run *runsv1.Run, err error) {
	err = s.follow(ctx, request.GetId(), nil, func() error { return nil }, func(head store.Head, _ *journal.Watcher) (done bool, err error) {
		if done = runstate.Settled(head.Summary.GetState()); done {
			run, err = s.store.Run(ctx, head)
		}
		return done, err
	})
	return run, err
}

func (s *runsServer) WatchRun(request *runsv1.WatchRunRequest, stream runsv1.RunsService_WatchRunServer) error {
	ctx, sent := stream.Context(), request.GetAfterSequence()
	sendText := func(watcher *journal.Watcher) error {
		for _, delta := range watcher.Deltas(sent) {
			if err := stream.Send(delta); err != nil {
				return cmp.Or(ctx.Err(), err)
			}
		}
		return nil
	}
	live := sendText
	if request.GetStoredOnly() {
		live = nil
	}
	beat := func() error {
		return stream.Send(&runsv1.Event{Sequence: sent, Time: timestamppb.Now(), Kind: &runsv1.Event_Heartbeat{Heartbeat: &runsv1.Heartbeat{}}})
	}
	return s.follow(ctx, request.GetId(), live, beat, func(head store.Head, watcher *journal.Watcher) (bool, error) {
		for sent < head.LastSequence {
			events, _, err := s.store.Events(ctx, tenant.Of(ctx), request.GetId(), sent, largestPage)
			if err != nil {
				return false, err
			}
			for _, event := range events {
				if err := cmp.Or(sendText(watcher), stream.Send(event)); err != nil {
					return false, cmp.Or(ctx.Err(), err)
				}
				sent = event.GetSequence()
			}
		}
		state := head.Summary.GetState()
		return runstate.Ended(state) || request.GetUntilWaiting() && runstate.Settled(state), nil
	})
}

func (s *runsServer) ListRuns(ctx context.Context, request *runsv1.ListRunsRequest) (*runsv1.ListRunsResponse, error) {
	if token := request.GetPageToken(); token != "" && uuid.Validate(token) != nil {
		return nil, errBadToken
	}
	runs, more, err := s.store.Summaries(ctx, tenant.Of(ctx), request, min(cmp.Or(request.GetPageSize(), defaultRunsPage), largestPage))
	if err != nil {
		return nil, err
	}
	response := &runsv1.ListRunsResponse{Runs: runs}
	if more {
		response.NextPageToken = runs[len(runs)-1].GetId()
	}
	return response, nil
}

func (s *runsServer) ListEvents(ctx context.Context, request *runsv1.ListEventsRequest) (*runsv1.ListEventsResponse, error) {
	after, err := strconv.ParseInt(cmp.Or(request.GetPageToken(), "0"), 10, 32)
	if err != nil || after < 0 {
		return nil, errBadToken
	}
	if _, err := s.head(ctx, request.GetId()); err != nil {
		return nil, err
	}
	events, more, err := s.store.Events(ctx, tenant.Of(ctx), request.GetId(), int32(after), min(cmp.Or(request.GetPageSize(), largestPage), largestPage))
	if err != nil {
		return nil, err
	}
	response := &runsv1.ListEventsResponse{Events: events}
	if more {
		response.NextPageToken = strconv.Itoa(int(events[len(events)-1].GetSequence()))
	}
	return response, nil
}

func (s *runsServer) CancelRun(ctx context.Context, request *runsv1.CancelRunRequest) (*runsv1.Run, error) {
	if err := s.journal.Cancel(ctx, tenant.Of(ctx), request.GetId()); err != nil {
		return nil, describe(err, request.GetId())
	}
	return s.GetRun(ctx, &runsv1.GetRunRequest{Id: request.GetId()})
}
