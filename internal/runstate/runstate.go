// Package runstate folds a run's events into the Run that callers see. The agent and
// runs services share it, so that they cannot disagree.
package runstate

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Summarize folds one event into a summary: a Run without its output and steps.
func Summarize(run *runsv1.Run, event *runsv1.Event) {
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_RunStarted:
		started := kind.RunStarted
		run.Flow, run.Labels, run.RequestId = started.GetFlow(), started.GetLabels(), started.GetRequestId()
		run.FlowVersion, run.Roles, run.Parent = started.GetFlowVersion(), started.GetRoles(), started.GetParent()
		run.Handles, run.Callback = started.GetHandles(), started.GetCallback()
		run.State, run.CreateTime = runsv1.State_STATE_RUNNING, event.GetTime()
		run.Usage, run.Cost = &runsv1.Usage{}, &runsv1.Cost{Complete: true}
	case *runsv1.Event_ToolCalled:
		run.Wrote = run.GetWrote() || kind.ToolCalled.GetEffect() == toolsv1.Effect_EFFECT_WRITE
	case *runsv1.Event_ModelReplied, *runsv1.Event_ModelFailed, *runsv1.Event_ToolReturned:
		Charge(run.GetUsage(), run.GetCost(), event)
	case *runsv1.Event_StepEnded, *runsv1.Event_RunLabelled:
		markReview(run, event)
		if ended := event.GetStepEnded(); ended != nil && ended.Confidence != nil && (run.Confidence == nil || ended.GetConfidence() < run.GetConfidence()) {
			run.Confidence = new(ended.GetConfidence())
		}
	case *runsv1.Event_RunWaiting:
		run.State, run.Pending = runsv1.State_STATE_WAITING, kind.RunWaiting.GetPending()
	case *runsv1.Event_RunResumed:
		run.State, run.Pending = runsv1.State_STATE_RUNNING, nil
	case *runsv1.Event_RunEnded:
		run.State, run.Error = kind.RunEnded.GetState(), kind.RunEnded.GetError()
		run.Pending, run.EndTime, run.Handler = nil, event.GetTime(), kind.RunEnded.GetHandler()
	}
}

// Charge adds the tokens and the cost of an event's model calls to the totals.
func Charge(usage *runsv1.Usage, cost *runsv1.Cost, event *runsv1.Event) {
	used, spent := event.GetModelReplied().GetUsage(), event.GetModelReplied().GetCost()
	if failed := event.GetModelFailed(); failed != nil {
		used, spent = failed.GetUsage(), failed.GetCost()
	} else if returned := event.GetToolReturned(); returned != nil {
		used, spent = returned.GetUsage(), returned.GetCost()
	}
	Add(usage, cost, used, spent)
}

// Add adds tokens and their cost, which may be nil, to the totals.
func Add(usage *runsv1.Usage, cost *runsv1.Cost, used *runsv1.Usage, spent *runsv1.Cost) {
	usage.PromptTokens += used.GetPromptTokens()
	usage.CachedTokens += used.GetCachedTokens()
	usage.CacheWriteTokens += used.GetCacheWriteTokens()
	usage.CompletionTokens += used.GetCompletionTokens()
	usage.TotalTokens += used.GetTotalTokens()
	if spent != nil {
		cost.Usd = RoundUSD(cost.GetUsd() + spent.GetUsd())
		cost.Complete = cost.GetComplete() && spent.GetComplete()
	}
}

// Since returns what a run has used beyond some totals.
func Since(run *runsv1.Run, usage *runsv1.Usage, cost *runsv1.Cost) (*runsv1.Usage, *runsv1.Cost) {
	now := run.GetUsage()
	return &runsv1.Usage{
		PromptTokens: now.GetPromptTokens() - usage.GetPromptTokens(), CompletionTokens: now.GetCompletionTokens() - usage.GetCompletionTokens(),
		CachedTokens: now.GetCachedTokens() - usage.GetCachedTokens(), CacheWriteTokens: now.GetCacheWriteTokens() - usage.GetCacheWriteTokens(),
		TotalTokens: now.GetTotalTokens() - usage.GetTotalTokens(),
	}, &runsv1.Cost{Usd: RoundUSD(run.GetCost().GetUsd() - cost.GetUsd()), Complete: run.GetCost().GetComplete()}
}

