package e2e_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// project is a folder of a user's files.
type project struct {
	t   testing.TB
	dir string
	env []string
}

type outcome struct {
	status         int
	stdout, stderr string
}

func (p *project) write(name, text string) {
	path := filepath.Join(p.dir, name)
	require.NoError(p.t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(p.t, os.WriteFile(path, []byte(text), 0o600))
}

// begin starts the command, and returns its process and a function that waits for it.
func (p *project) begin(args ...string) (*os.Process, func() outcome) {
	var stdout, stderr bytes.Buffer
	c := command(p.t.Context(), p.dir, args...)
	c.Stdout, c.Stderr, c.Env = &stdout, &stderr, append(c.Env, p.env...)
	require.NoError(p.t, c.Start())
	return c.Process, func() outcome {
		_ = c.Wait()
		assert.NotRegexp(p.t, "SECRET-|DATA RACE", stdout.String()+stderr.String())
		return outcome{c.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}
}

func (p *project) expect(status int, args ...string) outcome {
	p.t.Helper()
	_, wait := p.begin(args...)
	result := wait()
	require.Equal(p.t, status, result.status, "%v\n%s", args, result.stderr)
	return result
}

const billFlow = `name: bill
inputSchema: {type: object, properties: {text: {type: string}}, required: [text]}
steps:
  - name: Read
    agent:
      prompt: "{{input.text}}"
      tools: [erp.pay]
      outputSchema: {type: object, properties: {total: {type: number}}}
output: {total: "{{Read.structured.total}}"}
`

// newProject writes a config for a world's mock model and API.
func newProject(t testing.TB) (*project, *world) {
	w := newWorld(t, sharedStack(t, topologies[0]), chat, true)
	p := &project{t: t, dir: t.TempDir(), env: []string{"MODEL_KEY=SECRET-of-model"}}
	p.write("agentstep.yaml", w.fill(`providers:
  main: {type: openai-compatible, model: mock, baseUrl: %q, apiKey: "${MODEL_KEY}", price: {input: 10, output: 50}}
models: {chat: main}
connections:
  erp: {service: erp, default: true, baseUrl: %q}
tools:
  erp.pay: {description: Pay., params: [amount], http: {method: POST, path: /pay}}
flows: [flows/*.yaml]
`, w.model.baseURL, w.url))
	p.write("flows/bill.yaml", billFlow)
	p.write("bill.json", "\uFEFF{\r\n\"text\": \"Größe 1250.10\"\r\n}")
	return p, w
}

var pay = reply{calls: []call{{"c1", "erp__pay", `{"amount":1250.10}`}}}

func TestRunShowsItsWorkAndIsStored(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	w.api.HandleFunc("/pay", answers("paid \x1b[2J"))
	w.model.script(pay, says(`{"total":1250.10}`))
	result := p.expect(0, "run", "flows/bill.yaml", "--input", "@bill.json")
	assert.Equal(t, "{\n  \"total\": 1250.10\n}\n", result.stdout)
	assert.Regexp(t, `(?s)round 1 .*100 tokens in .*\$0.0015.*erp.pay \{"amount":1250.10\} on erp.*round 2 .*succeeded .*\$0.0030`, result.stderr)
	assert.NotContains(t, result.stderr, "\x1b")

	w.model.script(reply{refusal: "No."})
	run := gjson.Parse(p.expect(1, "run", "bill", "--input", `{"text":"x"}`, "--json").stdout)
	failed(t, run, "REFUSED")

	assert.Regexp(t, `(?s)bill +failed .*REFUSED\n.*bill +succeeded`, p.expect(0, "runs", "list").stdout)
	assert.Contains(t, p.expect(0, "runs", "list", "--limit", "1").stderr, "older runs")
	assert.Empty(t, p.expect(0, "runs", "list", "--limit", "2").stderr)
	first := gjson.Get(p.expect(0, "runs", "list", "--state", "succeeded", "--json").stdout, "runs.0.id").Str
	assert.Regexp(t, `(?s)prompt: Größe 1250.10.*round 2`, p.expect(0, "runs", "show", first, "--full").stdout)
	assert.Equal(t, run.Raw, p.expect(0, "runs", "show", run.Get("id").Str, "--json").stdout)
	assert.Contains(t, p.expect(1, "runs", "watch", run.Get("id").Str, "--json").stdout, "runEnded")
	assert.Equal(t, "there is no run \"nope\"\n", p.expect(2, "runs", "show", "nope").stderr)
	assert.Contains(t, p.expect(1, "runs", "cancel", first).stderr, "already succeeded")
}

func TestInvalidFilesNameFileAndLine(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	assert.Equal(t, "ok agentstep.yaml\nok flows/bill.yaml\n", p.expect(0, "check", "flows/bill.yaml").stdout)
	assert.NoDirExists(t, filepath.Join(p.dir, ".agentstep"))
	for line, want := range map[string]string{
		"promt: x":                   `bad.yaml:6: steps[0].agent.promt: unknown key "promt"; did you mean "prompt"?`,
		"model: gpt":                 `bad.yaml:6: steps[0].agent.model: unknown model "gpt"`,
		"maxIterations: 99":          `bad.yaml:6: steps[0].agent.maxIterations: `,
		"tools:\n        - erp.py":   `bad.yaml:7: steps[0].agent.tools[0]: no tool matches "erp.py"; did you mean "erp.pay"?`,
		"outputSchema: {type: obj}":  `bad.yaml:6: steps[0].agent.outputSchema.type: not a valid JSON Schema`,
		`systemPrompt: "{{inpt.a}}"`: `bad.yaml:6: steps[0].agent.systemPrompt: unknown reference "inpt.a"; did you mean "input"?`,
	} {
		p.write("bad.yaml", "name: bad\nsteps:\n  - name: A\n    agent:\n      prompt: Go.\n      "+line+"\n")
		assert.Contains(t, p.expect(2, "check", "bad.yaml").stderr, want)
		assert.Contains(t, p.expect(2, "run", "bad.yaml").stderr, want)
	}
	p.write("bad.json", "{\n\"text\": 7}")
	assert.Equal(t, "bad.json:2: text: got number, want string\n", p.expect(2, "run", "bill", "--input", "@bad.json").stderr)
	assert.Contains(t, p.expect(2, "serve", "--grpc", ":0").stderr, "not a loopback address")
	p.env = nil
	assert.Contains(t, p.expect(2, "run", "bill").stderr, "agentstep.yaml:2: providers.main.apiKey: the environment variable MODEL_KEY is not set")
	assert.Empty(t, w.model.seen())
}

func TestRunWaitsAndIsResumed(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	w.api.HandleFunc("/pay", answersWith(http.StatusBadGateway, ""))
	w.model.script(pay, says(`{"total":1}`))
	run := gjson.Parse(p.expect(3, "run", "bill", "--input", "@bill.json", "--json").stdout)
	assert.JSONEq(t, `{"total":1}`, p.expect(0, "runs", "resume", run.Get("id").Str, run.Get("pending.0.id").Str, "answer", "--value", `"paid"`).stdout)
	assert.Len(t, w.toolCalls(), 1)
}

func TestRunExecutesOnlyItsOwnRun(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	held := newGate()
	w.api.HandleFunc("/pay", held.then(answers("1")))
	w.model.script(pay)
	killed, wait := p.begin("run", "bill", "--input", "@bill.json", "--request-id", "first")
	await(t, held.reached)
	assert.Contains(t, p.expect(1, "runs", "list").stderr, "in use by another agentstep process")
	require.NoError(t, killed.Kill())
	wait()

	w.model.script(reply{gate: &held})
	interrupted, wait := p.begin("run", "bill", "--input", "@bill.json")
	await(t, held.reached)
	require.NoError(t, interrupted.Signal(syscall.SIGINT))
	assert.Equal(t, 1, wait().status)
	assert.Equal(t, `["STATE_CANCELLED","STATE_RUNNING"]`, gjson.Get(p.expect(0, "runs", "list", "--json").stdout, "runs.#.state").Raw)

	p.expect(3, "run", "bill", "--input", "@bill.json", "--request-id", "first")
	assert.Len(t, w.toolCalls(), 1)
}

func TestSecretKeyMustMatch(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	w.model.script(says(`{"total":1}`))
	p.expect(0, "run", "bill", "--input", "@bill.json")
	info, err := os.Stat(filepath.Join(p.dir, ".agentstep", "secret.key"))
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	p.env = append(p.env, "AGENTSTEP_SECRET_KEY=short")
	assert.Contains(t, p.expect(2, "run", "bill").stderr, "64 hex digits")
	p.env = append(p.env, "AGENTSTEP_SECRET_KEY="+string(bytes.Repeat([]byte("0"), 64)))
	assert.Contains(t, p.expect(1, "run", "bill").stderr, "another secret key")
}

func TestCommandsReachAServerAtOneAddress(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		p := &project{t: t, dir: t.TempDir()}
		w.apply(`{"providers":{"@":{"type":"scripted","script":[{"when":"other","text":"Wrong."},{"step":"Greet","text":"Hello."}]}}}`)
		p.write("f.yaml", w.fill("name: @\nsteps: [{name: Greet, agent: {model: @, prompt: Go.}}]"))
		server := w.by["agent"]
		p.expect(0, "check", "f.yaml", "--server", server.grpc)
		run := gjson.Parse(p.expect(0, "run", "f.yaml", "--json", "--server", server.grpc).stdout)
		assert.Equal(t, "Hello.", succeeded(t, run).Get("content").Str)
		assert.Contains(t, run.Get("output.warnings.0").Str, "script")
		assert.Contains(t, p.expect(0, "runs", "watch", run.Get("id").Str, "--server", "http://"+server.http).stdout, "Hello.")

		p.write("f.yaml", w.fill("name: @\nsteps: [{name: Other, agent: {model: @, prompt: Go.}}]"))
		assert.Contains(t, p.expect(1, "run", "f.yaml", "--server", server.grpc).stderr, "script has no reply")

		assert.Contains(t, p.expect(2, "flows", "list", "--server", server.grpc, "--data", "mine").stderr, "cannot be used with --server")
		p.env = []string{"AGENTSTEP_SERVER=" + server.grpc}
		p.expect(0, "providers", "show", w.fill("@"))
		p.expect(2, "providers", "show", w.fill("@"), "--data", "mine")
	})
}

