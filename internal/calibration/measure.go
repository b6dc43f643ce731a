package calibration

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"gonum.org/v1/gonum/integrate"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
)

// Outcome is an answer's score, which may be nil, and whether the answer was right.
type Outcome struct {
	Score *float64
	Right bool
}

// Count is a length as the API gives it.
func Count(n int) int32 { return int32(min(n, math.MaxInt32)) } //nolint:gosec // bounded

// Measure says how well some scores tell right from wrong.
func Measure(signal string, calibrated bool, samples []Sample) *agentv1.Reliability {
	var outcomes, values []Outcome
	for _, s := range samples {
		outcomes = append(outcomes, Outcome{scoreOf(s.Confidence), AllRight(s.Verdicts)})
		for _, v := range s.Verdicts {
			if field := s.Confidence.GetFields()[v.Path]; field != nil {
				values = append(values, Outcome{field.Score, v.Right})
			}
		}
	}
	scored := Ranked(outcomes)
	r := &agentv1.Reliability{Signal: signal, Calibrated: calibrated, Answers: Count(len(outcomes)), Scored: Count(len(scored)), Auroc: auroc(scored)}
	if r.FieldAuroc = auroc(Ranked(values)); len(scored) > 0 {
		gap := 0.0
		for _, bin := range Bins(scored) {
			gap += math.Abs(bin.Score-bin.Right) * float64(bin.Count)
		}
		r.CalibrationError = new(Round(gap / float64(len(scored))))
	}
	for _, level := range Levels {
		r.Levels = append(r.Levels, coverage(level, outcomes))
	}
	return r
}

func scoreOf(c *agentv1.Confidence) *float64 {
	if c == nil {
		return nil
	}
	return c.Score
}

// Ranked returns the outcomes that have a score, lowest first.
func Ranked(outcomes []Outcome) []Outcome {
	scored := slices.DeleteFunc(slices.Clone(outcomes), func(o Outcome) bool { return o.Score == nil })
	slices.SortStableFunc(scored, func(a, b Outcome) int { return cmp.Compare(*a.Score, *b.Score) })
	return scored
}

func auroc(ranked []Outcome) *float64 {
	scores, right := make([]float64, len(ranked)), make([]bool, len(ranked))
	for i, o := range ranked {
		scores[i], right[i] = *o.Score, o.Right
	}
	if !slices.Contains(right, true) || !slices.Contains(right, false) {
		return nil
	}
	truePositives, falsePositives, _ := stat.ROC(nil, scores, right, nil)
	return new(Round(integrate.Trapezoidal(falsePositives, truePositives)))
}

// Bin is the answers in one tenth of the range of scores: their mean score, and the share that is right.
type Bin struct {
	Count        int
	Score, Right float64
}

// Bins returns those that are not empty. Every outcome must have a score.
func Bins(scored []Outcome) []Bin {
	bins := make([]Bin, 10)
	for _, o := range scored {
		bin := &bins[min(int(*o.Score*10), 9)]
		if bin.Count, bin.Score = bin.Count+1, bin.Score+*o.Score; o.Right {
			bin.Right++
		}
	}
	bins = slices.DeleteFunc(bins, func(b Bin) bool { return b.Count == 0 })
	for i, bin := range bins {
		bins[i].Score, bins[i].Right = bin.Score/float64(bin.Count), bin.Right/float64(bin.Count)
	}
	return bins
}

// upperBound is Clopper and Pearson's, one-sided at 95%.
func upperBound(wrong, passed float64) float64 {
	if wrong >= passed {
		return 1
	}
	return distuv.Beta{Alpha: wrong + 1, Beta: passed - wrong}.Quantile(0.95)
}

func coverage(level Level, outcomes []Outcome) *agentv1.Coverage {
	c := &agentv1.Coverage{Level: level.Name}
	for _, o := range outcomes {
		if level.Passes(o.Score) {
			if c.Passed++; !o.Right {
				c.Wrong++
			}
		}
	}
	if c.GetPassed() == 0 {
		return c
	}
	wrong, passed := float64(c.GetWrong()), float64(c.GetPassed())
	c.ErrorBound = new(math.Ceil(upperBound(wrong, passed)*1e4) / 1e4)
	const hopeless = 1_000_000
	more := sort.Search(hopeless, func(more int) bool {
		growth := 1 + float64(more)/float64(len(outcomes))
		return upperBound(wrong*growth, passed*growth) <= 1-level.Least
	})
	if more < hopeless {
		c.MoreLabels = new(Count(more))
	}
	return c
}

// McNemar returns the chance of a split at least so uneven between two that are equally good.
func McNemar(better, worse int32) float64 {
	if better == worse {
		return 1
	}
	return min(1, 2*distuv.Binomial{N: float64(better + worse), P: 0.5}.CDF(float64(min(better, worse))))
}
