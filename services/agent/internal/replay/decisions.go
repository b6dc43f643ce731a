package replay

import (
	"slices"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

func describeRequest(pending *runsv1.Pending) string {
	if pending.GetKind() == runsv1.Pending_KIND_REVIEW {
		return pick(pending, "kind", "value", "approvers", "schema")
	}
	return pick(pending, "kind", "message", "tool", "connection", "arguments", "slot", "choices", "value", "approvers", "schema")
}

// claim finds the recorded request that is about the same thing. Ids will not do, since they
// change with the flow and with a live model's rounds.
func (t *Tape) claim(was *pass, pending *runsv1.Pending) *request {
	about := func(pending *runsv1.Pending) string {
		return exactjson.Identity(steady(pick(pending, "kind", "tool", "arguments", "slot"), true))
	}
	wanted := about(pending)
	i := slices.IndexFunc(was.requests, func(asked *request) bool { return !asked.played && about(asked.Pending) == wanted })
	if i < 0 {
		return nil
	}
	was.requests[i].played, t.answers[pending.GetId()] = true, was.requests[i]
	return was.requests[i]
}

func (t *Tape) compareRequest(was *pass, pending *runsv1.Pending) {
	if pending.GetKind() == runsv1.Pending_KIND_TIMER {
		return
	}
	if asked := t.claim(was, pending); asked != nil {
		t.compare(was.Place, "pending", describeRequest(asked.Pending), describeRequest(pending))
	} else {
		_ = t.lack(was.Place, "pending", describeRequest(pending), "a decision on this") // the engine sees its context end
	}
}

// Decision returns the earliest that was given on anything which a step itself waits for, or nil.
func (t *Tape) Decision(at Place, waiting []*runsv1.Pending) *runsv1.RunResumed {
	t.mu.Lock()
	defer t.mu.Unlock()
	var earliest *runsv1.Event
	var id string
	for _, pending := range waiting {
		if pending.GetRun() != "" || placeOf(pending).key() != at.key() {
			continue
		}
		asked := t.answers[pending.GetId()]
		if asked == nil {
			asked = t.claim(t.recorded.at(at), pending)
		}
		if asked != nil && asked.decision != nil && (earliest == nil || asked.decision.GetSequence() < earliest.GetSequence()) {
			earliest, id = asked.decision, pending.GetId()
		}
	}
	if earliest == nil {
		return nil
	}
	// A decision counts once, even one from an edited file that settles nothing.
	t.answers[id].decision = nil
	resumed := proto.CloneOf(earliest.GetRunResumed())
	resumed.PendingId = id
	return resumed
}
