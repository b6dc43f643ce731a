package engine

import (
	"cmp"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// fail ends the run. Its handler is stored first, under a request id, so a crash neither loses
// that nor starts two.
func (r *run) fail(cause *runsv1.Failure) error {
	ended := &runsv1.RunEnded{State: runsv1.State_STATE_FAILED, Error: cause}
	if handler := r.plan.Handler(cause); handler != nil && r.tape == nil {
		started, err := r.handlerStart(handler, cause)
		if err := cmp.Or(err, r.commit()); err != nil {
			return err
		}
		if ended.Handler, _, err = r.startOnce(Request{Plan: handler, Started: started, Digest: []byte(r.log.RunID), Detach: true}); err != nil {
			return err
		}
	}
	r.end(ended)
	return nil
}

func (r *run) handlerStart(handler *plan.Plan, cause *runsv1.Failure) (*runsv1.RunStarted, error) {
	described, err := apijson.Marshal(cause)
	output := ""
	if failed := r.ended[placeOf(cause.GetStep(), cause.GetIterations())]; failed != nil {
		output = failed.output.JSON
	}
	input := new(exactjson.Object).AddText("run", r.log.RunID).AddText("flow", r.plan.Name).AddText("step", cause.GetStep()).
		Add("error", string(described)).Add("output", cmp.Or(output, "null")).
		AddText("lastStep", r.lastGood.GetStep()).Add("lastOutput", cmp.Or(r.lastGood.GetStepEnded().GetOutput(), "null")).Add("input", r.input.JSON)
	return &runsv1.RunStarted{
		Flow: handler.Name, FlowVersion: handler.Version, Roles: handler.Roles, Input: input.String(), Handles: r.log.RunID,
		RequestId: "handler-" + r.log.RunID, Connections: r.started.GetConnections(), Labels: r.started.GetLabels(),
	}, err
}
