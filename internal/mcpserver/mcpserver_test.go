package mcpserver

import (
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/assert"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

func TestWhichInputsAreTheArgumentsThemselves(t *testing.T) {
	for text, want := range map[string]bool{
		`{}`: true, `{"required":["a"]}`: true, `{"$ref":"#/$defs/a","$defs":{"a":{"type":"object"}}}`: true,
		`{"type":["object","null"]}`: false, `{"enum":["a"]}`: false, `{"anyOf":[{"type":"string"},{"type":"number"}]}`: false,
	} {
		assert.Equal(t, want, takesObject(&exactjson.Node{JSON: text}), text)
	}
}

func TestAFlowThatMayEndEarlyPromisesNoAnswer(t *testing.T) {
	last := &agentv1.Step{Kind: &agentv1.Step_Agent{Agent: &agentv1.AgentStep{OutputSchema: `{"type":"object","properties":{"a":{"type":"string"}}}`}}}
	after := func(first *agentv1.Step) string {
		return answerSchema(&agentv1.Flow{Steps: []*agentv1.Step{first, last}})
	}
	assert.NotEmpty(t, after(&agentv1.Step{Kind: &agentv1.Step_Script{Script: &agentv1.ScriptStep{}}}))
	assert.Empty(t, after(&agentv1.Step{Kind: &agentv1.Step_Switch{Switch: &agentv1.SwitchStep{}}}))
}

func TestAWaitingRunSaysWhatFor(t *testing.T) {
	run := &runsv1.Run{Id: "r", State: runsv1.State_STATE_WAITING, Pending: []*runsv1.Pending{{Message: "until noon"}}}
	assert.Equal(t, []mcp.Content{&mcp.TextContent{Text: "Run r is waiting: until noon. Do not call it again."}}, resultOf(run, nil).Content)
}
