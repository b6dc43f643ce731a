// Package confidence scores an answer, field by field, from what its step has recorded. It calls nothing.
package confidence

import (
	"fmt"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/problem"
)

// What signals are worth until labels say otherwise. Each that supports a value passes HIGH, and
// each that contradicts it fails MED.
const (
	supports    = 0.9
	agrees      = 0.95
	contradicts = 0.1
	disagrees   = 0.3
)

// Assessment gathers the signals of one answer.
type Assessment struct {
	answer  string
	fields  []*field
	sources []*Source
	// unreadable says that the model had data which cannot be searched, such as an image.
	unreadable bool
	reasons    []string
	incomplete bool
}

// New starts on an answer: a JSON object and its schema, or a JSON string and "".
func New(answer, schema string, derived []string) *Assessment {
	return &Assessment{answer: answer, fields: fieldsOf(answer, schema, derived)}
}

func (f *field) note(signal string, value float64, format string, args ...any) {
	if f.Signals[signal] = calibration.Round(value); format != "" {
		f.Reasons = append(f.Reasons, problem.Shorten(fmt.Sprintf(format, args...), 300))
	}
}

// Check takes in one of the author's checks, with the paths that it reads, and why it fails if it does.
func (a *Assessment) Check(reads [][]string, failure string) {
	covered := slices.DeleteFunc(slices.Clone(a.fields), func(f *field) bool {
		return !slices.ContainsFunc(reads, func(read []string) bool { return len(read) <= len(f.keys) && slices.Equal(read, f.keys[:len(read)]) })
	})
	if len(covered) == 0 && failure != "" {
		covered = a.fields
	}
	for _, f := range covered {
		if _, checked := f.Signals[calibration.Checks]; failure != "" {
			f.note(calibration.Checks, 0, "%s", failure)
		} else if !checked {
			f.note(calibration.Checks, agrees, "")
		}
	}
}

// Trouble is what went wrong on the way to an answer.
type Trouble struct {
	FailedCalls, CutResults, Repairs int
	Forced                           bool
}

// Process takes in how the step went. Any trouble but a repair keeps an uncalibrated answer from HIGH.
func (a *Assessment) Process(t Trouble) {
	value := 1.0
	weigh := func(applies bool, factor float64, reason string) {
		if applies {
			value, a.reasons = value*factor, append(a.reasons, reason)
		}
	}
	weigh(t.FailedCalls > 0, 0.8, fmt.Sprintf("%d of the tool calls failed", t.FailedCalls))
	weigh(t.CutResults > 0, 0.8, fmt.Sprintf("the model saw only a part of %d of the tool results", t.CutResults))
	weigh(t.Repairs > 0, 1-0.05*float64(t.Repairs), "the answer had to be repaired")
	weigh(t.Forced, 0.8, "the answer was forced by the last round")
	for _, f := range a.fields {
		f.note(calibration.Process, value, "")
	}
}

// Lacks leaves the answer without a score, since a signal that was wanted could not be had.
func (a *Assessment) Lacks(signal, cause string) {
	a.incomplete, a.reasons = true, append(a.reasons, fmt.Sprintf("the signal %s could not be had: %s", signal, cause))
}

// Result scores the answer, under a fit that may be nil, and sums up why.
func (a *Assessment) Result(fit *agentv1.Fit) (_ *agentv1.Confidence, summary string) {
	c := &agentv1.Confidence{Fields: make(map[string]*agentv1.FieldConfidence, len(a.fields)), Reasons: a.reasons}
	for _, f := range a.fields {
		c.Fields[f.path] = f.FieldConfidence
	}
	weakest := calibration.Score(c, fit)
	if i := slices.IndexFunc(a.fields, func(f *field) bool { return f.unverified && f.GetRequired() && f.Score == nil }); i >= 0 {
		a.incomplete, c.Reasons = true, append(c.Reasons, a.fields[i].path+" may come from a document that has no text to search")
	} else if c.Score == nil && !a.incomplete {
		c.Reasons = append(c.Reasons, "no signal applies to a required field")
	}
	if a.incomplete || c.Score == nil {
		c.Score, c.Calibrated, c.Level = nil, false, calibration.NotScored
		return c, "the answer is not scored: " + strings.Join(c.GetReasons(), "; ")
	}
	return c, strings.Join(slices.Concat([]string{fmt.Sprintf("the score is %v, and the weakest field is %s", c.GetScore(), weakest)}, c.GetFields()[weakest].GetReasons(), c.GetReasons()), "; ")
}
