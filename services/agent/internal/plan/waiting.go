package plan

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/schema"
)

// DefaultExpiry is how long a person has to decide.
const DefaultExpiry = "30d"

// After returns the time at which a duration that starts now ends.
func After(text string) (time.Time, error) {
	duration, err := runstate.ParseDuration(text)
	return time.Now().Add(duration), err
}

// ParseTime reads RFC 3339, or seconds since 1970.
func ParseTime(text string) (time.Time, error) {
	at, err := time.Parse(time.RFC3339, strings.TrimSpace(text))
	if seconds, notNumber := strconv.ParseFloat(text, 64); notNumber == nil && seconds > 1e9 && seconds < 1e10 {
		at, err = time.UnixMilli(int64(seconds*1000)), nil
	}
	if err != nil || time.Until(at) > runstate.LongestWait {
		return at, fmt.Errorf("%.60q is not a time within ten years, such as 2030-01-31T09:00:00+02:00 or seconds since 1970", text)
	}
	return at, nil
}

// timely builds a text that names a time, and checks it now if it can.
func (c *compiler) timely(at problem.Path, text string, parse func(string) (time.Time, error)) *Template {
	if _, err := parse(text); err != nil && !strings.Contains(text, "{{") {
		c.problems.Add(at, "%v", err)
	}
	return c.template(at, exactjson.Quote(text))
}

func (c *compiler) checkApproval(at problem.Path, approval *commonv1.Approval) {
	c.problems.AddAll(at, runstate.CheckApproval(approval))
}

func (c *compiler) approval(step *Step, source *agentv1.ApprovalStep) {
	c.text(step, "reason", cmp.Or(source.GetReason(), "Approve this step?"))
	c.value(step, "approvers", quoteAll(source.GetApprovers()))
	c.value(step, "value", source.GetValue())
	step.Parts["expiresIn"] = c.timely(step.at.Key("expiresIn"), cmp.Or(source.GetExpiresIn(), DefaultExpiry), After)
	if source.GetSchema() != "" {
		_, problems := schema.Compile(source.GetSchema())
		c.problems.AddAll(step.at.Key("schema"), problems)
	}
}
