package agent

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

func (s *agentServer) Apply(ctx context.Context, request *agentv1.ApplyRequest) (*agentv1.ApplyResponse, error) {
	if request.GetAssumeVersions() && !request.GetValidateOnly() {
		return nil, problem.At("assumeVersions", "this goes only with validateOnly")
	}
	if len(request.GetProviders())+len(request.GetConnections())+len(request.GetTools()) > 0 || request.GetSource() != "" {
		if err := access.Need(ctx, access.Admin, "giving providers, connections, tools or a source"); err != nil {
			return nil, err
		}
	}
	e := &edit{request: request}
	err := s.apply(ctx, e)
	return &agentv1.ApplyResponse{Warnings: e.warnings, Advice: e.advice, Changes: e.changes}, err
}

type definitionKey struct{ kind, name string }

func keyOf(d *runsv1.Definition) definitionKey { return definitionKey{d.GetKind(), d.GetName()} }

// edit is one change to the definitions, and what apply finds out about it.
type edit struct {
	request *agentv1.ApplyRequest
	// removal names a definition to remove, which nothing may still need.
	removal definitionKey

	// writes is what the runs service is to store. Once stored, each has its version and time.
	writes           []*runsv1.Definition
	changes          []*commonv1.Change
	warnings, advice problem.List
}

func (s *Service) apply(ctx context.Context, e *edit) error {
	s.applying.Lock()
	defer s.applying.Unlock()
	stored, err := s.journal.ListDefinitions(ctx, &runsv1.ListDefinitionsRequest{HistoryKind: plan.RoleKind})
	if err != nil {
		return err
	}
	after, err := e.merge(stored)
	if err != nil {
		return err
	}
	entries := e.entries()
	preview, err := s.vault.PutEntries(ctx, entries)
	if err != nil {
		return err
	}
	e.addChanges(preview.GetChanges())
	if err := s.check(ctx, e, stored.GetDefinitions(), after, preview.GetCatalog()); err != nil || e.request.GetValidateOnly() {
		return err
	}
	if err := s.audit(ctx, e.changes...); err != nil {
		return err
	}
	defer s.registry.Expire(ctx)
	defer s.engine.Providers.Expire()
	// Tools first, so that no stored flow names one that is not there yet. A caller that
	// goes away must not leave one service changed and the other not.
	ctx, entries.ValidateOnly = context.WithoutCancel(ctx), false
	if _, err := s.vault.PutEntries(ctx, entries); err != nil {
		return err
	}
	put, err := s.journal.PutDefinitions(ctx, &runsv1.PutDefinitionsRequest{Definitions: e.writes, Source: e.request.GetSource()})
	for i, d := range put.GetDefinitions() {
		e.writes[i].Version, e.writes[i].CreateTime = d.GetVersion(), d.GetCreateTime()
	}
	return err
}

// audit comes before the changes, which span two services, so that none is made without an entry.
func (s *Service) audit(ctx context.Context, changes ...*commonv1.Change) (err error) {
	if len(changes) > 0 {
		_, err = s.journal.RecordChanges(ctx, &runsv1.RecordChangesRequest{Changes: changes})
	}
	return err
}

// entries is what only the tools service may hold.
func (e *edit) entries() *toolsv1.PutEntriesRequest {
	entries := &toolsv1.PutEntriesRequest{
		Tools: e.request.GetTools(), Connections: e.request.GetConnections(), Providers: map[string]*toolsv1.ProviderCredential{},
		Source: e.request.GetSource(), ValidateOnly: true,
	}
	for name, p := range e.request.GetProviders() {
		entries.Providers[name] = &toolsv1.ProviderCredential{
			Type: p.GetType().String(), BaseUrl: p.GetBaseUrl(), ApiKey: p.GetApiKey(), Headers: p.GetHeaders(), MaxConcurrency: p.GetMaxConcurrency(),
		}
	}
	if e.removal.kind == plan.ProviderKind {
		entries.RemovedProviders = []string{e.removal.name}
	}
	return entries
}

// sealAll gives a version only to a role that declares its own. Those come first, in order.
func sealAll(request *agentv1.ApplyRequest) (definitions []*runsv1.Definition, err error) {
	add := func(name string, version int32, message proto.Message) {
		sealed, sealErr := plan.Seal(name, message)
		sealed.Version, definitions, err = version, append(definitions, sealed), errors.Join(err, sealErr)
	}
	for key, role := range request.GetRoles() {
		name, version, splitErr := plan.SplitVersion(key)
		if splitErr != nil {
			return nil, problem.At(problem.Path("roles").Key(key), "%v", splitErr)
		}
		add(name, version, role)
	}
	slices.SortFunc(definitions, func(a, b *runsv1.Definition) int {
		return cmp.Compare(cmp.Or(a.GetVersion(), math.MaxInt32), cmp.Or(b.GetVersion(), math.MaxInt32))
	})
	for name, provider := range request.GetProviders() {
		add(name, 0, provider)
	}
	for _, flow := range request.GetFlows() {
		add(flow.GetName(), 0, flow)
	}
	for role, provider := range request.GetModels() {
		definitions = append(definitions, &runsv1.Definition{Kind: plan.ModelRoleKind, Name: role, Body: []byte(provider)})
	}
	return definitions, err
}

