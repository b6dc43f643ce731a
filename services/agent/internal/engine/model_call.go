package engine

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

const (
	mostRetries  = 2
	firstBackoff = 500 * time.Millisecond
)

func backOff(ctx context.Context, failures int) error {
	if failures == 0 {
		return nil
	}
	backoff := firstBackoff << (failures - 1)
	return model.Sleep(ctx, backoff-rand.N(backoff/4)) //nolint:gosec // jitter
}

// standing is how a step has fared with one of its providers.
type standing struct {
	*plan.Route
	schemaRefused bool
	// Of the current round.
	failures  int
	lastError string
}

// nextRoute picks the provider that has failed least in this round, and among equals the
// earliest. One that keeps failing other runs comes last.
func (a *agentStep) nextRoute() *standing {
	if len(a.routes) == 1 {
		return a.routes[0]
	}
	routes := slices.Clone(a.routes)
	slices.SortStableFunc(routes, func(x, y *standing) int { return x.failures - y.failures })
	for _, route := range routes {
		if route.failures <= mostRetries && a.run.engine.Providers.Admit(a.run.ctx, route.ProviderName) {
			return route
		}
	}
	return routes[0]
}

// options constrains a call by the schema wherever the provider allows. One that cannot
// do so beside tools gets a call without them, once an unconstrained answer has missed.
func (a *agentStep) options(route *standing) model.Options {
	options := model.Options{NoTools: a.hasTools() && a.nextIsLast()}
	format := a.output.FormatFor(route.Provider)
	if format == nil || route.schemaRefused {
		return options
	}
	besideTools := route.Provider.GetCapabilities().GetStructuredOutput() == agentv1.Capabilities_STRUCTURED_OUTPUT_WITH_TOOLS
	if a.hasTools() && !besideTools && a.repairs > 0 {
		options.NoTools = true
	}
	if besideTools || options.NoTools || !a.hasTools() {
		options.Format = format
	}
	return options
}

func (a *agentStep) askModel() error {
	if err := a.checkBudget(); err != nil {
		return err
	}
	a.run.flush()
	if err := a.run.log.Confirm(); err != nil {
		return err
	}
	route := a.nextRoute()
	if err := a.checkPrompt(route); err != nil {
		return err
	}
	if a.run.playsReplies() {
		return a.playRound()
	}
	if err := backOff(a.run.ctx, route.failures); err != nil {
		return err
	}
	options := a.options(route)
	reply, err := a.attempt(route, options)
	if err == nil {
		reply.Warnings, a.omitted = a.omitted, nil
		a.makeCallIDsUnique(reply)
		a.record(a.round+1, &runsv1.Event{Kind: &runsv1.Event_ModelReplied{ModelReplied: reply}})
		return nil
	}
	cause, ok := errors.AsType[*model.Error](err)
	if !ok || a.run.ctx.Err() != nil {
		return err
	}
	attempt := &runsv1.ModelFailed{
		Provider: route.ProviderName, Message: cause.Message, Usage: cause.Usage, Cost: cause.Cost, SchemaRefused: cause.AboutSchema && options.Format != nil,
	}
	attempt.Permanent = !cause.Retryable && !attempt.GetSchemaRefused()
	attempt.Retrying = attempt.GetSchemaRefused() || cause.Retryable && route.failures < mostRetries ||
		slices.ContainsFunc(a.routes, func(other *standing) bool { return other != route && other.failures <= mostRetries })
	a.record(a.round+1, &runsv1.Event{Kind: &runsv1.Event_ModelFailed{ModelFailed: attempt}})
	if attempt.GetRetrying() {
		return nil
	}
	var reasons []string
	for _, tried := range a.routes {
		reasons = append(reasons, fmt.Sprintf("provider %q: %s", tried.ProviderName, tried.lastError))
	}
	return fail(cause.Reason, "%s", strings.Join(reasons, "; "))
}

// attempt brings a provider's conversation up to date, and makes one call.
func (a *agentStep) attempt(route *standing, options model.Options) (*runsv1.ModelReplied, error) {
	if a.talkingTo != route {
		a.conversation = a.run.engine.Providers.NewConversation(route.Task, a.prompt.GetSystemPrompt())
		a.talkingTo, a.told, a.omitted = route, 0, nil
	}
	for ; a.told < len(a.messages); a.told++ {
		message, omitted, err := a.load(a.messages[a.told], route.Route)
		if err != nil {
			return nil, err
		}
		a.conversation.Add(message)
		a.omitted = append(a.omitted, omitted...)
	}
	// Only a move to another provider needs the messages again.
	if len(a.routes) == 1 {
		a.messages = nil
	}
	a.told = len(a.messages)
	// Watchers follow one reply of a run at a time.
	if options.OnText = func(string) {}; !a.crowded {
		draft := a.run.log.Draft(a.run.sequence, a.Name, a.round+1)
		defer draft.Close()
		options.OnText = draft.Write
	}
	return a.conversation.Ask(a.run.ctx, options)
}
