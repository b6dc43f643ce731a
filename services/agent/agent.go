// Package agent is the service that runs agent steps and flows. It stores nothing itself,
// and coordinates whatever needs more than one service.
package agent

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"google.golang.org/grpc"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/services/agent/internal/engine"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// Config configures the service.
type Config struct {
	// Runs, Tools and Template reach the other services, in this process or another.
	Runs, Tools, Template grpc.ClientConnInterface
	// Drain is how long Close lets runs go on. One that is stopped later resumes in
	// another process, and repeats the model call that it had in flight. Default none.
	Drain time.Duration
	// MostRuns bounds the runs under way in this process, and so its memory. One tenant gets
	// at most 80% of them. Default 10,000.
	MostRuns int
	// Retain is how long a run is kept after its end. Default: for ever.
	Retain time.Duration
	Log    *slog.Logger
}

// Service is the agent service.
type Service struct {
	config      Config
	engine      *engine.Engine
	registry    *plan.Registry
	runs        runsv1.RunsServiceClient
	journal     runsv1.JournalServiceClient
	tools       toolsv1.ToolsServiceClient
	vault       toolsv1.VaultServiceClient
	files       toolsv1.FilesServiceClient
	templates   templatev1.TemplateServiceClient
	applying    sync.Mutex
	stopKeeping func()
}

// New returns the service. It runs only the runs that are started or resumed through it,
// until TakeRuns is called.
func New(config Config) *Service {
	s := &Service{
		config:      config,
		stopKeeping: func() {},
		engine:      engine.New(engine.Config{Runs: config.Runs, Tools: config.Tools, Template: config.Template, MostRuns: config.MostRuns, Log: config.Log}),
		runs:        runsv1.NewRunsServiceClient(config.Runs),
		journal:     runsv1.NewJournalServiceClient(config.Runs),
		tools:       toolsv1.NewToolsServiceClient(config.Tools),
		vault:       toolsv1.NewVaultServiceClient(config.Tools),
		files:       toolsv1.NewFilesServiceClient(config.Tools),
		templates:   templatev1.NewTemplateServiceClient(config.Template),
	}
	s.registry = plan.NewRegistry(s.journal, config.Tools, s.templates)
	return s
}

// TakeRuns makes the service also take over unfinished runs whose owner is gone, and keep
// timers and schedules.
func (s *Service) TakeRuns() {
	s.engine.Journal.TakeRuns(true)
	ctx, stop := context.WithCancel(context.Background())
	s.stopKeeping = stop
	go s.keepSchedules(ctx)
	if s.config.Retain > 0 {
		go s.keepRetention(ctx)
	}
}

// AwaitHandlers returns once the handlers that this process has started have ended or wait.
func (s *Service) AwaitHandlers(ctx context.Context) {
	for s.engine.Handling() && ctx.Err() == nil {
		time.Sleep(5 * time.Millisecond)
	}
}

// Register adds the API to a server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	agentv1.RegisterAgentServiceServer(server, &agentServer{Service: s})
	agentv1.RegisterDefinitionsServiceServer(server, &definitionsServer{Service: s})
	agentv1.RegisterAuthoringServiceServer(server, &authoringServer{Service: s})
	agentv1.RegisterReplayServiceServer(server, &replayServer{Service: s})
	agentv1.RegisterLabelsServiceServer(server, &labelsServer{Service: s})
}

// Close refuses new runs, drains, and stops.
func (s *Service) Close() error {
	s.stopKeeping()
	s.engine.Close(s.config.Drain)
	return nil
}

type agentServer struct {
	agentv1.UnimplementedAgentServiceServer
	*Service
}
