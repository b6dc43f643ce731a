package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/progress"
	"github.com/agentstep/agentstep/internal/runstate"
)

// follower visits a run's events as they happen, each once.
type follower struct {
	runs  runsv1.RunsServiceClient
	id    string
	visit func(*runsv1.Event)
	seen  int32
}

func (f *follower) untilSettled(ctx context.Context) (*runsv1.Run, error) {
	stream, err := f.runs.WatchRun(ctx, &runsv1.WatchRunRequest{Id: f.id, UntilWaiting: true, AfterSequence: f.seen})
	for err == nil {
		var event *runsv1.Event
		if event, err = stream.Recv(); err == nil && event.GetHeartbeat() == nil {
			f.seen = event.GetSequence()
			f.visit(event)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return f.runs.GetRun(ctx, &runsv1.GetRunRequest{Id: f.id})
}

// report prints a settled run, and turns its state into the exit status.
func (t *target) report(run *runsv1.Run) error {
	where := fmt.Sprintf("--data %q", t.data)
	if t.server != "" {
		where = "--server " + t.server
	} else if t.database != "" {
		where = "--database URL"
	}
	for _, pending := range run.GetPending() {
		if pending.GetId() == runstate.DeadlineID {
			continue
		}
		decisions := strings.Replace(runstate.DecisionNames(pending.GetKind()), "answer", "answer --value JSON", 1)
		if fmt.Fprintf(os.Stderr, "decide with: agentstep runs resume %s %s %s (%s)\n", where, run.GetId(), pending.GetId(), decisions); pending.GetKind() == runsv1.Pending_KIND_TIMER && t.server == "" {
			fmt.Fprintln(os.Stderr, "or start 'agentstep serve' on this data folder, which keeps the time")
		}
	}
	if err := printRun(run, t.json); err != nil {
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
	if warn(runstate.Warnings(run)); run.GetOutput() == "" {
		return nil
	}
	_, err := fmt.Println(indented(run.GetOutput()))
	return err
}

func warn(warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(os.Stderr, "warning:", progress.Printable(warning))
	}
}

// indented lays out clean JSON.
func indented(value string) string {
	text, _ := jsontext.AppendFormat(nil, value, jsontext.WithIndent("  "))
	return string(text)
}

// table aligns rows whose columns are separated by tabs.
func table(heading string, rows []string) string {
	var out strings.Builder
	aligned := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(aligned, strings.Join(append([]string{heading}, rows...), "\n"))
	_ = aligned.Flush() // a Builder does not fail
	return strings.TrimRight(out.String(), " \n")
}

// print prints a call's answer, as JSON or as text, unless the call failed.
func (t *target) print(answer proto.Message, text string, err error) error {
	switch {
	case err != nil:
		return err
	case t.json:
		return printMessage(answer)
	default:
		return printText(text)
	}
}

func printText(text string) error {
	_, err := fmt.Println(progress.Printable(text))
	return err
}

func printMessage(message proto.Message) error {
	text, err := apijson.Marshal(message)
	if err == nil {
		_, err = fmt.Printf("%s\n", text)
	}
	return err
}

func localTime(at *timestamppb.Timestamp) string { return at.AsTime().Local().Format(time.DateTime) }

// excerpt fits a text in a column of a table.
func excerpt(text string) string { return problem.Shorten(strings.Join(strings.Fields(text), " "), 70) }
