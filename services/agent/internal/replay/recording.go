// Package replay stands in for the world while the engine takes a past run again, and notes
// where the engine departs from it. It gives only what was recorded: a replay that needs
// anything else is stopped, and never matches.
package replay

import (
	"context"
	"maps"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Recording is a run that has ended or waits, with all that it used.
type Recording struct {
	Plan *agentv1.Plan
	// ids has the run's own first.
	ids      []string
	journals map[string][]*runsv1.Event
	files    map[string]*agentv1.RecordedFile
}

func newRecording() *Recording {
	return &Recording{Plan: &agentv1.Plan{}, journals: map[string][]*runsv1.Event{}, files: map[string]*agentv1.RecordedFile{}}
}

// Started returns what the run's caller asked for.
func (r *Recording) Started() *runsv1.RunStarted { return r.journals[r.ids[0]][0].GetRunStarted() }

// Store is where runs are kept.
type Store struct {
	Runs    runsv1.RunsServiceClient
	Journal runsv1.JournalServiceClient
	Files   toolsv1.FilesServiceClient
}

// Read gathers a stored run.
func (s Store) Read(ctx context.Context, id string) (*Recording, error) {
	r := newRecording()
	if err := s.readRun(ctx, r, id); err != nil {
		return nil, err
	}
	if state := outcome(r.journals[id]).GetState(); !isReplayable(state) {
		return nil, problem.Status(codes.FailedPrecondition, "NOT_REPLAYABLE", "run %s is %s; only one that has succeeded, has failed or waits can be replayed", id, apijson.ShortName(state))
	}
	stored, err := s.Journal.GetPlan(ctx, &runsv1.GetPlanRequest{RunId: id})
	if err != nil {
		return nil, err
	}
	return r, proto.Unmarshal(stored.GetPlan(), r.Plan)
}

func isReplayable(state runsv1.State) bool {
	return runstate.Settled(state) && state != runsv1.State_STATE_CANCELLED
}

func (s Store) readRun(ctx context.Context, r *Recording, id string) error {
	var events []*runsv1.Event
	if err := runstate.Replay(ctx, s.Runs, id, func(event *runsv1.Event) { events = append(events, event) }); err != nil {
		return err
	}
	r.ids, r.journals[id] = append(r.ids, id), events
	searchesPDFs := map[string]bool{}
	for _, event := range events {
		if child := event.GetToolReturned().GetChildRun(); child != "" && r.journals[child] == nil {
			if err := s.readRun(ctx, r, child); err != nil {
				return err
			}
		}
		for _, file := range event.GetPromptResolved().GetFiles() {
			// A replay that needs a file which has been deleted says so.
			if err := s.readFile(ctx, r, file); err != nil && status.Code(err) != codes.NotFound {
				return err
			}
		}
		if searchesPDFs[event.GetStep()] = searchesPDFs[event.GetStep()] || event.GetPromptResolved().GetSearchesPdfs(); searchesPDFs[event.GetStep()] {
			s.readTextLayers(ctx, r, slices.Concat(event.GetPromptResolved().GetAttachments(), event.GetToolReturned().GetAttachments()))
		}
	}
	return nil
}

// readTextLayers keeps what grounding has searched. A scan has none, here as in the run.
func (s Store) readTextLayers(ctx context.Context, r *Recording, attachments []*runsv1.Attachment) {
	for _, attachment := range attachments {
		if id := attachment.GetFile(); attachment.GetMimeType() == fileref.PDF && s.readFile(ctx, r, id) == nil && r.files[id].Text == nil {
			if text, err := s.Files.GetFileText(ctx, &toolsv1.GetFileTextRequest{Id: id}); err == nil {
				r.files[id].Text = new(text.GetText())
			}
		}
	}
}

func (s Store) readFile(ctx context.Context, r *Recording, id string) error {
	if r.files[id] != nil {
		return nil
	}
	file, err := s.Files.GetFile(ctx, &toolsv1.GetFileRequest{Id: id})
	if err != nil {
		return err
	}
	if r.files[id] = (&agentv1.RecordedFile{File: file}); fileref.IsNative(file.GetMimeType()) {
		return nil
	}
	text, err := s.Files.GetFileText(ctx, &toolsv1.GetFileTextRequest{Id: id})
	r.files[id].Text = new(text.GetText())
	return err
}

// outcome folds a journal. A child that waited until its parent ended counts as waiting.
func outcome(events []*runsv1.Event) *runsv1.Run {
	summary, outputs := &runsv1.Run{}, runstate.Outputs{}
	for _, event := range events {
		if summary.GetParent() != "" && summary.GetState() == runsv1.State_STATE_WAITING && event.GetRunEnded().GetState() == runsv1.State_STATE_CANCELLED {
			break
		}
		runstate.Summarize(summary, event)
		outputs.Fold(event)
	}
	return outputs.Run(summary)
}

// Export returns the recording as users keep it.
func (r *Recording) Export() (_ *agentv1.Recording, err error) {
	exported := &agentv1.Recording{Format: runstate.RecordingFormat}
	if exported.Plan, err = apijson.MarshalSparse(r.Plan); err != nil {
		return nil, err
	}
	for _, id := range r.ids {
		run := &agentv1.RecordedRun{Id: id, Events: make([]string, len(r.journals[id]))}
		for i, event := range r.journals[id] {
			if run.Events[i], err = apijson.MarshalSparse(event); err != nil {
				return nil, err
			}
		}
		exported.Runs = append(exported.Runs, run)
	}
	for _, id := range slices.Sorted(maps.Keys(r.files)) {
		exported.Files = append(exported.Files, r.files[id])
	}
	return exported, nil
}

// Import reads what Export wrote. Its error is a problem.List.
func Import(exported *agentv1.Recording) (*Recording, error) {
	if err := runstate.CheckRecordingFormat(exported.GetFormat()); err != nil {
		return nil, problem.At("format", "%v", err)
	}
	r := newRecording()
	problems := problem.From(apijson.Unmarshal([]byte(exported.GetPlan()), r.Plan)).Under("plan")
	for i, run := range exported.GetRuns() {
		events, faults := importEvents(run.GetEvents())
		problems.AddAll(problem.Path("runs").Index(i).Key("events"), faults)
		r.ids, r.journals[run.GetId()] = append(r.ids, run.GetId()), events
	}
	for _, file := range exported.GetFiles() {
		r.files[file.GetFile().GetId()] = file
	}
	if problems == nil && (r.ids == nil || !isReplayable(outcome(r.journals[r.ids[0]]).GetState())) {
		problems.Add("runs", "the first must be a run that has succeeded, has failed or waits; its last events may be missing")
	}
	return r, problems.Err()
}

func importEvents(lines []string) ([]*runsv1.Event, problem.List) {
	events := make([]*runsv1.Event, len(lines))
	for i, line := range lines {
		events[i] = &runsv1.Event{}
		err := apijson.Unmarshal([]byte(line), events[i])
		if err == nil && (int(events[i].GetSequence()) != i+1 || (events[i].GetRunStarted() != nil) != (i == 0)) {
			err = problem.At("", "this is not event %d of a run; one is missing or out of place", i+1)
		}
		if err != nil {
			return nil, problem.From(err).Under(problem.Path("").Index(i))
		}
	}
	return events, nil
}
