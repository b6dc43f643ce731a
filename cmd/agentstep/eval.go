package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/atomicfile"
	"github.com/agentstep/agentstep/internal/batch"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/eval"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/progress"
	"github.com/agentstep/agentstep/internal/runstate"
)

type evalOptions struct {
	flowOptions
	eval.Settings
	eval.Thresholds
	step, model, against, againstModel string
	ignored                            []string
	labelled, calibrate, dryRun        bool
}

func evalCommand() *cobra.Command {
	var o evalOptions
	command := &cobra.Command{
		Use:   "eval FLOW DATASET.jsonl|--labelled",
		Short: "Measure a flow's accuracy, and what its confidence is worth",
		Long: `Run a flow on each line of {"input": …, "expected": …}, or on the inputs of its labelled runs.
Repeat the command to go on where it stopped. report.json and report.html are written to --out.
Exit status: 0 passed, 1 a threshold was missed or items could not be run, 2 invalid definition, dataset or usage.`,
		Example: `  agentstep eval flows/bill.yaml bills.jsonl --min-accuracy 0.9 --calibrate
  agentstep eval bill --labelled --against bill@3`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.check(len(args) == 2); err != nil {
				return invalid(err)
			}
			return o.prepared(command.Context(), args[0], func(conn connection) error { return o.run(command.Context(), conn, strings.Join(args[1:], "")) })
		},
	}
	o.flags(command, "what every item's input has too")
	o.jsonFlag(command)
	flags := command.Flags()
	flags.BoolVar(&o.labelled, "labelled", false, "use the flow's labelled runs as the dataset")
	flags.StringVar(&o.step, "step", "", "compare the answer of the agent step with this `name`, and not the flow's output")
	flags.StringSliceVar(&o.ignored, "ignore", nil, "do not compare this `field`, such as reason or lines.note")
	flags.StringVar(&o.model, "model", "", "run every agent step on this `model`")
	flags.StringVar(&o.against, "against", "", "compare with this `flow`: a file, or name@version")
	flags.StringVar(&o.againstModel, "against-model", "", "compare with the same flow, or that of --against, on this `model`")
	flags.StringVar(&o.Dir, "out", "eval", "the `folder` for the reports and the progress")
	flags.IntVar(&o.Concurrency, "concurrency", 4, "how many runs go at once")
	flags.BoolVar(&o.RetryFailed, "retry-failed", false, "run the items again that failed, but for those that only missed their gate")
	flags.BoolVar(&o.AllowWrites, "allow-writes", false, "run a flow whose tools write")
	flags.BoolVar(&o.calibrate, "calibrate", false, "fit the step's confidence on half of the items, judge it on the rest, and store it")
	flags.BoolVar(&o.dryRun, "dry-run", false, "with --calibrate, store nothing")
	flags.Float64Var(&o.MinAccuracy, "min-accuracy", 0, "fail if a smaller `share` of the items is right")
	flags.StringVar(&o.Level, "level", "HIGH", "the `gate` that --min-coverage and --max-error are about")
	flags.Float64Var(&o.MinCoverage, "min-coverage", 0, "fail if a smaller `share` of the items passes")
	flags.Float64Var(&o.MaxError, "max-error", 1, "fail if a larger `share` of those that pass is wrong")
	return command
}

func (o *evalOptions) check(hasDataset bool) error {
	switch o.Level = strings.ToUpper(o.Level); {
	case hasDataset == o.labelled:
		return errors.New("give a dataset or --labelled, and not both")
	case !slices.ContainsFunc(calibration.Levels, func(level calibration.Level) bool { return level.Name == o.Level }):
		return errors.New("--level is LOW, MED or HIGH")
	case !(min(o.MinAccuracy, o.MinCoverage, o.MaxError) >= 0 && max(o.MinAccuracy, o.MinCoverage, o.MaxError) <= 1):
		return errors.New("--min-accuracy, --min-coverage and --max-error are shares from 0 to 1, such as 0.9")
	case o.dryRun && !o.calibrate:
		return errors.New("--dry-run goes only with --calibrate; the items are really run")
	default:
		return checkConcurrency(o.Concurrency)
	}
}

func (o *evalOptions) run(ctx context.Context, conn connection, dataset string) error {
	trials, batches, err := o.prepareTrials(ctx, conn, dataset)
	if err != nil {
		return asInvalid(err)
	}
	report := &agentv1.Evaluation{}
	for i, trial := range trials {
		var t tally
		bar := progress.NewBar(os.Stderr, len(trial.Cases))
		err := trial.Run(ctx, batches[i], func(result batch.Result) {
			if result.Reason == runstate.ConfidenceNotMet { // it has an answer to judge
				result.State, result.Problem = runsv1.State_STATE_SUCCEEDED, ""
			}
			t.show(bar, result)
		})
		if bar.Close(); err != nil {
			return o.places.Explain(err)
		}
		candidate, err := trial.Judge(ctx)
		if err != nil {
			return err
		}
		report.Candidates = append(report.Candidates, candidate)
	}
	if eval.Conclude(report, o.Thresholds); o.calibrate {
		if report.Calibrations, err = trials[0].Calibrate(ctx, o.dryRun); err != nil {
			report.Failures = append(report.Failures, classify(err).Error())
		}
	}
	return o.publish(report)
}

