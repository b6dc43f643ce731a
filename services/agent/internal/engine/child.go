package engine

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/replay"
)

// childCall is a tool call that is a run of its own. Its request id comes from the call's
// key, so however often the call is taken up again, there is one child.
type childCall struct {
	request Request
	// whole asks for its output as it is, not for the answer in that.
	whole bool
	// id is empty until the child has returned once, as it does when it waits.
	id       string
	decision *runsv1.RunResumed // may be nil
	// What the parent has already been charged for it.
	usage *runsv1.Usage
	cost  *runsv1.Cost
	tape  *replay.Tape // in a replay
}

// childInput returns a child's input and steps. An agent also gets what it reads of its flow's.
func (cs *calls) childInput(c *call) (input, steps string) {
	child := c.tool.Child()
	if !child.Delegated {
		return c.fields, ""
	}
	d := cs.dataFor(child.Reads())
	var merged exactjson.Object
	for key, value := range exactjson.Members(d.input) {
		if exactjson.Member(c.fields, key) == "" {
			merged.Add(key, value)
		}
	}
	return merged.AddAll(c.fields).String(), d.steps
}

// childRefusal says why a child may not be started, or is empty.
func (cs *calls) childRefusal(c *call, starting int) string {
	cs.run.mu.Lock()
	children := cs.run.children + starting
	cs.run.mu.Unlock()
	if cs.round > 0 && children >= limits.ChildRuns {
		return fmt.Sprintf("the run has started its limit of %d child runs", limits.ChildRuns)
	}
	if inputSchema := c.tool.Child().InputSchema; inputSchema != nil {
		if problems := inputSchema.Validate(c.fields); problems != nil {
			return "the arguments do not match the flow's input: " + problems.Error()
		}
	}
	if err := cs.checkBudget(); err != nil {
		return err.Error()
	}
	return ""
}

func (cs *calls) newChildCall(c *call) childCall {
	child := c.tool.Child()
	started := &runsv1.RunStarted{
		Flow: child.Name, FlowVersion: child.Version, Roles: child.Roles, Parent: cs.run.log.RunID, RequestId: "child-" + c.key,
		Connections: cs.started.GetInherited(), Labels: cs.run.started.GetLabels(), Allowance: cs.allowanceLeft(),
	}
	if started.Input, started.Steps = cs.childInput(c); child.Delegated {
		started.Workspace, started.TaskKeys = cs.started.GetWorkspace(), (&exactjson.Node{JSON: c.fields}).Keys()
	}
	if child.Converses {
		_, started.Message = cs.run.conversation()
	}
	return childCall{
		whole:   c.tool.Own.IsStep,
		request: Request{Plan: child, Started: started, Digest: []byte(c.key)},
		id:      c.childRun, decision: c.decision, usage: proto.CloneOf(c.usage), cost: proto.CloneOf(c.cost),
	}
}

// runChild returns once the child has ended or waits, or the parent must stop.
func (r *run) runChild(child childCall) *runsv1.ToolReturned {
	run, err := r.settleChild(child)
	if err != nil {
		return &runsv1.ToolReturned{Outcome: failed, Partial: true, Error: "the child run cannot be followed: " + status.Convert(err).Message()}
	}
	result := &runsv1.ToolReturned{ChildRun: run.GetId(), Outcome: failed, Partial: run.GetWrote()}
	result.Usage, result.Cost = runstate.Since(run, child.usage, child.cost)
	switch output := run.GetOutput(); {
	case run.GetState() == runsv1.State_STATE_WAITING:
		result.Outcome, result.Pending, result.Partial = unknown, run.GetPending(), false
	case run.GetState() != runsv1.State_STATE_SUCCEEDED:
		result.Error = problem.Shorten(run.GetError().GetReason()+": "+run.GetError().GetMessage(), 2000)
		result.Cause = run.GetError()
	case child.whole:
		result.Outcome, result.Result, result.Partial = succeeded, output, false
	case runstate.IsUnfinished(output):
		result.Error = "the rounds ran out before there was an answer"
	default:
		result.Outcome, result.Result, result.Partial = succeeded, runstate.Answer(output), false
	}
	return result
}

// startOnce starts a run that has a request id. It gives no Run if that was started before, or
// has gone to another owner.
func (r *run) startOnce(request Request) (string, *runsv1.Run, error) {
	id, results := r.engine.Start(r.ctx, request)
	select {
	case <-r.ctx.Done():
	case result := <-results:
		if duplicate, ok := errors.AsType[journal.DuplicateError](result.Err); ok {
			return duplicate.Earlier.GetRunId(), nil, nil
		} else if !errors.Is(result.Err, journal.ErrStopped) {
			return id, result.Run, nil
		}
		<-r.ctx.Done() // this run's next owner starts it
	}
	return "", nil, r.ctx.Err()
}

func (r *run) settleChild(child childCall) (run *runsv1.Run, err error) {
	e, id := r.engine, child.id
	if child.tape != nil {
		return e.play(r.ctx, child.request, child.tape)
	}
	if id == "" {
		if id, run, err = r.startOnce(child.request); run != nil || err != nil {
			return run, err
		}
	}
	claim := &runsv1.ClaimRunRequest{RunId: id, Worker: e.Journal.Worker, Resumed: child.decision}
	_, err = e.plans.ClaimRun(r.ctx, claim)
	if status.Code(err) == codes.FailedPrecondition { // it had the decision before a crash
		claim.Resumed = nil
		_, err = e.plans.ClaimRun(r.ctx, claim)
	}
	if err != nil {
		return nil, err
	}
	return e.runs.WaitRun(r.ctx, &runsv1.WaitRunRequest{Id: id})
}
