package plan

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
)

const (
	// snapshotLife is how long an Apply through another agent process may go unnoticed.
	snapshotLife = time.Second
	// reachWithin rides out a restart of another service.
	reachWithin = 5 * time.Second
	// Callers give the same few steps again and again, so the latest small ones stay compiled.
	keptInline, largestKept = 64, 128 << 10
)

// Registry compiles flows against the current definitions, and keeps stored flows compiled.
type Registry struct {
	journal   runsv1.JournalServiceClient
	tools     toolsv1.ToolsServiceClient
	scripts   toolsv1.ScriptsServiceClient
	templates templatev1.TemplateServiceClient
	tenants   tenant.Each[latest]
}

// latest is what is known of one tenant's definitions.
type latest struct {
	mu      sync.Mutex
	current *snapshot
	checked time.Time
	expired int // counts calls of Expire
}

type snapshot struct {
	*Definitions
	revision string
	stored   *toolsv1.Catalog // as the tools service gave it
	plans    sync.Map         // *Plan by flow name, with or without a version
	inline   *lru.Cache[[sha256.Size]byte, *Plan]
}

// NewRegistry returns an empty registry.
func NewRegistry(journal runsv1.JournalServiceClient, tools grpc.ClientConnInterface, templates templatev1.TemplateServiceClient) *Registry {
	return &Registry{journal: journal, tools: toolsv1.NewToolsServiceClient(tools), scripts: toolsv1.NewScriptsServiceClient(tools), templates: templates}
}

// Expire makes the tenant's next use look for changes.
func (r *Registry) Expire(ctx context.Context) {
	l := r.tenants.Of(ctx)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checked = time.Time{}
	l.expired++
}

func (r *Registry) snapshot(ctx context.Context) (*snapshot, error) {
	l := r.tenants.Of(ctx)
	l.mu.Lock()
	current, checked, expired := l.current, l.checked, l.expired
	l.mu.Unlock()
	if time.Since(checked) < snapshotLife {
		return current, nil
	}
	current, err := r.refresh(ctx, current)
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.expired == expired {
		l.current, l.checked = current, time.Now()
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
	request := &runsv1.ListDefinitionsRequest{HistoryKind: RoleKind}
	if old != nil && proto.Equal(old.stored, catalog) {
		request.KnownRevision = old.revision
	}
	stored, err := r.journal.ListDefinitions(ctx, request, grpc.WaitForReady(true))
	if err != nil {
		return nil, problem.Status(codes.Unavailable, "SERVICE_UNAVAILABLE", "cannot reach the runs service: %v", err)
	}
	if stored.GetRevision() == request.GetKnownRevision() {
		return old, nil
	}
	definitions, err := r.Decode(ctx, stored.GetDefinitions(), catalog)
	if err != nil {
		return nil, err
	}
	inline, err := lru.New[[sha256.Size]byte, *Plan](keptInline)
	return &snapshot{Definitions: definitions, revision: stored.GetRevision(), stored: catalog, inline: inline}, err
}

// Inline compiles a flow that a request gives. It has a version only if it equals the stored one.
func (r *Registry) Inline(ctx context.Context, flow *agentv1.Flow, outerSteps ...string) (*Plan, error) {
	s, err := r.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	encoded, err := Encode(flow)
	if err != nil {
		return nil, err
	}
	key := sha256.Sum256(fmt.Appendf(encoded, "%q", outerSteps))
	if p, ok := s.inline.Get(key); ok {
		return p, nil
	}
	stored := s.Flows[flow.GetName()]
	if flow.GetName() != "" {
		flow = proto.CloneOf(flow) // the request is yet to be hashed
	}
	if flow.Version, flow.CreateTime = stored.GetVersion(), stored.GetCreateTime(); stored != nil && !proto.Equal(flow, stored) {
		flow.Version, flow.CreateTime = 0, nil
	}
	p, err := Compile(ctx, r.templates, flow, s.Definitions, outerSteps...)
	if err == nil && len(p.Pinned) <= largestKept {
		s.inline.Add(key, p)
	}
	return p, err
}

// Stored returns the plan of a stored flow, given as name or name@version.
func (r *Registry) Stored(ctx context.Context, reference string) (*Plan, error) {
	s, err := r.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	cached, _ := s.plans.Load(reference)
	if p, ok := cached.(*Plan); ok {
		return p, nil
	}
	flow := s.Flows[reference]
	if flow == nil {
		if flow, err = r.findFlow(ctx, reference); err != nil {
			return nil, err
		}
	}
	p, err := Compile(ctx, r.templates, flow, s.Definitions)
	if problems := problem.From(err); problems != nil {
		return nil, problem.Status(codes.FailedPrecondition, "FLOW_INVALID", "the flow %q no longer fits the config: %v", reference, problems)
	} else if err != nil {
		return nil, err
	}
	s.plans.Store(reference, p)
	return p, nil
}

// Current returns the definitions, which the caller must not change. Their catalog has the tools
// that a flow can name without asking a server.
func (r *Registry) Current(ctx context.Context) (*Definitions, error) {
	s, err := r.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	return s.Definitions, nil
}

func (r *Registry) checkScript(request *toolsv1.CheckScriptRequest) (*toolsv1.CheckScriptResponse, error) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return r.scripts.CheckScript(ctx, request, grpc.WaitForReady(true))
}

