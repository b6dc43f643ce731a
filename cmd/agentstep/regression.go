package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/progress"
)

func testCommand() *cobra.Command {
	var o replayOptions
	command := &cobra.Command{
		Use:   "test FILE...",
		Short: "Replay exported runs offline, as regression tests",
		Long: `Replay files from 'agentstep runs export', with no network, credentials or data folder.
Exit status: 0 all match, 1 one diverged, 2 a file or a flow is invalid.`,
		Example: "  agentstep test --latest tests/*.json",
		Args:    cobra.MinimumNArgs(1),
		RunE:    func(command *cobra.Command, paths []string) error { return o.test(command.Context(), paths) },
	}
	o.flags(command)
	return command
}

func (o *replayOptions) test(ctx context.Context, paths []string) error {
	if err := o.chooseFlow(); err != nil {
		return err
	}
	var config *files.Bundle
	if path := o.configPath(); path != "" && o.request.GetChanged() != nil {
		var err error
		if config, err = files.LoadConfigOffline(path, os.Getenv); err != nil {
			return invalid(err)
		}
	} else if o.request.GetChanged() != nil && o.request.GetFlow() == nil {
		return invalid(errors.New("there is no agentstep.yaml here to take the flow from; give --config"))
	}
	return o.withScratch(ctx, func(conn connection) error {
		if _, err := apply(ctx, conn, config, warn); err != nil {
			return err
		}
		passed, worst := 0, 0
		for _, path := range paths {
			status, err := o.testOne(ctx, conn, path)
			if err := errors.Join(err, ctx.Err()); err != nil {
				return err
			}
			if worst = max(worst, status); status == 0 {
				passed++
			}
		}
		if fmt.Fprintf(os.Stderr, "%d of %d passed\n", passed, len(paths)); worst > 0 {
			return exit{status: worst}
		}
		return nil
	})
}

// testOne prints what became of a file, and returns its exit status.
func (o *replayOptions) testOne(ctx context.Context, conn connection, path string) (status int, err error) {
	line, text := new(exactjson.Object).AddText("file", path), "ok   "+path
	result, err := o.replay(ctx, conn, path, true)
	if err != nil {
		cause := classify(err)
		line.Add("matches", "false").AddText("error", cause.Error())
		status, text = cause.status, "FAIL "+path+": "+strings.TrimPrefix(cause.Error(), path+": ")
	} else {
		members, err := apijson.Marshal(result)
		if err != nil {
			return 0, err
		}
		if line.AddAll(string(members)); !result.GetMatches() {
			status, text = exitFailed, "FAIL "+path+": "+progress.DescribeReplay(result)
		}
	}
	if o.json {
		_, err = fmt.Println(line.String())
		return status, err
	}
	return status, printText(text)
}
