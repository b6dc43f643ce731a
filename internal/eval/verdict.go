package eval

import (
	"fmt"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/runstate"
)

// Thresholds is what the first candidate must reach.
type Thresholds struct {
	MinAccuracy float64
	// MinCoverage and MaxError are of the answers that pass Level.
	Level                 string
	MinCoverage, MaxError float64
}

const significant = 0.05

// notTheModels are the failures that say nothing of a model's answers, and so spoil a measurement.
var notTheModels = []string{
	runstate.ProviderError, runstate.Timeout, runstate.ConnectionNotFound, runstate.InputError, runstate.UnresolvedReference,
	runstate.DocumentError, runstate.Cancelled, runstate.Internal, waited,
}

// Conclude compares two candidates, and says why the evaluation fails.
func Conclude(e *agentv1.Evaluation, t Thresholds) {
	failIf := func(applies bool, format string, args ...any) {
		if applies {
			e.Failures = append(e.Failures, fmt.Sprintf(format, args...))
		}
	}
	first := e.GetCandidates()[0]
	for _, c := range e.GetCandidates() {
		spoilt := slices.DeleteFunc(slices.Clone(c.GetItems()), func(item *agentv1.EvaluatedItem) bool {
			return !slices.Contains(notTheModels, item.GetError().GetReason())
		})
		if len(spoilt) > 0 {
			failIf(true, "%s: %d of the items could not be run, such as %s: %s; put that right, and add --retry-failed", c.GetName(), len(spoilt), spoilt[0].GetItem(), describe(spoilt[0]))
		} else {
			failIf(!slices.ContainsFunc(c.GetItems(), func(item *agentv1.EvaluatedItem) bool { return item.GetError() == nil }), "%s: no item has an answer", c.GetName())
		}
	}
	items := float64(len(first.GetItems()))
	failIf(float64(first.GetRight())/items < t.MinAccuracy, "the accuracy is %v, below --min-accuracy %v", first.GetAccuracy(), t.MinAccuracy)
	for _, level := range first.GetScores()[0].GetLevels() {
		if passed := float64(level.GetPassed()); level.GetLevel() == t.Level {
			failIf(passed/items < t.MinCoverage, "%v of %v items pass %s, below --min-coverage %v", passed, items, t.Level, t.MinCoverage)
			failIf(passed > 0 && float64(level.GetWrong())/passed > t.MaxError, "%d of the %v answers that pass %s are wrong, above --max-error %v", level.GetWrong(), passed, t.Level, t.MaxError)
		}
	}
	if len(e.GetCandidates()) == 1 {
		return
	}
	second := e.GetCandidates()[1]
	for i, item := range first.GetItems() {
		if other := second.GetItems()[i]; item.GetRight() && !other.GetRight() {
			e.Better++
		} else if other.GetRight() && !item.GetRight() {
			e.Worse++
		}
	}
	e.PValue = new(calibration.Round(calibration.McNemar(e.GetBetter(), e.GetWorse())))
	failIf(e.GetWorse() > e.GetBetter() && e.GetPValue() < significant, "%s is worse than %s", first.GetName(), second.GetName())
}
