package eval

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/calibration"
)

//go:embed report.html
var pageSource string

var page = template.Must(template.New("report").Parse(pageSource))

// plot has a line for each candidate, on axes from 0 to 1.
type plot struct {
	Title, X, Y string
	Diagonal    bool
	Lines       []line
}

type line struct {
	Points string
	Dots   []dot
}

type dot struct {
	X, Y  float64
	Label string
}

// at places a point in the 200 units that the page gives each axis.
func at(x, y float64, label string) dot {
	return dot{math.Round(2000*x) / 10, math.Round(2000*(1-y)) / 10, label}
}

func through(points, dots []dot) line {
	var text []byte
	for _, p := range slices.Compact(points) {
		text = fmt.Appendf(text, "%v,%v ", p.X, p.Y)
	}
	return line{string(text), dots}
}

// WriteHTML writes the report as one page that loads nothing else.
func WriteHTML(to io.Writer, e *agentv1.Evaluation) error {
	plots := []plot{
		{Title: "Coverage against error", X: "Share of items that pass", Y: "Share of those that are wrong"},
		{Title: "Calibration", X: "Score", Y: "Share that is right", Diagonal: true},
		{Title: "ROC", X: "Share of wrong answers that pass", Y: "Share of right answers that pass", Diagonal: true},
	}
	for _, c := range e.GetCandidates() {
		for i, l := range linesOf(c) {
			plots[i].Lines = append(plots[i].Lines, l)
		}
	}
	const mostItems = 1000
	return page.Execute(to, map[string]any{"Evaluation": e, "Plots": plots, "Sections": Sections(e, mostItems)})
}

func linesOf(c *agentv1.Candidate) []line {
	var outcomes []calibration.Outcome
	allRight, allWrong := 0.0, 0.0
	for _, item := range c.GetItems() {
		if outcomes = append(outcomes, calibration.Outcome{Score: item.Score, Right: item.GetRight()}); item.Score != nil && item.GetRight() {
			allRight++
		} else if item.Score != nil {
			allWrong++
		}
	}
	ranked, items := calibration.Ranked(outcomes), float64(len(outcomes))
	var coverage, gates, bins []dot
	roc, right, wrong := []dot{at(0, 0, "")}, 0.0, 0.0
	for i, o := range slices.Backward(ranked) {
		if o.Right {
			right++
		} else {
			wrong++
		}
		if i == 0 || *ranked[i-1].Score != *o.Score { // no gate can part equal scores
			coverage, roc = append(coverage, at((right+wrong)/items, wrong/(right+wrong), "")), append(roc, at(wrong/max(1, allWrong), right/max(1, allRight), ""))
		}
	}
	for _, level := range c.GetScores()[0].GetLevels()[1:] {
		if passed := float64(level.GetPassed()); passed > 0 {
			gates = append(gates, at(passed/items, float64(level.GetWrong())/passed, level.GetLevel()))
		}
	}
	for _, bin := range calibration.Bins(ranked) {
		bins = append(bins, at(bin.Score, bin.Right, fmt.Sprint("n=", bin.Count)))
	}
	return []line{through(coverage, gates), through(slices.Clone(bins), bins), through(roc, nil)}
}
