package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/eval"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/runstate"
)

// labelsCommand is a command that works on a data folder or a server.
func (t *target) labelsCommand(use, short string, action func(context.Context, agentv1.LabelsServiceClient, string) error) *cobra.Command {
	command := t.group(use, short)
	command.Args, command.RunE = cobra.ExactArgs(1), func(command *cobra.Command, args []string) error {
		return t.with(command.Context(), host.All, func(conn connection) error {
			return action(command.Context(), agentv1.NewLabelsServiceClient(conn), args[0])
		})
	}
	return command
}

func labelCommand() *cobra.Command {
	var t target
	var request agentv1.LabelRunRequest
	var value string
	var confirm bool
	command := t.labelsCommand("label RUN --confirm|--value JSON", "Confirm or correct an answer of a run that has ended", func(ctx context.Context, labels agentv1.LabelsServiceClient, id string) error {
		if request.Id = id; confirm == (value != "") {
			return invalid(errors.New("give --confirm, or the right answer as --value"))
		} else if !confirm {
			document, err := readJSON("--value", value)
			if err != nil {
				return invalid(err)
			}
			request.Value = document.JSON
		}
		run, err := labels.LabelRun(ctx, &request)
		return t.print(run, id+" "+run.GetLabels()[runstate.ReviewLabel], err)
	})
	flags := command.Flags()
	flags.BoolVar(&confirm, "confirm", false, "the answer is right")
	flags.StringVar(&value, "value", "", "the right answer, or only the fields that were wrong, as `JSON` or @FILE")
	flags.StringVar(&request.Step, "step", "", "the agent step's `name` (default: the only one, or else the run's output)")
	flags.Int32SliceVar(&request.Iterations, "item", nil, "for a step in a loop, the item's `index`, from 0")
	flags.StringVar(&request.Comment, "comment", "", "keep this `text` with the label")
	byFlag(command, &request.By)
	return command
}

func calibrateCommand() *cobra.Command {
	var t target
	var request agentv1.CalibrateRequest
	command := t.labelsCommand("calibrate FLOW", "Fit a flow's confidence on its labelled runs, and bound the error of each gate", func(ctx context.Context, labels agentv1.LabelsServiceClient, flow string) error {
		if request.Flow = flow; isFile(flow) {
			loaded, _, err := files.LoadFlow(flow)
			if err != nil {
				return invalid(err)
			}
			request.Flow = loaded.GetName()
		}
		response, err := labels.Calibrate(ctx, &request)
		if err := t.print(response, sections(eval.Calibrations(response.GetCalibrations())), err); err != nil {
			return err
		} else if !slices.ContainsFunc(response.GetCalibrations(), func(c *agentv1.Calibration) bool { return c.GetRefusal() == "" }) {
			return exit{status: exitFailed}
		}
		return nil
	})
	command.Flags().BoolVar(&request.ValidateOnly, "dry-run", false, "store nothing")
	return command
}
