package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/atomicfile"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/progress"
)

// replayOptions is what replay and test share.
type replayOptions struct {
	target
	flow    string
	latest  bool
	request agentv1.ReplayRunRequest
	places  files.Places
}

func (o *replayOptions) flags(command *cobra.Command) {
	o.configFlag(command)
	o.jsonFlag(command)
	command.Flags().StringVar(&o.flow, "flow", "", "use this `flow` in place of the pinned one: a file, a name or name@version")
	command.Flags().BoolVar(&o.latest, "latest", false, "use the latest version of the run's flow in place of the pinned one")
}

func (o *replayOptions) chooseFlow() error {
	switch {
	case o.latest && o.flow != "":
		return invalid(errors.New("give --flow or --latest, not both"))
	case o.latest:
		o.request.Changed = &agentv1.ReplayRunRequest_Latest{Latest: true}
	case o.flow == "" && o.config != "" && !o.request.GetLive():
		return invalid(errors.New("the pinned flow needs no --config; add --latest or --flow to use the config's"))
	case o.flow == "":
	case isFile(o.flow):
		flow, document, err := files.LoadFlow(o.flow)
		o.request.Changed, o.places = &agentv1.ReplayRunRequest_Flow{Flow: flow}, files.Places{{At: "flow", Document: document}}
		return invalid(err)
	default:
		o.request.Changed = &agentv1.ReplayRunRequest_FlowName{FlowName: o.flow}
	}
	return nil
}

// replay takes a run's id, or the path of a recording.
func (o *replayOptions) replay(ctx context.Context, conn connection, source string, isPath bool) (*agentv1.Replay, error) {
	request, places := proto.CloneOf(&o.request), o.places
	if isPath {
		recording, document, err := files.LoadRecording(source)
		if err != nil {
			return nil, invalid(err)
		}
		request.Recording, places = recording, append(slices.Clone(places), files.Place{At: "recording", Document: document})
	} else {
		request.Id = source
	}
	if err := places.StoreAttached(ctx, toolsv1.NewFilesServiceClient(conn)); err != nil {
		return nil, err
	}
	result, err := agentv1.NewReplayServiceClient(conn).ReplayRun(ctx, request)
	return result, places.Explain(err)
}

func replayCommand() *cobra.Command {
	var o replayOptions
	command := &cobra.Command{
		Use:   "replay RUN|FILE",
		Short: "Run a past run again on what it recorded, and show what differs",
		Long: `Run a stored or an exported run again. Tool results and decisions are the recorded ones, and
so are the model's replies unless --live is given. No tool is called, and no run is stored.
Exit status: 0 it matches, 1 it diverged, 2 invalid flow or recording.`,
		Example: "  agentstep replay RUN --flow flows/bill.yaml --live",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if err := o.chooseFlow(); err != nil {
				return err
			}
			use := func(conn connection) error {
				result, err := o.replay(command.Context(), conn, args[0], isFile(args[0]))
				if err := o.print(result, progress.DescribeReplay(result), err); err != nil || result.GetMatches() {
					return err
				}
				return exit{status: exitFailed}
			}
			if o.request.GetChanged() == nil && !o.request.GetLive() {
				return o.with(command.Context(), host.All, use)
			}
			return o.withConfig(command.Context(), use)
		},
	}
	o.flags(command)
	o.dataFlag(command)
	o.serverFlag(command)
	command.Flags().BoolVar(&o.request.Live, "live", false, "ask the models again")
	return command
}

func (t *target) exportCommand(group *cobra.Command) {
	var out string
	command := t.subcommand(group, "export RUN", "Write a run to a file for 'agentstep test'", cobra.ExactArgs(1), host.All, func(ctx context.Context, conn connection, args []string) error {
		return export(ctx, agentv1.NewReplayServiceClient(conn), args[0], out)
	})
	command.Flags().StringVar(&out, "out", "", "the `file` to write (default: standard output)")
}

func export(ctx context.Context, replays agentv1.ReplayServiceClient, id, out string) error {
	recording, err := replays.ExportRun(ctx, &agentv1.ExportRunRequest{Id: id})
	if err != nil {
		return err
	}
	compact, err := apijson.MarshalSparse(recording)
	if err != nil {
		return err
	}
	text := indented(compact) + "\n"
	if len(text) > limits.Value {
		return fmt.Errorf("the recording is larger than the limit of %d MiB for a file; 'agentstep replay %s' still works", limits.Value>>20, id)
	}
	result, err := replays.ReplayRun(ctx, &agentv1.ReplayRunRequest{Recording: recording})
	if err != nil {
		return err
	} else if !result.GetMatches() {
		warn([]string{"this run will fail as a test, since even its own flow " + progress.DescribeReplay(result)})
	}
	if out != "" {
		return atomicfile.WriteBytes(out, []byte(text))
	}
	_, err = os.Stdout.WriteString(text)
	return err
}
