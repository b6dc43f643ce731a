package catalog

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/jsonfilter"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

const defaultTimeoutMs = 30_000

type tool struct {
	settings   *toolsv1.Tool // with the defaults filled in
	parameters *schema.Schema
	route      *httpcall.Route
	filter     *jsonfilter.Filter
}

func newTool(name string, given *toolsv1.Tool) (*tool, problem.List) {
	t := &tool{settings: withDefaults(name, given)}
	var problems problem.List
	if strings.Contains(name, "*") {
		problems.Add("", "a tool's name cannot hold *")
	}
	if t.settings.GetService() == "" {
		problems.Add("", "name the tool service.%s, or give it the key service", name)
	}
	if given.GetParameters() != "" && len(given.GetParams()) > 0 {
		problems.Add("params", "give params or parameters, not both")
	}
	var found problem.List
	t.parameters, found = schema.CompileObject(t.settings.GetParameters())
	problems.AddAll("parameters", found)
	var err error
	if t.route, err = httpcall.NewRoute(given.GetHttp()); err != nil {
		problems.Add("http.path", "%v", err)
	} else if properties := exactjson.Member(t.settings.GetParameters(), "properties"); properties != "" {
		for _, placeholder := range t.route.Placeholders {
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
	settings.TimeoutMs = new(cmp.Or(settings.GetTimeoutMs(), defaultTimeoutMs))
	if settings.GetParameters() == "" {
		var properties exactjson.Object
		for _, param := range settings.GetParams() {
			properties.Add(param, "{}")
		}
		settings.Parameters = schema.Closed(&properties, settings.GetParams())
	}
	settings.Params = nil
	return settings
}

// Prepare checks a call. An error means that it must not be sent.
func (c *Catalog) Prepare(request *toolsv1.CallToolRequest) (httpcall.Call, error) {
	name := request.GetTool()
	t := c.tools[name]
	if t == nil {
		return httpcall.Call{}, fmt.Errorf("there is no tool %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(c.tools))))
	}
	if expected := request.GetEffect(); expected != toolsv1.Effect_EFFECT_UNSPECIFIED && t.settings.GetEffect() > expected {
		return httpcall.Call{}, fmt.Errorf("the effect of the tool %q has changed since this run began", name)
	}
	connection, err := c.Connection(t.settings.GetService(), request.GetConnection())
	if err != nil {
		return httpcall.Call{}, err
	}
	arguments := cmp.Or(request.GetArguments(), "{}")
	if problems := t.parameters.Validate(arguments); problems != nil {
		return httpcall.Call{}, fmt.Errorf("the arguments do not match the tool's parameters: %w", problems)
	}
	return httpcall.Call{
		Route:          t.route,
		Filter:         t.filter,
		Account:        c.accounts[connection],
		Effect:         max(t.settings.GetEffect(), request.GetEffect()),
		Timeout:        time.Duration(t.settings.GetTimeoutMs()) * time.Millisecond,
		Arguments:      arguments,
		IdempotencyKey: request.GetIdempotencyKey(),
	}, nil
}
