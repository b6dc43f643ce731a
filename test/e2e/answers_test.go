package e2e_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

const (
	noteSchema = `"outputSchema":{"type":"object","properties":{"note":{"type":"string"}},"required":["note"]}`
	allTools   = `"tools":["@.*"]`
)

func TestAnswerIsUnwrappedWithItsValuesIntact(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		for text, want := range map[string]string{
			"{\"note\":\"run ```ls``` {now}\"}":                           "run ```ls``` {now}",
			"```json\n{\"note\":\"never closed\"}":                        "never closed",
			"Here it is, as {asked}:\n{\"note\":\"after a sentence\"}":    "after a sentence",
			"<think>Maybe {\"note\":\"draft\"}?</think>{\"note\":\"ok\"}": "ok",
			"Maybe {\"note\":\"draft\"}\n</think>\n\n{\"note\":\"ok\"}":   "ok",
			`{"note":"<think>kept</think>"}`:                              "<think>kept</think>",
			`<think>hm</think> {"note":"<think>kept</think>"}`:            "<think>kept</think>",
		} {
			output := succeeded(t, w.run(noteSchema, says(text)))
			assert.Equal(t, want, output.Get("structured.note").Str, text)
			assert.EqualValues(t, 1, output.Get("iterations").Int(), text)
		}
		assert.Equal(t, "Paris.", succeeded(t, w.run("", says("<think>France…</think>\nParis."))).Get("content").Str)
	})
}

func TestTwoDifferentObjectsAreAskedAgain(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		output := succeeded(t, w.run(noteSchema, says(`{"note":"a"} or {"note":"b"}`), says(`{"note":"c"}`)))
		assert.Equal(t, `{"note":"c"}`, output.Get("structured").Raw)
		assert.Contains(t, w.model.seen()[1].lastMessage(), "more than one JSON object")
	})
}

func TestSchemaIsSentInTheDialectAndCheckedAsWritten(t *testing.T) {
	const schema = `"outputSchema":{"type":"object","$defs":{"amount":{"type":"number","maximum":100}},
		"properties":{"total":{"$ref":"#/$defs/amount"},"due":{"type":"string"}},"required":["total"]}`
	eachWire(t, func(t *testing.T, w *world) {
		output := succeeded(t, w.run(schema, says(`{"total":300,"due":null}`), says(`{"total":30,"due":null}`)))
		assert.Equal(t, `{"total":30}`, output.Get("structured").Raw)
		repair, sent := w.model.seen()[1].lastMessage(), w.model.seen()[0].format()
		assert.Contains(t, repair, "total: maximum")
		assert.NotContains(t, repair, "due")
		assert.Equal(t, "false", sent.Get("additionalProperties").Raw)
		if w.model.wire == anthropic {
			assert.NotContains(t, sent.Raw, "maximum")
			assert.Equal(t, `["total"]`, sent.Get("required").Raw)
		} else {
			assert.Equal(t, `["total","due"]`, sent.Get("required").Raw)
			assert.Contains(t, sent.Get("properties.due").Raw, `"null"`)
		}

		wrong := says(`{"total":300,"due":null}`)
		run := w.run(schema, wrong, wrong, wrong, says(`{"total":1}`))
		assert.Contains(t, failed(t, run, "SCHEMA_MISMATCH"), "total")
		assert.Len(t, w.model.seen(), 3)
		assert.EqualValues(t, 330, run.Get("usage.totalTokens").Int())
		assert.False(t, run.Get("steps.agent.structured").Exists())
	})
}

func TestRefusedSchemaFallsBackOnce(t *testing.T) {
	refusal := reply{raw: answersWith(http.StatusBadRequest, `{"error":{"type":"invalid_request_error","message":"Invalid schema: too complex"}}`)}
	eachWire(t, func(t *testing.T, w *world) {
		run := w.run(noteSchema, refusal, says(`{"note":"ok"}`))
		assert.Contains(t, succeeded(t, run).Get("warnings").Raw, "too complex")
		assert.EqualValues(t, 1, run.Get("output.iterations").Int())
		assert.True(t, w.model.seen()[0].format().Exists())
		assert.False(t, w.model.seen()[1].format().Exists())
		assert.True(t, w.events(pathOf(run), "modelFailed")[0].Get("schemaRefused").Bool())

		failed(t, w.run(noteSchema, refusal, refusal, says(`{"note":"ok"}`)), "PROVIDER_ERROR")
		assert.Len(t, w.model.seen(), 2)
	})
}

