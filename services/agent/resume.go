package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/schema"
)

func (s *agentServer) ResumeRun(ctx context.Context, request *agentv1.ResumeRunRequest) (*runsv1.Run, error) {
	run, err := s.fetch(ctx, request.GetId(), true)
	for err == nil {
		switch pending := runstate.FindPending(run, request.GetPendingId()); {
		case run.GetParent() != "": // one that went on by itself would leave its parent waiting
			return nil, problem.AboutRun(run.GetParent(), codes.FailedPrecondition, "CHILD_RUN", "this is a child of run %s; give the decision there", run.GetParent())
		case pending != nil:
			if err = s.decide(ctx, request, pending); err == nil {
				return s.fetch(ctx, request.GetId(), false)
			} else if problem.Reason(err) != "NOT_PENDING" {
				return nil, err
			}
		case runstate.Settled(run.GetState()):
			return nil, problem.Status(codes.FailedPrecondition, "NOT_PENDING", "run %s is not waiting for %q", run.GetId(), request.GetPendingId())
		}
		// Another decision is being acted on, after which this one may well be wanted still.
		if _, err = s.journal.ClaimRun(ctx, &runsv1.ClaimRunRequest{RunId: request.GetId(), Worker: s.engine.Journal.Worker}); err == nil {
			run, err = s.fetch(ctx, request.GetId(), false)
		}
	}
	return nil, err
}

// decide checks a decision, so that a bad one leaves the run waiting, and stores it.
func (s *Service) decide(ctx context.Context, request *agentv1.ResumeRunRequest, pending *runsv1.Pending) error {
	resumed := &runsv1.RunResumed{PendingId: pending.GetId(), Decision: request.GetDecision(), Value: request.GetValue(), By: access.Name(ctx, request.GetBy()), Comment: request.GetComment()}
	if resumed.GetValue() == "null" && resumed.GetDecision() != runsv1.Decision_DECISION_ANSWER {
		resumed.Value = ""
	}
	if approvers := pending.GetApprovers(); len(approvers) > 0 && !slices.ContainsFunc(approvers, func(name string) bool { return strings.EqualFold(name, resumed.GetBy()) }) {
		return problem.Status(codes.PermissionDenied, "NOT_AN_APPROVER", "by: only %s may decide this", problem.Shorten(strings.Join(approvers, ", "), 400))
	}
	if err := checkDecision(resumed, pending); err != nil {
		return err
	}
	_, err := s.journal.ClaimRun(ctx, &runsv1.ClaimRunRequest{RunId: request.GetId(), Worker: s.engine.Journal.Worker, Resumed: resumed})
	return err
}

func checkDecision(resumed *runsv1.RunResumed, pending *runsv1.Pending) error {
	decision, value := resumed.GetDecision(), resumed.GetValue()
	isEdit := decision == runsv1.Decision_DECISION_APPROVE && runstate.IsApproval(pending)
	switch {
	case pending.GetId() == runstate.DeadlineID:
		return problem.At("pendingId", "a deadline takes no decision")
	case !slices.Contains(runstate.Decisions(pending.GetKind()), decision):
		return problem.At("decision", "this takes %s", runstate.DecisionNames(pending.GetKind()))
	case decision == runsv1.Decision_DECISION_ANSWER && value == "":
		return problem.At("value", "the decision answer needs a value: the reply, or the call's result, which may be null")
	case value != "" && decision != runsv1.Decision_DECISION_ANSWER && !isEdit:
		return problem.At("value", "the decision %s takes no value; give a reason as comment", apijson.ShortName(decision))
	}
	if isEdit {
		value = cmp.Or(value, pending.GetArguments(), pending.GetValue(), "null")
	}
	if value == "" || pending.GetSchema() == "" {
		return nil
	}
	if fits := schema.CompileForeign(pending.GetSchema()); fits != nil {
		return fits.Validate(value).Under("value").Err()
	} else if resumed.GetValue() != "" {
		return problem.At("value", "the tool's schema cannot be checked here, so its arguments cannot be edited")
	}
	return nil
}
