package engine

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// allowance is a budget and what counts against it.
type allowance struct {
	owner  string
	budget *agentv1.Budget
	tokens int32
	usd    float64
	// unmetered says that a reply came without a count of its tokens.
	unmetered bool
}

// allowances returns the budgets that cover the step.
func (s *step) allowances() []allowance {
	r := s.run
	r.mu.Lock()
	whole := allowance{"flow", r.plan.Budget, r.summary.GetUsage().GetTotalTokens(), r.summary.GetCost().GetUsd(), r.unmetered}
	r.mu.Unlock()
	all := []allowance{whole}
	if given := r.started.GetAllowance(); given != nil {
		whole.owner, whole.budget = "child run", &agentv1.Budget{Usd: given.Usd, Tokens: given.Tokens}
		all = append(all, whole)
	}
	if s.own != nil {
		all = slices.Insert(all, 0, s.own())
	}
	return slices.DeleteFunc(all, func(l allowance) bool { return l.budget == nil })
}

// allowanceLeft returns the least that any of them has left, or nil if there are none.
func (s *step) allowanceLeft() (left *runsv1.Allowance) {
	for _, l := range s.allowances() {
		left = cmp.Or(left, &runsv1.Allowance{})
		if usd := runstate.RoundUSD(l.budget.GetUsd() - l.usd); l.budget.Usd != nil && (left.Usd == nil || usd < left.GetUsd()) {
			left.Usd = &usd
		}
		if tokens := l.budget.GetTokens() - l.tokens; l.budget.Tokens != nil && (left.Tokens == nil || tokens < left.GetTokens()) {
			left.Tokens = &tokens
		}
	}
	return left
}

// reached describes the cap that has been reached, if one has, and tells whether it was passed.
func (l allowance) reached() (description string, passed bool) {
	tokens, usd := l.tokens, l.usd
	switch {
	case l.unmetered:
		return fmt.Sprintf("the %s's budget cannot be kept, since the provider does not count tokens", l.owner), true
	case l.budget.Tokens != nil && tokens >= l.budget.GetTokens():
		return fmt.Sprintf("the %s has used %d tokens of its budget of %d", l.owner, tokens, l.budget.GetTokens()), tokens > l.budget.GetTokens()
	case l.budget.Usd != nil && usd >= l.budget.GetUsd():
		dollars := func(usd float64) string { return strconv.FormatFloat(usd, 'f', -1, 64) }
		return fmt.Sprintf("the %s has spent $%s of its budget of $%s", l.owner, dollars(usd), dollars(l.budget.GetUsd())), usd > l.budget.GetUsd()
	}
	return "", false
}

// checkBudget fails the step unless it may call a model again.
func (s *step) checkBudget() error {
	for _, l := range s.allowances() {
		if description, _ := l.reached(); description != "" {
			return fail(runstate.BudgetExceeded, "%s", description)
		}
	}
	return nil
}

// bytesPerToken is several times what any real text takes, so it gives too few tokens.
const bytesPerToken = 16

// checkPrompt refuses a first call whose prompt alone is plainly over a cap.
func (a *agentStep) checkPrompt(route *standing) error {
	least := len(a.prompt.GetPrompt()) / bytesPerToken
	for _, l := range a.allowances() {
		if a.round == 0 && (l.budget.Tokens != nil && least > int(l.budget.GetTokens()-l.tokens) ||
			l.budget.Usd != nil && float64(least)*route.Provider.GetPrice().GetInput()/1e6 > l.budget.GetUsd()-l.usd) {
			return fail(runstate.BudgetExceeded, "a prompt of %d bytes does not fit in what is left of the %s's budget", len(a.prompt.GetPrompt()), l.owner)
		}
	}
	return nil
}

// overspent warns of the caps that the call which gave the answer has passed.
func (a *agentStep) overspent() (warnings []string) {
	for _, l := range a.allowances() {
		if description, passed := l.reached(); passed {
			warnings = append(warnings, description)
		}
	}
	return warnings
}

func isUnmetered(event *runsv1.Event) bool {
	return event.GetModelReplied() != nil && event.GetModelReplied().GetUsage() == nil
}
