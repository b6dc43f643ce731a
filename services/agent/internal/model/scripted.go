package model

import (
	"context"
	"fmt"
	"strings"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// scripted replies from a provider's script, by round, so it resumes like any other.
type scripted struct {
	task    *Task
	prompt  string
	replies int
}

func (s *scripted) Add(message Message) {
	if message.Reply != nil {
		s.replies++
	} else if s.replies == 0 {
		s.prompt = message.Text
		for _, a := range message.Attachments {
			s.prompt += "\n" + a.GetName()
		}
	}
}

func (s *scripted) Ask(context.Context, Options) (*runsv1.ModelReplied, error) {
	skip := s.replies
	for _, line := range s.task.Provider.GetScript() {
		if line.GetStep() != "" && line.GetStep() != s.task.Step || !strings.Contains(s.prompt, line.GetWhen()) {
			continue
		}
		if skip--; skip >= 0 {
			continue
		}
		reply := &runsv1.ModelReplied{
			Stop: runsv1.ModelReplied_STOP_COMPLETE, Provider: s.task.ProviderName, Model: s.task.Provider.GetModel(),
			Usage: &runsv1.Usage{}, Cost: &runsv1.Cost{Complete: true},
		}
		if text := line.GetText() + line.GetAnswer(); text != "" {
			reply.Parts = append(reply.Parts, textPart(text))
		}
		for _, call := range line.GetToolCalls() {
			reply.Parts = append(reply.Parts, callPart("", call.GetTool(), call.GetArguments()))
		}
		return reply, nil
	}
	return nil, &Error{Reason: runstate.ProviderError, Message: fmt.Sprintf("its script has no reply for round %d of this step", s.replies+1)}
}