// findFlow returns a stored flow, given as name or name@version.
func (r *Registry) findFlow(ctx context.Context, reference string) (*agentv1.Flow, error) {
	ctx, cancel := context.WithTimeout(ctx, reachWithin)
	defer cancel()
	found, err := r.Find(ctx, FlowKind, reference)
	if err != nil {
		return nil, err
	}
	message, err := Open(found)
	flow, _ := message.(*agentv1.Flow)
	return flow, err
}

// List returns the latest version of each definition of a kind or, given a name, every
// version of that one, oldest first.
func (r *Registry) List(ctx context.Context, kind, name string) ([]*runsv1.Definition, error) {
	if name != "" {
		stored, err := r.journal.ListDefinitions(ctx, &runsv1.ListDefinitionsRequest{HistoryKind: kind, Name: name})
		if err != nil || len(stored.GetDefinitions()) > 0 {
			return stored.GetDefinitions(), err
		}
	}
	stored, err := r.journal.ListDefinitions(ctx, &runsv1.ListDefinitionsRequest{})
	all := slices.DeleteFunc(stored.GetDefinitions(), func(d *runsv1.Definition) bool { return d.GetKind() != kind })
	if err != nil || name == "" {
		return all, err
	}
	for _, d := range all {
		message, _ := Open(d)
		if provider, ok := message.(*agentv1.Provider); ok && strconv.Itoa(int(provider.GetId())) == name {
			return r.List(ctx, kind, d.GetName())
		}
	}
	return nil, NotFound(kind, name, all)
}

// Find returns a definition, given as name or name@version.
func (r *Registry) Find(ctx context.Context, kind, reference string) (*runsv1.Definition, error) {
	name, version, err := SplitVersion(reference)
	if err != nil || name == "" {
		return nil, problem.At("name", "%v", cmp.Or(err, errors.New("value is required")))
	}
	versions, err := r.List(ctx, kind, name)
	if err != nil {
		return nil, err
	}
	for _, d := range slices.Backward(versions) {
		if version == 0 || d.GetVersion() == version {
			return d, nil
		}
	}
	return nil, problem.Status(codes.NotFound, "VERSION_NOT_FOUND", "the %s %q has no version %d; its latest is %d", kind, name, version, versions[len(versions)-1].GetVersion())
}

// NotFound is the error for a name that none of some definitions has.
func NotFound(kind, name string, among []*runsv1.Definition) error {
	names := map[string]bool{}
	for _, d := range among {
		if d.GetKind() == kind {
			names[d.GetName()] = true
		}
	}
	return problem.Status(codes.NotFound, strings.ToUpper(kind)+"_NOT_FOUND", "there is no %s %q%s", kind, name, problem.Hint(name, slices.Collect(maps.Keys(names))))
}
