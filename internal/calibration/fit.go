package calibration

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/optimize"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// AllSignals names the score that takes in every signal.
const AllSignals = "all"

// fewestInHalf is about the least that can bound an error rate at 15% when most answers pass.
const fewestInHalf = 25

// Sample is a scored answer and its verdict.
type Sample struct {
	Confidence *agentv1.Confidence // may be nil
	Verdicts   []Verdict
}

// Rescore returns a sample's confidence from one signal or all, under a fit that may be nil.
func (s Sample) Rescore(signal string, fit *agentv1.Fit) *agentv1.Confidence {
	c := &agentv1.Confidence{Fields: map[string]*agentv1.FieldConfidence{}}
	if scoreOf(s.Confidence) == nil {
		return c
	}
	for path, field := range s.Confidence.GetFields() {
		signals := field.GetSignals()
		if value, ok := signals[signal]; ok {
			// Alone, process scales a full score.
			signals = map[string]float64{signal: value}
			if signal == Process {
				signals[Checks] = 1
			}
		} else if signal != AllSignals {
			continue
		}
		c.Fields[path] = &agentv1.FieldConfidence{Required: field.GetRequired(), Signals: signals}
	}
	Score(c, fit)
	return c
}

// MeasureSignal is Measure, for one signal or all, under a fit that may be nil.
func MeasureSignal(samples []Sample, signal string, fit *agentv1.Fit) *agentv1.Reliability {
	rescored := make([]Sample, len(samples))
	for i, s := range samples {
		rescored[i] = Sample{s.Rescore(signal, fit), s.Verdicts}
	}
	return Measure(signal, fit != nil, rescored)
}

// SignalsIn returns those that some sample has.
func SignalsIn(samples []Sample) []string {
	seen := map[string]bool{}
	for key := range lowestOf(samples) {
		seen[strings.Fields(key)[0]] = true
	}
	return slices.DeleteFunc(slices.Clone(signalNames), func(name string) bool { return !seen[name] })
}

func lowestOf(samples []Sample) map[string]float64 {
	lowest := map[string]float64{}
	for _, s := range samples {
		for path, field := range s.Confidence.GetFields() {
			for name, value := range field.GetSignals() {
				if before, seen := lowest[ofField(name, path)]; !seen || value < before {
					lowest[ofField(name, path)] = value
				}
			}
		}
	}
	return lowest
}

// IsHeldOut reports that no fit has seen an input, given as Slim leaves it.
func IsHeldOut(input string) bool { return sha256.Sum256([]byte(input))[0]%2 == 1 }

// halves splits by a hash of the input, so an input stays in its half as labels are added. Of several
// answers to one input only the first counts, since they are not independent.
func halves(answers []*agentv1.LabelledAnswer) (fitted, heldOut []Sample) {
	seen := map[string]bool{}
	for _, answer := range answers {
		input := exactjson.Identity(answer.GetInput())
		if key := fmt.Sprint(answer.GetIterations(), input); answer.GetAnswer() != "" && !seen[key] {
			seen[key] = true
			half := &fitted
			if IsHeldOut(input) {
				half = &heldOut
			}
			*half = append(*half, Sample{answer.GetConfidence(), Compare(answer.GetExpected(), answer.GetAnswer())})
		}
	}
	return slices.DeleteFunc(fitted, func(s Sample) bool { return s.Confidence.Score == nil }), heldOut
}

// Calibrate fits and judges one version of a step. Every answer must have a confidence.
func Calibrate(answers []*agentv1.LabelledAnswer) (*agentv1.Calibration, error) {
	fitted, heldOut := halves(answers)
	c := &agentv1.Calibration{
		Version: answers[0].GetConfidence().GetVersion(), Step: answers[0].GetStep(), Model: answers[0].GetModel(),
		Fitted: Count(len(fitted)), HeldOut: Count(len(heldOut)),
	}
	if c.MoreLabels = Count(max(0, fewestInHalf-len(fitted)) + max(0, fewestInHalf-len(heldOut))); c.GetMoreLabels() > 0 {
		c.Refusal = fmt.Sprintf("it needs at least %d more labelled answers that have a score, on different inputs", c.GetMoreLabels())
		return c, nil
	}
	for _, signal := range append([]string{AllSignals}, SignalsIn(fitted)...) {
		fit, err := fitSignal(fitted, signal)
		if err != nil {
			return nil, fmt.Errorf("cannot fit %s: %w", signal, err)
		}
		if c.Scores = append(c.Scores, MeasureSignal(heldOut, signal, fit), MeasureSignal(heldOut, signal, nil)); signal == AllSignals {
			c.Fit = fit
		}
	}
	for i, level := range c.GetScores()[0].GetLevels() {
		if passed, wrong := float64(level.GetPassed()), float64(level.GetWrong()); passed > 0 && upperBound(passed-wrong, passed) < Levels[i].Least {
			c.Refusal = fmt.Sprintf("%d of the %d held-out answers that pass %s are wrong", level.GetWrong(), level.GetPassed(), level.GetLevel())
		}
	}
	for _, r := range c.GetScores() {
		for _, level := range r.GetLevels() {
			if level.MoreLabels != nil {
				*level.MoreLabels *= 2 // half of them are held out
			}
		}
	}
	return c, nil
}

