package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/progress"
)

type runOptions struct {
	flowOptions
	files []string
	by    string
	chat  bool
}

func runCommand() *cobra.Command {
	var o runOptions
	command := &cobra.Command{
		Use:   "run FLOW",
		Short: "Run a flow and print its output",
		Long: `Run a flow, given as a file, a name or name@version, and print its output.
Rounds, tool calls, tokens and cost appear on standard error as they happen.
Exit status: 0 succeeded, 1 failed, 2 invalid definition or input, 3 waiting.`,
		Example: `  agentstep run flows/bill.yaml --file bill=scans/1042.pdf
  agentstep run check-bill --input @bill.json --server 127.0.0.1:9090`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			return o.prepared(command.Context(), args[0], func(conn connection) error { return o.run(command.Context(), conn) })
		},
	}
	o.flags(command, "the input")
	o.jsonFlag(command)
	byFlag(command, &o.by)
	flags := command.Flags()
	flags.StringArrayVar(&o.files, "file", nil, "store a file and put its id at input.NAME, as `NAME=PATH`")
	flags.StringVar(&o.request.RequestId, "request-id", "", "make the command safe to repeat: the same `id` gives the same run")
	return command
}

func (o *runOptions) run(ctx context.Context, conn connection) error {
	if err := o.storeFiles(ctx, conn); err != nil {
		return err
	}
	if o.token != "" { // a key that may start a run but not follow it must be refused first
		if _, err := runsv1.NewRunsServiceClient(conn).ListRuns(ctx, &runsv1.ListRunsRequest{PageSize: 1}); err != nil {
			return err
		}
	}
	// An interrupt must not land between starting the run and knowing which to cancel.
	run, err := agentv1.NewAgentServiceClient(conn).StartFlow(context.WithoutCancel(ctx), &o.request)
	if err != nil {
		return o.places.Explain(err)
	}
	f := follower{runs: runsv1.NewRunsServiceClient(conn), id: run.GetId(), visit: progress.NewPrinter(os.Stderr, run.GetId(), false).Print}
	if o.chat {
		f.visit = printSaid
	}
	follow := func() (*runsv1.Run, error) { return f.untilSettled(ctx) }
	if run, err = follow(); err == nil && run.GetPending() != nil && (o.chat || progress.IsTerminal(os.Stdin) && progress.IsTerminal(os.Stderr)) {
		run, err = newPerson(o.by).attend(ctx, conn, run, follow)
	}
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if run, err = f.runs.CancelRun(ctx, &runsv1.CancelRunRequest{Id: f.id}); err == nil {
			fmt.Fprintln(os.Stderr, "interrupted")
		}
	}
	if err != nil {
		return err
	}
	return o.report(run)
}

func (o *runOptions) storeFiles(ctx context.Context, conn connection) error {
	o.request.Files = map[string]string{}
	for _, flag := range o.files {
		key, path, named := strings.Cut(flag, "=")
		if !named {
			keys, _, err := o.openKeys(ctx, conn)
			if err != nil || len(keys) != 1 {
				return cmp.Or(err, invalid(fmt.Errorf("write --file NAME=%s, where input.NAME is what the flow's documents read", flag)))
			}
			key, path = keys[0], flag
		}
		if o.request.Files[key] != "" {
			return invalid(fmt.Errorf("--file gives input.%s twice", key))
		}
		file, err := storeFile(ctx, conn, path)
		if err != nil {
			return err
		}
		o.request.Files[key] = file.GetId()
	}
	return nil
}
