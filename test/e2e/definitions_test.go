package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

func (w *world) refused(wantStatus int, method, path, body string) string {
	w.t.Helper()
	status, answer := w.request(method, w.fill("%s", path), w.fill("%s", body))
	require.Equal(w.t, wantStatus, status, answer.Raw)
	return answer.Get("message").Str
}

func (w *world) systemPrompt() string { return w.model.seen()[0].Get("messages.0.content").Str }

func TestRolesAndFlowsAreVersioned(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		saveRole := func(text string) int64 {
			return w.post("/v1/roles", `{"name":"@","instructions":%q}`, text).Get("version").Int()
		}
		saveFlow := func(role string) int64 {
			return w.post("/v1/flows", `{"name":"@","steps":[{"name":"A","agent":{"model":"@","role":"@%s","systemPrompt":"Last."}}]}`, strings.ReplaceAll(role, "@", `\u0040`)).Get("version").Int()
		}
		run := func(flow string) string {
			w.model.script(says("Done."))
			run := w.ok(http.MethodPost, "/v1/flows/"+flow+":run", "{}")
			assert.Equal(t, run.Get("roles.0").Str, succeeded(t, run).Get("role").Str)
			paragraphs := strings.Split(w.systemPrompt(), "\n\n")
			return fmt.Sprint(run.Get("flowVersion"), " ", strings.TrimPrefix(run.Get("roles.0").Str, w.name), " ", paragraphs[1:])
		}
		assert.Equal(t, []int64{1, 1, 1, 1}, []int64{saveRole("Old."), saveRole("Old."), saveFlow(""), saveFlow("")})
		assert.Equal(t, "1 @1 [Old. Last.]", run(w.name))
		assert.Equal(t, []int64{2, 2}, []int64{saveRole("New."), saveFlow("@1")})
		assert.Equal(t, "2 @1 [Old. Last.]", run(w.name))
		assert.Equal(t, "1 @2 [New. Last.]", run(w.name+"@1"))

		assert.Equal(t, "Old.", w.get("/v1/roles/"+w.name+"@1").Get("instructions").Str)
		assert.Equal(t, int64(2), w.get("/v1/roles").Get(`roles.#(name=="`+w.name+`").version`).Int())
		first := w.get("/v1/flows/" + w.name + "/versions?pageSize=1")
		second := w.get("/v1/flows/" + w.name + "/versions?pageToken=" + first.Get("nextPageToken").Str)
		assert.Equal(t, `[2][1]`, first.Get("flows.#.version").Raw+second.Get("flows.#.version").Raw+second.Get("nextPageToken").Str)
		assert.Equal(t, int64(2), w.ok(http.MethodPost, "/v1/flows", w.get("/v1/flows/"+w.name).Raw).Get("version").Int())

		assert.Contains(t, w.refused(400, "POST", "/v1/agents:run", `{"step":{"model":"@","prompt":"x","role":"@\u00403"}}`), "step.role: the role")
		assert.Contains(t, w.refused(404, "POST", "/v1/flows/@%409:run", `{}`), "its latest is 2")
		assert.Contains(t, w.refused(400, "DELETE", "/v1/roles/@", ""), "still needed")
		w.ok(http.MethodDelete, "/v1/flows/"+w.name, "")
		w.ok(http.MethodDelete, "/v1/roles/"+w.name, "")
		w.refused(404, "GET", "/v1/roles/@%401", "")
		w.refused(404, "POST", "/v1/flows/@:run", "{}")
		w.refused(404, "DELETE", "/v1/flows/@", "")
		assert.Equal(t, int64(3), saveRole("Other."))
	})
}

func TestDeclaredVersionsMeanTheSameInEveryStore(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	config := p.read("agentstep.yaml")
	p.write("agentstep.yaml", config+"roles: {clerk@2: {instructions: Two.}, clerk@5: {instructions: Five.}}")
	p.write("f.yaml", "{name: f, steps: [{name: A, agent: {role: clerk@2, prompt: Go.}}]}")
	for _, roles := range []string{"roles: {clerk@2: {instructions: Two.}, clerk@5: {instructions: Five.}}", "", "roles: {clerk@2: {instructions: Two.}}"} {
		p.write("agentstep.yaml", config+roles)
		p.expect(0, "apply")
	}
	w.model.script(says("Done."))
	p.expect(0, "run", "f.yaml", "--request-id", "once")
	assert.Contains(t, w.systemPrompt(), "Two.")
	p.expect(0, "apply", "f.yaml")
	p.expect(0, "run", "f.yaml", "--request-id", "once")
	p.write("agentstep.yaml", config+"roles: {clerk@2: {instructions: Changed.}}")
	assert.Contains(t, p.expect(2, "apply").stderr, "never changes")
}

