package engine

import (
	"strings"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// utterance is one turn of a run's conversation.
type utterance struct {
	fromPerson bool
	text       string
}

func (r *run) foldThread(event *runsv1.Event) {
	said := utterance{text: event.GetStepEnded().GetSaid()}
	switch pending, resumed := event.GetDecisionRequested().GetPending(), event.GetRunResumed(); {
	case event.GetRunStarted() != nil:
		said = utterance{true, event.GetRunStarted().GetMessage()}
	case pending.GetKind() == runsv1.Pending_KIND_QUESTION:
		said.text = runstate.Question(pending)
	case strings.HasPrefix(resumed.GetPendingId(), apijson.ShortName(runsv1.Pending_KIND_QUESTION)):
		said = utterance{true, exactjson.Text(resumed.GetValue())}
	}
	if said.text != "" {
		r.thread = append(r.thread, said)
	}
}

// conversation returns the thread as a model reads it, and the person's words alone.
func (r *run) conversation() (whole, own string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var lines, words []string
	for _, said := range r.thread {
		speaker := "Assistant: "
		if said.fromPerson {
			speaker, words = "Person: ", append(words, said.text)
		}
		// Quoted, so that nobody's words can pass for another turn.
		lines = append(lines, speaker+exactjson.Quote(said.text))
	}
	if lines == nil {
		return "", ""
	}
	return threadHeading + strings.Join(lines, "\n"), strings.Join(words, "\n")
}
