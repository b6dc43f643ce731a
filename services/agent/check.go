package agent

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// check validates an edit against the definitions as they would be after it.
func (s *Service) check(ctx context.Context, e *edit, before, after []*runsv1.Definition, catalog *toolsv1.Catalog) error {
	merged, err := s.registry.Decode(ctx, after, catalog)
	if err != nil {
		return err
	}
	merged.AssumeVersions, e.warnings = e.request.GetAssumeVersions(), unexpanded(e.request)
	problems := checkProviders(e.request.GetProviders(), merged)
	for _, key := range slices.Sorted(maps.Keys(e.request.GetRoles())) {
		name, _, _ := strings.Cut(key, "@")
		role, at := e.request.GetRoles()[key], problem.Path("roles").Key(key)
		if err := cmp.Or(plan.CheckName(plan.RoleKind, name), sameName(name, role.GetName())); err != nil {
			problems.Add(at, "%v", err)
		}
		if strings.Contains(role.GetInstructions(), "{{") {
			e.warnings.Add(at.Key("instructions"), "a role is plain text, so {{…}} is sent as it is; put references in the step's systemPrompt")
		}
	}
	given := map[string]bool{}
	for i, flow := range e.request.GetFlows() {
		at := problem.Path("flows").Index(i)
		if given[flow.GetName()] {
			problems.Add(at.Key("name"), "two flows are named %q", flow.GetName())
		}
		given[flow.GetName()] = true
		p, err := plan.Compile(ctx, s.templates, flow, merged)
		if found := problem.From(err); found != nil {
			problems.AddAll(at, found)
		} else if err != nil {
			return err
		} else {
			e.warnings.AddAll(at, p.Warnings)
			if e.request.GetAdvise() {
				e.advice.AddAll(at, p.Advice(merged))
			}
		}
	}
	if len(e.changes) == 0 {
		return problems.Err()
	}
	old, err := s.registry.Decode(ctx, before, catalog)
	if err != nil {
		return err
	}
	onlyFlows := !slices.ContainsFunc(e.changes, func(c *commonv1.Change) bool { return c.GetKind() != plan.FlowKind })
	for _, name := range slices.Sorted(maps.Keys(merged.Flows)) {
		if given[name] || onlyFlows && !plan.MayNameFlows(merged.Flows[name]) {
			continue
		}
		if _, err := plan.Compile(ctx, s.templates, merged.Flows[name], merged); err != nil {
			found := &e.warnings
			if _, oldErr := plan.Compile(ctx, s.templates, merged.Flows[name], old); oldErr == nil && e.removal.name != "" {
				found = &problems
			}
			found.Add("", "the stored flow %q cannot run under these definitions: %v", name, err)
		}
	}
	return problems.Err()
}

func sameName(key, name string) error {
	if name != "" && name != key {
		return fmt.Errorf("its key is its name, so it cannot be named %q", name)
	}
	return nil
}

func checkProviders(given map[string]*agentv1.Provider, merged *plan.Definitions) (problems problem.List) {
	names, byID := slices.Sorted(maps.Keys(merged.Providers)), map[int32]string{}
	for _, name := range names {
		at, id := problem.Path("providers").Key(name), merged.Providers[name].GetId()
		if provider := given[name]; provider != nil {
			problems.AddAll(at, checkProvider(name, provider))
		}
		if other, taken := byID[id]; taken {
			problems.Add(at.Key("id"), "the providers %q and %q have the same id", other, name)
		}
		byID[id] = name
		if _, err := merged.Members(name); err != nil {
			problems.Add(at.Key("providers"), "%v", err)
		}
	}
	for _, role := range slices.Sorted(maps.Keys(merged.Models)) {
		if name := merged.Models[role]; merged.Providers[name] == nil {
			problems.Add(problem.Path("models").Key(role), "unknown provider %q%s", name, problem.Hint(name, names))
		} else if role == toolname.Embed && !model.CanEmbed(merged.Providers[name].GetType()) {
			problems.Add(problem.Path("models").Key(role), "a provider of type %s has no embeddings", apijson.ShortName(merged.Providers[name].GetType()))
		}
	}
	return problems
}

