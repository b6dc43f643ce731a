package plan

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// The variables of a check.
const (
	Structured = "structured"
	Content    = "content"
)

const judgeModelRole = "judge"

// Scoring is how an agent step's answer is scored and gated.
type Scoring struct {
	*agentv1.ConfidenceSettings // may be nil
	Gate                        calibration.Level
	Conditions                  []*Template
	// Stated and Agreement are the model calls of those signals, as steps under this one's name. Each may be nil.
	Stated, Agreement *Step
	// Versions and Fits are by the provider that answers.
	Versions map[string]string
	Fits     map[string]*agentv1.Fit

	source *agentv1.AgentStep
}

// Uses reports whether a signal counts.
func (s *Scoring) Uses(signal agentv1.Signal) bool { return uses(s.source, signal) }

// Gated reports whether an answer can miss the gate.
func (s *Scoring) Gated() bool { return gated(s.source) }

// SearchesPDFs is false unless a step asks for its confidence, since reading a text layer takes far longer than the rest.
func (s *Scoring) SearchesPDFs() bool { return s != nil && (s.Gated() || s.ConfidenceSettings != nil) }

func gated(agent *agentv1.AgentStep) bool {
	return agent.GetRequiredConfidence() >= agentv1.ConfidenceLevel_CONFIDENCE_LEVEL_MED
}

func costsACall(signal agentv1.Signal) bool {
	return signal == agentv1.Signal_SIGNAL_STATED || signal == agentv1.Signal_SIGNAL_AGREEMENT
}

func uses(agent *agentv1.AgentStep, signal agentv1.Signal) bool {
	named := agent.GetConfidence().GetSignals()
	return (len(named) == 0 || slices.Contains(named, signal)) && (gated(agent) || !costsACall(signal))
}

func wantsLogprobs(agent *agentv1.AgentStep, provider *agentv1.Provider) bool {
	named := slices.Contains(agent.GetConfidence().GetSignals(), agentv1.Signal_SIGNAL_LOGPROBS)
	return gated(agent) && uses(agent, agentv1.Signal_SIGNAL_LOGPROBS) && model.GivesLogprobs(provider, named)
}

// pinScoring pins the judge, and the calibration of each model that may answer.
func (t stepPinner) pinScoring(at problem.Path, step *agentv1.Step) {
	agent := step.GetAgent()
	judge := agent.GetConfidence().GetJudge()
	if judge == "" && t.d.Models[judgeModelRole] != "" {
		judge = judgeModelRole
	}
	if judge != "" && uses(agent, agentv1.Signal_SIGNAL_AGREEMENT) {
		at := at.Key("confidence").Key("judge")
		judges, err := t.d.chooseProviders(&agentv1.AgentStep{Model: judge})
		for _, found := range problem.From(err) {
			t.problems.Add(at, "%s", found.GetMessage())
		}
		if t.capped {
			judges = t.priced(at, judges, t.d)
		}
		for _, name := range judges {
			t.pinned.Providers[name] = t.d.Providers[name]
		}
		t.stepPlan.Judges = judges
	}
	t.stepPlan.Versions, t.stepPlan.Fits = map[string]string{}, map[string]*agentv1.Fit{}
	settings := t.scoredSettings(step)
	for _, name := range append([]string{t.stepPlan.GetProvider()}, t.stepPlan.GetFallbacks()...) {
		hash := sha256.New()
		hash.Write(settings)
		for _, each := range append([]string{name}, t.stepPlan.GetJudges()...) {
			provider := t.d.Providers[each]
			fmt.Fprintf(hash, "%q %q %v", provider.GetModel(), provider.GetExtraBody(), wantsLogprobs(agent, provider))
		}
		version := fmt.Sprintf("%.8x", hash.Sum(nil))
		if t.stepPlan.Versions[name] = version; t.d.Fits[version] != nil {
			t.stepPlan.Fits[name] = t.d.Fits[version]
		}
	}
}

// scoredSettings is what bears on an answer and its signals. What is done with the score does not.
func (t stepPinner) scoredSettings(step *agentv1.Step) []byte {
	agent := proto.CloneOf(step.GetAgent())
	agent.RequiredConfidence, agent.Budget, agent.TimeoutMs, agent.Model, agent.Provider, agent.Role = 0, nil, nil, "", "", ""
	given := agent.GetConfidence()
	agent.Confidence = &agentv1.ConfidenceSettings{Signals: slices.Sorted(slices.Values(given.GetSignals())), Checks: given.GetChecks(), Derived: given.GetDerived()}
	encoded, _ := Encode(agent) // compiler.agent reports a step that cannot be encoded
	return fmt.Appendf(encoded, "%q %q %q %v", t.pinned.GetFlow().GetName(), step.GetName(), t.stepPlan.GetRole().GetInstructions(), gated(step.GetAgent()))
}

