package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/progress"
)

// watch visits a run's events as they happen, until it ends or waits.
func watch(ctx context.Context, runs runsv1.RunsServiceClient, id string, visit func(*runsv1.Event)) error {
	stream, err := runs.WatchRun(ctx, &runsv1.WatchRunRequest{Id: id, UntilWaiting: true})
	for err == nil {
		var event *runsv1.Event
		if event, err = stream.Recv(); err == nil {
			visit(event)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// report prints a settled run, and turns its state into the exit status.
func (t *target) report(run *runsv1.Run, whole bool) error {
	where := fmt.Sprintf("--data %q", t.data)
	if t.server != "" {
		where = "--server " + t.server
	}
	for _, pending := range run.GetPending() {
		fmt.Fprintf(os.Stderr, "decide with: agentstep runs resume %s %s %s (answer --value JSON | retry | fail)\n", where, run.GetId(), pending.GetId())
	}
	if err := printRun(run, whole); err != nil {
		return err
	}
	return exitFor(run.GetState())
}

func exitFor(state runsv1.State) error {
	switch state {
	case runsv1.State_STATE_SUCCEEDED:
		return nil
	case runsv1.State_STATE_WAITING:
		return exit{status: exitWaiting}
	default:
		return exit{status: exitFailed}
	}
}

func printRun(run *runsv1.Run, whole bool) error {
	if whole {
		return printMessage(run)
	}
	// A flow's own output may leave its steps' warnings out.
	for step, output := range exactjson.Members(run.GetSteps()) {
		if gjson.Get(output, "agentId").Exists() {
			for _, warning := range gjson.Get(output, "warnings").Array() {
				fmt.Fprintf(os.Stderr, "warning: step %q: %s\n", step, progress.Printable(warning.Str))
			}
		}
	}
	if run.GetOutput() == "" {
		return nil
	}
	indented, err := jsontext.AppendFormat(nil, run.GetOutput(), jsontext.WithIndent("  "))
	if err == nil {
		_, err = fmt.Printf("%s\n", indented)
	}
	return err
}

func printMessage(message proto.Message) error {
	text, err := apijson.Marshal(message)
	if err == nil {
		_, err = fmt.Printf("%s\n", text)
	}
	return err
}
