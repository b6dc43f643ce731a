package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
)

const defaultModelRole = "chat"

func isRouter(p *agentv1.Provider) bool { return p.GetType() == agentv1.Provider_TYPE_ROUTER }

// Members returns the models behind a provider in order: itself, unless it is a router.
func (d *Definitions) Members(name string) (members []string, err error) {
	const visiting, visited = 1, 2
	state := map[string]int{}
	var visit func(name string)
	visit = func(name string) {
		switch provider := d.Providers[name]; {
		case provider == nil:
			err = fmt.Errorf("unknown provider %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(d.Providers))))
		case state[name] == visiting:
			err = fmt.Errorf("the router %q leads back to itself", name)
		case state[name] == visited:
		case isRouter(provider):
			state[name] = visiting
			for _, member := range provider.GetProviders() {
				visit(member)
			}
			state[name] = visited
		default:
			state[name], members = visited, append(members, name)
		}
	}
	visit(name)
	return members, err
}

func (d *Definitions) providersWhere(match func(*agentv1.Provider) bool) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Providers)), func(name string) bool { return !match(d.Providers[name]) })
}

// narrow returns the providers that a step's provider key names.
func (d *Definitions) narrow(key string) []string {
	if d.Providers[key] != nil {
		return []string{key}
	}
	return d.providersWhere(func(p *agentv1.Provider) bool {
		return key == "" || strings.EqualFold(key, apijson.ShortName(p.GetType())) || key == strconv.Itoa(int(p.GetId()))
	})
}

// chooseProviders returns, in the order to try them, the models that a step's model and
// provider keys agree on.
func (d *Definitions) chooseProviders(step *agentv1.AgentStep) ([]string, error) {
	if len(d.Providers) == 0 {
		return nil, problem.At("model", "no provider is configured; add one under providers in agentstep.yaml")
	}
	named, wanted := d.narrow(step.GetProvider()), step.GetModel()
	if len(named) == 0 {
		return nil, problem.At("provider", "unknown provider %q%s", step.GetProvider(), problem.Hint(step.GetProvider(), slices.Collect(maps.Keys(d.Providers))))
	}
	allowed := named
	if len(named) == 1 {
		allowed, _ = d.Members(named[0]) // a router's faults are reported where it is defined
	}
	behind := func(name string) []string {
		members, _ := d.Members(name)
		return slices.DeleteFunc(members, func(member string) bool { return !slices.Contains(allowed, member) })
	}
	var chosen []string
	switch {
	case wanted == "" && len(named) == 1:
		chosen = allowed
	case wanted == "":
		if chosen = behind(d.Models[defaultModelRole]); len(chosen) == 0 {
			return nil, problem.At("model", "name a model, or set models.%s to a provider%s", defaultModelRole, problem.Hint("", named))
		}
	case d.Providers[d.Models[wanted]] != nil:
		chosen = behind(d.Models[wanted])
	case d.Providers[wanted] != nil:
		chosen = behind(wanted)
	case !slices.Contains(d.modelNames(), wanted):
		return nil, problem.At("model", "unknown model %q; add a provider that serves it, or name one of %s", wanted, strings.Join(d.modelNames(), ", "))
	default:
		chosen = slices.DeleteFunc(slices.Clone(allowed), func(name string) bool { return d.Providers[name].GetModel() != wanted })
		if len(chosen) > 1 && len(named) > 1 {
			return nil, problem.At("model", "several providers serve %q; pick one with provider%s", wanted, problem.Hint("", chosen))
		}
	}
	if len(chosen) == 0 {
		return nil, problem.At("model", "the model %q does not belong to the provider %q", wanted, step.GetProvider())
	}
	return chosen, nil
}

func (d *Definitions) modelNames() []string {
	names := slices.Collect(maps.Keys(d.Models))
	for name, provider := range d.Providers {
		names = append(names, name, cmp.Or(provider.GetModel(), name))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// priced leaves out the providers whose cost a cap in dollars could not count.
func (c *compiler) priced(at problem.Path, providers []string, d *Definitions) []string {
	kept := slices.DeleteFunc(slices.Clone(providers), func(name string) bool { return d.Providers[name].GetPrice() == nil })
	found := &c.warnings
	if len(kept) == 0 {
		found = &c.problems
	}
	for _, name := range providers {
		if !slices.Contains(kept, name) {
			found.Add(at, "a budget in usd rules out %s, which has no known price; give the provider %q a price, or cap tokens instead", d.Providers[name].GetModel(), name)
		}
	}
	return kept
}
