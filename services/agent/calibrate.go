package agent

import (
	"context"

	"google.golang.org/grpc/codes"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// calibrationSource is no config's, so applying one never removes a calibration.
const calibrationSource = "calibrate"

func (s *labelsServer) Calibrate(ctx context.Context, request *agentv1.CalibrateRequest) (*agentv1.CalibrateResponse, error) {
	var versions []string
	byVersion := map[string][]*agentv1.LabelledAnswer{}
	take := func(answers []*agentv1.LabelledAnswer) {
		for _, answer := range answers {
			if version := answer.GetConfidence().GetVersion(); version != "" && answer.GetExpected() != "" {
				if byVersion[version] == nil {
					versions = append(versions, version)
				}
				calibration.Slim(answer)
				byVersion[version] = append(byVersion[version], answer)
			}
		}
	}
	take(request.GetAnswers())
	for listing, more := (&agentv1.ListLabelledAnswersRequest{Flow: request.GetFlow()}), true; more; more = listing.GetPageToken() != "" {
		page, err := s.ListLabelledAnswers(ctx, listing)
		if err != nil {
			return nil, err
		}
		take(page.GetAnswers())
		listing.PageToken = page.GetNextPageToken()
	}
	if versions == nil {
		return nil, problem.Status(codes.FailedPrecondition, "NO_LABELS", "no answer of an agent step of the flow %q is labelled", request.GetFlow())
	}
	response, put := &agentv1.CalibrateResponse{}, &runsv1.PutDefinitionsRequest{Source: calibrationSource}
	known, err := s.registry.Current(ctx)
	if err != nil {
		return nil, err
	}
	for _, version := range versions {
		fitted, err := calibration.Calibrate(byVersion[version])
		if err != nil {
			return nil, err
		}
		fitted.Flow, response.Calibrations = request.GetFlow(), append(response.Calibrations, fitted)
		definition := &runsv1.Definition{Kind: plan.CalibrationKind, Name: version}
		if fitted.GetRefusal() == "" {
			if definition.Body, err = plan.Encode(fitted); err != nil {
				return nil, err
			}
		} else if fitted.GetFit() == nil || known.Fits[version] == nil {
			continue // only labels that refute a fit remove the one in use
		}
		put.Definitions = append(put.Definitions, definition)
	}
	if !request.GetValidateOnly() && put.Definitions != nil {
		var changes []*commonv1.Change
		for _, d := range put.GetDefinitions() {
			changes = append(changes, &commonv1.Change{Kind: d.GetKind(), Name: d.GetName(), Action: commonv1.Change_ACTION_UPDATE})
		}
		if err := s.audit(ctx, changes...); err != nil {
			return nil, err
		}
		defer s.registry.Expire(ctx)
		_, err = s.journal.PutDefinitions(ctx, put)
	}
	return response, err
}
