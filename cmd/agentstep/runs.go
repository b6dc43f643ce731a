package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/progress"
	"github.com/agentstep/agentstep/internal/runstate"
)

type runsOptions struct {
	target
	full         bool
	state, value string
	listing      runsv1.ListRunsRequest
	decision     agentv1.ResumeRunRequest

	agent agentv1.AgentServiceClient
	runs  runsv1.RunsServiceClient
}

func runsCommand() *cobra.Command {
	var o runsOptions
	group := o.group("runs", "List, show, watch, resume, cancel, export and delete runs")
	add := func(use, short string, args int, services []string, action func(context.Context, []string) error) *cobra.Command {
		command := &cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(args), RunE: o.connected(services, action)}
		group.AddCommand(command)
		return command
	}
	onlyRuns := []string{host.Runs}

	list := add("list", "List runs, newest first", 0, onlyRuns, o.list).Flags()
	list.StringVar(&o.listing.Flow, "flow", "", "only runs of the flow with this `name`")
	list.StringVar(&o.listing.Parent, "parent", "", "only the children of the run with this `id`")
	list.StringToStringVar(&o.listing.Labels, "label", nil, "only runs with this label, as `KEY=VALUE`")
	list.Var(moment{&o.listing.StartTime}, "since", "only runs created since this `time`: a date, RFC 3339, or an age such as 3d")
	list.Var(moment{&o.listing.EndTime}, "until", "only runs created before this `time`")
	list.StringVar(&o.state, "state", "", "only runs in this `state`, such as failed")
	list.Int32Var(&o.listing.PageSize, "limit", 20, "the most runs to list, up to 1,000")
	add("show RUN", "Show every round of a run, and its output", 1, onlyRuns, o.show).
		Flags().BoolVar(&o.full, "full", false, "show prompts, replies and results whole")
	add("watch RUN", "Follow a run until it ends or waits; with --json, one event a line", 1, onlyRuns, o.watch)
	o.exportCommand(group)
	add("cancel RUN", "End a run", 1, onlyRuns, o.cancel)
	add("delete RUN", "Remove a run that has ended, with its children and its files", 1, host.All, func(ctx context.Context, args []string) error {
		deleted, err := o.agent.DeleteRun(ctx, &agentv1.DeleteRunRequest{Id: args[0]})
		return o.print(deleted, "deleted run "+args[0], err)
	})
	resume := add("resume RUN PENDING approve|reject|answer|retry|fail", "Give a waiting run a decision", 3, host.All, o.resume)
	o.addressFlag(resume)
	resume.Flags().StringVar(&o.config, "config", "", "the config `file` that has the commands of MCP servers (default: agentstep.yaml, if there is one)")
	resume.Flags().StringVar(&o.value, "value", "", "a reply, a call's result, or edited arguments, as `JSON` or @FILE")
	resume.Flags().StringVar(&o.decision.Comment, "comment", "", "keep this `text` with the decision")
	byFlag(resume, &o.decision.By)
	return group
}

func (o *runsOptions) connected(services []string, action func(context.Context, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		if !o.has(host.Runs) {
			return invalid(fmt.Errorf("no runs are stored in %s; give --data or --server", o.data))
		}
		return o.with(command.Context(), services, func(conn connection) error {
			o.agent, o.runs = agentv1.NewAgentServiceClient(conn), runsv1.NewRunsServiceClient(conn)
			return action(command.Context(), args)
		})
	}
}

func (o *runsOptions) list(ctx context.Context, _ []string) error {
	state, err := apijson.ParseEnum(o.listing.GetState().Descriptor(), cmp.Or(o.state, "unspecified"))
	if err != nil {
		return invalid(fmt.Errorf("--state: %w", err))
	}
	o.listing.State = runsv1.State(state)
	page, err := o.runs.ListRuns(ctx, &o.listing)
	var rows []string
	for _, run := range page.GetRuns() {
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%d\t%s\t%s", run.GetId(), localTime(run.GetCreateTime()),
			cmp.Or(run.GetFlow(), "-"), apijson.ShortName(run.GetState()), run.GetUsage().GetTotalTokens(), progress.Cost(run.GetCost()), run.GetError().GetReason()))
	}
	err = o.print(page, table("RUN\tSTARTED\tFLOW\tSTATE\tTOKENS\tCOST\tREASON", rows), err)
	if page.GetNextPageToken() != "" && !o.json {
		fmt.Fprintln(os.Stderr, "there are older runs; raise --limit, or give --until")
	}
	return err
}

func (o *runsOptions) show(ctx context.Context, args []string) error {
	run, err := o.runs.GetRun(ctx, &runsv1.GetRunRequest{Id: args[0]})
	if err == nil && !o.json {
		err = runstate.Replay(ctx, o.runs, args[0], progress.NewPrinter(os.Stdout, args[0], o.full).Print)
	}
	if err != nil {
		return err
	}
	return printRun(run, o.json)
}

func (o *runsOptions) watch(ctx context.Context, args []string) error {
	var printErr error
	visit := progress.NewPrinter(os.Stdout, args[0], false).Print
	if o.json {
		visit = func(event *runsv1.Event) { printErr = cmp.Or(printErr, printMessage(event)) }
	}
	run, err := o.runs.GetRun(ctx, &runsv1.GetRunRequest{Id: args[0]})
	if err == nil && o.server+o.database == "" { // this process holds the data folder, so nothing else can add to it
		err = runstate.Replay(ctx, o.runs, args[0], visit)
	} else if err == nil {
		run, err = (&follower{runs: o.runs, id: args[0], visit: visit}).untilSettled(ctx)
	}
	if err != nil || printErr != nil {
		return cmp.Or(err, printErr)
	}
	if !runstate.Settled(run.GetState()) {
		return errors.New("the run was cut short; it goes on when 'agentstep serve' starts on this data folder")
	}
	return exitFor(run.GetState())
}

func (o *runsOptions) cancel(ctx context.Context, args []string) error {
	run, err := o.runs.CancelRun(ctx, &runsv1.CancelRunRequest{Id: args[0]})
	if err != nil {
		return err
	}
	if o.json {
		return printMessage(run)
	}
	if run.GetState() != runsv1.State_STATE_CANCELLED {
		return fmt.Errorf("not cancelled: the run had already %s", apijson.ShortName(run.GetState()))
	}
	_, err = fmt.Println(run.GetId(), "cancelled")
	return err
}

func (o *runsOptions) resume(ctx context.Context, args []string) error {
	request := &o.decision
	request.Id, request.PendingId = args[0], args[1]
	decision, err := apijson.ParseEnum(request.GetDecision().Descriptor(), args[2])
	if err != nil {
		return invalid(err)
	}
	if request.Decision = runsv1.Decision(decision); o.value != "" {
		value, err := readJSON("--value", o.value)
		if err != nil {
			return invalid(err)
		}
		request.Value = value.JSON
	}
	run, err := o.agent.ResumeRun(ctx, request)
	if err == nil {
		err = runstate.Replay(ctx, o.runs, args[0], progress.NewPrinter(os.Stderr, args[0], false).Print)
	}
	// A key may allow the decision and not the events.
	if err != nil && (run == nil || status.Code(err) != codes.PermissionDenied) {
		return err
	}
	return o.report(run)
}
