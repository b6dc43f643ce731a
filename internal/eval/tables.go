package eval

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/progress"
)

// Section is a part of a report: a line, and a table that may have no rows.
type Section struct {
	Title   string
	Columns []string
	Rows    [][]string
}

func percent(part, whole int32) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(1, whole)))
}

func figure(value *float64) string {
	if value == nil {
		return "-"
	}
	return fmt.Sprintf("%.3f", *value)
}

// Sections lays out an evaluation, with at most so many of each candidate's wrong items.
func Sections(e *agentv1.Evaluation, mostItems int) (sections []Section) {
	for _, c := range e.GetCandidates() {
		count := int32(len(c.GetItems())) //nolint:gosec // as many as were run
		fields := Section{Columns: []string{"FIELD", "RIGHT", "OF", "ACCURACY"}, Title: fmt.Sprintf("%s: %d of %d right (%s), %d tokens, %s, median %d ms, p95 %d ms",
			c.GetName(), c.GetRight(), count, percent(c.GetRight(), count), c.GetTotalTokens(), progress.Cost(c.GetCost()), c.GetMedianLatencyMs(), c.GetP95LatencyMs())}
		for _, f := range c.GetFields() {
			fields.Rows = append(fields.Rows, []string{f.GetField(), fmt.Sprint(f.GetRight()), fmt.Sprint(f.GetCount()), percent(f.GetRight(), f.GetCount())})
		}
		if sections = append(sections, fields); c.GetScores()[0].GetScored() > 0 {
			sections = append(sections, gates("What each gate lets through", c.GetScores()[0]), scores("Each score", c.GetScores()))
		}
		if c.GetRight() < count {
			sections = append(sections, mistakes(c, mostItems))
		}
	}
	if both := e.GetCandidates(); len(both) == 2 {
		sections = append(sections, Section{Title: fmt.Sprintf("Against %s, %s is better on %d and worse on %d (p = %v)", both[1].GetName(), both[0].GetName(), e.GetBetter(), e.GetWorse(), e.GetPValue())})
	}
	return append(sections, Calibrations(e.GetCalibrations())...)
}

// Calibrations lays out what was fitted.
func Calibrations(all []*agentv1.Calibration) (sections []Section) {
	for _, c := range all {
		title := fmt.Sprintf("Step %q on %s, version %s: ", c.GetStep(), c.GetModel(), c.GetVersion())
		if c.GetRefusal() != "" {
			title += "not calibrated, since " + c.GetRefusal()
		} else {
			title += fmt.Sprintf("fitted on %d answers, and judged on %d others", c.GetFitted(), c.GetHeldOut())
		}
		if len(c.GetScores()) == 0 {
			sections = append(sections, Section{Title: title})
		} else {
			sections = append(sections, gates(title, c.GetScores()[0]), scores("Each score, on the held-out answers", c.GetScores()))
		}
	}
	return sections
}

func gates(title string, r *agentv1.Reliability) Section {
	s := Section{Title: title, Columns: []string{"GATE", "PASS", "COVERAGE", "WRONG", "ERROR", "AT MOST (95%)", "PROMISE"}}
	for i, level := range r.GetLevels() {
		row := []string{level.GetLevel(), fmt.Sprint(level.GetPassed()), percent(level.GetPassed(), r.GetAnswers()), fmt.Sprint(level.GetWrong()), "-", "-", "-"}
		if level.GetPassed() > 0 {
			row[4], row[5] = percent(level.GetWrong(), level.GetPassed()), fmt.Sprintf("%.1f%%", 100*level.GetErrorBound())
		}
		switch {
		case i == 0 || level.GetPassed() == 0:
		case level.MoreLabels == nil:
			row[6] = "not kept"
		case level.GetMoreLabels() > 0:
			row[6] = fmt.Sprintf("needs about %d more labels", level.GetMoreLabels())
		default:
			row[6] = "kept"
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

func scores(title string, all []*agentv1.Reliability) Section {
	s := Section{Title: title, Columns: []string{"SIGNAL", "SCORED", "AUROC", "BY FIELD", "CALIBRATION ERROR", "MED: WRONG/PASS", "HIGH: WRONG/PASS"}}
	for _, r := range all {
		row := []string{r.GetSignal(), fmt.Sprint(r.GetScored()), figure(r.Auroc), figure(r.FieldAuroc), figure(r.CalibrationError)}
		if r.GetCalibrated() {
			row[0] += ", calibrated"
		}
		for _, level := range r.GetLevels()[1:] {
			row = append(row, fmt.Sprintf("%d/%d", level.GetWrong(), level.GetPassed()))
		}
		s.Rows = append(s.Rows, row)
	}
	return s
}

// mistakes puts first the wrong answers that a gate would be likeliest to let through.
func mistakes(c *agentv1.Candidate, most int) Section {
	wrong := slices.DeleteFunc(slices.Clone(c.GetItems()), (*agentv1.EvaluatedItem).GetRight)
	slices.SortStableFunc(wrong, func(a, b *agentv1.EvaluatedItem) int { return cmp.Compare(b.GetScore(), a.GetScore()) })
	s := Section{Title: fmt.Sprintf("Wrong items, highest score first (%d of %d)", min(most, len(wrong)), len(wrong)), Columns: []string{"ITEM", "SCORE", "RUN", "WHAT IS WRONG"}}
	for _, item := range wrong[:min(most, len(wrong))] {
		s.Rows = append(s.Rows, []string{item.GetItem(), figure(item.Score), cmp.Or(item.GetRun(), "-"), describe(item)})
	}
	return s
}

func describe(item *agentv1.EvaluatedItem) string {
	var parts []string
	if failure := item.GetError(); failure != nil {
		parts = append(parts, failure.GetReason()+": "+failure.GetMessage())
	}
	for _, m := range item.GetMistakes() {
		parts = append(parts, fmt.Sprintf("%s is %s, not %s", m.GetField(), problem.Shorten(cmp.Or(m.GetGot(), "absent"), 200), problem.Shorten(cmp.Or(m.GetExpected(), "absent"), 200)))
	}
	return problem.Shorten(strings.Join(parts, "; "), 2000)
}