func fitSignal(samples []Sample, signal string) (_ *agentv1.Fit, err error) {
	var fields, answers regression
	narrowed := make([]Sample, len(samples))
	for i, s := range samples {
		narrowed[i] = Sample{s.Rescore(signal, nil), s.Verdicts}
		wrong := map[string]bool{}
		for _, v := range s.Verdicts {
			wrong[v.Path] = !v.Right
		}
		scored := narrowed[i].Confidence.GetFields()
		for _, path := range slices.Sorted(maps.Keys(scored)) {
			if scored[path].Score != nil {
				fields.add(fieldFeatures(path, scored[path].GetSignals()), !wrong[path])
			}
		}
	}
	fit := &agentv1.Fit{Lowest: lowestOf(narrowed)}
	if fit.Field, err = fields.solve(); err != nil {
		return nil, err
	}
	for _, s := range samples {
		if weakest := s.Rescore(signal, fit).Score; weakest != nil {
			answers.add(answerFeatures(*weakest), AllRight(s.Verdicts))
		}
	}
	fit.Answer, err = answers.solve()
	return fit, err
}

// regression is logistic, with a standard normal prior on each weight.
type regression struct {
	columns map[string]int
	rows    []row
}

type row struct {
	columns []int
	values  []float64
	label   float64
}

func (r *regression) add(features []feature, right bool) {
	if r.columns == nil {
		r.columns = map[string]int{}
	}
	var next row
	for _, f := range features {
		if _, known := r.columns[f.name]; !known {
			r.columns[f.name] = len(r.columns)
		}
		next.columns, next.values = append(next.columns, r.columns[f.name]), append(next.values, f.value)
	}
	if right {
		next.label = 1
	}
	r.rows = append(r.rows, next)
}

// loss is the mean over the rows. It also fills in the gradient, unless that is nil.
func (r *regression) loss(gradient, weights []float64) (loss float64) {
	share := 1 / float64(len(r.rows))
	for i, w := range weights {
		if loss += w * w / 2; gradient != nil {
			gradient[i] = w * share
		}
	}
	for _, row := range r.rows {
		z := 0.0
		for i, column := range row.columns {
			z += weights[column] * row.values[i]
		}
		loss += max(z, 0) + math.Log1p(math.Exp(-math.Abs(z))) - row.label*z
		for i, slope := 0, (sigmoid(z)-row.label)*share; gradient != nil && i < len(row.columns); i++ {
			gradient[row.columns[i]] += slope * row.values[i]
		}
	}
	return loss * share
}

func (r *regression) solve() (map[string]float64, error) {
	if r.rows == nil {
		return nil, nil
	}
	result, err := optimize.Minimize(optimize.Problem{
		Func: func(weights []float64) float64 { return r.loss(nil, weights) },
		Grad: func(gradient, weights []float64) { r.loss(gradient, weights) },
	}, make([]float64, len(r.columns)), &optimize.Settings{GradientThreshold: 1e-6}, &optimize.LBFGS{})
	if err != nil {
		return nil, err
	}
	weights := map[string]float64{}
	for name, column := range r.columns {
		weights[name] = Round(result.X[column])
	}
	return weights, nil
}

// Slim drops what calibration does not read of an answer, and puts a hash in place of its input.
// Doing so twice changes nothing.
func Slim(answer *agentv1.LabelledAnswer) {
	const mark = `"sha256:`
	if !strings.HasPrefix(answer.GetInput(), mark) {
		answer.Input = fmt.Sprintf(`%s%x"`, mark, sha256.Sum256([]byte(exactjson.Identity(answer.GetInput()))))
	}
	for _, field := range answer.GetConfidence().GetFields() {
		if field != nil {
			field.Reasons, field.Evidence = nil, nil
		}
	}
}
