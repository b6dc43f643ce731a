package agent

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

func (s *agentServer) Apply(ctx context.Context, request *agentv1.ApplyRequest) (*agentv1.ApplyResponse, error) {
	s.applying.Lock()
	defer s.applying.Unlock()
	definitions, entries, err := split(request)
	if err != nil {
		return nil, err
	}
	merged, err := s.preview(ctx, definitions, entries)
	if err != nil {
		return nil, err
	}
	warnings, err := s.check(ctx, request, merged)
	if err != nil || request.GetValidateOnly() {
		return &agentv1.ApplyResponse{Warnings: warnings}, err
	}

	defer s.registry.Expire()
	defer s.engine.Providers.Expire()
	// Tools first, so that no stored flow names one that is not there yet. A caller that
	// goes away must not leave one service changed and the other not.
	ctx, entries.ValidateOnly = context.WithoutCancel(ctx), false
	if _, err := s.vault.PutEntries(ctx, entries); err != nil {
		return nil, err
	}
	_, err = s.journal.PutDefinitions(ctx, &runsv1.PutDefinitionsRequest{Definitions: definitions, Source: request.GetSource()})
	return &agentv1.ApplyResponse{Warnings: warnings}, err
}

// split parts a request into settings, for the runs service, and what only the tools service may hold.
func split(request *agentv1.ApplyRequest) ([]*runsv1.Definition, *toolsv1.PutEntriesRequest, error) {
	entries := &toolsv1.PutEntriesRequest{
		Tools: request.GetTools(), Connections: request.GetConnections(), Providers: map[string]*toolsv1.ProviderCredential{},
		Source: request.GetSource(), ValidateOnly: true,
	}
	var definitions []*runsv1.Definition
	var errs []error
	add := func(kind, name string, message proto.Message) {
		body, err := plan.Encode(message)
		definitions, errs = append(definitions, &runsv1.Definition{Kind: kind, Name: name, Body: body}), append(errs, err)
	}
	for name, provider := range request.GetProviders() {
		entries.Providers[name] = &toolsv1.ProviderCredential{
			Type: provider.GetType().String(), BaseUrl: provider.GetBaseUrl(), ApiKey: provider.GetApiKey(), Headers: provider.GetHeaders(),
		}
		settings := proto.CloneOf(provider)
		settings.BaseUrl, settings.ApiKey, settings.Headers = "", "", nil
		add(plan.ProviderKind, name, settings)
	}
	for _, flow := range request.GetFlows() {
		add(plan.FlowKind, flow.GetName(), flow)
	}
	for role, provider := range request.GetModels() {
		definitions = append(definitions, &runsv1.Definition{Kind: plan.ModelRoleKind, Name: role, Body: []byte(provider)})
	}
	return definitions, entries, errors.Join(errs...)
}

// preview returns the definitions as they would be after the request.
func (s *Service) preview(ctx context.Context, given []*runsv1.Definition, entries *toolsv1.PutEntriesRequest) (*plan.Definitions, error) {
	catalog, err := s.vault.PutEntries(ctx, entries)
	if err != nil {
		return nil, err
	}
	stored, err := s.journal.ListDefinitions(ctx, &runsv1.ListDefinitionsRequest{})
	if err != nil {
		return nil, err
	}
	kept := slices.DeleteFunc(stored.GetDefinitions(), func(d *runsv1.Definition) bool {
		return entries.GetSource() != "" && d.GetSource() == entries.GetSource()
	})
	return plan.Decode(append(kept, given...), catalog)
}

func (s *Service) check(ctx context.Context, request *agentv1.ApplyRequest, merged *plan.Definitions) (warnings problem.List, err error) {
	var problems problem.List
	warnings = unexpanded(request)
	providers := slices.Sorted(maps.Keys(merged.Providers))
	for _, name := range slices.Sorted(maps.Keys(request.GetProviders())) {
		provider, at := request.GetProviders()[name], problem.Path("providers").Key(name)
		problems.AddAll(at, checkProvider(provider))
		for _, other := range providers {
			if other != name && provider.Id != nil && merged.Providers[other].GetId() == provider.GetId() {
				problems.Add(at.Key("id"), "the provider %q has the same id", other)
			}
		}
	}
	for _, role := range slices.Sorted(maps.Keys(merged.Models)) {
		if name := merged.Models[role]; merged.Providers[name] == nil {
			problems.Add(problem.Path("models").Key(role), "unknown provider %q%s", name, problem.Hint(name, providers))
		}
	}
	given := map[string]bool{}
	for i, flow := range request.GetFlows() {
		at := problem.Path("flows").Index(i)
		if given[flow.GetName()] {
			problems.Add(at.Key("name"), "two flows are named %q", flow.GetName())
		}
		given[flow.GetName()] = true
		p, err := plan.Compile(ctx, s.templates, flow, merged)
		if found := problem.From(err); found != nil {
			problems.AddAll(at, found)
		} else if err != nil {
			return nil, err
		} else {
			warnings.AddAll(at, p.Warnings)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(merged.Flows)) {
		if given[name] {
			continue
		}
		if _, err := plan.Compile(ctx, s.templates, merged.Flows[name], merged); err != nil {
			warnings.Add("", "the stored flow %q cannot run under these definitions: %v", name, err)
		}
	}
	return warnings, problems.Err()
}

func checkProvider(p *agentv1.Provider) problem.List {
	problems := outbound.CheckHeaders(p.GetHeaders())
	if p.GetType() == agentv1.Provider_TYPE_SCRIPTED {
		if len(p.GetScript()) == 0 {
			problems.Add("script", "a scripted provider needs at least one reply")
		}
		return problems
	}
	if len(p.GetScript()) > 0 {
		problems.Add("script", "only a provider of type scripted has a script")
	}
	if p.GetModel() == "" {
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
				warnings.Add(at.Key(key), "this looks like a variable, but is sent as it is; only ${NAME} in a config file is replaced")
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
	}
	return warnings
}
