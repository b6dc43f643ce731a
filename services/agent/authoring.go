package agent

import (
	"context"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

type authoringServer struct {
	agentv1.UnimplementedAuthoringServiceServer
	*Service
}

func (s *authoringServer) CheckFlow(ctx context.Context, request *agentv1.CheckFlowRequest) (*agentv1.CheckFlowResponse, error) {
	draft := files.ReadDraft(request.GetText())
	if draft.Flow != nil && request.GetFormat() {
		text, err := files.FormatFlow(draft.Flow)
		if err != nil {
			return nil, err
		}
		draft = files.ReadDraft(text)
	}
	if draft.Flow != nil {
		if err := s.checkDraft(ctx, draft); err != nil {
			return nil, err
		}
	}
	return &agentv1.CheckFlowResponse{Flow: draft.Flow, Text: draft.Text, Findings: draft.Findings}, nil
}

func (s *authoringServer) checkDraft(ctx context.Context, draft *files.Draft) error {
	e := &edit{request: &agentv1.ApplyRequest{Flows: []*agentv1.Flow{draft.Flow}, ValidateOnly: true, Advise: true}}
	err := rpc.Validate(e.request)
	if err == nil {
		err = s.apply(ctx, e)
	}
	problems, at := problem.From(err), problem.Path("flows").Index(0)
	if problems == nil && err != nil {
		return err
	}
	draft.Note(agentv1.Finding_SEVERITY_ERROR, problems.Moved(at, ""))
	draft.Note(agentv1.Finding_SEVERITY_WARNING, e.warnings.Moved(at, ""))
	draft.Note(agentv1.Finding_SEVERITY_ADVICE, e.advice.Moved(at, ""))
	return nil
}

func (s *authoringServer) FormatFlow(ctx context.Context, request *agentv1.FormatFlowRequest) (*agentv1.FormatFlowResponse, error) {
	flow, err := opened[*agentv1.Flow](s.registry.Find(ctx, plan.FlowKind, request.GetName()))
	if err != nil {
		return nil, err
	}
	text, err := files.FormatFlow(flow)
	return &agentv1.FormatFlowResponse{Text: text}, err
}

func (s *authoringServer) ListModelRoles(ctx context.Context, _ *agentv1.ListModelRolesRequest) (*agentv1.ListModelRolesResponse, error) {
	current, err := s.registry.Current(ctx)
	if err != nil {
		return nil, err
	}
	return &agentv1.ListModelRolesResponse{Models: current.Models}, nil
}