func TestARunKeepsTheRoleThatItStartedWith(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		held := newGate()
		const step = `"agent":{"model":"@","role":"@","prompt":"Go."}`
		w.apply(`{"roles":{"@":{"instructions":"Old."}},"flows":[{"name":"@","steps":[{"name":"A",%s},{"name":"B",%[1]s}]}]}`, step)
		w.model.script(reply{gate: &held, text: "a"}, says("b"))
		path := pathOf(w.post("/v1/flows/@:start", `{}`))
		await(t, held.reached)
		w.apply(`{"roles":{"@":{"instructions":"New."}}}`)
		close(held.open)
		assert.Equal(t, w.name+"@1", succeeded(t, w.get(path+":wait")).Get("role").Str)
		assert.Contains(t, w.model.seen()[1].Raw, "Old.")
	})
}

func TestProvidersAreKeptWithoutShowingTheirSecrets(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		created := w.post("/v1/providers", `{"name":"@-b","type":"qwen","model":"qwen-plus","baseUrl":%q,"apiKey":"SECRET-of-model"}`, w.model.baseURL)
		id := created.Get("id").Raw
		assert.Equal(t, created.Raw, w.get("/v1/providers/"+id).Raw)
		assert.NotContains(t, w.get("/v1/providers").Raw, w.model.baseURL)
		w.model.script(says("Done."))
		assert.Equal(t, w.name+"-b", succeeded(t, w.post("/v1/agents:run", `{"step":{"provider":%s,"prompt":"Go."}}`, id)).Get("provider").Str)

		const flow = `{"name":"@","steps":[{"name":"A","agent":{"provider":"@-b","model":%q,"prompt":"Go."}}]}`
		assert.Contains(t, w.refused(400, "POST", "/v1/flows", fmt.Sprintf(flow, "mock")), `steps[0].agent.model: the model "mock" does not belong to the provider`)
		w.post("/v1/flows", flow, "qwen-plus")
		assert.Contains(t, w.refused(400, "DELETE", "/v1/providers/@-b", ""), "still needed")
		w.post("/v1/providers", `{"name":"@-b","type":"qwen","model":"qwen-max","apiKey":"SECRET-2"}`)
		assert.Contains(t, w.refused(400, "POST", "/v1/flows/@:run", "{}"), "no longer fits")
		assert.Contains(t, w.refused(400, "POST", "/v1/providers", `{"name":"@-c","type":"anthropic","apiKey":"k","id":`+id+`}`), "the same id")
		w.ok(http.MethodDelete, "/v1/providers/"+w.name+"-b", "")
		w.refused(404, "GET", "/v1/providers/"+id, "")
	})
}

func TestApplyShowsChangesAndIsSafeToRepeat(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	const created = "create connection erp\ncreate flow bill@1\ncreate model-role chat\ncreate provider main@1\ncreate tool erp.pay\n"
	assert.Equal(t, created+"this was a dry run; nothing was stored\n", p.expect(0, "apply", "--dry-run").stdout)
	assert.Equal(t, created, p.expect(0, "apply").stdout)
	assert.Equal(t, "nothing changes\n", p.expect(0, "apply").stdout)

	p.env = []string{"MODEL_KEY=SECRET-of-model-2"}
	p.write("flows/bill.yaml", strings.Replace(billFlow, "{{input.text}}", "Read {{input.text}}", 1))
	p.write("extra.yaml", "name: extra\nsteps: [{name: A, agent: {prompt: '{{B}}'}}]")
	assert.Contains(t, p.expect(2, "apply", "extra.yaml").stderr, "extra.yaml:2: ")
	p.write("extra.yaml", "name: extra\nsteps: [{name: A, agent: {prompt: Go., inputs: [{name: Rules, file: rules.txt}]}}]")
	p.write("rules.txt", "Be brief.")
	assert.Equal(t, "update flow bill@2: steps[0].agent.prompt\ncreate flow extra@1\nupdate provider main@1: apiKey\n", p.expect(0, "apply", "extra.yaml").stdout)
	assert.Equal(t, "nothing changes\n", p.expect(0, "apply", "extra.yaml").stdout)

	require.NoError(t, os.Remove(filepath.Join(p.dir, "rules.txt")))
	w.model.script(says("Done."))
	p.expect(0, "run", "extra")
	assert.Contains(t, w.prompt(), "Be brief.")
	assert.Regexp(t, `(?s)bill +2 .*bill +1 `, p.expect(0, "flows", "list", "bill").stdout)
	assert.Equal(t, "{{input.text}}", gjson.Get(p.expect(0, "flows", "show", "bill@1").stdout, "steps.0.agent.prompt").Str)
	assert.Contains(t, p.expect(2, "providers", "delete", "main").stderr, "models.chat")
	p.expect(0, "flows", "delete", "extra")
	assert.NotContains(t, p.expect(0, "flows", "list").stdout, "extra")
}

func TestApplyingToAServerLeavesItsOwnConfigAlone(t *testing.T) {
	t.Parallel()
	p, _ := newProject(t)
	p.write("own.yaml", "roles: {own: {instructions: Stay.}}")
	server := serve(t, anyPort, anyPort, "--data", filepath.Join(p.dir, "data"), "--config", filepath.Join(p.dir, "own.yaml"))
	defer server.stop(syscall.SIGKILL)
	assert.NotContains(t, p.expect(0, "apply", "--server", server.grpc).stdout, "remove")
	assert.Contains(t, p.expect(0, "roles", "list", "--server", server.grpc).stdout, "own")
}
