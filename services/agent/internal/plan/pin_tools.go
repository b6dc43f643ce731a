package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/internal/toolname"
)

// stepPinner finds what the names and patterns of one step stand for.
type stepPinner struct {
	*compiler
	d        *Definitions
	stepPlan *agentv1.StepPlan
	// capped says that a budget in dollars covers the step.
	capped bool
}

// offer adds the tools that an agent step's patterns match.
func (t stepPinner) offer(at problem.Path, agent *agentv1.AgentStep) {
	patterns, own := agent.GetTools(), t.pinned.GetFlow().GetTools()
	if agent.GetAccessMemory() {
		patterns = slices.Concat(patterns, toolname.Memory)
	}
	offered := map[string]bool{}
	for i, pattern := range patterns {
		names := toolname.Select(pattern, own)
		if strings.Contains(pattern, "*") {
			// A wildcard does not make an agent delegate to itself.
			names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(t.ancestors, childName(t.pinned.GetFlow(), own[name])) })
		}
		if own[pattern] == nil && !t.problems.Full() {
			names = append(names, t.inCatalog(at.Index(i), pattern, names != nil)...)
		}
		for _, name := range names {
			if !offered[name] {
				offered[name], t.stepPlan.Tools = true, append(t.stepPlan.Tools, name)
			}
		}
	}
	if count := len(offered); count > limits.ToolsPerStep {
		t.problems.Add(at, "matches %d tools; the limit for a step is %d", count, limits.ToolsPerStep)
		return
	}
	for _, name := range t.stepPlan.GetTools() {
		t.use(name)
	}
}

// call pins the tool of a call that the author wrote.
func (t stepPinner) call(at problem.Path, call *agentv1.ToolStep) {
	if own := ownSource(t.pinned, call.GetName()); strings.HasPrefix(call.GetName(), flowCall) {
		t.pinChild(at, call.GetName(), own)
		t.checkArgumentNames(at.Key("input"), cmp.Or(call.GetArgs(), "{}"), t.pinned.GetChildren()[call.GetName()].GetFlow().GetInputSchema())
	} else if own != nil {
		t.use(call.GetName())
	} else if tool := t.action(at.Key("name"), call.GetName()); tool != nil {
		t.checkArgumentNames(at.Key("args"), cmp.Or(call.GetArgs(), "{}"), tool.GetParameters())
	}
}

// action pins one tool of the catalog. It returns nil for one that only a server can describe.
func (t stepPinner) action(at problem.Path, name string) *toolsv1.Tool {
	if strings.Contains(name, "*") {
		t.problems.Add(at, "this names one tool, so it cannot hold *")
		return nil
	}
	for _, found := range t.inCatalog(at, name, false) {
		return t.keep(at, found)
	}
	return nil
}

func (t stepPinner) keep(at problem.Path, name string) *toolsv1.Tool {
	if t.pinned.Tools[name] = t.d.Catalog.GetTools()[name]; name == toolname.Embed {
		t.pinEmbedder(at)
	}
	if service := t.pinned.GetTools()[name].GetService(); service != "" && !slices.Contains(t.stepPlan.GetServices(), service) {
		t.stepPlan.Services = append(t.stepPlan.Services, service)
	}
	return t.pinned.GetTools()[name]
}

// inCatalog returns the configured and built-in tools that a pattern matches, and notes the
// services whose servers may have more.
func (t stepPinner) inCatalog(at problem.Path, pattern string, matchedOwn bool) []string {
	names := toolname.Select(pattern, t.d.Catalog.GetTools())
	if names != nil && !strings.Contains(pattern, "*") {
		return names
	}
	known, mayMatch := slices.Concat(slices.Collect(maps.Keys(t.d.Catalog.GetTools())), slices.Collect(maps.Keys(t.pinned.GetFlow().GetTools()))), false
	for _, name := range slices.Sorted(maps.Keys(t.d.Catalog.GetConnections())) {
		connection := t.d.Catalog.GetConnections()[name]
		if !connection.GetDiscovers() || !toolname.Reaches(pattern, connection.GetService()) {
			continue
		}
		known = append(known, connection.GetTools()...)
		if connection.GetTools() != nil && !slices.ContainsFunc(connection.GetTools(), func(tool string) bool { return toolname.Match(pattern, tool) }) {
			continue
		}
		if mayMatch = true; !slices.Contains(t.stepPlan.GetServices(), connection.GetService()) {
			t.stepPlan.Services = append(t.stepPlan.Services, connection.GetService())
		}
	}
	if mayMatch {
		t.stepPlan.Patterns = append(t.stepPlan.Patterns, pattern)
	}
	switch {
	case names != nil || matchedOwn:
	case mayMatch:
		t.stepPlan.Unmatched = append(t.stepPlan.Unmatched, pattern)
	case needs[pattern] != "":
		t.problems.Add(at, "the tool %s needs %s", pattern, needs[pattern])
	default:
		t.problems.Add(at, "no tool matches %q%s", pattern, problem.Hint(pattern, known))
	}
	return names
}

