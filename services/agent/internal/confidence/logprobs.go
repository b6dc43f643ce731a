package confidence

import (
	"math"
	"sort"
	"strings"

	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// Logprobs takes in the tokens of the reply's text. A value's signal is the probability of all its
// tokens together. Wording has many right forms, so it gets none.
func (a *Assessment) Logprobs(text string, lengths []int32, logprobs []float64) {
	ends, total := make([]int, len(lengths)), 0
	for i, length := range lengths {
		total += int(length)
		ends[i] = total
	}
	if total < len(text) || len(lengths) != len(logprobs) {
		return
	}
	// Reasoning before the answer may have the same keys.
	at := 0
	if end := strings.Index(text, "</think>"); end >= 0 && !strings.HasPrefix(text, "{") {
		at = end
	}
	for _, f := range a.fields {
		if len(f.keys) == 0 {
			return
		}
		if key := exactjson.Quote(f.keys[len(f.keys)-1]); !strings.HasSuffix(f.path, "]") || strings.HasSuffix(f.path, `"]`) {
			if i := strings.Index(text[at:], key); i >= 0 {
				at += i + len(key)
			}
		}
		i := strings.Index(text[at:], f.value)
		if i < 0 {
			continue // it was respelled
		}
		start := at + i
		if at = start + len(f.value); f.kind == written || f.kind == worded {
			continue
		}
		// A string's opening quote only measures the model's taste in white space.
		if exactjson.IsString(f.value) {
			start++
		}
		sum := 0.0
		for token := sort.SearchInts(ends, start+1); token < len(ends) && ends[token]-int(lengths[token]) < at; token++ {
			sum += logprobs[token]
		}
		if p := min(1, math.Exp(sum)); p < supports {
			f.note(calibration.Logprobs, p, "the model gave this value a probability of %.2f", p)
		} else {
			f.note(calibration.Logprobs, p, "")
		}
	}
}
