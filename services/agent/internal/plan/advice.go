package plan

import (
	"fmt"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// rules each return what to do instead, or "". Adding one is a function and a line here.
var rules = []struct {
	name   string
	advise func(*adviser, *Step) string
}{
	{"action-chain", (*adviser).actionChain},
	{"deep-mapper", (*adviser).deepMapper},
	{"open-schema", (*adviser).openSchema},
	{"stale-role", (*adviser).staleRole},
	{"unguarded-write", (*adviser).unguardedWrite},
	{"idle-rounds", (*adviser).idleRounds},
}

func (c *compiler) checkIgnored(at problem.Path, ignored []string) {
	var names []string
	for _, rule := range rules {
		names = append(names, rule.name)
	}
	for i, name := range ignored {
		if !slices.Contains(names, name) {
			c.problems.Add(at.Key("ignore").Index(i), "there is no advice %q%s", name, problem.Hint(name, names))
		}
	}
}

type adviser struct {
	*Definitions
	plan   *Plan
	advice problem.List
	// previous is the last action or ask on the way to a step, and guarded says that a person
	// or a confidence gate has had a say by then.
	previous *Step
	guarded  bool
}

// Advice says how a flow that works could be better.
func (p *Plan) Advice(d *Definitions) problem.List {
	a := &adviser{Definitions: d, plan: p}
	a.walk(p.Steps, p.source.GetIgnore())
	return a.advice
}

func (a *adviser) walk(steps []*Step, ignored []string) {
	for _, step := range steps {
		ignored := slices.Concat(ignored, step.Source.GetIgnore())
		a.guarded = a.guarded || a.guards(step)
		for _, rule := range rules {
			if advice := rule.advise(a, step); advice != "" && !slices.Contains(ignored, rule.name) {
				a.advice.Add(step.at, "%s (ignore: [%s])", advice, rule.name)
			}
		}
		// A gate judges the answer, which comes after the step's own tool calls.
		a.guarded = a.guarded || gated(step.Source.GetAgent())
		if step.isAction() || step.Ask != nil {
			a.previous = step
		}
		before, guardedInside := *a, false
		for _, body := range step.Bodies {
			a.walk(body, ignored)
			guardedInside = guardedInside || a.guarded
			a.previous, a.guarded = before.previous, before.guarded
		}
		a.guarded = a.guarded || guardedInside
	}
}

// guards reports an approval whose no stops the run, or is looked at.
func (a *adviser) guards(step *Step) bool {
	if approval := step.Source.GetApproval(); approval.GetOnReject() != agentv1.ApprovalStep_ON_REJECT_CONTINUE {
		return approval != nil
	}
	return slices.ContainsFunc(a.plan.Reads().Steps[step.Name], func(read *commonv1.Read) bool { return slices.Contains(read.GetKeys(), "approved") })
}

func (s *Step) isAction() bool { return s.Source.GetTool() != nil || s.Source.GetFlow() != nil }

func (a *adviser) actionChain(step *Step) string {
	if !step.isAction() || a.previous == nil || !a.previous.isAction() || !slices.ContainsFunc(a.plan.All, func(s *Step) bool { return s.Ask != nil }) {
		return ""
	}
	return fmt.Sprintf("this action follows %q with no question between them; put both in a flow of their own, and call that in one step with approval: true", a.previous.Name)
}

func (*adviser) deepMapper(step *Step) string {
	for _, part := range step.Parts {
		if depth := part.Needs.GetOperatorDepth(); depth >= 4 {
			return fmt.Sprintf("its operators nest %d deep; a script step would be easier to read", depth)
		}
	}
	return ""
}

func (*adviser) openSchema(step *Step) string {
	if step.Agent == nil || step.Agent.Output == nil || exactjson.Member(step.Agent.Output.JSON, "additionalProperties") != "" {
		return ""
	}
	return "its outputSchema lets a model add fields of its own; set additionalProperties: false"
}

func (a *adviser) staleRole(step *Step) string {
	if step.Agent == nil || step.Agent.Role == nil {
		return ""
	}
	versions := a.Roles[step.Agent.Role.GetName()]
	if latest := versions[len(versions)-1]; latest.GetVersion() != step.Agent.Role.GetVersion() {
		return fmt.Sprintf("it pins %s, and the latest is version %d; try that and pin it, or leave the version out", step.Agent.RoleName(), latest.GetVersion())
	}
	return ""
}

func (a *adviser) unguardedWrite(step *Step) string {
	if a.guarded || step.Source.GetNotify() != nil || step.Source.GetFlow() != nil || step.toolbox == nil && step.Agent == nil {
		return ""
	}
	toolbox := step.Toolbox(nil)
	tools, writes := slices.Clone(toolbox.Written), []string{}
	for _, name := range toolbox.Offered {
		tools = append(tools, toolbox.Offer(name))
	}
	for _, tool := range tools {
		if tool.GetEffect() == toolsv1.Effect_EFFECT_WRITE && tool.Approvals == nil {
			writes = append(writes, tool.Name)
		}
	}
	if len(writes) == 0 {
		return ""
	}
	return problem.Shorten(strings.Join(writes, ", "), 120) + " can write with nobody's say; give it approval: true, or put an approval step or a step with requiredConfidence MED or HIGH before it"
}

func (*adviser) idleRounds(step *Step) string {
	agent := step.Source.GetAgent()
	if agent.GetMaxIterations() <= 1 || len(agent.GetTools()) > 0 || agent.GetAccessMemory() || isSet(agent.GetOutputSchema()) {
		return ""
	}
	return "it has no tools to call and no schema to repair, so it needs one round; remove maxIterations"
}
