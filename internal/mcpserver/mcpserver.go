// Package mcpserver offers stored flows as MCP tools, as an ordinary client of the gRPC API.
package mcpserver

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/internal/tenant"
)

// Server has a tool for each flow, as of the latest request.
type Server struct {
	sdk         *mcp.Server
	agent       agentv1.AgentServiceClient
	definitions agentv1.DefinitionsServiceClient

	mu      sync.Mutex
	offered map[string]string // name@version of the flow, by tool
}

// New returns a server over the services.
func New(services grpc.ClientConnInterface) *Server {
	s := &Server{agent: agentv1.NewAgentServiceClient(services), definitions: agentv1.NewDefinitionsServiceClient(services)}
	s.sdk = mcp.NewServer(&mcp.Implementation{Name: "agentstep", Version: "1"}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{}},
		// By default a proxy may give one tenant's list to the next.
		SetCacheable: func(_ context.Context, _ mcp.Request, c *mcp.Cacheable) { c.CacheScope = "private" },
	})
	s.sdk.AddReceivingMiddleware(func(next mcp.MethodHandler) mcp.MethodHandler {
		return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
			if strings.HasPrefix(method, "tools/") {
				if err := s.refresh(ctx); err != nil {
					return nil, errors.New(status.Convert(err).Message())
				}
			}
			return next(ctx, method, request)
		}
	})
	return s
}

// ServeStdio answers on standard input and output until they close or the context ends.
func (s *Server) ServeStdio(ctx context.Context) error {
	return s.sdk.Run(ctx, &mcp.StdioTransport{MaxLineLength: limits.Value})
}

// Handler speaks streamable HTTP, with no sessions, and offers each tenant its own flows.
func Handler(services grpc.ClientConnInterface) http.Handler {
	var servers tenant.Each[struct {
		sync.Once
		*Server
	}]
	return mcp.NewStreamableHTTPHandler(func(r *http.Request) *mcp.Server {
		own := servers.Of(r.Context())
		own.Do(func() { own.Server = New(services) })
		return own.sdk
	}, &mcp.StreamableHTTPOptions{
		Stateless: true, MaxRequestBodyBytes: limits.Value,
		// The gateway does this where there is no authentication. A sidecar's requests come from loopback.
		DisableLocalhostProtection: true,
	})
}

var notInName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// toolName depends on the flow's name alone, so a tool never comes to mean another flow.
func toolName(flow string) string {
	name := notInName.ReplaceAllString(flow, "_")
	if name == flow && len(name) <= 64 {
		return name
	}
	return fmt.Sprintf("%.55s_%.4x", name, sha256.Sum256([]byte(flow)))
}

func (s *Server) refresh(ctx context.Context) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	offered := map[string]string{}
	for request := (&agentv1.ListDefinitionsRequest{}); ; {
		page, err := s.definitions.ListFlows(ctx, request)
		if err != nil {
			return err
		}
		for _, flow := range page.GetFlows() {
			name := toolName(flow.GetName())
			if offered[name] = fmt.Sprint(flow.GetName(), "@", flow.GetVersion()); offered[name] != s.offered[name] {
				s.add(name, flow)
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			break
		}
	}
	for name := range s.offered {
		if offered[name] == "" {
			s.sdk.RemoveTools(name)
		}
	}
	s.offered = offered
	return nil
}

func (s *Server) add(name string, flow *agentv1.Flow) {
	// The SDK panics on a bad value of this keyword, which means nothing to a flow.
	root := &exactjson.Node{JSON: cmp.Or(flow.GetInputSchema(), "{}")}
	for _, node := range schema.Subschemas(root) {
		if header := node.At("x-mcp-header"); header != nil {
			header.Set("")
		}
	}
	// A tool's arguments are an object, and a flow's input need not be.
	parameters := exactjson.Overlay(root.String(), `{"type":"object"}`)
	wrapped := !takesObject(root)
	if wrapped {
		parameters = schema.Closed(new(exactjson.Object).Add("input", exactjson.Overlay(root.String(), `{"$id":"input"}`)), []string{"input"})
	}
	tool := &mcp.Tool{Name: name, Title: flow.GetName(), Description: cmp.Or(flow.GetDescription(), "Runs the flow "+flow.GetName()+"."), InputSchema: json.RawMessage(parameters)}
	if answer := answerSchema(flow); answer != "" {
		tool.OutputSchema = json.RawMessage(answer)
	}
	s.sdk.AddTool(tool, func(ctx context.Context, call *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		request := &agentv1.RunFlowRequest{Name: flow.GetName(), Labels: map[string]string{"via": "mcp"}}
		if request.Input = string(call.Params.Arguments); wrapped {
			request.Input = gjson.Get(request.GetInput(), "input").Raw
		} else if request.GetInput() == "null" {
			request.Input = ""
		}
		request.RequestId, _ = call.Params.Meta["agentstep/requestId"].(string)
		return resultOf(s.agent.RunFlow(ctx, request)), nil
	})
}

// takesObject reports whether a schema asks for an object, or says nothing of its value's type.
func takesObject(root *exactjson.Node) bool {
	if stated := root.At("type"); stated != nil {
		return stated.JSON == `"object"`
	}
	object, _ := schema.CompileObject(root.String())
	return object != nil || !slices.ContainsFunc(root.Keys(), func(keyword string) bool {
		return slices.Contains([]string{"$ref", "$dynamicRef", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const", "items", "prefixItems"}, keyword)
	})
}

// mayEndRun is false only for the kinds of step that cannot hold a return.
func mayEndRun(step *agentv1.Step) bool {
	return step.GetAgent() == nil && step.GetTool() == nil && step.GetTransform() == nil && step.GetScript() == nil
}

// answerSchema is known where a flow always gives its last step's structured answer.
func answerSchema(flow *agentv1.Flow) string {
	last := flow.GetSteps()[len(flow.GetSteps())-1].GetAgent()
	compiled, _ := schema.CompileOutput(cmp.Or(last.GetOutputSchema(), "null"))
	if flow.GetOutput() != "" || compiled == nil || slices.ContainsFunc(flow.GetSteps(), mayEndRun) {
		return ""
	}
	return exactjson.Overlay(compiled.JSON, `{"type":"object"}`)
}

func resultOf(run *runsv1.Run, err error) *mcp.CallToolResult {
	failure := func(format string, args ...any) *mcp.CallToolResult {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf(format, args...)}}}
	}
	caution := ""
	if run.GetWrote() {
		caution = " It may have made changes, so do not call it again."
	}
	switch {
	case err != nil:
		return failure("%s", status.Convert(err).Message())
	case run.GetState() == runsv1.State_STATE_WAITING:
		return failure("Run %s is waiting: %s. Do not call it again.", run.GetId(), strings.TrimSuffix(run.GetPending()[0].GetMessage(), "."))
	case run.GetState() != runsv1.State_STATE_SUCCEEDED:
		return failure("Run %s failed with %s: %s.%s", run.GetId(), run.GetError().GetReason(), run.GetError().GetMessage(), caution)
	case runstate.IsUnfinished(run.GetOutput()):
		return failure("Run %s ran out of rounds before it had an answer.%s", run.GetId(), caution)
	}
	answer := runstate.Answer(run.GetOutput())
	result := &mcp.CallToolResult{Meta: mcp.Meta{"agentstep/runId": run.GetId()}, Content: []mcp.Content{&mcp.TextContent{Text: exactjson.Text(answer)}}}
	if exactjson.IsObject(answer) {
		result.StructuredContent = json.RawMessage(answer)
	}
	return result
}