func checkRouter(p *agentv1.Provider) (problems problem.List) {
	if len(p.GetProviders()) == 0 {
		problems.Add("providers", "a router needs at least one provider")
	}
	own := &agentv1.Provider{Type: p.GetType(), Providers: p.GetProviders(), Id: p.Id, Name: p.GetName(), Version: p.GetVersion(), CreateTime: p.GetCreateTime()}
	for _, field := range apijson.Differences(own, p) {
		problems.Add(problem.Path(field), "a router has no settings of its own; give this to its providers")
	}
	return problems
}

func checkProvider(name string, p *agentv1.Provider) problem.List {
	problems := outbound.CheckHeaders(p.GetHeaders())
	if err := sameName(name, p.GetName()); err != nil {
		problems.Add("name", "%v", err)
	} else if strings.ContainsAny(name, "@/") {
		problems.Add("", "a provider's name holds no @ or /, since it goes in a URL")
	}
	if p.GetType() == agentv1.Provider_TYPE_ROUTER {
		return append(problems, checkRouter(p)...)
	} else if len(p.GetProviders()) > 0 {
		problems.Add("providers", "only a provider of type router has providers")
	}
	if p.GetType() == agentv1.Provider_TYPE_SCRIPTED {
		if len(p.GetScript()) == 0 {
			problems.Add("script", "a scripted provider needs at least one reply")
		}
		return problems
	}
	if len(p.GetScript()) > 0 {
		problems.Add("script", "only a provider of type scripted has a script")
	}
	if model.Describe(p).GetModel() == "" {
		problems.Add("model", "value is required")
	}
	if outbound.CheckHeaders(map[string]string{"Key": p.GetApiKey()}) != nil {
		problems.Add("apiKey", "the key holds a line break or another control character")
	}
	switch _, err := outbound.ParseBaseURL(p.GetBaseUrl()); {
	case p.GetBaseUrl() != "" && err != nil:
		problems.Add("baseUrl", "%v", err)
	case p.GetBaseUrl() != "":
	case p.GetType() == agentv1.Provider_TYPE_OPENAI_COMPATIBLE:
		problems.Add("baseUrl", "a compatible server needs its address, such as http://127.0.0.1:11434/v1")
	case p.GetApiKey() == "":
		problems.Add("apiKey", `the vendor's API needs a key, such as apiKey: "${NAME_OF_VARIABLE}"`)
	}
	for key := range exactjson.Members(p.GetExtraBody()) {
		if slices.Contains(model.ReservedKeys, key) {
			problems.Add(problem.Path("extraBody").Key(key), "agentstep sets this member itself")
		}
	}
	return problems
}

var variable = regexp.MustCompile(`\$\{\w+\}|(^|\s)\$[A-Z_]+$`)

// unexpanded finds credentials that are still the name of an environment variable.
func unexpanded(request *agentv1.ApplyRequest) (warnings problem.List) {
	look := func(at problem.Path, values map[string]string) {
		for key, value := range values {
			if variable.MatchString(value) {
				warnings.Add(at.Key(key), "this looks like a variable; only ${NAME} in a config file is replaced")
			}
		}
	}
	for name, provider := range request.GetProviders() {
		at := problem.Path("providers").Key(name)
		look(at, map[string]string{"apiKey": provider.GetApiKey()})
		look(at.Key("headers"), provider.GetHeaders())
	}
	for name, connection := range request.GetConnections() {
		at := problem.Path("connections").Key(name)
		look(at.Key("headers"), connection.GetHeaders())
		look(at.Key("query"), connection.GetQuery())
		look(at.Join("mcp.headers"), connection.GetMcp().GetHeaders())
		look(at.Key("basicAuth"), map[string]string{"password": connection.GetBasicAuth().GetPassword()})
		look(at.Key("oauth2"), map[string]string{"clientSecret": connection.GetOauth2().GetClientSecret()})
	}
	return warnings
}