// prepareTrials finds what is wrong with either flow, or with the dataset, before a model is called.
func (o *evalOptions) prepareTrials(ctx context.Context, conn connection, dataset string) (trials []*eval.Trial, batches []*batch.Batch, err error) {
	first, err := o.trial(ctx, conn, &o.flowOptions, "", o.model)
	if err != nil {
		return nil, nil, err
	}
	if trials = append(trials, first); o.against != "" || o.againstModel != "" {
		other := &o.flowOptions
		if o.against != "" {
			other = &flowOptions{input: "{}"}
			if err := cmp.Or(other.load(o.against), other.places.StoreAttached(ctx, toolsv1.NewFilesServiceClient(conn))); err != nil {
				return nil, nil, err
			}
			other.request.Input, other.request.Connections, other.request.Labels = o.request.GetInput(), o.request.GetConnections(), o.request.GetLabels()
		}
		second, err := o.trial(ctx, conn, other, o.against, o.againstModel)
		if err != nil {
			return nil, nil, err
		}
		trials = append(trials, second)
	}
	var cases []eval.Case
	if o.labelled {
		cases, err = eval.Labelled(ctx, conn, first.Flow.GetName(), o.step)
	} else {
		cases, err = eval.ReadDataset(ctx, conn, dataset, o.step)
	}
	if err == nil {
		err = cmp.Or(eval.Ignore(cases, o.ignored), os.MkdirAll(o.Dir, 0o750))
	}
	for i := 0; i < len(trials) && err == nil; i++ {
		trials[i].Cases, batches = cases, append(batches, nil)
		if batches[i], err = trials[i].Prepare(ctx, o.Settings); err == nil && i > 0 && batches[0].Out == batches[i].Out {
			err = fmt.Errorf("%s and %s are the same flow on the same model", first.Name, trials[i].Name)
		} else if i == 0 || o.against == "" {
			err = o.places.Explain(err)
		}
	}
	return trials, batches, err
}

func (o *evalOptions) trial(ctx context.Context, conn connection, of *flowOptions, name, model string) (*eval.Trial, error) {
	flow, err := of.flow(ctx, conn)
	if err != nil {
		return nil, err
	}
	t := &eval.Trial{Services: conn, Name: cmp.Or(name, of.request.GetName(), flow.GetName()), Request: proto.CloneOf(&of.request), Flow: proto.CloneOf(flow)}
	var steps []string
	for _, step := range flowtree.Top(t.Flow).All() {
		if agent := step.GetAgent(); agent != nil {
			if steps = append(steps, step.GetName()); model != "" {
				agent.Model, agent.Provider = model, ""
			}
		}
	}
	if model != "" {
		t.Name, t.Request.Name, t.Request.Flow = t.Name+" on "+model, "", t.Flow
	}
	if o.step != "" && !slices.Contains(steps, o.step) {
		return nil, fmt.Errorf("--step: %s has no agent step %q%s", t.Name, o.step, problem.Hint(o.step, steps))
	}
	return t, nil
}

func (o *evalOptions) publish(report *agentv1.Evaluation) error {
	const mostItems = 5
	page := filepath.Join(o.Dir, "report.html")
	encoded, err := apijson.Marshal(report)
	if err == nil {
		err = cmp.Or(
			atomicfile.WriteBytes(filepath.Join(o.Dir, "report.json"), append(encoded, '\n')),
			atomicfile.Write(page, func(to io.Writer) error { return eval.WriteHTML(to, report) }))
	}
	if err := o.print(report, sections(eval.Sections(report, mostItems)), err); err != nil {
		return err
	}
	if fmt.Fprintln(os.Stderr, "the plots and every item are in", page); report.GetFailures() != nil {
		return errors.New(strings.Join(report.GetFailures(), "\n"))
	}
	return nil
}

func sections(all []eval.Section) string {
	var texts []string
	for _, section := range all {
		var rows []string
		for _, row := range section.Rows {
			cells := make([]string, len(row))
			for i, cell := range row {
				cells[i] = excerpt(cell)
			}
			rows = append(rows, strings.Join(cells, "\t"))
		}
		texts = append(texts, strings.TrimSpace(section.Title+"\n"+table(strings.Join(section.Columns, "\t"), rows)))
	}
	return strings.Join(texts, "\n\n")
}
