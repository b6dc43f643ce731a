package engine

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// gate is where an agent step's answer stands with its required confidence.
type gate struct {
	review     request
	labelled   bool
	charged    [2]bool             // by the turn of an examination
	confidence *agentv1.Confidence // nil until the answer is scored
	// kept is the answer that a failure keeps, and corrected the one that a person gave.
	kept, corrected string
}

func (a *agentStep) fold(event *runsv1.Event) {
	switch {
	case event.GetRunLabelled() != nil:
		a.labelled = true
	case a.review.pending != nil || event.GetDecisionRequested().GetPending().GetKind() == runsv1.Pending_KIND_REVIEW:
		a.review.fold(event)
	default:
		a.transcript.fold(event)
	}
}

// passGate returns the answer that the step may end with, unless it fails or waits.
func (a *agentStep) passGate(final bool, structured string) (_ string, err error) {
	scoring := a.Agent.Scoring
	switch {
	case scoring == nil || !final && !scoring.Gated():
		return structured, nil
	case !final:
		return "", fail(runstate.ConfidenceNotMet, "%s needs an answer, and the rounds ran out before one", scoring.Gate.Name)
	}
	answer := cmp.Or(structured, exactjson.Quote(a.content()))
	if a.kept = structured; a.review.pending == nil {
		var summary string
		if a.confidence, summary, err = a.score(answer); err != nil {
			a.confidence = nil
			return "", err
		} else if scoring.Gate.Passes(a.confidence.Score) {
			a.ending.Audit = a.isDrawn(scoring.GetAudit())
			return structured, nil
		}
		missed := fail(runstate.ConfidenceNotMet, "%s needs %v, but %s", scoring.Gate.Name, scoring.Gate.Least, summary)
		if scoring.GetReview() == nil {
			return "", missed
		} else if err := a.requestReview(answer, missed.GetMessage()); err != nil {
			return "", err
		}
	}
	return a.takeReview(answer)
}

// isDrawn gives the same for one pass of a step, however often its run is taken up again.
func (a *agentStep) isDrawn(share float64) bool {
	if share == 0 {
		return false
	}
	hash := sha256.Sum256(fmt.Append(nil, a.run.log.RunID, "/", a.position()))
	return float64(binary.BigEndian.Uint32(hash[:])) < share*(math.MaxUint32+1)
}

func (a *agentStep) requestReview(answer, why string) error {
	scored, err := apijson.Marshal(a.confidence)
	if err != nil {
		return err
	}
	pending := &runsv1.Pending{
		Kind: runsv1.Pending_KIND_REVIEW, Message: why, Value: answer, Confidence: string(scored),
		Schema: runstate.FreeTextSchema, Approvers: a.Agent.Scoring.GetReview().GetApprovers(),
	}
	if a.output != nil {
		pending.Schema = a.output.JSON
	}
	return a.review.open(pending, "expiresIn", plan.After)
}

// takeReview goes by the scores that the person was shown, and keeps the decision as a label.
func (a *agentStep) takeReview(answer string) (string, error) {
	pending, decision := a.review.pending, a.review.decision
	if decision == nil {
		return "", waiting{pending}
	}
	a.confidence = &agentv1.Confidence{}
	_, statedErr := a.chargeFor(0)
	_, agreementErr := a.chargeFor(1)
	if err := cmp.Or(statedErr, agreementErr, apijson.Unmarshal([]byte(pending.GetConfidence()), a.confidence)); err != nil {
		return "", err
	}
	if refusal := refusalIn(decision); refusal != nil {
		return "", fail(runstate.ConfidenceNotMet, "%s; %s", refusal.GetMessage(), pending.GetMessage())
	}
	right := cmp.Or(decision.GetValue(), answer)
	label := &runsv1.RunLabelled{Expected: calibration.Complete(right, answer), By: decision.GetBy(), Comment: decision.GetComment()}
	if label.Corrected = exactjson.Identity(right) != exactjson.Identity(answer); label.GetCorrected() {
		a.corrected = right
	}
	if a.confidence.Review = new(runstate.Verdict(label)); !a.labelled {
		a.record(0, &runsv1.Event{Kind: &runsv1.Event_RunLabelled{RunLabelled: label}})
	}
	if a.output == nil {
		return "", nil
	}
	return right, nil
}

// said is the step's answer as text: the model's, unless a person has corrected it.
func (a *agentStep) said() string { return cmp.Or(exactjson.Text(a.corrected), a.content()) }

// scores returns nil for a step that is only a part of another.
func (a *agentStep) scores() *agentv1.Confidence {
	if a.confidence != nil || a.Agent.Scoring == nil {
		return a.confidence
	}
	return &agentv1.Confidence{Level: calibration.NotScored, Reasons: []string{"the step ended before an answer was scored"}}
}
