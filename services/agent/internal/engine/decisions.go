package engine

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// request is the part of a step that asks for one decision at a time.
type request struct {
	*step
	asked    int
	pending  *runsv1.Pending    // the latest
	decision *runsv1.RunResumed // on it
}

func (r *request) fold(event *runsv1.Event) {
	if requested := event.GetDecisionRequested(); requested != nil {
		r.pending, r.decision = requested.GetPending(), nil
		r.asked++
	} else if resumed := event.GetRunResumed(); resumed != nil {
		r.decision = resumed
	}
}

// open records a request that lapses at the time that one of the step's settings gives.
func (r *request) open(pending *runsv1.Pending, key problem.Path, parse func(string) (time.Time, error)) error {
	text, err := r.text(key)
	if err != nil {
		return err
	}
	at, err := parse(text)
	if err != nil {
		return fail(runstate.InputError, "%s: %v", key, err)
	}
	pending.Id, pending.ExpireTime = fmt.Sprintf("%s-%s-%d", apijson.ShortName(pending.GetKind()), r.position(), r.asked+1), timestamppb.New(at)
	pending.CreateTime = timestamppb.Now()
	if pending.Step, pending.Iterations = r.Name, r.iterations; pending.GetMessage() == "" {
		pending.Message = "waiting until " + at.UTC().Format(time.RFC3339)
	}
	r.record(0, &runsv1.Event{Kind: &runsv1.Event_DecisionRequested{DecisionRequested: &runsv1.DecisionRequested{Pending: pending}}})
	return nil
}

// show starts the time to decide, for what has been held back while other steps went on.
func (r *run) show(all waiting) (shown waiting) {
	for _, pending := range all {
		if earlier := r.shown[pending.GetId()]; earlier != nil {
			pending = earlier
		} else if created := pending.GetCreateTime(); created != nil && pending.GetKind() != runsv1.Pending_KIND_TIMER {
			pending = proto.CloneOf(pending)
			pending.CreateTime, pending.ExpireTime = timestamppb.Now(), timestamppb.New(pending.GetExpireTime().AsTime().Add(time.Since(created.AsTime())))
		}
		shown = append(shown, pending)
	}
	return shown
}

// refusalIn returns nil unless a decision is a no, or came too late.
func refusalIn(decision *runsv1.RunResumed) *runsv1.Failure {
	switch decision.GetDecision() {
	case runsv1.Decision_DECISION_EXPIRE:
		return runstate.Failure(runstate.Expired, "nobody decided in time")
	case runsv1.Decision_DECISION_REJECT:
		return runstate.Failure(runstate.Rejected, "%s", strings.TrimSuffix("rejected by "+cmp.Or(decision.GetBy(), "a person")+": "+decision.GetComment(), ": "))
	default:
		return nil
	}
}

type approvalStep struct{ request }

func (a *approvalStep) advance() error {
	switch {
	case a.pending == nil:
		return a.ask()
	case a.decision == nil:
		return waiting{a.pending}
	}
	refusal := refusalIn(a.decision)
	output := new(exactjson.Object).Add("approved", strconv.FormatBool(refusal == nil)).AddText("by", a.decision.GetBy()).
		AddText("comment", a.decision.GetComment()).Add("value", cmp.Or(a.decision.GetValue(), a.pending.GetValue(), "null")).String()
	if refusal != nil && a.Source.GetApproval().GetOnReject() != agentv1.ApprovalStep_ON_REJECT_CONTINUE {
		return &failure{refusal, output}
	}
	a.end(output)
	return nil
}

func (a *approvalStep) ask() error {
	reason, reasonErr := a.text("reason")
	value, valueErr := a.part("value")
	approvers, err := a.part("approvers")
	if err := cmp.Or(reasonErr, valueErr, err); err != nil {
		return err
	}
	pending := &runsv1.Pending{Kind: runsv1.Pending_KIND_APPROVAL, Message: cmp.Or(reason, a.Name), Value: value, Schema: a.Source.GetApproval().GetSchema()}
	for _, entry := range exactjson.Items(approvers) {
		names := []string{entry}
		if exactjson.IsArray(entry) && entry != "[]" {
			names = exactjson.Items(entry)
		}
		for _, name := range names {
			// With nobody named, anyone could decide.
			if !exactjson.IsString(name) || strings.TrimSpace(exactjson.Text(name)) == "" {
				return fail(runstate.InputError, "approvers: %.60s is not a name", name)
			}
			pending.Approvers = append(pending.Approvers, exactjson.Text(name))
		}
	}
	return a.open(pending, "expiresIn", plan.After)
}

// longestSleep is a wait too short to be worth putting the run away for.
const longestSleep = 10 * time.Second

type waitStep struct{ request }

func (w *waitStep) advance() error {
	switch left := time.Until(w.pending.GetExpireTime().AsTime()); {
	case w.pending == nil && w.Parts["until"] != nil:
		return w.open(&runsv1.Pending{Kind: runsv1.Pending_KIND_TIMER}, "until", plan.ParseTime)
	case w.pending == nil:
		return w.open(&runsv1.Pending{Kind: runsv1.Pending_KIND_TIMER}, "duration", plan.After)
	case w.run.tape != nil:
		return w.playTimer()
	case w.decision == nil && left > longestSleep:
		return waiting{w.pending}
	case w.decision == nil:
		w.run.flush()
		if err := model.Sleep(w.run.ctx, left); err != nil {
			return err
		}
	}
	w.endNow()
	return nil
}

func (w *waitStep) endNow() { w.end(exactjson.Quote(time.Now().UTC().Format(time.RFC3339))) }
