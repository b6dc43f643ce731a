package agent

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

func (s *agentServer) DeleteRun(ctx context.Context, request *agentv1.DeleteRunRequest) (*agentv1.DeleteRunResponse, error) {
	return &agentv1.DeleteRunResponse{}, s.deleteRun(ctx, request.GetId())
}

// deleteRun removes the run last, so that after a failure it can be repeated.
func (s *Service) deleteRun(ctx context.Context, id string) error {
	found, err := s.journal.PurgeRun(ctx, &runsv1.PurgeRunRequest{RunId: id, ValidateOnly: true})
	if err != nil {
		return err
	}
	if access.Of(ctx) != nil {
		if err := s.audit(ctx, &commonv1.Change{Kind: "run", Name: id, Action: commonv1.Change_ACTION_REMOVE}); err != nil {
			return err
		}
	}
	files := found.GetFiles()
	if files != nil {
		stored, err := s.journal.ListDefinitions(ctx, &runsv1.ListDefinitionsRequest{HistoryKind: plan.FlowKind})
		if err != nil {
			return err
		}
		files = slices.DeleteFunc(files, func(file string) bool {
			return slices.ContainsFunc(stored.GetDefinitions(), func(d *runsv1.Definition) bool { return bytes.Contains(d.GetBody(), []byte(file)) })
		})
	}
	if _, err := s.vault.ForgetRuns(ctx, &toolsv1.ForgetRunsRequest{Runs: found.GetRuns(), Files: files}); err != nil {
		return err
	}
	_, err = s.journal.PurgeRun(ctx, &runsv1.PurgeRunRequest{RunId: id})
	return err
}

// eachTenant does some work for every tenant that has stored anything.
func (s *Service) eachTenant(ctx context.Context, work func(context.Context) error) error {
	found, err := s.journal.ListTenants(ctx, &runsv1.ListTenantsRequest{})
	for _, name := range found.GetTenants() {
		err = errors.Join(err, work(tenant.With(ctx, name)))
	}
	return err
}

func (s *Service) keepRetention(ctx context.Context) {
	for model.Sleep(ctx, min(s.config.Retain/4, 10*time.Minute)) == nil {
		if err := s.eachTenant(ctx, s.deleteOldRuns); err != nil && ctx.Err() == nil {
			s.config.Log.Warn("cannot delete old runs", "error", err)
		}
	}
}

func (s *Service) deleteOldRuns(ctx context.Context) error {
	cutoff := time.Now().Add(-s.config.Retain)
	for request := (&runsv1.ListRunsRequest{EndTime: timestamppb.New(cutoff), PageSize: 1000}); ; {
		page, err := s.runs.ListRuns(ctx, request)
		if err != nil {
			return err
		}
		for _, run := range page.GetRuns() {
			// A trigger's run is what keeps it from firing again.
			recent := slices.Contains([]string{"schedule", "webhook"}, run.GetLabels()["via"]) && time.Since(run.GetCreateTime().AsTime()) < 3*catchUp
			if run.GetParent() != "" || run.GetEndTime() == nil || run.GetEndTime().AsTime().After(cutoff) || recent {
				continue
			}
			if err := s.deleteRun(ctx, run.GetId()); err != nil && status.Code(err) != codes.NotFound {
				return err
			}
		}
		if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
			return nil
		}
	}
}
