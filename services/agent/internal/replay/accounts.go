package replay

import (
	"slices"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// EarlyFailure returns how a step failed for this reason before it got as far as a call, or nil.
// It holds only while the step is unchanged.
func (t *Tape) EarlyFailure(at Place, reason string) *runsv1.Failure {
	was := t.recorded.at(at)
	if was.ended.GetError().GetReason() != reason || was.prompt != nil || !proto.Equal(t.was.steps[at.Step], t.is.steps[at.Step]) {
		return nil
	}
	return proto.CloneOf(was.ended.GetError())
}

// Started returns how the recorded run started a step, or nil.
func (t *Tape) Started(at Place) *runsv1.StepStarted { return t.recorded.at(at).started }

// Connections picks a step's accounts. A default is known only where the recorded step used
// it. One that is not known is "", which no recorded call matches.
func (t *Tape) Connections(at Place, request *toolsv1.MapConnectionsRequest) map[string]string {
	source, picked := t.was.steps[at.Step], map[string]string{}
	for _, service := range request.GetServices() {
		name, isAsked := request.GetConnections()[service]
		if !isAsked && plan.ConnectionsOf(source)[service]+source.GetAsk().GetConnections()[service]+t.started.GetConnections()[service] == "" {
			name = t.Started(at).GetConnections()[service]
		}
		picked[service] = name
	}
	return picked
}

// Discovery returns the start of the recorded step, if that looked for all that these patterns match.
func (t *Tape) Discovery(at Place, patterns []string) (*runsv1.StepStarted, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	started := t.Started(at)
	for _, pattern := range patterns {
		if started == nil || started.GetDiscovered()[pattern] == nil && !t.wasLookedFor(at, pattern) {
			return nil, t.lack(at, "tools", text(pattern), "the tools that a server has for %q", pattern)
		}
	}
	return started, nil
}

func (t *Tape) wasLookedFor(at Place, pattern string) bool {
	// Only an agent's patterns can be wider than a tool's name.
	return !slices.Contains(t.is.steps[at.Step].GetAgent().GetTools(), pattern) || slices.Contains(t.was.steps[at.Step].GetAgent().GetTools(), pattern)
}
