package plan

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
)

const (
	// snapshotLife is how long an Apply through another agent process may go unnoticed.
	snapshotLife = time.Second
	// reachWithin rides out a restart of another service.
	reachWithin = 5 * time.Second
)

// Registry compiles flows against the current definitions, and keeps stored flows compiled.
type Registry struct {
	journal   runsv1.JournalServiceClient
	tools     toolsv1.ToolsServiceClient
	templates templatev1.TemplateServiceClient

	mu      sync.Mutex
	current *snapshot
	checked time.Time
	expired int // counts calls of Expire
}

type snapshot struct {
	*Definitions
	revision string
	plans    sync.Map // *Plan by flow name
}

// NewRegistry returns an empty registry.
func NewRegistry(journal runsv1.JournalServiceClient, tools toolsv1.ToolsServiceClient, templates templatev1.TemplateServiceClient) *Registry {
	return &Registry{journal: journal, tools: tools, templates: templates}
}

// Expire makes the next use look for changes.
func (r *Registry) Expire() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.checked = time.Time{}
	r.expired++
}

func (r *Registry) snapshot(ctx context.Context) (*snapshot, error) {
	r.mu.Lock()
	current, checked, expired := r.current, r.checked, r.expired
	r.mu.Unlock()
	if time.Since(checked) < snapshotLife {
		return current, nil
	}
	current, err := r.refresh(ctx, current)
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.expired == expired {
		r.current, r.checked = current, time.Now()
	}
	return current, nil
}

func (r *Registry) refresh(ctx context.Context, old *snapshot) (*snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, reachWithin)
	defer cancel()
	catalog, err := r.tools.GetCatalog(ctx, &toolsv1.GetCatalogRequest{}, grpc.WaitForReady(true))
	if err != nil {
		return nil, problem.Status(codes.Unavailable, "SERVICE_UNAVAILABLE", "cannot reach the tools service: %v", err)
	}
	request := &runsv1.ListDefinitionsRequest{}
	if old != nil && proto.Equal(old.Catalog, catalog) {
		request.KnownRevision = old.revision
	}
	stored, err := r.journal.ListDefinitions(ctx, request, grpc.WaitForReady(true))
	if err != nil {
		return nil, problem.Status(codes.Unavailable, "SERVICE_UNAVAILABLE", "cannot reach the runs service: %v", err)
	}
	if stored.GetRevision() == request.GetKnownRevision() {
		return old, nil
	}
	definitions, err := Decode(stored.GetDefinitions(), catalog)
	return &snapshot{Definitions: definitions, revision: stored.GetRevision()}, err
}

// Inline compiles a flow that is not stored.
func (r *Registry) Inline(ctx context.Context, flow *agentv1.Flow) (*Plan, error) {
	s, err := r.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return Compile(ctx, r.templates, flow, s.Definitions)
}

// Stored returns the plan of a stored flow.
func (r *Registry) Stored(ctx context.Context, name string) (*Plan, error) {
	s, err := r.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	cached, _ := s.plans.Load(name)
	if p, ok := cached.(*Plan); ok {
		return p, nil
	}
	if s.Flows[name] == nil {
		return nil, problem.Status(codes.NotFound, "FLOW_NOT_FOUND", "there is no flow %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(s.Flows))))
	}
	p, err := Compile(ctx, r.templates, s.Flows[name], s.Definitions)
	if problems := problem.From(err); problems != nil {
		return nil, problem.Status(codes.FailedPrecondition, "FLOW_INVALID", "the flow %q no longer fits the config: %v", name, problems)
	} else if err != nil {
		return nil, err
	}
	s.plans.Store(name, p)
	return p, nil
}
