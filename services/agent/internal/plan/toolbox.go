package plan

import (
	"cmp"
	"maps"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// Tool is something that a step can call.
type Tool struct {
	// Tool is what a model sees of it, with its service and its effect.
	*toolsv1.Tool
	Name string
	// Action is the catalog's tool that a call goes to. It is empty for a child.
	Action string
	Own    *OwnTool // nil for a tool of the catalog
	// Approvals are those of the action, of the flow's tool and of the call. One decision serves all.
	Approvals []*commonv1.Approval

	fields string // the schema of what a call sends
}

func (t *Tool) needs(approval *commonv1.Approval) *Tool {
	if approval != nil {
		t.Approvals = append(t.Approvals, approval)
	}
	return t
}

// FieldsSchema describes what a call may send, with these fields pinned.
func (t *Tool) FieldsSchema(pinned string) string {
	var constants func(value string) string
	constants = func(value string) string {
		var properties exactjson.Object
		for key, member := range exactjson.Members(value) {
			properties.Add(key, constants(member))
		}
		if exactjson.IsObject(value) {
			return `{"type":"object","properties":` + properties.String() + `}`
		}
		return `{"const":` + value + `}`
	}
	return exactjson.Overlay(constants(cmp.Or(pinned, "{}")), t.fields)
}

// Child returns the plan that a call runs, or nil.
func (t *Tool) Child() *Plan {
	if t == nil || t.Own == nil {
		return nil
	}
	return t.Own.Child
}

// Toolbox is the tools of one step, once it knows what its connections have.
type Toolbox struct {
	// Offered names the tools that the model may call, in order.
	Offered []string
	// Written has the tool of each of the step's Calls.
	Written []*Tool

	offered  map[string]*Tool
	toolsets map[agentv1.Provider_Type]*model.Toolset
}

// Offer returns nil for a tool that is not on offer.
func (b *Toolbox) Offer(name string) *Tool { return b.offered[name] }

// Toolset returns the offered tools as one of the step's providers takes them.
func (b *Toolbox) Toolset(route *Route) *model.Toolset { return b.toolsets[route.Provider.GetType()] }

// Toolbox adds to the step's tools those that were discovered for its Patterns. Each of
// Unmatched must have found one.
func (s *Step) Toolbox(discovered map[string]*toolsv1.Tool) *Toolbox {
	if s.toolbox != nil {
		return s.toolbox
	}
	catalog := maps.Clone(s.plan.GetTools())
	if catalog == nil {
		catalog = discovered
	}
	maps.Copy(catalog, discovered)
	find := func(name string) *Tool {
		tool := &Tool{Name: name, Own: s.ownTools[name]}
		if tool.Own != nil {
			name = tool.Own.GetAction()
		}
		if found := toolname.Select(name, catalog); found != nil {
			tool.Action, tool.Tool = found[0], catalog[found[0]]
		}
		if tool.needs(tool.GetApproval()); tool.Own == nil {
			tool.Name, tool.fields = tool.Action, tool.GetParameters()
			return tool
		}
		action := tool.Tool
		if tool.Tool = tool.Own.describe(action); len(tool.Own.GetPassAs()) == 0 {
			tool.fields = tool.GetParameters()
		} else if tool.Own.GetAgent() == "" {
			tool.fields = tool.Own.target(action).GetParameters()
		}
		return tool.needs(tool.Own.GetApproval())
	}
	b := &Toolbox{offered: map[string]*Tool{}, toolsets: map[agentv1.Provider_Type]*model.Toolset{}}
	for _, call := range s.Calls {
		b.Written = append(b.Written, find(call.Tool).needs(call.Approval))
	}
	if s.Agent == nil {
		return b
	}
	names, described := s.offers, map[string]*toolsv1.Tool{}
	for _, pattern := range s.Agent.patterns {
		names = slices.Concat(names, toolname.Select(pattern, discovered))
	}
	for _, name := range names {
		if b.offered[name] == nil {
			b.offered[name], b.Offered = find(name), append(b.Offered, name)
			described[name] = b.offered[name].Tool
		}
	}
	for _, route := range s.Agent.Routes {
		if wire := route.Provider.GetType(); b.toolsets[wire] == nil {
			b.toolsets[wire] = model.NewToolset(wire, b.Offered, described)
		}
	}
	return b
}

// tools fills in what a step needs to start: its services, its pinned fields and its workspace.
func (c *compiler) tools(step *Step, stepPlan *agentv1.StepPlan, pinned *agentv1.Plan) {
	step.plan, step.ownTools, step.Pinned = pinned, c.ownTools, map[string]*Template{}
	step.Patterns, step.Unmatched, step.Services = stepPlan.GetPatterns(), stepPlan.GetUnmatched(), slices.Clone(stepPlan.GetServices())
	names := slices.Clone(step.offers)
	for _, call := range step.Calls {
		names = append(names, call.Tool)
	}
	for _, name := range names {
		if own := c.ownTool(name); own != nil {
			if own.GetArgs() != "" && step.Pinned[name] == nil {
				step.Pinned[name] = c.template(problem.Path("tools").Key(name).Key("args"), own.GetArgs())
			}
			step.HasChildren, step.NeedsWorkspace = step.HasChildren || own.Child != nil, step.NeedsWorkspace || own.GetAgent() != ""
			name = own.GetAction()
		}
		if service := pinned.GetTools()[name].GetService(); service != "" && !slices.Contains(step.Services, service) {
			step.Services = append(step.Services, service)
		}
		step.NeedsWorkspace = step.NeedsWorkspace || toolname.UsesWorkspace(name)
	}
	if step.Patterns == nil && c.problems == nil && c.fault == nil {
		step.toolbox = step.Toolbox(nil)
	}
}