func TestNumbersKeepTheirDigitsEverywhere(t *testing.T) {
	const value = `{"id":9007199254740993,"b":1250.10,"a":19.99}`
	const schema = `{"type":"object","properties":{"id":{"type":"integer"},"b":{"type":"number"},"a":{"type":"number","multipleOf":0.01}}}`
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("echo", "read", `"parameters":`+schema, answers(value))
		check := func(id string) {
			assert.Contains(t, w.model.seen()[0].lastMessage(), `See 9007199254740993 and 1250.10`)
			assert.Equal(t, value, w.model.seen()[1].calls[0].arguments)
			assert.Equal(t, value, w.model.seen()[1].results[0].arguments)
			assert.Equal(t, value, w.toolCalls()[len(w.toolCalls())-1].body)
			path := "/v1/runs/" + id
			assert.Equal(t, value, succeeded(t, w.get(path)).Get("structured").Raw)
			assert.Equal(t, value, w.events(path, "runStarted")[0].Get("input").Raw)
			assert.Equal(t, value, w.events(path, "toolReturned")[0].Get("result").Raw)
		}
		const prompt = "See {{input.id}} and {{input.b}}"
		w.model.script(calls("echo", value), says(value))
		run := w.post("/v1/agents:run", `{"input":%s,"step":{"model":"@","prompt":%q,"outputSchema":%s,%s}}`, value, prompt, schema, allTools)
		assert.Equal(t, value, succeeded(t, run).Get("structured").Raw)
		check(run.Get("id").Str)

		w.model.script(calls("echo", value), says(value))
		conn := dial(t, w.by["agent"].grpc)
		viaGRPC, err := agentv1.NewAgentServiceClient(conn).RunAgent(t.Context(), &agentv1.RunAgentRequest{
			Input: value, Step: &agentv1.AgentStep{Model: w.name, Prompt: prompt, OutputSchema: schema, Tools: []string{w.name + ".echo"}},
		})
		require.NoError(t, err)
		assert.Contains(t, viaGRPC.GetOutput(), `"structured":`+value)
		stored, err := runsv1.NewRunsServiceClient(conn).GetRun(t.Context(), &runsv1.GetRunRequest{Id: viaGRPC.GetId()})
		require.NoError(t, err)
		assert.Equal(t, viaGRPC.GetOutput(), stored.GetOutput())
		check(viaGRPC.GetId())
	})
}

func TestTruncatedReplyIsNeverMendedOrRun(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("pay", "write", "", answers(`{}`))
		failed(t, w.run(`"outputSchema":{"type":"object"}`, reply{text: `{"lines":[{"amt":10},{"amt":2`, truncated: true}), "TRUNCATED")
		failed(t, w.run(allTools, reply{calls: []call{{"c1", "@__pay", `{"amt":2}`}}, truncated: true}), "TRUNCATED")
		assert.Len(t, w.model.seen(), 1)
		assert.Empty(t, w.toolCalls())
	})
}

func TestRefusalFailsAfterOneCall(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		run := w.run(noteSchema, reply{refusal: "Not that."})
		assert.Contains(t, failed(t, run, "REFUSED"), "Not that.")
		assert.Len(t, w.model.seen(), 1)
		assert.EqualValues(t, 110, run.Get("usage.totalTokens").Int())
	})
}

func TestEnumIsRecasedButNeverDefaulted(t *testing.T) {
	const schema = `"outputSchema":{"type":"object","properties":{"kind":{"enum":["billing","bug"],"default":"bug"}},"required":["kind"]}`
	eachWire(t, func(t *testing.T, w *world) {
		output := succeeded(t, w.run(schema, says(`{"kind":"Billing"}`)))
		assert.Equal(t, `{"kind":"billing"}`, output.Get("structured").Raw)
		assert.Contains(t, output.Get("warnings.0").Str, `"Billing"`)

		shipping := says(`{"kind":"shipping"}`)
		failed(t, w.run(schema, shipping, shipping, shipping), "SCHEMA_MISMATCH")
	})
}

func TestAnswerBesideAToolCallIsNotAccepted(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`"real"`))
		early := reply{text: `{"note":"guess"}`, calls: []call{{"c1", "@__find", `{}`}}}
		assert.Equal(t, "real", succeeded(t, w.run(noteSchema+","+allTools, early, says(`{"note":"real"}`))).Get("structured.note").Str)
		assert.Len(t, w.toolCalls(), 1)
	})
}

