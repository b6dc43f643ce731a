package catalog

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"
	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
	"github.com/agentstep/agentstep/services/tools/internal/mcpcall"
	"github.com/agentstep/agentstep/services/tools/internal/vectors"
)

// connection is one account, with its own token, session and list of tools.
type connection struct {
	settings *toolsv1.Connection
	summary  *toolsv1.ConnectionSummary
	shared   *Shared
	account  *httpcall.Account

	server      *mcpcall.Server // may be nil
	vectors     vectors.Store   // may be nil
	vectorTools map[string]action.Tool

	listing atomic.Pointer[listing]
	asking  singleflight.Group
}

var serviceName = regexp.MustCompile(`^[^.*]+$`)

func newConnection(shared *Shared, name string, settings *toolsv1.Connection) (*connection, problem.List) {
	c := &connection{settings: settings, shared: shared, summary: summarize(name, settings)}
	var problems problem.List
	address, field := settings.GetBaseUrl(), problem.Path("baseUrl")
	if settings.GetQdrant() != "" {
		address, field = settings.GetQdrant(), "qdrant"
	}
	if _, err := outbound.ParseBaseURL(address); address != "" && err != nil {
		problems.Add(field, "%v", err)
	} else if address == "" && settings.GetMcp() == nil && settings.GetPgvector() == "" && (settings.GetSigningSecret() == "" || settings.GetService() == toolname.Notify) {
		problems.Add(field, "value is required")
	}
	var found problem.List
	c.account, found = httpcall.NewAccount(settings, address)
	problems.AddAll("", found)
	switch kind := settings.GetKind().(type) {
	case *toolsv1.Connection_Mcp:
		problems.AddAll("mcp", c.useMCP(name, kind.Mcp))
	case *toolsv1.Connection_Qdrant:
		c.vectors = vectors.NewQdrant(shared.Caller, c.account)
	case *toolsv1.Connection_Pgvector:
		var err error
		if c.vectors, err = vectors.NewPostgres(kind.Pgvector); err != nil {
			problems.Add("pgvector", "%v", err)
		}
	}
	switch {
	case settings.GetName() != "" && settings.GetName() != name:
		problems.Add("name", "its key is its name, so it cannot be named %q", settings.GetName())
	case c.vectors != nil && settings.GetService() != vectors.Service:
		problems.Add("service", "a vector store is of the service %q", vectors.Service)
	case c.vectors != nil:
		c.vectorTools = vectors.Tools(c.vectors)
	case c.summary.GetDiscovers() && !serviceName.MatchString(settings.GetService()):
		problems.Add("service", "this name starts those of its tools, so it cannot hold . or *")
	case !c.summary.GetDiscovers() && (len(settings.GetEffects()) > 0 || settings.TimeoutMs != nil):
		problems.Add("", "effects and timeoutMs are for MCP and OpenAPI tools; other tools have their own")
	}
	return c, problems
}

func (c *connection) useMCP(name string, settings *toolsv1.Mcp) (problems problem.List) {
	endpoint, command := settings.GetEndpoint(), sync.OnceValues(func() (mcpcall.Command, error) {
		if c.shared.Command == nil {
			return mcpcall.Command{}, errors.New("the tools service was started with no config file")
		}
		return c.shared.Command(name)
	})
	secrets := map[string]string{}
	switch err := outbound.CheckURL(endpoint); {
	case len(settings.GetCommand()) > 0 || len(settings.GetEnv()) > 0:
		problems.Add("command", "a command and its env come only from the config file of the process that hosts the tools service, never over the API")
	case settings.GetLocal() == (endpoint != ""):
		problems.Add("", "needs an endpoint or a command, but not both")
	case settings.GetLocal():
		local, _ := command() // inspect reports the error
		secrets = local.Secrets()
	case err != nil:
		problems.Add("endpoint", "%v", err)
	default:
		parsed, _ := url.Parse(endpoint)
		for key, values := range parsed.Query() {
			secrets[key] = values[0]
		}
	}
	account, _ := httpcall.NewAccount(c.settings, endpoint, secrets)
	c.server = &mcpcall.Server{Settings: settings, Caller: c.shared.Caller, Account: account, Command: command, Files: c.shared.Files}
	return problems
}

func summarize(name string, settings *toolsv1.Connection) *toolsv1.ConnectionSummary {
	summary := &toolsv1.ConnectionSummary{Name: name, Service: settings.GetService(), Default: settings.GetDefault(), Kind: "http"}
	message := settings.ProtoReflect()
	oneofs := message.Descriptor().Oneofs()
	if kind := message.WhichOneof(oneofs.ByName("kind")); kind != nil {
		summary.Kind, summary.Discovers = kind.JSONName(), kind.Name() == "mcp" || kind.Name() == "openapi"
	}
	if auth := message.WhichOneof(oneofs.ByName("auth")); auth != nil {
		summary.Credentials = append(summary.Credentials, auth.JSONName())
	}
	for group, values := range map[string]map[string]string{"headers": settings.GetHeaders(), "mcp.headers": settings.GetMcp().GetHeaders(), "query": settings.GetQuery()} {
		for key := range values {
			summary.Credentials = append(summary.Credentials, group+"."+key)
		}
	}
	if settings.GetSigningSecret() != "" {
		summary.Credentials = append(summary.Credentials, "signingSecret")
	}
	slices.Sort(summary.GetCredentials())
	for _, tool := range settings.GetMcp().GetToolsList() {
		summary.Tools = append(summary.Tools, settings.GetService()+"."+tool)
	}
	return summary
}

func (c *connection) inspect() (_ *toolsv1.ConnectionSummary, problems problem.List) {
	if c.settings.GetMcp().GetLocal() {
		if _, err := c.server.Command(); err != nil {
			problems.Add("mcp.command", "a command comes only from the config file of the process that hosts the tools service: %v", err)
		}
	}
	if !c.hasOwnDocument() {
		return c.summary, problems
	}
	found, err := c.list(context.Background())
	if err != nil {
		problems.Add("openapi", "%v", err)
		return c.summary, problems
	}
	summary := proto.CloneOf(c.summary)
	summary.Tools = slices.Sorted(maps.Keys(found.tools))
	for _, pattern := range slices.Sorted(maps.Keys(c.settings.GetEffects())) {
		prefix := c.settings.GetService() + "."
		if name := prefix + strings.TrimPrefix(pattern, prefix); toolname.Select(name, found.tools) == nil {
			problems.Add(problem.Path("effects").Key(pattern), "no operation matches this%s", found.hint(name))
		}
	}
	return summary, problems
}

func (c *connection) close() {
	if c.server != nil {
		c.server.Close()
	}
	if c.vectors != nil {
		c.vectors.Close()
	}
}