// RoundUSD drops binary noise. No price has digits below a millionth of a millionth.
func RoundUSD(usd float64) float64 { return math.Round(usd*1e12) / 1e12 }

// Outputs folds the events that carry outputs: StepEnded and RunEnded.
type Outputs struct {
	steps  exactjson.Object
	output string
}

// Fold takes in the next event.
func (o *Outputs) Fold(event *runsv1.Event) {
	if output := event.GetStepEnded().GetOutput(); output != "" && len(event.GetIterations()) == 0 {
		o.steps.Add(event.GetStep(), output)
		o.output = output
	}
	if output := event.GetRunEnded().GetOutput(); output != "" {
		o.output = output
	}
}

// Run returns the whole Run for a summary.
func (o *Outputs) Run(summary *runsv1.Run) *runsv1.Run {
	run := proto.CloneOf(summary)
	run.Steps = o.steps.String()
	if run.GetState() == runsv1.State_STATE_SUCCEEDED {
		run.Output = o.output
	}
	return run
}

func isAgentOutput(output string) bool {
	return strings.HasPrefix(exactjson.Member(output, "agentId"), `"agent_`) && exactjson.Member(output, "toolsCalled") != ""
}

// IsUnfinished reports an agent step's output that holds no complete answer.
func IsUnfinished(output string) bool {
	return isAgentOutput(output) && exactjson.Member(output, "final") == "false"
}

// Answer takes the answer out of an agent step's output, and returns any other as it is.
func Answer(output string) string {
	if !isAgentOutput(output) {
		return output
	}
	return cmp.Or(exactjson.Member(output, "structured"), exactjson.Member(output, "content"))
}

// Warnings returns those of a run's agent steps, which its output may leave out.
func Warnings(run *runsv1.Run) (warnings []string) {
	for step, output := range exactjson.Members(run.GetSteps()) {
		if isAgentOutput(output) {
			for _, warning := range exactjson.Items(exactjson.Member(output, "warnings")) {
				warnings = append(warnings, fmt.Sprintf("step %q: %s", step, exactjson.Text(warning)))
			}
		}
	}
	return warnings
}

// Ended reports whether a run in this state will never have another event, but for labels.
func Ended(state runsv1.State) bool {
	return state == runsv1.State_STATE_SUCCEEDED || state == runsv1.State_STATE_FAILED || state == runsv1.State_STATE_CANCELLED
}

// Settled reports whether a run in this state has ended or waits.
func Settled(state runsv1.State) bool { return Ended(state) || state == runsv1.State_STATE_WAITING }

// The reasons for which a step or a run does not succeed.
const (
	SchemaMismatch      = "SCHEMA_MISMATCH"
	RoundLimit          = "ROUND_LIMIT"
	Truncated           = "TRUNCATED"
	Refused             = "REFUSED"
	UnresolvedReference = "UNRESOLVED_REFERENCE"
	ProviderError       = "PROVIDER_ERROR"
	ContextOverflow     = "CONTEXT_OVERFLOW"
	Timeout             = "TIMEOUT"
	ToolError           = "TOOL_ERROR"
	ConnectionNotFound  = "CONNECTION_NOT_FOUND"
	BudgetExceeded      = "BUDGET_EXCEEDED"
	DocumentError       = "DOCUMENT_ERROR"
	InputError          = "INPUT_ERROR"
	ExpressionError     = "EXPRESSION_ERROR"
	ScriptError         = "SCRIPT_ERROR"
	Rejected            = "REJECTED"
	Expired             = "EXPIRED"
	DeadlineExceeded    = "DEADLINE_EXCEEDED"
	Raised              = "RAISED"
	ConfidenceNotMet    = "CONFIDENCE_NOT_MET"
	LimitExceeded       = "LIMIT_EXCEEDED"
	CrashLoop           = "CRASH_LOOP"
	Cancelled           = "CANCELLED"
	Internal            = "INTERNAL"
)

// Failure builds a failure.
func Failure(reason, format string, args ...any) *runsv1.Failure {
	return &runsv1.Failure{Reason: reason, Message: problem.Shorten(fmt.Sprintf(format, args...), 4000)}
}

// Milliseconds is a duration as the API gives it.
func Milliseconds(d time.Duration) int32 {
	return int32(max(0, min(d.Milliseconds(), math.MaxInt32)))
}

// DeadlineID names the pending timer of a run's deadline, on which nobody can decide.
const DeadlineID = "deadline"
