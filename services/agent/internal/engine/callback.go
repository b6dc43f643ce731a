package engine

import (
	"context"
	"errors"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/toolname"
)

// callBack makes one attempt to tell a run's caller. The runs service repeats it until it succeeds.
func (e *Engine) callBack(ctx context.Context, callback *runsv1.Callback) error {
	run := callback.GetRun()
	if run.GetState() == runsv1.State_STATE_SUCCEEDED {
		whole, err := e.runs.GetRun(ctx, &runsv1.GetRunRequest{Id: run.GetId()})
		if err != nil {
			return err
		}
		run.Output = whole.GetOutput()
	}
	data, err := apijson.Marshal(run)
	if err != nil {
		return err
	}
	response, err := e.tools.CallTool(ctx, &toolsv1.CallToolRequest{
		Tool: toolname.Callback, Connection: run.GetCallback(), IdempotencyKey: callback.GetId(),
		Arguments: new(exactjson.Object).AddText("type", "run."+apijson.ShortName(run.GetState())).Add("data", string(data)).String(),
	})
	if err == nil && response.GetOutcome() != succeeded {
		return errors.New(response.GetError())
	}
	return err
}
