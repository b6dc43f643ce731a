package plan

import (
	"cmp"
	"slices"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/agent/internal/schedule"
)

// WebhookHeaders is the variable of a webhook's expressions.
const WebhookHeaders = "headers"

// Webhook is a flow's webhook. Each of its expressions may be nil.
type Webhook struct {
	*agentv1.Webhook
	Passes, Identity *Template
}

// Signs reports whether a connection has a secret to sign with.
func (d *Definitions) Signs(connection string) bool {
	return slices.Contains(d.Catalog.GetConnections()[connection].GetCredentials(), "signingSecret")
}

func (c *compiler) checkTriggers(d *Definitions) {
	triggers := c.pinned.GetFlow().GetTriggers()
	if (triggers.GetWebhook() != nil || len(triggers.GetSchedules()) > 0) && anyStep(c.pinned, asks) {
		c.problems.Add("triggers", "nobody is there to answer an ask step under a webhook or a schedule; take the values from the input, or use an approval step")
	}
	if hook := triggers.GetWebhook(); hook != nil && !d.Signs(hook.GetConnection()) {
		c.warnings.Add("triggers.webhook.connection", "there is no connection %q with a signingSecret, so every delivery will be refused", hook.GetConnection())
	}
}

// TickInput is the input of a scheduled run.
func TickInput(given *agentv1.Schedule, tick time.Time) string {
	return exactjson.Overlay(cmp.Or(given.GetInput(), "{}"), new(exactjson.Object).AddText("scheduledTime", tick.Format(time.RFC3339)).String())
}

func (c *compiler) triggers(p *Plan) {
	for i, given := range p.source.GetTriggers().GetSchedules() {
		at := problem.Path("triggers.schedules").Index(i)
		_, problems := schedule.Parse(given)
		// A schema may require the tick, or leave no room for it.
		if c.problems.AddAll(at, problems); p.InputSchema != nil && p.InputSchema.Validate(TickInput(given, time.Now())) != nil {
			c.problems.AddAll(at.Key("input"), p.InputSchema.Validate(cmp.Or(given.GetInput(), "{}")))
		}
	}
	hook := p.source.GetTriggers().GetWebhook()
	if hook == nil {
		return
	}
	outside := c.sight
	c.bind("triggers.webhook", WebhookHeaders, "")
	if p.Webhook = (&Webhook{Webhook: hook}); hook.GetFilter() != "" {
		p.Webhook.Passes = c.condition("triggers.webhook.filter", hook.GetFilter())
	}
	if hook.GetId() != "" {
		p.Webhook.Identity = c.mapper("triggers.webhook.id", exactjson.Quote(hook.GetId()))
	}
	c.sight = outside
}
