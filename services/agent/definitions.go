package agent

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

const largestPage = 1000

type definitionsServer struct {
	agentv1.UnimplementedDefinitionsServiceServer
	*Service
}

func (s *definitionsServer) CreateFlow(ctx context.Context, flow *agentv1.Flow) (*agentv1.Flow, error) {
	return create(ctx, s, flow, problem.Path("flows").Index(0), &agentv1.ApplyRequest{Flows: []*agentv1.Flow{flow}})
}

func (s *definitionsServer) CreateRole(ctx context.Context, role *agentv1.Role) (*agentv1.Role, error) {
	if err := plan.CheckName(plan.RoleKind, role.GetName()); err != nil {
		return nil, problem.At("name", "%v", err)
	}
	return create(ctx, s, role, problem.Path("roles").Key(role.GetName()), &agentv1.ApplyRequest{Roles: map[string]*agentv1.Role{role.GetName(): role}})
}

func (s *definitionsServer) CreateProvider(ctx context.Context, provider *agentv1.Provider) (*agentv1.Provider, error) {
	request := &agentv1.ApplyRequest{Providers: map[string]*agentv1.Provider{provider.GetName(): provider}}
	return create(ctx, s, provider, problem.Path("providers").Key(provider.GetName()), request)
}

func (s *definitionsServer) GetFlow(ctx context.Context, request *agentv1.GetDefinitionRequest) (*agentv1.Flow, error) {
	return opened[*agentv1.Flow](s.registry.Find(ctx, plan.FlowKind, request.GetName()))
}

func (s *definitionsServer) GetRole(ctx context.Context, request *agentv1.GetDefinitionRequest) (*agentv1.Role, error) {
	return opened[*agentv1.Role](s.registry.Find(ctx, plan.RoleKind, request.GetName()))
}

func (s *definitionsServer) GetProvider(ctx context.Context, request *agentv1.GetDefinitionRequest) (*agentv1.Provider, error) {
	return opened[*agentv1.Provider](s.registry.Find(ctx, plan.ProviderKind, request.GetName()))
}

func (s *definitionsServer) ListFlows(ctx context.Context, request *agentv1.ListDefinitionsRequest) (*agentv1.ListFlowsResponse, error) {
	flows, next, err := list[*agentv1.Flow](ctx, s, plan.FlowKind, request)
	return &agentv1.ListFlowsResponse{Flows: flows, NextPageToken: next}, err
}

func (s *definitionsServer) ListRoles(ctx context.Context, request *agentv1.ListDefinitionsRequest) (*agentv1.ListRolesResponse, error) {
	roles, next, err := list[*agentv1.Role](ctx, s, plan.RoleKind, request)
	return &agentv1.ListRolesResponse{Roles: roles, NextPageToken: next}, err
}

func (s *definitionsServer) ListProviders(ctx context.Context, request *agentv1.ListDefinitionsRequest) (*agentv1.ListProvidersResponse, error) {
	providers, next, err := list[*agentv1.Provider](ctx, s, plan.ProviderKind, request)
	return &agentv1.ListProvidersResponse{Providers: providers, NextPageToken: next}, err
}

func (s *definitionsServer) DeleteFlow(ctx context.Context, request *agentv1.DeleteDefinitionRequest) (*agentv1.DeleteDefinitionResponse, error) {
	return s.remove(ctx, plan.FlowKind, request.GetName())
}

func (s *definitionsServer) DeleteRole(ctx context.Context, request *agentv1.DeleteDefinitionRequest) (*agentv1.DeleteDefinitionResponse, error) {
	return s.remove(ctx, plan.RoleKind, request.GetName())
}

func (s *definitionsServer) DeleteProvider(ctx context.Context, request *agentv1.DeleteDefinitionRequest) (*agentv1.DeleteDefinitionResponse, error) {
	return s.remove(ctx, plan.ProviderKind, request.GetName())
}

func (*definitionsServer) ListPrices(context.Context, *agentv1.ListPricesRequest) (*agentv1.ListPricesResponse, error) {
	return &agentv1.ListPricesResponse{Prices: model.Prices}, nil
}

type definition interface {
	proto.Message
	GetName() string
}

func opened[M definition](d *runsv1.Definition, err error) (result M, _ error) {
	if err != nil {
		return result, err
	}
	message, err := plan.Open(d)
	result, _ = message.(M)
	return result, err
}

func create[M definition](ctx context.Context, s *definitionsServer, given M, at problem.Path, request *agentv1.ApplyRequest) (M, error) {
	e, err := s.applyOne(ctx, given.GetName(), at, request)
	if err != nil {
		return opened[M](nil, err)
	}
	return opened[M](e.writes[0], nil)
}

// applyOne applies a request that holds one definition, at a path.
func (s *definitionsServer) applyOne(ctx context.Context, name string, at problem.Path, request *agentv1.ApplyRequest) (*edit, error) {
	if name == "" {
		return nil, problem.At("name", "value is required")
	}
	// These methods have no warnings to give.
	if variables := unexpanded(request); variables != nil {
		return nil, variables.Moved(at, "")
	}
	e := &edit{request: request}
	return e, relocate(s.apply(ctx, e), at, "")
}

func (s *definitionsServer) remove(ctx context.Context, kind, name string) (*agentv1.DeleteDefinitionResponse, error) {
	if strings.Contains(name, "@") {
		return nil, problem.At("name", "a version cannot be deleted alone; give the name without @")
	}
	err := s.apply(ctx, &edit{request: &agentv1.ApplyRequest{}, removal: definitionKey{kind, name}})
	if problems := problem.From(err); problems != nil {
		err = problem.Status(codes.FailedPrecondition, "IN_USE", "the %s %q is still needed; without it:\n%v", kind, name, problems)
	}
	return &agentv1.DeleteDefinitionResponse{}, err
}

// list pages by the name or the version last given, so that saving in between skips nothing.
func list[M definition](ctx context.Context, s *definitionsServer, kind string, request *agentv1.ListDefinitionsRequest) (page []M, next string, err error) {
	stored, err := s.registry.List(ctx, kind, request.GetName())
	if err != nil {
		return nil, "", err
	}
	position := func(d *runsv1.Definition) string {
		if request.GetName() != "" {
			return fmt.Sprintf("%010d", math.MaxInt32-d.GetVersion())
		}
		return hex.EncodeToString([]byte(d.GetName()))
	}
	if _, err := hex.DecodeString(request.GetPageToken()); err != nil {
		return nil, "", problem.At("pageToken", "not a token that this method returned")
	}
	slices.SortFunc(stored, func(a, b *runsv1.Definition) int { return strings.Compare(position(a), position(b)) })
	size, most := 0, int(min(cmp.Or(request.GetPageSize(), largestPage), largestPage))
	for _, d := range stored {
		if position(d) <= request.GetPageToken() {
			continue
		}
		if size += len(d.GetBody()); len(page) == most || page != nil && size > limits.Page {
			return page, next, nil
		}
		message, err := opened[M](d, nil)
		if err != nil {
			return nil, "", err
		}
		page, next = append(page, message), position(d)
	}
	return page, "", nil
}