func (c *compiler) scoring(step *Step, source *agentv1.AgentStep) {
	stepPlan, at := c.pinned.GetSteps()[step.Number-1], step.at.Key("confidence")
	s := &Scoring{
		ConfidenceSettings: source.GetConfidence(), Gate: calibration.Levels[max(0, source.GetRequiredConfidence()-1)],
		Versions: stepPlan.GetVersions(), Fits: stepPlan.GetFits(), source: source,
	}
	step.Agent.Scoring = s
	c.checkScoring(at, step.Agent)
	if s.GetReview() != nil {
		step.Parts["expiresIn"] = c.timely(at.Key("review").Key("expiresIn"), cmp.Or(s.GetReview().GetExpiresIn(), DefaultExpiry), After)
	}
	if len(s.GetChecks()) > 0 {
		outside := c.sight
		switch {
		case step.Agent.Output != nil:
			c.bind(at.Key("checks"), Structured, step.Agent.Output.JSON)
		case isSet(source.GetOutputSchema()):
			c.bind(at.Key("checks"), Structured, "")
		default:
			c.bind(at.Key("checks"), Content, `{"type":"string"}`)
		}
		for i, check := range s.GetChecks() {
			s.Conditions = append(s.Conditions, c.condition(at.Key("checks").Index(i), check))
		}
		c.sight = outside
	}
	if s.Uses(agentv1.Signal_SIGNAL_STATED) {
		s.Stated = c.examiner(step, calibration.Stated, nil)
	}
	if s.Uses(agentv1.Signal_SIGNAL_AGREEMENT) {
		s.Agreement = c.examiner(step, calibration.Agreement, stepPlan.GetJudges())
	}
}

// examiner is a step without tools, on some providers or else on those of the step that it scores.
func (c *compiler) examiner(of *Step, signal string, providers []string) *Step {
	const rounds = 3 // an answer and two repairs
	own := of.Source.GetAgent()
	settings := &agentv1.AgentStep{Temperature: own.Temperature, TimeoutMs: own.TimeoutMs}
	if own.MaxTokens != nil { // a claim may be longer than the answer that it is about
		settings.MaxTokens = new(max(own.GetMaxTokens(), 1024))
	}
	// A script tells it from the step by this name.
	source := &agentv1.Step{Name: of.Name + "/" + signal, Kind: &agentv1.Step_Agent{Agent: settings}}
	step := &Step{Name: of.Name, Number: of.Number, Source: source, Agent: &Agent{ID: of.Agent.ID, MaxRounds: rounds, Budget: of.Agent.Budget}}
	if providers == nil {
		for _, route := range of.Agent.Routes {
			providers = append(providers, route.ProviderName)
		}
	}
	for _, provider := range providers {
		step.Agent.Routes = append(step.Agent.Routes, newRoute(source, provider, c.pinned))
	}
	c.tools(step, nil, c.pinned)
	return step
}

func (c *compiler) checkScoring(at problem.Path, a *Agent) {
	s := a.Scoring
	for _, signal := range s.GetSignals() {
		switch name := calibration.SignalName(signal); {
		case !s.Uses(signal):
			c.warnings.Add(at.Key("signals"), "%s costs a call, so it counts only under requiredConfidence MED or HIGH", name)
		case signal == agentv1.Signal_SIGNAL_LOGPROBS && !a.Routes[0].Logprobs:
			c.warnings.Add(at.Key("signals"), "logprobs are asked for only under requiredConfidence MED or HIGH, and of a model that has them")
		}
	}
	switch {
	case len(s.GetChecks()) > 0 && !s.Uses(agentv1.Signal_SIGNAL_CHECKS):
		c.problems.Add(at.Key("signals"), "the checks would never run; add checks to the signals, or remove them")
	case s.GetReview() != nil && !s.Gated():
		c.problems.Add(at.Key("review"), "no answer would be reviewed; set requiredConfidence to MED or HIGH")
	case strings.Contains(strings.Join(s.GetReview().GetApprovers(), " "), "{{"):
		c.problems.Add(at.Key("review").Key("approvers"), "these are names, not templates")
	case s.Gated() && len(s.GetSignals()) > 0 && !slices.ContainsFunc(s.GetSignals(), func(signal agentv1.Signal) bool {
		return signal != agentv1.Signal_SIGNAL_PROCESS && (signal != agentv1.Signal_SIGNAL_CHECKS || len(s.GetChecks()) > 0)
	}):
		c.warnings.Add(at.Key("signals"), "none of these can give a score, so no answer will pass; add another signal, or a check")
	}
	if a.Output == nil || len(s.GetDerived()) == 0 {
		return
	}
	var names []string
	for _, subschema := range schema.Subschemas(&exactjson.Node{JSON: a.Output.JSON}) {
		names = append(names, subschema.At("properties").Keys()...)
	}
	for i, path := range s.GetDerived() {
		if key := path[strings.LastIndexByte(path, '.')+1:]; !slices.Contains(names, key) {
			c.problems.Add(at.Key("derived").Index(i), "the outputSchema has no field %q%s", key, problem.Hint(key, names))
		}
	}
}

// Writes reports whether a run of the plan, or of one of its handlers, can do more than read.
func (p *Plan) Writes() bool {
	for _, handler := range p.handlers {
		if handler.Writes() {
			return true
		}
	}
	return p.effect != toolsv1.Effect_EFFECT_READ
}
