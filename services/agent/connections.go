package agent

import (
	"context"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

func findConnection(catalog *toolsv1.Catalog, name string) (*toolsv1.ConnectionSummary, error) {
	if connection := catalog.GetConnections()[name]; connection != nil {
		return connection, nil
	}
	return nil, problem.Status(codes.NotFound, runstate.ConnectionNotFound, "there is no connection %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(catalog.GetConnections()))))
}

func (s *definitionsServer) CreateConnection(ctx context.Context, connection *toolsv1.Connection) (*toolsv1.ConnectionSummary, error) {
	name := connection.GetName()
	request := &agentv1.ApplyRequest{Connections: map[string]*toolsv1.Connection{name: connection}}
	if _, err := s.applyOne(ctx, name, problem.Path("connections").Key(name), request); err != nil {
		return nil, err
	}
	return s.GetConnection(ctx, &agentv1.GetDefinitionRequest{Name: name})
}

func (s *definitionsServer) GetConnection(ctx context.Context, request *agentv1.GetDefinitionRequest) (*toolsv1.ConnectionSummary, error) {
	catalog, err := s.tools.GetCatalog(ctx, &toolsv1.GetCatalogRequest{})
	if err != nil {
		return nil, err
	}
	return findConnection(catalog, request.GetName())
}

func (s *definitionsServer) ListConnections(ctx context.Context, _ *agentv1.ListConnectionsRequest) (*agentv1.ListConnectionsResponse, error) {
	catalog, err := s.tools.GetCatalog(ctx, &toolsv1.GetCatalogRequest{})
	byName := func(a, b *toolsv1.ConnectionSummary) int { return strings.Compare(a.GetName(), b.GetName()) }
	return &agentv1.ListConnectionsResponse{Connections: slices.SortedFunc(maps.Values(catalog.GetConnections()), byName)}, err
}

// DeleteConnection is never refused for a flow's sake, since access must be easy to take away.
func (s *definitionsServer) DeleteConnection(ctx context.Context, request *agentv1.DeleteDefinitionRequest) (*agentv1.DeleteDefinitionResponse, error) {
	if _, err := s.GetConnection(ctx, &agentv1.GetDefinitionRequest{Name: request.GetName()}); err != nil {
		return nil, err
	}
	if err := s.audit(ctx, &commonv1.Change{Kind: "connection", Name: request.GetName(), Action: commonv1.Change_ACTION_REMOVE}); err != nil {
		return nil, err
	}
	defer s.registry.Expire(ctx)
	_, err := s.vault.PutEntries(ctx, &toolsv1.PutEntriesRequest{RemovedConnections: []string{request.GetName()}})
	return &agentv1.DeleteDefinitionResponse{}, err
}
