package calibration_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/calibration"
)

func scored(signals map[string]float64, fit *agentv1.Fit) *agentv1.Confidence {
	c := &agentv1.Confidence{Fields: map[string]*agentv1.FieldConfidence{"a": {Required: true, Signals: signals}}}
	calibration.Score(c, fit)
	return c
}

func samples(count int, score float64, right bool) (all []calibration.Sample) {
	for range count {
		all = append(all, calibration.Sample{Confidence: &agentv1.Confidence{Score: &score}, Verdicts: []calibration.Verdict{{Right: right}}})
	}
	return all
}

func TestMeasuresMatchValuesWorkedOutByHand(t *testing.T) {
	all := append(append(samples(9, 0.9, true), samples(1, 0.9, false)...), append(samples(1, 0.7, true), samples(4, 0.2, false)...)...)
	r := calibration.Measure("all", false, append(all, calibration.Sample{}))
	assert.InDelta(t, (9*4.5+4)/50, r.GetAuroc(), 1e-9, "a tie counts half")
	assert.InDelta(t, (0+0.3+4*0.2)/15, r.GetCalibrationError(), 1e-4)
	low, high := r.GetLevels()[0], r.GetLevels()[2]
	assert.Equal(t, []int32{16, 15, 16, 10, 1}, []int32{r.GetAnswers(), r.GetScored(), low.GetPassed(), high.GetPassed(), high.GetWrong()})
	assert.InDelta(t, 0.3942, high.GetErrorBound(), 1e-4) // (1-p)^10 + 10p(1-p)^9 = 0.05

	// 0.85^n falls below 0.05 at n = 19.
	high = calibration.Measure("all", false, samples(10, 0.9, true)).GetLevels()[2]
	assert.EqualValues(t, 9, high.GetMoreLabels())
	assert.Nil(t, calibration.Measure("all", false, samples(10, 0.9, false)).GetLevels()[2].MoreLabels)
	assert.Nil(t, calibration.Measure("all", false, samples(10, 0.9, true)).Auroc)
	assert.InDelta(t, 2*11.0/1024, calibration.McNemar(1, 9), 1e-9)
}

func TestCompare(t *testing.T) {
	var wrong []string
	for _, v := range calibration.Compare(`{"a":"9.00","b":null,"c":[{"n":1}],"d":{"e":1},"f":[],"g":null,"h":1}`, `{"a":9,"c":[{"n":1},{"n":2}],"d":5,"f":[],"g":{"x":1},"h":[1],"more":1}`) {
		if !v.Right {
			wrong = append(wrong, v.Path)
		}
	}
	assert.Equal(t, []string{"c[1].n", "d.e", "g.x", "h"}, wrong)
}

// overconfident makes answers that claim 0.9 or more. isRight is given a chance that logprobs reflects.
func overconfident(count int, isRight func(i int, chance float64) bool) (answers []*agentv1.LabelledAnswer) {
	random := rand.New(rand.NewPCG(1, 2))
	for i := range count {
		chance := []float64{0.1, 0.5, 0.97}[random.IntN(3)]
		answers = append(answers, &agentv1.LabelledAnswer{
			Input: fmt.Sprint(i), Answer: `{"a":true}`, Expected: fmt.Sprintf(`{"a":%v}`, isRight(i, chance)),
			Confidence: scored(map[string]float64{"stated": 0.9 + random.Float64()/10, "logprobs": 0.9 + chance/10}, nil),
		})
	}
	return answers
}

func TestCalibrationRepairsOverconfidenceOnAnswersThatItHasNotSeen(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	answers := overconfident(2000, func(_ int, chance float64) bool { return random.Float64() < chance })
	for _, answer := range answers { // what is usual in one field excuses nothing in another
		answer.Confidence.Fields["b"] = &agentv1.FieldConfidence{Signals: map[string]float64{"grounding": 0.1}}
	}
	c, err := calibration.Calibrate(append(answers, answers...))
	require.NoError(t, err)
	require.Empty(t, c.GetRefusal())
	assert.EqualValues(t, 2000, c.GetFitted()+c.GetHeldOut(), "an input counts once")
	after, before := c.GetScores()[0], c.GetScores()[1]
	assert.Greater(t, before.GetCalibrationError(), 0.3)
	assert.Less(t, after.GetCalibrationError(), 0.08)
	assert.Greater(t, after.GetLevels()[2].GetPassed(), int32(250))
	assert.Less(t, after.GetLevels()[2].GetErrorBound(), 0.08)

	good := map[string]float64{"stated": 0.95, "logprobs": 0.997}
	require.Equal(t, "HIGH", scored(good, c.GetFit()).GetLevel())
	for name, value := range map[string]float64{"checks": 0, "grounding": 0.1, "stated": 0.2} {
		signals := map[string]float64{"stated": 0.95, "logprobs": 0.997}
		signals[name] = value
		assert.LessOrEqual(t, scored(signals, c.GetFit()).GetScore(), value, "the labels never showed %s so low", name)
	}
}

func TestAFitIsRefusedWithoutEnoughLabelsOrWhenHeldOutOnesRefuteIt(t *testing.T) {
	always := func(int, float64) bool { return true }
	c, err := calibration.Calibrate(overconfident(10, always))
	require.NoError(t, err)
	assert.EqualValues(t, 40, c.GetMoreLabels())
	assert.Nil(t, c.GetFit())

	isFitted := func(i int, _ float64) bool {
		alone, _ := calibration.Calibrate(overconfident(i+1, always)[i:])
		return alone.GetFitted() == 1
	}
	c, err = calibration.Calibrate(overconfident(200, isFitted))
	require.NoError(t, err)
	assert.Contains(t, c.GetRefusal(), "held-out answers that pass HIGH are wrong")
}