// needs says what puts a built-in tool in the catalog.
var needs = map[string]string{
	toolname.Embed:  "a provider under models." + toolname.Embed,
	toolname.Notify: "a connection of the service " + toolname.Notify,
	"fetchvectors":  "a connection with qdrant or pgvector", "storevector": "a connection with qdrant or pgvector",
}

// use pins a tool that a step names: the flow's own, or else the catalog's.
func (t stepPinner) use(name string) {
	at, own := problem.Path("tools").Key(name), t.pinned.GetFlow().GetTools()[name]
	if t.used[at] = true; own == nil {
		t.keep("", name)
		return
	}
	if _, isAction := own.GetTarget().(*agentv1.FlowTool_Action); !isAction {
		t.pinChild(at, name, own)
		return
	}
	action := t.action(at.Key("action"), own.GetAction())
	if action == nil {
		return
	}
	// What the model fills in stands for any value.
	fields := exactjson.Overlay(cmp.Or(own.GetArgs(), "{}"), passAs(own, allKeys(ownParameters(own, action.GetParameters()))))
	t.checkArgumentNames(at, fields, action.GetParameters())
}

func allKeys(parameters string) string {
	return cmp.Or(exactjson.Member(parameters, "properties"), "{}")
}

func (t stepPinner) pinEmbedder(at problem.Path) {
	name := t.d.Models[toolname.Embed]
	if t.capped {
		t.priced(at, []string{name}, t.d)
	}
	t.pinned.Embedder, t.pinned.Providers[name] = name, t.d.Providers[name]
}

// checkOwnTools finds the faults in a flow's tools and agents that no step's use of them shows.
func (c *compiler) checkOwnTools(flow *agentv1.Flow, d *Definitions) {
	for _, name := range slices.Sorted(maps.Keys(flow.GetTools())) {
		at, tool := problem.Path("tools").Key(name), flow.GetTools()[name]
		c.checkApproval(at, tool.GetApproval())
		for _, parameter := range (&exactjson.Node{JSON: cmp.Or(tool.GetParameters(), schema.OfParams(tool.GetParams()))}).At("properties").Keys() {
			if isPinned(tool, parameter) && exactjson.IsObject(exactjson.Member(tool.GetArgs(), parameter)) {
				c.problems.Add(at.Key("args").Key(parameter), "this pins the whole of a parameter; to let the model fill a part, write passAs: {text: %s.text}", parameter)
			}
		}
		switch other := d.Catalog.GetTools()[name]; {
		case strings.Contains(name, "*") || strings.HasPrefix(name, flowCall):
			c.problems.Add(at, "a tool's name cannot hold * or start with %s", flowCall)
		case other.GetHttp() != nil:
			c.problems.Add(at, "the config has a tool of this name too; only a built-in tool can be replaced")
		case tool.GetParameters() != "" && len(tool.GetParams()) > 0:
			c.problems.Add(at.Key("params"), "give params or parameters, not both")
		case !c.used[at]:
			c.warnings.Add(at, "no step has this tool; add it to a step's tools")
		}
	}
	for _, name := range slices.Sorted(maps.Keys(flow.GetAgents())) {
		if at := problem.Path("agents").Key(name); !c.used[at] {
			c.warnings.Add(at, "no step delegates to this agent; give the flow a tool with agent: %s", name)
		}
	}
}

// checkArgumentNames finds what no input could put right. Values are checked at the call.
func (c *compiler) checkArgumentNames(at problem.Path, arguments, parameters string) {
	if !exactjson.IsObject(arguments) {
		return
	}
	given, accepted := &exactjson.Node{JSON: arguments}, &exactjson.Node{JSON: parameters}
	for _, name := range exactjson.Items(exactjson.Member(parameters, "required")) {
		if given.At(exactjson.Text(name)) == nil {
			c.problems.Add(at, "the tool requires the argument %s", name)
		}
	}
	for name := range given.Children() {
		if schema.Forbids(accepted, name) {
			c.problems.Add(at.Key(name), "the tool takes no argument %q%s", name, problem.Hint(name, accepted.At("properties").Keys()))
		}
	}
}
