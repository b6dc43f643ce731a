package catalog

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/jsonfilter"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
	"github.com/agentstep/agentstep/services/tools/internal/vectors"
)

type tool struct {
	settings *toolsv1.Tool // with the defaults filled in
	// parameters gives nil for a server's schema that cannot be used, which leaves the check to it.
	parameters func() *schema.Schema
	filter     *jsonfilter.Filter // may be nil
	// run is given no connection if the tool has no service.
	run func(context.Context, *connection, *action.Call) (string, error)
}

// ready wraps a tool that needs no connection, or has its own.
func ready(t action.Tool) *tool {
	return &tool{
		settings:   t.Settings,
		parameters: sync.OnceValue(func() *schema.Schema { return schema.CompileForeign(t.Settings.GetParameters()) }),
		run:        func(ctx context.Context, _ *connection, call *action.Call) (string, error) { return t.Run(ctx, call) },
	}
}

var vectorTools = func() map[string]*tool {
	tools := map[string]*tool{}
	for name, described := range vectors.Tools(nil) {
		described.Settings.Service = vectors.Service
		tools[name] = ready(described)
		tools[name].run = func(ctx context.Context, c *connection, call *action.Call) (string, error) {
			if c.vectors == nil {
				return "", errors.New("the connection has neither qdrant nor pgvector")
			}
			return c.vectorTools[name].Run(ctx, call)
		}
	}
	return tools
}()

func newHTTPTool(caller *httpcall.Caller, name string, given *toolsv1.Tool) (*tool, problem.List) {
	t := &tool{settings: withDefaults(name, given)}
	problems := runstate.CheckApproval(given.GetApproval())
	if strings.Contains(name, "*") {
		problems.Add("", "a tool's name cannot hold *")
	}
	if t.settings.GetService() == "" {
		problems.Add("", "name the tool service.%s, or give it the key service", name)
	}
	if given.GetParameters() != "" && len(given.GetParams()) > 0 {
		problems.Add("params", "give params or parameters, not both")
	}
	parameters, found := schema.CompileObject(t.settings.GetParameters())
	problems.AddAll("parameters", found)
	route, err := httpcall.NewRoute(given.GetHttp())
	if err != nil {
		problems.Add("http.path", "%v", err)
	} else if properties := exactjson.Member(t.settings.GetParameters(), "properties"); properties != "" {
		for _, placeholder := range route.Placeholders {
			if exactjson.Member(properties, placeholder) == "" {
				problems.Add("http.path", "{%s} is not one of the tool's parameters", placeholder)
			}
		}
	}
	if given.GetOutputFilter() != "" {
		if t.filter, err = jsonfilter.New(given.GetOutputFilter()); err != nil {
			problems.Add("outputFilter", "%v", err)
		}
	}
	t.parameters = func() *schema.Schema { return parameters }
	t.run = func(ctx context.Context, c *connection, call *action.Call) (string, error) {
		return caller.Do(ctx, c.account, route, call)
	}
	return t, problems
}

func withDefaults(name string, given *toolsv1.Tool) *toolsv1.Tool {
	settings := proto.CloneOf(given)
	if service, _, dotted := strings.Cut(name, "."); dotted {
		settings.Service = cmp.Or(settings.GetService(), service)
	}
	if settings.GetHttp().GetMethod() == toolsv1.Http_METHOD_GET {
		settings.Effect = cmp.Or(settings.GetEffect(), toolsv1.Effect_EFFECT_READ)
	}
	settings.Effect = cmp.Or(settings.GetEffect(), toolsv1.Effect_EFFECT_WRITE)
	settings.TimeoutMs = new(cmp.Or(settings.GetTimeoutMs(), action.DefaultTimeoutMs))
	settings.Parameters, settings.Params = cmp.Or(settings.GetParameters(), schema.OfParams(settings.GetParams())), nil
	return settings
}
