package runstate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/xhit/go-str2duration/v2"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
)

// LongestWait bounds a duration.
const LongestWait = 3653 * 24 * time.Hour

// ParseDuration reads Go's durations, with days and weeks.
func ParseDuration(text string) (time.Duration, error) {
	duration, err := str2duration.ParseDuration(strings.ReplaceAll(text, " ", ""))
	if err != nil || duration < 0 || duration > LongestWait {
		return 0, fmt.Errorf("%.60q is not a duration of up to ten years, such as 90s, 2h30m or 3d", text)
	}
	return duration, nil
}

// CheckApproval returns the problems of a tool's approval, which may be nil.
func CheckApproval(approval *commonv1.Approval) (problems problem.List) {
	if _, err := ParseDuration(approval.GetExpiresIn()); err != nil && approval.GetExpiresIn() != "" {
		problems.Add("approval.expiresIn", "%v", err)
	}
	if strings.Contains(strings.Join(approval.GetApprovers(), " "), "{{") {
		problems.Add("approval.approvers", "these are names, not templates; an approval step can compute its approvers")
	}
	return problems
}

// FindPending returns what a run waits for under an id, or nil.
func FindPending(run *runsv1.Run, id string) *runsv1.Pending {
	for _, pending := range run.GetPending() {
		if pending.GetId() == id {
			return pending
		}
	}
	return nil
}

// FirstToExpire returns nil if nothing that a run waits for ever lapses.
func FirstToExpire(run *runsv1.Run) (first *runsv1.Pending) {
	for _, pending := range run.GetPending() {
		if pending.GetExpireTime() != nil && (first == nil || pending.GetExpireTime().AsTime().Before(first.GetExpireTime().AsTime())) {
			first = pending
		}
	}
	return first
}

// Decisions returns those that a person can give to a kind of pending.
func Decisions(kind runsv1.Pending_Kind) []runsv1.Decision {
	switch kind {
	case runsv1.Pending_KIND_APPROVAL:
		return []runsv1.Decision{runsv1.Decision_DECISION_APPROVE, runsv1.Decision_DECISION_REJECT}
	case runsv1.Pending_KIND_QUESTION:
		return []runsv1.Decision{runsv1.Decision_DECISION_ANSWER, runsv1.Decision_DECISION_REJECT}
	case runsv1.Pending_KIND_REVIEW:
		return []runsv1.Decision{runsv1.Decision_DECISION_APPROVE, runsv1.Decision_DECISION_ANSWER, runsv1.Decision_DECISION_REJECT}
	case runsv1.Pending_KIND_TIMER:
		return []runsv1.Decision{runsv1.Decision_DECISION_APPROVE}
	default:
		return []runsv1.Decision{runsv1.Decision_DECISION_ANSWER, runsv1.Decision_DECISION_RETRY, runsv1.Decision_DECISION_FAIL}
	}
}

// IsApproval reports whether a person is to say yes or no to a value, which they may edit.
func IsApproval(pending *runsv1.Pending) bool {
	return pending.GetKind() == runsv1.Pending_KIND_APPROVAL || pending.GetKind() == runsv1.Pending_KIND_REVIEW
}

// Numbered reports whether choices can be picked by their numbers, which they cannot if they are numbers.
func Numbered(choices []string) bool {
	return !slices.ContainsFunc(choices, func(choice string) bool { return strings.Trim(choice, "0123456789") == "" })
}

// Question returns a question's text with its choices.
func Question(pending *runsv1.Pending) string {
	lines := []string{pending.GetMessage()}
	for i, choice := range pending.GetChoices() {
		mark := "-"
		if Numbered(pending.GetChoices()) {
			mark = fmt.Sprint(i+1, ".")
		}
		lines = append(lines, mark+" "+choice)
	}
	return strings.Join(lines, "\n")
}

// DecisionNames lists those for a message.
func DecisionNames(kind runsv1.Pending_Kind) string {
	var names []string
	for _, decision := range Decisions(kind) {
		names = append(names, apijson.ShortName(decision))
	}
	return strings.Join(names, " | ")
}
