// Package progress writes a run's events for a person at a terminal.
package progress

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

const (
	excerptLength = 100
	clearLine     = "\r\x1b[K"
)

// Printer writes the events of one run, in order.
type Printer struct {
	to      io.Writer
	full    bool
	summary *runsv1.Run
	asked   []*runsv1.ToolCall // in the latest reply
	// live shows a reply while it is being written, as its last words on one line.
	live  bool
	draft string
}

// NewPrinter returns a printer. With full, it shows prompts, and values whole.
func NewPrinter(to *os.File, runID string, full bool) *Printer {
	return &Printer{to: to, live: IsTerminal(to), full: full, summary: &runsv1.Run{Id: runID}}
}

// Print writes one event.
func (p *Printer) Print(event *runsv1.Event) {
	if delta := event.GetTextDelta(); delta != nil {
		p.showDraft(delta)
		return
	} else if p.draft != "" {
		p.draft = ""
		fmt.Fprint(p.to, clearLine)
	}
	runstate.Summarize(p.summary, event)
	switch kind := event.GetKind().(type) {
	case *runsv1.Event_RunStarted:
		flow := p.summary.GetFlow()
		if version := p.summary.GetFlowVersion(); version > 0 {
			flow += fmt.Sprint("@", version)
		}
		p.line(0, "%s", strings.TrimSpace(strings.Join(append([]string{"run " + p.summary.GetId(), flow}, p.summary.GetRoles()...), "  ")))
		p.detail("input", kind.RunStarted.GetInput())
	case *runsv1.Event_StepStarted:
		if signal := kind.StepStarted.GetSignal(); signal != "" {
			p.line(1, "scoring: %s", signal)
		} else {
			p.line(0, "step %s%s", event.GetStep(), pass(event.GetIterations()))
		}
	case *runsv1.Event_RunLabelled:
		label := kind.RunLabelled
		p.line(0, "%s by %s: %s %s", runstate.Verdict(label), cmp.Or(label.GetBy(), "someone"), p.excerpt(label.GetExpected()), p.excerpt(label.GetComment()))
	case *runsv1.Event_StepEnded:
		if log := strings.TrimSpace(kind.StepEnded.GetLog()); log != "" {
			p.line(1, "printed: %s", p.excerpt(log))
		}
		if scored := gjson.Get(kind.StepEnded.GetOutput(), "confidence"); scored.Get("score").Exists() && scored.Get("version").Exists() {
			p.line(1, "confidence %s (%s, calibrated: %s)", scored.Get("score"), scored.Get("level"), scored.Get("calibrated"))
		}
	case *runsv1.Event_PromptResolved:
		p.line(1, "asking %s (%s)", kind.PromptResolved.GetModel(), kind.PromptResolved.GetProvider())
		for _, attachment := range kind.PromptResolved.GetAttachments() {
			p.line(1, "attached %s (%s) %s", attachment.GetName(), attachment.GetMimeType(), attachment.GetFile())
		}
		p.detail("system prompt", kind.PromptResolved.GetSystemPrompt())
		p.detail("prompt", kind.PromptResolved.GetPrompt())
	case *runsv1.Event_ModelInstructed:
		p.line(1, "%s: %s", apijson.ShortName(kind.ModelInstructed.GetPurpose()), p.excerpt(kind.ModelInstructed.GetText()))
	case *runsv1.Event_ModelFailed:
		if kind.ModelFailed.GetRetrying() {
			p.line(1, "round %d failed on %s, trying again: %s", event.GetRound(), kind.ModelFailed.GetProvider(), p.excerpt(kind.ModelFailed.GetMessage()))
		}
	case *runsv1.Event_ModelReplied:
		p.reply(event.GetRound(), kind.ModelReplied)
	case *runsv1.Event_ToolCalled:
		called := kind.ToolCalled
		arguments := called.GetArguments()
		if arguments == "" && int(called.GetIndex()) < len(p.asked) {
			arguments = p.asked[called.GetIndex()].GetArguments()
		}
		p.line(2, "→ %s", strings.TrimSuffix(called.GetTool()+" "+p.excerpt(arguments)+" on "+called.GetConnection(), " on "))
	case *runsv1.Event_ToolReturned:
		p.result(kind.ToolReturned)
	case *runsv1.Event_RunResumed:
		resumed := kind.RunResumed
		p.line(1, "%s decided %s: %s %s", cmp.Or(resumed.GetBy(), "someone"), resumed.GetPendingId(), apijson.ShortName(resumed.GetDecision()), p.excerpt(resumed.GetValue()+" "+resumed.GetComment()))
	case *runsv1.Event_RunWaiting, *runsv1.Event_RunEnded:
		p.outcome(event.GetTime().AsTime())
	}
}

