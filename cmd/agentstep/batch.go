package main

import (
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
	case o.batch.Concurrency < 1 || o.batch.Concurrency > 1000:
		err = errors.New("--concurrency is 1 to 1,000")
	case err == nil && os.SameFile(info, out):
		err = errors.New("--out is the file of inputs")
	}
	if err != nil {
		return invalid(err)
	}
	return o.prepared(ctx, flow, func(conn connection) (err error) {
		b := &o.batch
		if !info.IsDir() {
			b.Items, err = batch.Lines(source)
		} else if err = o.chooseSlot(ctx, conn, source); err == nil {
			b.Items, err = batch.Folder(source, b.Out, b.Slot)
		}
		if err == nil && len(b.Items) == 0 {
			err = fmt.Errorf("%s has nothing to run", source)
		}
		if err != nil {
			return asInvalid(err)
		}
		b.Services, b.Request = conn, &o.request
		return o.execute(ctx)
	})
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

func (o *batchOptions) execute(ctx context.Context) error {
	b, counts, kept, usd := &o.batch, map[runsv1.State]int{}, 0, 0.0
	bar := progress.NewBar(os.Stderr, len(b.Items))
	failed := func() int { return counts[runsv1.State_STATE_FAILED] + counts[runsv1.State_STATE_CANCELLED] }
	b.Report = func(result batch.Result) {
		if counts[result.State]++; result.Kept {
			kept++
			bar.Skip()
			return
		}
		usd += result.USD
		line := strings.TrimSpace(fmt.Sprintf("%s: %s  %s", result.Item, apijson.ShortName(result.State), result.Problem))
		bar.Step(line, result.Problem != "", fmt.Sprintf("%d failed  $%.4f", failed(), usd))
	}
	stop := context.AfterFunc(ctx, func() {
		fmt.Fprintln(os.Stderr, "\nstopping once the runs under way have ended; interrupt again to stop now")
	})
	err := b.Run(ctx)
	stop()
	if bar.Close(); errors.As(err, new(batch.UnusableError)) {
		return invalid(err)
	} else if err != nil {
		return o.places.Explain(err)
	}
	succeeded, waiting := counts[runsv1.State_STATE_SUCCEEDED], counts[runsv1.State_STATE_WAITING]
	left := len(b.Items) - succeeded - waiting - failed()
	fmt.Fprintf(os.Stderr, "%d succeeded, %d failed, %d waiting, %d left; results are in %s\n", succeeded, failed(), waiting, left, b.Out)
	if kept > 0 {
		fmt.Fprintf(os.Stderr, "%d of these are from before; remove %s and %[2]s.progress to start over\n", kept, b.Out)
	}
	switch {
	case failed() > 0:
		return exit{exitFailed, errors.New("to run the failed items again, add --retry-failed")}
	case left > 0:
		return exit{exitFailed, errors.New("repeat the command to go on")}
	case waiting > 0:
		return exit{exitWaiting, errors.New("decide the waiting runs with 'agentstep runs resume', then repeat the command")}
	default:
		return nil
	}
}
