// Package calibration turns signals into scores, and measures scores against labels. Nothing that it
// reports of a fit comes from the answers that were fitted.
package calibration

import (
	"maps"
	"math"
	"slices"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
)

// The signals, as outputs name them.
const (
	Grounding = "grounding"
	Checks    = "checks"
	Process   = "process"
	Logprobs  = "logprobs"
	Stated    = "stated"
	Agreement = "agreement"
)

var signalNames = []string{Grounding, Checks, Process, Logprobs, Stated, Agreement}

// SignalName is how outputs name a signal.
func SignalName(signal agentv1.Signal) string { return apijson.ShortName(signal) }

// Level is a gate, and the score that it needs.
type Level struct {
	Name  string
	Least float64
}

// Levels has the gates by their number in the API, less one.
var Levels = []Level{{"LOW", 0}, {"MED", 0.60}, {"HIGH", 0.85}}

// NotScored is the level of an answer without a score.
const NotScored = "NOT_SCORED"

// Passes reports whether a score, which may be nil, passes the gate.
func (l Level) Passes(score *float64) bool { return l.Least == 0 || score != nil && *score >= l.Least }

// LevelOf names the highest gate that a score passes.
func LevelOf(score *float64) (name string) {
	for _, level := range Levels {
		if level.Passes(score) {
			name = level.Name
		}
	}
	if score == nil {
		return NotScored
	}
	return name
}

// uncalibrated is the weakest signal, less what went wrong on the way. That nothing went wrong says
// nothing of a value, so process gives no score by itself.
func uncalibrated(signals map[string]float64) *float64 {
	score := math.Inf(1)
	for name, value := range signals {
		if name != Process {
			score = min(score, value)
		}
	}
	if math.IsInf(score, 1) {
		return nil
	}
	if process, ok := signals[Process]; ok {
		score *= process
	}
	return &score
}

func failsCheck(signals map[string]float64) bool {
	value, checked := signals[Checks]
	return checked && value == 0
}

// ceiling keeps a fit from overruling a check, or from vouching for what its labels never showed.
func ceiling(fit *agentv1.Fit, path string, signals map[string]float64) float64 {
	const margin = 0.1
	most := 1.0
	for name, value := range signals {
		if lowest, seen := fit.GetLowest()[ofField(name, path)]; !seen || value < lowest-margin || name == Checks && value == 0 {
			most = min(most, value)
		}
	}
	return most
}

func ofField(term, path string) string { return term + " of " + FieldName(path) }

type feature struct {
	name  string
	value float64
}

// fieldFeatures has each term once for all fields, and once for this one.
func fieldFeatures(path string, signals map[string]float64) []feature {
	features := []feature{{"bias", 1}}
	for _, name := range signalNames {
		if value, ok := signals[name]; ok {
			features = append(features, feature{name, logit(value)}, feature{"has " + name, 1})
		}
	}
	for _, shared := range features {
		features = append(features, feature{ofField(shared.name, path), shared.value})
	}
	return features
}

func answerFeatures(weakest float64) []feature {
	return []feature{{"bias", 1}, {"weakest", logit(weakest)}}
}

func logit(p float64) float64 {
	p = min(max(p, 0.01), 0.99)
	return math.Log(p / (1 - p))
}

func sigmoid(z float64) float64 { return 1 / (1 + math.Exp(-z)) }

func predict(weights map[string]float64, features []feature) float64 {
	z := 0.0
	for _, f := range features {
		z += weights[f.name] * f.value
	}
	return sigmoid(z)
}

// Round keeps four decimals, so that the score that is shown is the one that meets the gate.
func Round(value float64) float64 { return math.Round(value*1e4) / 1e4 }

// Score fills in the scores of an answer from its fields' signals. fit may be nil. It returns the
// path of the weakest field.
func Score(c *agentv1.Confidence, fit *agentv1.Fit) (weakest string) {
	c.Score, c.Calibrated = nil, false
	most := 1.0
	for _, path := range slices.Sorted(maps.Keys(c.GetFields())) {
		field := c.GetFields()[path]
		if field.Score = uncalibrated(field.GetSignals()); field.Score == nil {
			continue
		}
		limit := 1.0
		if fit != nil {
			limit = ceiling(fit, path, field.GetSignals())
			*field.Score = min(limit, predict(fit.GetField(), fieldFeatures(path, field.GetSignals())))
		}
		if *field.Score = Round(*field.Score); field.GetRequired() || failsCheck(field.GetSignals()) {
			if most = min(most, limit); c.Score == nil || *field.Score < *c.Score {
				c.Score, weakest = new(*field.Score), path
			}
		}
	}
	// An answer is right less often than its weakest field, by as much as the labels say.
	if c.Score != nil && fit.GetAnswer() != nil {
		c.Score, c.Calibrated = new(Round(min(most, predict(fit.GetAnswer(), answerFeatures(*c.Score))))), true
	}
	c.Level = LevelOf(c.Score)
	return weakest
}
