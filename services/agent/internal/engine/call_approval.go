package engine

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// approval is where a call stands with those who must confirm it.
type approval struct {
	requested       *runsv1.Pending
	granted, edited bool
	refused         *runsv1.Failure
}

func (c *call) lacksApproval() bool { return c.tool.Approvals != nil && !c.approval.granted }

// requestApproval puts a call's exact fields before a person, unless they could never be sent.
func (cs *calls) requestApproval(c *call) {
	pending := &runsv1.Pending{
		Id: fmt.Sprintf("approval-%s-%d-%d", cs.position(), cs.round, c.index), Kind: runsv1.Pending_KIND_APPROVAL, Step: cs.Name, Iterations: cs.iterations,
		Message: "approve a call of " + c.name, Tool: c.name, Connection: cs.connectionFor(c), Arguments: c.fields, Schema: c.tool.FieldsSchema(cs.pinnedFor(c)),
	}
	if fields := schema.CompileForeign(pending.GetSchema()); fields != nil {
		if problems := fields.Validate(c.fields); problems != nil {
			c.refusal = "the arguments do not match the tool's parameters: " + problems.Error()
			return
		}
	}
	life := runstate.LongestWait
	for _, one := range c.tool.Approvals {
		own, _ := runstate.ParseDuration(cmp.Or(one.GetExpiresIn(), plan.DefaultExpiry)) // checked on saving
		life = min(life, own)
		if pending.Approvers == nil {
			pending.Approvers = slices.Clone(one.GetApprovers())
		} else if len(one.GetApprovers()) > 0 {
			pending.Approvers = slices.DeleteFunc(pending.GetApprovers(), func(name string) bool { return !slices.Contains(one.GetApprovers(), name) })
		}
		if len(one.GetApprovers()) > 0 && len(pending.GetApprovers()) == 0 {
			c.refusal = "nobody is among the approvers of both the tool and its action"
			return
		}
	}
	pending.CreateTime, pending.ExpireTime = timestamppb.Now(), timestamppb.New(time.Now().Add(life))
	cs.record(cs.round, &runsv1.Event{Kind: &runsv1.Event_DecisionRequested{DecisionRequested: &runsv1.DecisionRequested{
		Pending: pending, Index: c.index, Arguments: cs.authored(c),
	}}})
}

func (cs *calls) decideApproval(c *call, decision *runsv1.RunResumed) {
	if c.approval.refused = refusalIn(decision); c.approval.refused != nil {
		return
	}
	c.approval.granted = true
	if value := decision.GetValue(); value != "" {
		fields := plan.Pin(cs.pinnedFor(c), value)
		c.approval.edited = exactjson.Identity(fields) != exactjson.Identity(c.fields)
		c.setFields(fields)
	}
}
