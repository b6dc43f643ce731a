package agent

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/agent/internal/engine"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
	"github.com/agentstep/agentstep/services/agent/internal/schedule"
)

// trigger starts a flow once for each identity, whatever the input is another time.
func (s *Service) trigger(ctx context.Context, p *plan.Plan, kind, identity string, started *runsv1.RunStarted, invalid error) (*runsv1.Run, error) {
	started.Labels, started.RequestId = map[string]string{"via": kind}, fmt.Sprintf("%s-%x", kind, sha256.Sum256([]byte(p.Name+"\x00"+identity)))
	return s.start(ctx, &agentv1.RunFlowRequest{Name: p.Name}, invalid, engine.Request{Plan: p, Started: started, Detach: true})
}

func (s *agentServer) DeliverWebhook(ctx context.Context, request *agentv1.DeliverWebhookRequest) (*agentv1.DeliverWebhookResponse, error) {
	// Anyone can call this, so it keeps nothing for a tenant that is made up, tells nothing of the
	// other flows, and opens no older version.
	notFound := problem.Status(codes.NotFound, "WEBHOOK_NOT_FOUND", "there is no flow of this name with a webhook")
	if tenant.Of(ctx) != tenant.Default {
		if known, err := s.journal.ListTenants(ctx, &runsv1.ListTenantsRequest{}); !slices.Contains(known.GetTenants(), tenant.Of(ctx)) {
			return nil, cmp.Or(err, notFound)
		}
	}
	p, err := s.registry.Stored(ctx, request.GetName())
	if status.Code(err) == codes.NotFound || err == nil && (p.Webhook == nil || p.Name != request.GetName()) {
		return nil, notFound
	} else if err != nil {
		return nil, err
	}
	verified, err := s.vault.VerifySignature(ctx, &toolsv1.VerifySignatureRequest{
		Connection: p.Webhook.GetConnection(), Signature: p.Webhook.GetSignature(), Headers: request.GetHeaders(), Body: request.GetBody(),
	})
	if err != nil {
		return nil, err
	}
	input, err := exactjson.Clean(request.GetBody())
	if err != nil {
		return nil, problem.At("body", "%v", err)
	}
	if passes, err := s.evaluate(ctx, p.Webhook.Passes, input, request.GetHeaders()); err != nil || passes == "false" {
		return &agentv1.DeliverWebhookResponse{}, err
	}
	identity, err := s.evaluate(ctx, p.Webhook.Identity, input, request.GetHeaders())
	if err != nil || identity == "null" || identity == `""` {
		return nil, cmp.Or(err, problem.At("triggers.webhook.id", "it is empty for this delivery"))
	}
	started := &runsv1.RunStarted{Input: input}
	run, err := s.trigger(ctx, p, "webhook", cmp.Or(identity, verified.GetId()), started, s.complete(ctx, started, p, nil))
	return &agentv1.DeliverWebhookResponse{Run: run.GetId()}, err
}

// evaluate gives "" for no expression.
func (s *Service) evaluate(ctx context.Context, expression *plan.Template, input string, headers map[string]string) (string, error) {
	if expression == nil {
		return "", nil
	}
	var given exactjson.Object
	for name, value := range headers {
		given.AddText(name, value)
	}
	response, err := s.templates.Evaluate(ctx, &templatev1.EvaluateRequest{
		Mapper: expression.Value, Input: input, Steps: new(exactjson.Object).Add(plan.WebhookHeaders, given.String()).String(),
	})
	if unresolved := response.GetUnresolved(); unresolved != nil {
		err = problem.At("mapper", "this delivery has no value for %s", strings.Join(unresolved, ", "))
	}
	return response.GetValue(), relocate(err, "mapper", expression.Field)
}

const (
	// catchUp is how late a tick may still fire, if no server was there for it. Only the last does.
	catchUp = 24 * time.Hour
	// lookEvery is how soon a new schedule is seen. Ticks fall on whole minutes, and so do the looks.
	lookEvery = 10 * time.Second
)

// keepSchedules starts a run for each tick. Every process does, and the tick's request id lets one through.
func (s *Service) keepSchedules(ctx context.Context) {
	fired := map[string]time.Time{}
	for ctx.Err() == nil {
		now := time.Now()
		_ = s.eachTenant(ctx, func(ctx context.Context) error { // the next look tries again
			d, err := s.registry.Current(ctx)
			for _, flow := range cmp.Or(d, &plan.Definitions{}).Flows {
				for _, given := range flow.GetTriggers().GetSchedules() {
					s.tick(ctx, flow, given, now, fired)
				}
			}
			return err
		})
		_ = model.Sleep(ctx, time.Until(now.Truncate(lookEvery).Add(lookEvery))) // the loop sees the stop
	}
}

func (s *Service) tick(ctx context.Context, flow *agentv1.Flow, given *agentv1.Schedule, now time.Time, fired map[string]time.Time) {
	parsed, problems := schedule.Parse(given)
	if problems != nil {
		return
	}
	input := cmp.Or(given.GetInput(), "{}")
	key := strings.Join([]string{tenant.Of(ctx), flow.GetName(), given.GetCron(), given.GetTimeZone(), input}, "\x00")
	since := slices.MaxFunc([]time.Time{fired[key], flow.GetCreateTime().AsTime(), now.Add(-catchUp)}, time.Time.Compare)
	tick := parsed.Latest(since, now)
	if tick.IsZero() {
		return
	}
	p, err := s.registry.Stored(ctx, flow.GetName())
	if err == nil {
		started := &runsv1.RunStarted{Flow: p.Name, FlowVersion: p.Version, Roles: p.Roles, Input: plan.TickInput(given, tick)}
		_, err = s.trigger(ctx, p, "schedule", fmt.Sprint(tick.Unix(), exactjson.Identity(input)), started, nil)
	}
	if err == nil {
		fired[key] = tick
	} else if ctx.Err() == nil {
		s.config.Log.Warn("cannot start a scheduled run; retrying", "flow", flow.GetName(), "tick", tick, "error", err)
	}
}
