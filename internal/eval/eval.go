// Package eval runs a flow over labelled inputs, and reports how often it is right and what its
// confidence is worth. An item without an answer counts as wrong.
package eval

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
	"google.golang.org/grpc"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/batch"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Trial is one flow on a dataset.
type Trial struct {
	Services grpc.ClientConnInterface
	Name     string
	// Request is what every item's request starts from, and Flow what it names.
	Request *agentv1.RunFlowRequest
	Flow    *agentv1.Flow
	Cases   []Case

	results []batch.Result
	answers []*agentv1.LabelledAnswer
	// ofOutput says that some expected answer fits the flow's output, and not the step's answer.
	ofOutput bool
}

// Settings is how trials run.
type Settings struct {
	// Dir keeps the progress, apart for each digest of a flow, so that a change of prompt or model is run afresh.
	Dir                      string
	Concurrency              int
	AllowWrites, RetryFailed bool
}

// ErrUnfinished reports that items are left.
var ErrUnfinished = errors.New("stopped; repeat the command to go on")

// Prepare returns the batch that Run takes.
func (t *Trial) Prepare(ctx context.Context, s Settings) (*batch.Batch, error) {
	inspected, err := agentv1.NewLabelsServiceClient(t.Services).InspectFlow(ctx, t.Request)
	if err != nil {
		return nil, err
	} else if inspected.GetWrites() && !s.AllowWrites {
		return nil, fmt.Errorf("%s has tools that write, and every item would really call them; map them to a test account with --connection, and add --allow-writes", t.Name)
	}
	b := &batch.Batch{
		Services: t.Services, Request: t.Request, Flow: t.Flow, Concurrency: s.Concurrency, RetryFailed: s.RetryFailed,
		Final:  []string{runstate.ConfidenceNotMet},
		Source: s.Dir, Out: filepath.Join(s.Dir, fmt.Sprintf("runs-%.8x.jsonl", sha256.Sum256(fmt.Append(nil, inspected.GetDigest(), t.Request.GetConnections(), t.Request.GetInput())))),
	}
	for _, c := range t.Cases {
		b.Items = append(b.Items, batch.NewItem(c.Name, c.Input))
	}
	_, err = b.Prepare(ctx)
	return b, err
}

// Run runs the items that have no result yet, and tells report of each item.
func (t *Trial) Run(ctx context.Context, b *batch.Batch, report func(batch.Result)) error {
	t.results = make([]batch.Result, len(t.Cases))
	_, err := b.Run(ctx, func(result batch.Result) {
		t.results[result.Index] = result
		report(result)
	})
	if err == nil && slices.ContainsFunc(t.results, func(r batch.Result) bool { return !runstate.Settled(r.State) }) {
		return ErrUnfinished
	}
	return err
}

// Judge compares the answers with those that are expected.
func (t *Trial) Judge(ctx context.Context) (*agentv1.Candidate, error) {
	c := &agentv1.Candidate{Name: t.Name, Cost: &runsv1.Cost{Complete: true}}
	usage, fields, calibrated := &runsv1.Usage{}, map[string]*agentv1.FieldAccuracy{}, false
	var samples, heldOut []calibration.Sample
	seen := map[string]bool{}
	var latencies []float64
	for i, one := range t.Cases {
		item := &agentv1.EvaluatedItem{Item: one.Name, Run: t.results[i].Run}
		answered := len(t.answers)
		run, sample, err := t.judgeItem(ctx, i, item)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", one.Name, err)
		}
		input := exactjson.Identity(one.Input)
		if len(t.answers) > answered {
			input = t.answers[answered].GetInput()
		}
		if runstate.Add(usage, c.GetCost(), run.GetUsage(), run.GetCost()); run.GetEndTime() != nil {
			latencies = append(latencies, float64(run.GetEndTime().AsTime().Sub(run.GetCreateTime().AsTime()).Milliseconds()))
		}
		for _, v := range sample.Verdicts {
			name := calibration.FieldName(v.Path)
			if fields[name] == nil {
				fields[name] = &agentv1.FieldAccuracy{Field: name}
				c.Fields = append(c.Fields, fields[name])
			}
			if fields[name].Count++; v.Right {
				fields[name].Right++
			} else if item.GetError() == nil {
				item.Mistakes = append(item.Mistakes, &agentv1.Mistake{Field: v.Path, Expected: v.Expected, Got: v.Got})
			}
		}
		if item.Right = calibration.AllRight(sample.Verdicts); item.GetRight() {
			c.Right++
		}
		if sample.Confidence != nil {
			item.Score, calibrated = sample.Confidence.Score, calibrated || sample.Confidence.GetCalibrated()
		}
		// A bound needs answers that are independent of each other, and of the fit.
		if c.Items = append(c.Items, item); !seen[input] {
			if seen[input], samples = true, append(samples, sample); calibration.IsHeldOut(input) {
				heldOut = append(heldOut, sample)
			}
		}
	}
	c.Accuracy, c.TotalTokens = calibration.Round(float64(c.GetRight())/float64(len(t.Cases))), usage.GetTotalTokens()
	if slices.Sort(latencies); latencies != nil {
		c.MedianLatencyMs, c.P95LatencyMs = int32(stat.Quantile(0.5, stat.Empirical, latencies, nil)), int32(stat.Quantile(0.95, stat.Empirical, latencies, nil))
	}
	if calibrated {
		samples = heldOut
	}
	c.Scores = append(c.Scores, calibration.Measure(calibration.AllSignals, calibrated, samples))
	for _, signal := range calibration.SignalsIn(samples) {
		c.Scores = append(c.Scores, calibration.MeasureSignal(samples, signal, nil))
	}
	return c, nil
}