func (p *Printer) showDraft(delta *runsv1.TextDelta) {
	if !p.live {
		return
	}
	if delta.GetFirst() {
		p.draft = ""
	}
	const tailBytes = 70 // never more than that many columns, in any script
	p.draft += strings.NewReplacer("\n", " ", "\t", " ").Replace(Printable(delta.GetText()))
	p.draft = strings.ToValidUTF8(p.draft[max(0, len(p.draft)-tailBytes):], "")
	fmt.Fprint(p.to, clearLine+"    "+p.draft)
}

func (p *Printer) reply(round int32, reply *runsv1.ModelReplied) {
	p.line(1, "round %d  %s  %s  %s", round, milliseconds(reply.GetLatencyMs()), Tokens(reply.GetUsage()), Cost(reply.GetCost()))
	p.asked = nil
	for _, part := range reply.GetParts() {
		if call := part.GetToolCall(); call != nil {
			p.asked = append(p.asked, call)
		} else if text := part.GetText() + part.GetCommentary(); strings.TrimSpace(text) != "" {
			p.line(2, "%s", p.excerpt(text))
		}
	}
}

func (p *Printer) result(r *runsv1.ToolReturned) {
	note := milliseconds(r.GetLatencyMs())
	switch {
	case r.GetRepeated():
		note = "a repeat, not sent"
	case r.GetRetrying():
		note = "trying again"
	case r.GetOutcome() != toolsv1.Outcome_OUTCOME_SUCCEEDED:
		note = apijson.ShortName(r.GetOutcome())
	}
	if r.GetChildRun() != "" {
		note += ", run " + r.GetChildRun()
	}
	p.line(2, "← %s (%s) %s", r.GetTool(), note, p.excerpt(cmp.Or(r.GetError(), r.GetResult())))
}

func (p *Printer) outcome(at time.Time) {
	run := p.summary
	took := at.Sub(run.GetCreateTime().AsTime()).Round(time.Millisecond)
	p.line(0, "%s after %v  %s  %s", apijson.ShortName(run.GetState()), took, Tokens(run.GetUsage()), Cost(run.GetCost()))
	if failure := run.GetError(); failure.GetStep() != "" {
		p.line(1, "%s in step %q%s: %s", failure.GetReason(), failure.GetStep(), pass(failure.GetIterations()), failure.GetMessage())
	} else if failure != nil {
		p.line(1, "%s: %s", failure.GetReason(), failure.GetMessage())
	}
	for _, pending := range run.GetPending() {
		p.line(1, "%s: %s", pending.GetId(), Pending(pending))
	}
	if run.GetHandler() != "" {
		p.line(1, "handled by run %s", run.GetHandler())
	}
}

func pass(iterations []int32) string {
	if iterations == nil {
		return ""
	}
	return fmt.Sprint(" ", iterations)
}

// Pending describes what a run waits for, with all that a person would be agreeing to.
func Pending(pending *runsv1.Pending) string {
	text := runstate.Question(pending)
	if runstate.IsApproval(pending) {
		text = strings.TrimSuffix(text+" on "+pending.GetConnection(), " on ") + "\n" + pending.GetArguments() + pending.GetValue()
	}
	return strings.TrimSpace(text)
}

func (p *Printer) detail(label, text string) {
	if p.full {
		p.line(1, "%s: %s", label, text)
	}
}

func (p *Printer) excerpt(text string) string {
	if p.full {
		return text
	}
	return problem.Shorten(strings.Join(strings.Fields(problem.Shorten(text, 4*excerptLength)), " "), excerptLength)
}

func (p *Printer) line(depth int, format string, args ...any) {
	indent := strings.Repeat("  ", depth)
	text := strings.ReplaceAll(Printable(fmt.Sprintf(format, args...)), "\n", "\n"+indent+"  ")
	fmt.Fprintln(p.to, indent+text)
}

// Printable drops control characters, so that a model or a tool cannot drive the terminal.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)
}

func milliseconds(ms int32) string { return (time.Duration(ms) * time.Millisecond).String() }

// Tokens describes usage.
func Tokens(usage *runsv1.Usage) string {
	switch {
	case usage == nil:
		return "tokens unknown"
	case usage.GetCachedTokens() > 0:
		return fmt.Sprintf("%d tokens in (%d cached), %d out", usage.GetPromptTokens(), usage.GetCachedTokens(), usage.GetCompletionTokens())
	default:
		return fmt.Sprintf("%d tokens in, %d out", usage.GetPromptTokens(), usage.GetCompletionTokens())
	}
}

// Cost describes a cost.
func Cost(cost *runsv1.Cost) string {
	dollars := "$" + strconv.FormatFloat(cost.GetUsd(), 'f', 4, 64)
	switch {
	case cost.GetComplete():
		return dollars
	case cost.GetUsd() > 0:
		return "over " + dollars
	default:
		return "cost unknown"
	}
}