// merge works out the writes and the changes, and returns the definitions as they would be.
func (e *edit) merge(stored *runsv1.ListDefinitionsResponse) (after []*runsv1.Definition, err error) {
	if e.writes, err = sealAll(e.request); err != nil {
		return nil, err
	}
	latest, given := map[definitionKey]*runsv1.Definition{}, map[definitionKey]bool{}
	for _, d := range slices.Concat(stored.GetDefinitions(), stored.GetRemoved()) {
		latest[keyOf(d)] = d
	}
	after = slices.Clone(stored.GetDefinitions())
	for _, d := range e.writes {
		key, old := keyOf(d), latest[keyOf(d)]
		given[key] = true
		switch version := d.GetVersion(); {
		case version != 0:
		case old != nil && (len(old.GetBody()) == 0 || bytes.Equal(old.GetBody(), d.GetBody())):
			d.Version = old.GetVersion()
		default:
			d.Version = old.GetVersion() + 1
		}
		if i := slices.IndexFunc(after, func(other *runsv1.Definition) bool {
			return keyOf(other) == key && other.GetVersion() == d.GetVersion()
		}); i >= 0 {
			if !bytes.Equal(after[i].GetBody(), d.GetBody()) {
				return nil, problem.At(problem.Path("roles").Key(fmt.Sprint(key.name, "@", d.GetVersion())),
					"this version is stored with another text, and a version never changes; the next free one is %d", old.GetVersion()+1)
			}
			continue
		}
		change := &commonv1.Change{Kind: d.GetKind(), Name: d.GetName(), Action: commonv1.Change_ACTION_CREATE, Version: d.GetVersion()}
		if len(old.GetBody()) > 0 {
			change.Action, change.Fields = commonv1.Change_ACTION_UPDATE, differences(old, d)
		}
		if after, e.changes = append(after, d), append(e.changes, change); len(old.GetBody()) == 0 || d.GetVersion() > old.GetVersion() {
			latest[key] = d
		}
	}
	slices.SortStableFunc(after, func(a, b *runsv1.Definition) int { return cmp.Compare(a.GetVersion(), b.GetVersion()) })
	removed := map[definitionKey]bool{}
	for key, d := range latest {
		dropped := e.request.GetSource() != "" && d.GetSource() == e.request.GetSource() && !given[key]
		if removed[key] = len(d.GetBody()) > 0 && (dropped || key == e.removal); removed[key] {
			e.writes = append(e.writes, &runsv1.Definition{Kind: key.kind, Name: key.name})
			e.changes = append(e.changes, &commonv1.Change{Kind: key.kind, Name: key.name, Action: commonv1.Change_ACTION_REMOVE})
		}
	}
	if e.removal.name != "" && !removed[e.removal] {
		return nil, plan.NotFound(e.removal.kind, e.removal.name, after)
	}
	return slices.DeleteFunc(after, func(d *runsv1.Definition) bool { return removed[keyOf(d)] }), nil
}

func differences(old, now *runsv1.Definition) []string {
	before, _ := plan.Open(&runsv1.Definition{Kind: old.GetKind(), Name: old.GetName(), Body: old.GetBody()})
	after, _ := plan.Open(&runsv1.Definition{Kind: now.GetKind(), Name: now.GetName(), Body: now.GetBody()})
	if before == nil || after == nil {
		return nil
	}
	return apijson.Differences(before, after)
}

// addChanges takes in those of the tools service, which holds the other half of each provider.
func (e *edit) addChanges(more []*commonv1.Change) {
	for _, change := range more {
		key := definitionKey{change.GetKind(), change.GetName()}
		if key.kind == plan.ProviderKind {
			if i := slices.IndexFunc(e.changes, func(c *commonv1.Change) bool { return definitionKey{c.GetKind(), c.GetName()} == key }); i >= 0 {
				e.changes[i].Fields = slices.Compact(slices.Sorted(slices.Values(slices.Concat(e.changes[i].GetFields(), change.GetFields()))))
				continue
			}
			if i := slices.IndexFunc(e.writes, func(d *runsv1.Definition) bool { return keyOf(d) == key }); i >= 0 {
				change.Version = e.writes[i].GetVersion()
			}
		}
		e.changes = append(e.changes, change)
	}
	slices.SortStableFunc(e.changes, func(a, b *commonv1.Change) int {
		return cmp.Or(strings.Compare(a.GetKind(), b.GetKind()), strings.Compare(a.GetName(), b.GetName()))
	})
}
