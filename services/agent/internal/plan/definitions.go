package plan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// The kinds of definition, as they are stored.
const (
	FlowKind      = "flow"
	ProviderKind  = "provider"
	ModelRoleKind = "model-role"
)

const defaultRole = "chat"

// Definitions is everything that a flow can name.
type Definitions struct {
	Flows     map[string]*agentv1.Flow
	Providers map[string]*agentv1.Provider // as model.Describe returns them
	Models    map[string]string            // provider by role
	Catalog   *toolsv1.Catalog
}

// Decode reads stored definitions. A later one replaces an earlier of the same name.
func Decode(stored []*runsv1.Definition, catalog *toolsv1.Catalog) (*Definitions, error) {
	d := &Definitions{map[string]*agentv1.Flow{}, map[string]*agentv1.Provider{}, map[string]string{}, catalog}
	for _, definition := range stored {
		var err error
		switch name, body := definition.GetName(), definition.GetBody(); definition.GetKind() {
		case FlowKind:
			d.Flows[name] = &agentv1.Flow{}
			err = proto.Unmarshal(body, d.Flows[name])
		case ProviderKind:
			provider := &agentv1.Provider{}
			err = proto.Unmarshal(body, provider)
			d.Providers[name] = model.Describe(provider)
		case ModelRoleKind:
			d.Models[name] = string(body)
		}
		if err != nil {
			return nil, fmt.Errorf("stored %s %q: %w", definition.GetKind(), definition.GetName(), err)
		}
	}
	return d, nil
}

func (d *Definitions) providersWhere(match func(*agentv1.Provider) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Providers)), func(name string) bool { return !match(d.Providers[name]) })
}

// narrow returns the providers that a step's provider key allows.
func (d *Definitions) narrow(key string) []string {
	if d.Providers[key] != nil {
		return []string{key}
	}
	return d.providersWhere(func(p *agentv1.Provider) bool {
		return key == "" || key == apijson.ShortName(p.GetType()) || p.Id != nil && key == strconv.Itoa(int(p.GetId()))
	})
}

// chooseProvider returns the one provider that a step's model and provider keys agree on.
func (d *Definitions) chooseProvider(step *agentv1.AgentStep) (string, error) {
	if len(d.Providers) == 0 {
		return "", problem.At("model", "no provider is configured; add one under providers in agentstep.yaml")
	}
	allowed, wanted := d.narrow(step.GetProvider()), step.GetModel()
	if len(allowed) == 0 {
		return "", problem.At("provider", "unknown provider %q%s", step.GetProvider(), problem.Hint(step.GetProvider(), slices.Collect(maps.Keys(d.Providers))))
	}
	var named []string
	switch {
	case wanted == "" && slices.Contains(allowed, d.Models[defaultRole]):
		return d.Models[defaultRole], nil
	case wanted == "" && len(allowed) == 1:
		return allowed[0], nil
	case wanted == "":
		return "", problem.At("model", "name a model, or set models.%s to a provider%s", defaultRole, problem.Hint("", allowed))
	case d.Providers[d.Models[wanted]] != nil:
		named = []string{d.Models[wanted]}
	case d.Providers[wanted] != nil:
		named = []string{wanted}
	default:
		named = d.providersWhere(func(p *agentv1.Provider) bool { return p.GetModel() == wanted })
	}
	if len(named) == 0 {
		return "", problem.At("model", "unknown model %q%s", wanted, problem.Hint(wanted, d.modelNames()))
	}
	switch named = slices.DeleteFunc(named, func(name string) bool { return !slices.Contains(allowed, name) }); len(named) {
	case 0:
		return "", problem.At("model", "the model %q does not belong to the provider %q", wanted, step.GetProvider())
	case 1:
		return named[0], nil
	default:
		return "", problem.At("model", "several providers serve %q; pick one with provider%s", wanted, problem.Hint("", named))
	}
}

func (d *Definitions) modelNames() []string {
	names := slices.Collect(maps.Keys(d.Models))
	for name, provider := range d.Providers {
		names = append(names, name, provider.GetModel())
	}
	slices.Sort(names)
	return slices.Compact(names)
}
