package agent

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/engine"
)

func (s *agentServer) RunTool(ctx context.Context, request *agentv1.RunToolRequest) (*runsv1.Run, error) {
	// As the input, the arguments are data and never a template.
	step := &agentv1.Step{Name: "tool", Kind: &agentv1.Step_Tool{Tool: &agentv1.ToolStep{Name: request.GetName(), Args: `"{{input}}"`}}}
	p, err := s.registry.Inline(ctx, &agentv1.Flow{Steps: []*agentv1.Step{step}})
	return s.start(ctx, request, relocate(err, "steps[0].tool", ""), engine.Request{Plan: p, Started: &runsv1.RunStarted{
		Input: cmp.Or(request.GetArgs(), "{}"), Connections: request.GetConnections(), Workspace: request.GetWorkspace(), RequestId: request.GetRequestId(),
	}})
}

func (s *agentServer) ListTools(ctx context.Context, request *agentv1.ListToolsRequest) (*agentv1.ListToolsResponse, error) {
	definitions, err := s.registry.Current(ctx)
	if err != nil {
		return nil, err
	}
	catalog, pattern := definitions.Catalog, cmp.Or(request.GetPattern(), "*")
	discover := &toolsv1.DiscoverToolsRequest{Patterns: []string{pattern}}
	response := &agentv1.ListToolsResponse{Tools: map[string]*toolsv1.Tool{}}
	if discover.Connections, response.Errors, err = connectionsToAsk(catalog, pattern, request.GetConnection()); err != nil {
		return nil, err
	}
	found, err := s.tools.DiscoverTools(ctx, discover)
	if err != nil {
		return nil, err
	}
	maps.Copy(response.GetErrors(), found.GetErrors())
	all := maps.Clone(catalog.GetTools())
	maps.Copy(all, found.GetTools())
	names, size, last := toolname.Select(pattern, all), 0, ""
	if request.GetPattern() == "" {
		names = slices.Sorted(maps.Keys(all))
	}
	for _, name := range names {
		if name <= request.GetPageToken() {
			continue
		}
		if size += proto.Size(all[name]); size > limits.Page && last != "" {
			response.NextPageToken = last
			break
		}
		response.Tools[name], last = all[name], name
	}
	return response, nil
}

// connectionsToAsk picks a connection for each service that has tools of its own, or says why it cannot.
func connectionsToAsk(catalog *toolsv1.Catalog, pattern, named string) (chosen, unasked map[string]string, err error) {
	chosen, unasked = map[string]string{}, map[string]string{}
	for name, connection := range catalog.GetConnections() {
		if service := connection.GetService(); connection.GetDefault() {
			chosen[service] = name
		} else if connection.GetDiscovers() && toolname.Reaches(pattern, service) {
			unasked[service] = "it has no default connection; name one"
		}
	}
	if named != "" {
		connection, err := findConnection(catalog, named)
		if err != nil {
			return nil, nil, err
		}
		chosen[connection.GetService()] = named
	}
	maps.DeleteFunc(unasked, func(service, _ string) bool { return chosen[service] != "" })
	return chosen, unasked, nil
}
