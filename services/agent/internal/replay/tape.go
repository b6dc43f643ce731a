package replay

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Tape plays one run's journal. Where a method returns ErrLacking, it has stopped the session.
type Tape struct {
	*Session
	within             []string
	outcome            *runsv1.Run
	started            *runsv1.RunStarted
	was, is            outline
	recorded, replayed *history
	comparedTools      map[string]bool
	// answers has the recorded request for each of the replay's, by the id of that.
	answers map[string]*request
}

func (s *Session) newTape(within []string, id string, plan *agentv1.Plan) *Tape {
	events := s.recording.journals[id]
	t := &Tape{
		Session: s, within: within, outcome: outcome(events), started: events[0].GetRunStarted(), was: newOutline(plan),
		recorded: newHistory(), replayed: newHistory(), comparedTools: map[string]bool{}, answers: map[string]*request{},
	}
	for _, event := range events {
		t.recorded.fold(event)
	}
	return t
}

// Began returns when the recorded run took a step, if it did.
func (t *Tape) Began(at Place) (time.Time, bool) {
	first := t.recorded.at(at).first
	return first.GetTime().AsTime(), first != nil
}

// Ended returns how a step ended in the recorded run, or nil.
func (t *Tape) Ended(at Place) *runsv1.StepEnded { return t.recorded.at(at).ended }

// WithRecordedLatency returns an agent step's output with the latency that later steps saw.
func (t *Tape) WithRecordedLatency(at Place, output string) string {
	latency, node := exactjson.Member(t.Ended(at).GetOutput(), "latencyMs"), &exactjson.Node{JSON: output}
	if t.Live || latency == "" || runstate.Answer(output) == output || node.At("latencyMs") == nil {
		return output
	}
	node.At("latencyMs").Set(latency)
	return node.String()
}

// Round returns the failed attempts of a model call and then its reply, or else how the step failed.
func (t *Tape) Round(at Place, round int32) (events []*runsv1.Event, failure *runsv1.Failure, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	was, field := t.recorded.at(at), problem.Path("rounds").Index(int(round))
	for _, event := range was.attempts[round] {
		events = append(events, proto.CloneOf(event))
	}
	if events != nil && events[len(events)-1].GetModelReplied() == nil {
		if failure = proto.CloneOf(was.ended.GetError()); failure == nil {
			events = nil
		}
	}
	if events == nil {
		return nil, nil, t.lack(at, "reply", "", "a model's reply for round %d", round)
	}
	t.compare(at, field.Key("instruction"), text(was.notes[round]), text(t.replayed.at(at).notes[round]))
	return events, failure, nil
}

// Result answers the call that a step has just sent, with the result of one that was the same,
// in whichever round. For a child run it returns the child's tape.
func (t *Tape) Result(at Place, index int32, retries int, isChild bool) (*runsv1.ToolReturned, *Tape, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wanted, recorded := t.replayed.at(at).open[index], t.recorded.at(at).calls
	unplayed := func(same func(*call) bool) int {
		return slices.IndexFunc(recorded, func(c *call) bool { return !c.played && c.results != nil && same(c) })
	}
	i := unplayed(func(c *call) bool { return c.identity == wanted.identity })
	if i < 0 {
		if near := unplayed(func(c *call) bool { return c.tool == wanted.tool }); near >= 0 {
			t.compare(at, "call", recorded[near].sent, wanted.sent)
		}
		return nil, nil, t.lack(at, "call", wanted.sent, "this call of %s", wanted.tool)
	}
	c := recorded[i]
	c.played = true
	t.compareTool(at, c.tool)
	// Only the last try that the step allows is played, so that there is no pause between tries.
	result := proto.CloneOf(c.results[min(retries, len(c.results)-1)])
	result.Retrying = false
	if result.GetError() != "" && retries >= len(c.results) && t.was.retries(at.Step) != t.is.retries(at.Step) {
		return nil, nil, t.lack(at, "call", wanted.sent, "the further tries of %s that the step now allows", c.tool)
	}
	switch child, plan := result.GetChildRun(), t.was.plan.GetChildren()[c.tool]; {
	case !isChild && child == "":
		return result, nil, nil
	case !isChild || plan == nil || len(t.recording.journals[child]) == 0:
		return nil, nil, t.lack(at, "call", wanted.sent, "what %s now does", c.tool)
	default:
		return nil, t.newTape(append(slices.Clone(t.within), c.tool), child, plan), nil
	}
}
