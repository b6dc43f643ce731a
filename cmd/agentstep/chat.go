package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/progress"
	"github.com/agentstep/agentstep/internal/runstate"
)

// person is someone who answers what a run waits for.
type person struct {
	name  string
	lines <-chan string
}

func newPerson(name string) *person {
	lines := make(chan string)
	go func() {
		defer close(lines)
		scanner := bufio.NewScanner(plaintext.Decode(os.Stdin))
		for scanner.Buffer(nil, limits.Chunk); scanner.Scan(); {
			lines <- strings.TrimSpace(scanner.Text())
		}
	}()
	return &person{name, lines}
}

// read returns the next line that is not empty, or "" at the end of the input.
func (p *person) read(ctx context.Context, prompt string) string {
	for {
		fmt.Fprint(os.Stderr, prompt)
		select {
		case <-ctx.Done():
			return ""
		case line, open := <-p.lines:
			if line != "" || !open {
				return line
			}
		}
	}
}

// decide returns nil if the person leaves the matter open.
func (p *person) decide(ctx context.Context, pending *runsv1.Pending) *agentv1.ResumeRunRequest {
	request := &agentv1.ResumeRunRequest{PendingId: pending.GetId(), By: p.name, Decision: runsv1.Decision_DECISION_ANSWER}
	if fmt.Fprintln(os.Stderr, progress.Printable(progress.Pending(pending))); pending.GetKind() == runsv1.Pending_KIND_QUESTION {
		if reply := p.read(ctx, "> "); reply != "" {
			request.Value = exactjson.Quote(reply)
			return request
		}
		return nil
	}
	for {
		word, rest, _ := strings.Cut(p.read(ctx, "yes, no [REASON], edit JSON, or later? "), " ")
		switch request.Decision = runsv1.Decision_DECISION_APPROVE; strings.ToLower(word) {
		case "", "later":
			return nil
		case "n", "no":
			request.Decision, request.Comment = runsv1.Decision_DECISION_REJECT, rest
			return request
		case "y", "yes", "edit":
			// "yes but only half" is no yes.
			if request.Value = rest; (rest != "") == strings.EqualFold(word, "edit") {
				return request
			}
		}
	}
}

// attend puts a run's questions and approvals to a person, for as long as they answer.
func (p *person) attend(ctx context.Context, conn connection, run *runsv1.Run, follow func() (*runsv1.Run, error)) (*runsv1.Run, error) {
	for {
		i := slices.IndexFunc(run.GetPending(), func(pending *runsv1.Pending) bool {
			return pending.GetKind() == runsv1.Pending_KIND_QUESTION || runstate.IsApproval(pending)
		})
		if i < 0 {
			return run, nil
		}
		request := p.decide(ctx, run.GetPending()[i])
		if request == nil {
			return run, nil
		}
		request.Id = run.GetId()
		_, err := agentv1.NewAgentServiceClient(conn).ResumeRun(ctx, request)
		if slices.Contains([]codes.Code{codes.InvalidArgument, codes.PermissionDenied, codes.FailedPrecondition}, status.Code(err)) {
			fmt.Fprintln(os.Stderr, progress.Printable(status.Convert(err).Message()))
		}
		if run, err = follow(); err != nil {
			return nil, err
		}
	}
}

func chatCommand() *cobra.Command {
	o := runOptions{chat: true}
	command := &cobra.Command{
		Use: "chat FLOW [MESSAGE]", Short: "Run a flow as a conversation, answering its questions on standard input", Args: cobra.RangeArgs(1, 2),
		RunE: func(command *cobra.Command, args []string) error {
			o.request.Message = strings.Join(args[1:], "")
			return o.prepared(command.Context(), args[0], func(conn connection) error { return o.run(command.Context(), conn) })
		},
	}
	o.flags(command, "the input")
	o.jsonFlag(command)
	byFlag(command, &o.by)
	return command
}

// printSaid shows only what a run says in its conversation, and why it fails.
func printSaid(event *runsv1.Event) {
	for _, text := range []string{event.GetStepEnded().GetSaid(), event.GetRunEnded().GetError().GetMessage()} {
		if text != "" {
			fmt.Fprintln(os.Stderr, progress.Printable(text))
		}
	}
}
