// Package runs is the service that stores each run as a journal of events, with the
// definitions that it pinned. It shows only what is on disk, and calls no other service.
package runs

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/runs/internal/journal"
	"github.com/agentstep/agentstep/services/runs/internal/store"
)

// Config configures the service.
type Config struct {
	// Location is PostgreSQL, or the folder of runs.db.
	Location sqldb.Location
	// TakeoverAfter is how long an agent process may be silent before its runs move.
	// Too short, and a pause repeats the model calls in flight. Zero suits a
	// service whose only agent is in its own process.
	TakeoverAfter time.Duration
	// Heartbeat is how long a watch may be silent. Default 15s, which is under the idle timeout of common proxies.
	Heartbeat time.Duration
	Log       *slog.Logger
}

// Service is the runs service.
type Service struct {
	store     *store.Store
	journal   *journal.Journal
	heartbeat time.Duration
}

// New opens the database and starts the writer.
func New(ctx context.Context, config Config) (*Service, error) {
	s, err := store.Open(ctx, config.Location)
	if err != nil {
		return nil, err
	}
	return &Service{s, journal.Start(s, config.TakeoverAfter, config.Log), cmp.Or(config.Heartbeat, 15*time.Second)}, nil
}

// Move takes the runs of a folder that no service has open to PostgreSQL.
func Move(ctx context.Context, at sqldb.Location) error { return store.Move(ctx, at) }

// Register adds the public API to a server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	runsv1.RegisterRunsServiceServer(server, &runsServer{Service: s})
	runsv1.RegisterAccessServiceServer(server, &accessServer{Service: s})
}

// RegisterInternal adds the API that only the agent service may use.
func (s *Service) RegisterInternal(server grpc.ServiceRegistrar) {
	runsv1.RegisterJournalServiceServer(server, &journalServer{Service: s})
}

// Ping reports whether the database answers.
func (s *Service) Ping(ctx context.Context) error { return s.store.Ping(ctx) }

// Close stops the writer and closes the database.
func (s *Service) Close() error {
	s.journal.Close()
	return s.store.Close()
}

func describe(err error, runID string) error {
	if errors.Is(err, store.ErrNotFound) {
		return problem.Status(codes.NotFound, "RUN_NOT_FOUND", "there is no run %q", runID)
	}
	return err
}