func TestEmptyAnswerIsAskedAgain(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		output := succeeded(t, w.run("", says(" \n"), reply{thinking: "hm"}, says("<think>only this</think>"), says("Done.")))
		assert.Equal(t, "Done.", output.Get("content").Str)
		assert.EqualValues(t, 4, output.Get("iterations").Int())
		failed(t, w.run(`"maxIterations":2`, says(""), says("")), "ROUND_LIMIT")
	})
}

func TestSchemaGoesBesideToolsOnlyWhereThatWorks(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`1`))
		succeeded(t, w.run(noteSchema+","+allTools, says(`{"note":"valid at once"}`)))
		assert.Equal(t, w.model.wire != chat, w.model.seen()[0].format().Exists())

		succeeded(t, w.run(noteSchema+","+allTools, says("In prose."), says(`{"note":"constrained"}`)))
		assert.True(t, w.model.seen()[1].format().Exists())
		assert.Equal(t, w.model.wire == chat, w.model.seen()[1].forbidsTools())
	})
}

func TestUsageAndCostAreSummedOverRounds(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		assert.Equal(t, `{"usd":0,"complete":false}`, w.run("", says("Hi.")).Get("cost").Raw)

		w.provider(`"model":"mock","price":{"input":3,"cachedInput":0.3,"output":15}`)
		run := w.run(noteSchema, says("no"), says(`{"note":"x"}`))
		for _, at := range []string{"", "output."} {
			assert.Equal(t, `[200,80,20,220]`, run.Get(at+"usage.[promptTokens,cachedTokens,completionTokens,totalTokens]").Raw)
			assert.Equal(t, `{"usd":0.000684,"complete":true}`, run.Get(at+"cost").Raw)
		}
		assert.Equal(t, w.fill(`["mock-1","@",true]`), run.Get("output.[model,provider,final]").Raw)
	})
}

func TestTemperatureGoesOnlyToModelsThatTakeIt(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		succeeded(t, w.run("", says("Hi.")))
		assert.False(t, w.model.seen()[0].Get("temperature").Exists())

		w.provider(`"model":"claude-opus-5"`)
		assert.Contains(t, succeeded(t, w.run(`"temperature":0`, says("Hi."))).Get("warnings").Raw, "temperature")
		assert.False(t, w.model.seen()[0].Get("temperature").Exists())

		w.provider(`"model":"claude-opus-5","capabilities":{"temperature":true},"extraBody":{"top_k":5}`)
		succeeded(t, w.run(`"temperature":0,"maxTokens":77`, says("Hi.")))
		assert.Equal(t, `[0,5,77]`, w.model.seen()[0].Get("[temperature,top_k,max_tokens,max_output_tokens]").Raw)
	})
}

func TestEchoOfTheSchemaIsNotAnAnswer(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		const schema = `{"type":"object","properties":{"note":{"type":"string"}}}`
		assert.Equal(t, `{"note":"x"}`, succeeded(t, w.run(`"outputSchema":`+schema, says(schema), says(`{"note":"x"}`))).Get("structured").Raw)
	})
}

func TestExtraBodyIsMergedUnderTheStepsSettings(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), anthropic, false)
	w.provider(`"model":"mock","extraBody":{"max_tokens":64000,"output_config":{"effort":"low"}}`)
	succeeded(t, w.run(noteSchema, says(`{"note":"x"}`)))
	assert.Equal(t, `[64000,"low","json_schema"]`, w.model.seen()[0].Get("[max_tokens,output_config.effort,output_config.format.type]").Raw)
	succeeded(t, w.run(`"maxTokens":50`, says("Hi.")))
	assert.EqualValues(t, 50, w.model.seen()[0].Get("max_tokens").Int())
}

func TestCompletedAtTheTokenLimitIsTruncated(t *testing.T) {
	t.Parallel()
	w := newWorld(t, sharedStack(t, topologies[0]), responses, false)
	cut := answers(`{"status":"completed","output":[{"type":"message","content":[{"text":"Half a"}]}],"usage":{"output_tokens":20}}`)
	failed(t, w.run(`"maxTokens":20`, reply{raw: cut}), "TRUNCATED")
	succeeded(t, w.run(`"maxTokens":21`, reply{raw: cut}))
}
