package files

import (
	"errors"
	"math"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Draft is the text of a flow in an editor. Unlike a flow file, it cannot attach files by path.
type Draft struct {
	Text string
	// Flow is nil if the text cannot be read as one.
	Flow     *agentv1.Flow
	Findings []*agentv1.Finding
}

// ReadDraft reads YAML or JSON. What keeps it from being a flow is among the findings.
func ReadDraft(text string) *Draft {
	d, flow := &Draft{Text: text}, &agentv1.Flow{}
	value, err := exactjson.Clean(text) // YAML would refuse some characters that JSON allows
	if err != nil {
		value, err = yamlToJSON([]byte(text))
	}
	if err == nil && value == "" {
		err = errors.New("the text is empty")
	} else if err == nil {
		err = apijson.UnmarshalLoose([]byte(value), flow)
	}
	located, isLocated := errors.AsType[*lineError](err)
	switch problems := problem.From(err); {
	case err == nil:
		d.Flow = flow
	case problems != nil:
		d.Note(agentv1.Finding_SEVERITY_ERROR, problems)
	case isLocated:
		d.add(agentv1.Finding_SEVERITY_ERROR, "", located.message, located.line)
	default:
		d.add(agentv1.Finding_SEVERITY_ERROR, "", err.Error(), 1)
	}
	return d
}

// Note adds problems, whose fields are relative to the flow, to the findings.
func (d *Draft) Note(severity agentv1.Finding_Severity, problems problem.List) {
	document := &Document{text: []byte(d.Text)}
	for _, p := range problems {
		d.add(severity, p.GetField(), p.GetMessage(), document.line(problem.Path(p.GetField()), lineInTemplate(p.GetMessage())))
	}
}

func (d *Draft) add(severity agentv1.Finding_Severity, field, message string, line int) {
	d.Findings = append(d.Findings, &agentv1.Finding{Severity: severity, Field: field, Message: message, Line: int32(max(1, min(line, math.MaxInt32)))})
}