// judgeItem also judges an answer that a gate has stopped, since those are what a gate is measured by.
func (t *Trial) judgeItem(ctx context.Context, i int, item *agentv1.EvaluatedItem) (*runsv1.Run, calibration.Sample, error) {
	one := t.Cases[i]
	run, answers, err := t.read(ctx, t.results[i])
	if err != nil {
		return nil, calibration.Sample{}, err
	}
	var step *agentv1.LabelledAnswer
	for _, answer := range answers[:len(answers)-1] {
		if len(answer.GetIterations()) == 0 && (one.Step == "" || one.Step == answer.GetStep()) {
			step = answer
		}
	}
	got := answers[len(answers)-1].GetAnswer()
	if one.Step != "" || run.GetState() != runsv1.State_STATE_SUCCEEDED && missedGate(run, step) && hasShapeOf(step.GetAnswer(), one.Expected) {
		got = step.GetAnswer()
	}
	sample := calibration.Sample{Confidence: step.GetConfidence(), Verdicts: calibration.Compare(one.Expected, got)}
	if got == "" {
		for i := range sample.Verdicts {
			sample.Verdicts[i].Right = false
		}
		item.Error, sample.Confidence = whyNoAnswer(run, one), nil
	} else if step != nil {
		t.ofOutput = t.ofOutput || calibration.AllRight(calibration.Compare(one.Expected, step.GetAnswer())) != calibration.AllRight(sample.Verdicts)
		step.Expected, t.answers = one.Expected, append(t.answers, step)
		calibration.Slim(step)
	}
	return run, sample, nil
}

// read ends a run that waits, so that no person is asked about an evaluation.
func (t *Trial) read(ctx context.Context, result batch.Result) (*runsv1.Run, []*agentv1.LabelledAnswer, error) {
	if result.Run == "" {
		return &runsv1.Run{Error: &runsv1.Failure{Reason: runstate.InputError, Message: strings.TrimPrefix(result.Problem, runstate.InputError+": ")}}, []*agentv1.LabelledAnswer{{}}, nil
	}
	runs := runsv1.NewRunsServiceClient(t.Services)
	if result.State == runsv1.State_STATE_WAITING {
		if _, err := runs.CancelRun(ctx, &runsv1.CancelRunRequest{Id: result.Run}); err != nil {
			return nil, nil, err
		}
	}
	// The summary is of the run as it first settled, so that the wait is not counted as latency.
	run := &runsv1.Run{}
	answers, err := runstate.Answers(ctx, runs, result.Run, func(event *runsv1.Event) {
		if !runstate.Settled(run.GetState()) {
			runstate.Summarize(run, event)
			run.EndTime = event.GetTime()
		}
	})
	return run, answers, err
}

func missedGate(run *runsv1.Run, step *agentv1.LabelledAnswer) bool {
	return run.GetError().GetReason() == runstate.ConfidenceNotMet && run.GetError().GetStep() == step.GetStep() ||
		slices.ContainsFunc(run.GetPending(), func(p *runsv1.Pending) bool {
			return p.GetKind() == runsv1.Pending_KIND_REVIEW && p.GetStep() == step.GetStep()
		})
}

func hasShapeOf(answer, expected string) bool {
	for key := range exactjson.Members(expected) {
		if exactjson.Member(answer, key) != "" {
			return true
		}
	}
	return !exactjson.IsObject(expected) && !exactjson.IsObject(answer)
}

const waited = "WAITED"

func whyNoAnswer(run *runsv1.Run, one Case) *runsv1.Failure {
	switch {
	case run.GetError() != nil:
		return run.GetError()
	case len(run.GetPending()) > 0:
		return runstate.Failure(waited, "the run waited, and was cancelled: %s", run.GetPending()[0].GetMessage())
	default:
		return runstate.Failure("NO_ANSWER", "the run has no answer of the step %q", one.Step)
	}
}

// Calibrate fits on the answers that Judge has seen, and on the flow's labelled runs.
func (t *Trial) Calibrate(ctx context.Context, validateOnly bool) ([]*agentv1.Calibration, error) {
	if t.ofOutput {
		return nil, errors.New("--calibrate: what is expected is the flow's output, and not the answer that is scored; name the step with --step")
	}
	response, err := agentv1.NewLabelsServiceClient(t.Services).Calibrate(ctx, &agentv1.CalibrateRequest{Flow: t.Flow.GetName(), Answers: t.answers, ValidateOnly: validateOnly})
	return response.GetCalibrations(), err
}