func TestAJSONLogHoldsTheConfigsWarnings(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.write("agentstep.yaml", "flows: [memo.yaml]")
	p.write("memo.yaml", `{name: memo, inputSchema: {properties: {text: {}}}, steps: [{name: A, return: "{{input.memo}}"}]}`)
	server := launch(t, anyPort, anyPort, "--log-format", "json", "--config", filepath.Join(p.dir, "agentstep.yaml"), "--data", t.TempDir())
	defer server.stop(syscall.SIGTERM)
	require.Eventually(t, func() bool { return strings.Contains(server.log.String(), "serving") }, patience, 10*time.Millisecond)
	first, _, _ := strings.Cut(server.log.String(), "\n")
	assert.Contains(t, gjson.Get(first, "warning").Str, "input.memo", first)
}

func TestMistakesSayWhatToType(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.expect(0, "init")
	for line, want := range map[string]string{
		"run":                                "write: agentstep run FLOW",
		"runs resume RUN":                    "write: agentstep runs resume RUN PENDING",
		"runs lsit":                          `did you mean "list"?`,
		"run receipt --inptu {}":             "did you mean --input?",
		"runs list --sever x":                "did you mean --server?",
		"runs list --server example.invalid": "needs a port",
		"check flows":                        "flows is a folder",
		"check --config flows/receipt.yaml":  "is a flow, not a config",
		"backup copy --data nowhere":         "no runs are stored in nowhere",
		"keys create app":                    "--scope read,run",
	} {
		assert.Contains(t, p.expect(2, strings.Fields(line)...).stderr, want)
	}
}

func TestALinkCanLastForDays(t *testing.T) {
	t.Parallel()
	p := &project{t: t, dir: t.TempDir()}
	p.write("a.txt", "a")
	id := strings.TrimSpace(p.expect(0, "files", "put", "a.txt").stdout)
	assert.WithinDuration(t, time.Now().Add(48*time.Hour), p.json(0, "files", "link", id, "--ttl", "2d").Get("expireTime").Time(), patience)
}
