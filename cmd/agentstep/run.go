package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/progress"
)

type runOptions struct {
	target
	input   string
	json    bool
	request agentv1.RunFlowRequest
}

func runCommand() *cobra.Command {
	var o runOptions
	command := &cobra.Command{
		Use:   "run FLOW",
		Short: "Run a flow and print its output",
		Long: `Run a flow, given as a file or by its name, and print its output.
Rounds, tool calls, tokens and cost appear on standard error as they happen.

Exit status: 0 succeeded, 1 failed, 2 invalid definition or input, 3 waiting.`,
		Example: `  agentstep run flows/bill.yaml --input '{"text": "Invoice 1042 ..."}'
  agentstep run check-bill --input @bill.json --server 127.0.0.1:9090`,
		Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return o.run(command.Context(), args[0]) },
	}
	o.configFlag(command)
	o.dataFlag(command)
	o.serverFlag(command)
	flags := command.Flags()
	flags.StringVar(&o.input, "input", "{}", "the input, as `JSON`, @FILE, or @- for standard input")
	flags.BoolVar(&o.json, "json", false, "print the whole Run, as REST gives it")
	flags.StringVar(&o.request.RequestId, "request-id", "", "make the command safe to repeat: the same `id` gives the same run")
	flags.StringToStringVar(&o.request.Connections, "connection", nil, "use an account, as `SERVICE=NAME`")
	flags.StringToStringVar(&o.request.Labels, "label", nil, "label the run, as `KEY=VALUE`")
	return command
}

func (o *runOptions) run(ctx context.Context, flow string) (err error) {
	places, err := o.load(flow)
	if err != nil {
		return invalid(err)
	}
	config, err := o.loadConfig()
	if err != nil {
		return err
	}
	conn, err := o.connect(ctx, host.All...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	if config == nil && o.server == "" {
		fmt.Fprintf(os.Stderr, "no agentstep.yaml here and no --config; using what is stored in %s\n", o.data)
	}
	if err := apply(ctx, conn, config); err != nil {
		return err
	}
	// An interrupt must not land between starting the run and knowing which to cancel.
	run, err := agentv1.NewAgentServiceClient(conn).StartFlow(context.WithoutCancel(ctx), &o.request)
	if err != nil {
		return places.Explain(err)
	}
	runs, id := runsv1.NewRunsServiceClient(conn), run.GetId()
	err = watch(ctx, runs, id, progress.NewPrinter(os.Stderr, id, false).Print)
	if ctx.Err() != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		if run, err = runs.CancelRun(ctx, &runsv1.CancelRunRequest{Id: id}); err == nil {
			fmt.Fprintln(os.Stderr, "interrupted")
		}
	} else if err == nil {
		run, err = runs.GetRun(ctx, &runsv1.GetRunRequest{Id: id})
	}
	if err != nil {
		return err
	}
	return o.report(run, o.json)
}

// load fills in the request's flow and input.
func (o *runOptions) load(flow string) (files.Places, error) {
	input, err := readJSON("--input", o.input)
	if err != nil {
		return nil, err
	}
	var places files.Places
	if o.request.Input = input.JSON; strings.HasPrefix(o.input, "@") {
		places = append(places, files.Place{At: "input", Document: input})
	}
	if !isFile(flow) {
		o.request.Name = flow
		return places, nil
	}
	var document *files.Document
	o.request.Flow, document, err = files.LoadFlow(flow)
	return append(places, files.Place{At: "flow", Document: document}), err
}

func isFile(flow string) bool {
	if info, err := os.Stat(flow); err == nil && !info.IsDir() {
		return true
	}
	return strings.ContainsAny(flow, `/\`) || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(flow)))
}

// readJSON reads a flag that is JSON, @FILE or @-.
func readJSON(flag, value string) (document *files.Document, err error) {
	switch path, isPath := strings.CutPrefix(value, "@"); {
	case !isPath:
		if document, err = files.Parse(flag, strings.NewReader(value), files.JSON); err != nil {
			err = fmt.Errorf("%w; to read a file, write @FILE", err)
		}
	case path == "-":
		document, err = files.Parse("standard input", os.Stdin, files.JSON)
	default:
		document, err = files.Read(path, files.JSON)
	}
	if err == nil && document.JSON == "" {
		err = fmt.Errorf("%s is empty", document.Name)
	}
	return document, err
}
