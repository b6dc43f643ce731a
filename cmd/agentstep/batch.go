package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/batch"
	"github.com/agentstep/agentstep/internal/progress"
)

type batchOptions struct {
	flowOptions
	batch batch.Batch
}

func batchCommand() *cobra.Command {
	var o batchOptions
	command := &cobra.Command{
		Use:   "batch FLOW FOLDER|FILE.jsonl --out FILE.jsonl|FILE.csv",
		Short: "Run a flow for each file of a folder, or each line of a file",
		Long: `Run a flow for each file of a folder, or each line of a JSON Lines file.
Repeat the command to go on where it stopped: progress is kept beside the output, in FILE.progress.
Exit status: 0 all succeeded, 1 some failed or are left, 2 invalid definition or usage, 3 some are waiting.`,
		Example: "  agentstep batch flows/bill.yaml invoices/ --out bills.csv",
		Args:    cobra.ExactArgs(2),
		RunE:    func(command *cobra.Command, args []string) error { return o.run(command.Context(), args[0], args[1]) },
	}
	o.flags(command, "what every item's input has too")
	flags := command.Flags()
	flags.StringVar(&o.batch.Out, "out", "", "the `file` for the results, .jsonl or .csv")
	flags.StringVar(&o.batch.Slot.Key, "as", "", "the `key` of the input that each file goes to (default: the one that the flow reads)")
	flags.IntVar(&o.batch.Concurrency, "concurrency", 4, "how many runs go at once")
	flags.BoolVar(&o.batch.RetryFailed, "retry-failed", false, "run the items that failed again, from their first step")
	return command
}

func (o *batchOptions) run(ctx context.Context, flow, source string) error {
	info, err := os.Stat(source)
	switch out, _ := os.Stat(o.batch.Out); {
	case !slices.Contains([]string{".csv", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(o.batch.Out))):
		err = errors.New("--out must name a .jsonl or a .csv file")
	case err == nil && os.SameFile(info, out):
		err = errors.New("--out is the file of inputs")
	}
	if err := cmp.Or(checkConcurrency(o.batch.Concurrency), err); err != nil {
		return invalid(err)
	}
	return o.prepared(ctx, flow, func(conn connection) (err error) {
		b, count := &o.batch, 0
		b.Services, b.Request, b.Source = conn, &o.request, source
		if b.Flow, err = o.flow(ctx, conn); err == nil && info.IsDir() {
			err = o.chooseSlot(ctx, conn, source)
		}
		if err == nil {
			count, err = b.Prepare(ctx)
		}
		if err != nil {
			return asInvalid(err)
		}
		return o.execute(ctx, count)
	})
}

func checkConcurrency(runs int) error {
	if runs < 1 || runs > 1000 {
		return errors.New("--concurrency is 1 to 1,000")
	}
	return nil
}

// chooseSlot sends files where the flow reads one. Else JSON files are whole inputs, and
// other files are text for the one key that the flow reads.
func (o *batchOptions) chooseSlot(ctx context.Context, conn connection, dir string) error {
	asFiles, all, err := o.openKeys(ctx, conn)
	slot := &o.batch.Slot
	inputs, _ := fs.Glob(os.DirFS(dir), "*.json")
	switch {
	case err != nil || slot.Key != "":
	case len(asFiles) == 1:
		slot.Key = asFiles[0]
	case len(asFiles) > 1:
		err = fmt.Errorf("the flow reads files at %s; say with --as where those of %s go", strings.Join(asFiles, " and "), dir)
	case len(inputs) == 0 && len(all) == 1:
		slot.Key = all[0]
	}
	slot.AsFile = slices.Contains(asFiles, slot.Key)
	return err
}

// tally is how the items of a batch have gone.
type tally struct {
	succeeded, failed, waiting, warned, kept, stale int
	usd                                             float64
}

func (t *tally) add(result batch.Result) {
	count := func(counter *int, applies bool) {
		if applies {
			*counter++
		}
	}
	count(&t.succeeded, result.State == runsv1.State_STATE_SUCCEEDED)
	count(&t.failed, result.State == runsv1.State_STATE_FAILED || result.State == runsv1.State_STATE_CANCELLED)
	count(&t.waiting, result.State == runsv1.State_STATE_WAITING)
	count(&t.warned, result.Warned)
	count(&t.stale, result.Stale)
	if count(&t.kept, result.Kept); !result.Kept {
		t.usd += result.USD
	}
}

func (t *tally) show(bar *progress.Bar, result batch.Result) {
	if t.add(result); result.Kept {
		bar.Skip()
		return
	}
	line := strings.TrimSpace(fmt.Sprintf("%s: %s  %s", result.Item, apijson.ShortName(result.State), result.Problem))
	bar.Step(line, result.Problem != "", fmt.Sprintf("%d failed  $%.4f", t.failed, t.usd))
}

func (o *batchOptions) execute(ctx context.Context, count int) error {
	var t tally
	bar, out := progress.NewBar(os.Stderr, count), o.batch.Out
	stop := context.AfterFunc(ctx, func() {
		fmt.Fprintln(os.Stderr, "\nstopping once the runs under way have ended; interrupt again to stop now")
	})
	gone, err := o.batch.Run(ctx, func(result batch.Result) { t.show(bar, result) })
	stop()
	if bar.Close(); err != nil {
		return o.places.Explain(err)
	}
	left := count - t.succeeded - t.waiting - t.failed
	fmt.Fprintf(os.Stderr, "%d succeeded, %d failed, %d waiting, %d left; results are in %s\n", t.succeeded, t.failed, t.waiting, left, out)
	note := func(n int, text string) {
		if n > 0 {
			fmt.Fprintln(os.Stderr, n, text)
		}
	}
	note(t.warned, "of these have warnings")
	note(t.kept, fmt.Sprintf("of these are from before; remove %s and %[1]s.progress to start over", out))
	note(t.stale, "of those ran on an earlier form of the flow")
	note(gone, "more, of items that have changed or are gone, are in "+batch.EarlierFile(out))
	switch {
	case t.failed > 0:
		return exit{exitFailed, errors.New("to run the failed items again, writes included, add --retry-failed")}
	case left > 0:
		return exit{exitFailed, errors.New("repeat the command to go on")}
	case t.waiting > 0:
		return exit{exitWaiting, errors.New("decide the waiting runs with 'agentstep runs resume', then repeat the command")}
	default:
		return nil
	}
}
