package tools

import (
	"context"
	"errors"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

type toolsServer struct {
	toolsv1.UnimplementedToolsServiceServer
	*Service
}

func (s *toolsServer) GetCatalog(ctx context.Context, _ *toolsv1.GetCatalogRequest) (*toolsv1.Catalog, error) {
	current, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	return current.catalog.Public, nil
}

func (s *toolsServer) MapConnections(ctx context.Context, request *toolsv1.MapConnectionsRequest) (*toolsv1.MapConnectionsResponse, error) {
	current, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	chosen := map[string]string{}
	for _, service := range slices.Concat(slices.Sorted(maps.Keys(request.GetConnections())), request.GetServices()) {
		name, named := request.GetConnections()[service]
		connection, err := current.catalog.Connection(service, name)
		if named && name == "" {
			err = errors.New("the name of the connection for the service " + service + " is empty")
		}
		if err != nil {
			return nil, problem.Status(codes.NotFound, runstate.ConnectionNotFound, "%v", err)
		}
		if slices.Contains(request.GetServices(), service) {
			chosen[service] = connection
		}
	}
	return &toolsv1.MapConnectionsResponse{Connections: chosen}, nil
}

func (s *toolsServer) CallTool(ctx context.Context, request *toolsv1.CallToolRequest) (*toolsv1.CallToolResponse, error) {
	current, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	send := func(ctx context.Context) *toolsv1.CallToolResponse { return current.catalog.Call(ctx, request) }
	if request.GetIdempotencyKey() != "" && current.catalog.MayWrite(ctx, request) {
		return s.ledger.Do(ctx, request, send)
	}
	return send(ctx), nil
}

func (s *toolsServer) DiscoverTools(ctx context.Context, request *toolsv1.DiscoverToolsRequest) (*toolsv1.DiscoverToolsResponse, error) {
	current, err := s.contents(ctx)
	if err != nil {
		return nil, err
	}
	return current.catalog.Discover(ctx, request), nil
}
