package e2e_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

// npm returns the path of node, and of a file that `make test-deps` has installed.
func npm(t testing.TB, file string) (node, path string) {
	path, _ = filepath.Abs("../mcp/node_modules/" + file)
	if _, err := os.Stat(path); err != nil {
		t.Skip("needs the npm packages of test/mcp: make test-deps")
	}
	node, err := exec.LookPath("node")
	require.NoError(t, err)
	return node, path
}

const (
	everything = "@modelcontextprotocol/server-everything/dist/index.js"
	filesystem = "@modelcontextprotocol/server-filesystem/dist/index.js"
)

// background starts a program that listens on the port that it is given, for the length of a test.
func background(t testing.TB, prepare func(port string) *exec.Cmd) (address string) {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	address = listener.Addr().String()
	require.NoError(t, listener.Close())
	program := prepare(address[strings.LastIndex(address, ":")+1:])
	require.NoError(t, program.Start())
	t.Cleanup(func() { _ = program.Wait() })
	require.Eventually(t, func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	}, patience, 20*time.Millisecond)
	return address
}

func TestTheEverythingServerOverHTTP(t *testing.T) {
	node, server := npm(t, everything)
	each(t, func(t *testing.T, w *world) {
		address := background(t, func(port string) *exec.Cmd {
			program := exec.CommandContext(t.Context(), node, server, "streamableHttp")
			program.Env = []string{"PORT=" + port}
			return program
		})
		w.provider(`"model":"mock","capabilities":{"images":true}`)
		w.apply(`{"connections":{"@":{"service":"@","default":true,"timeoutMs":2000,"effects":{"*":"read"},"mcp":{"endpoint":"http://%s/mcp"}}}}`, address)
		succeeded(t, w.run(allTools, reply{calls: []call{
			{"a", "@__echo", `{"message":"Größe"}`}, {"b", "@__get-sum", `{"a":2,"b":"x"}`}, {"c", "@__get-tiny-image", ""},
			{"d", "@__get-structured-content", `{"location":"Chicago"}`}, {"e", "@__trigger-long-running-operation", `{"duration":60,"steps":2}`},
		}}, calls("get-sum", `{"a":2,"b":3}`), says("Done.")))
		results := w.results()
		assert.Equal(t, "Echo: Größe", results[0])
		assert.Contains(t, results[1], "do not match the tool's parameters")
		assert.Contains(t, w.model.seen()[1].lastMessage(), "data:image/png;base64,")
		assert.True(t, gjson.Get(results[3], "temperature").Exists(), results[3])
		assert.Contains(t, results[4], "no answer within 2s")
		assert.Contains(t, results[5], "is 5")
	})
}

func TestRealServersOverStdio(t *testing.T) {
	t.Parallel()
	node, files := npm(t, filesystem)
	_, all := npm(t, everything)
	p := &project{t: t, dir: t.TempDir(), env: []string{"GIVEN=given", "TOKEN=SECRET-of-server"}}
	p.write("docs/a.txt", "Größe 12")
	p.write("agentstep.yaml", fmt.Sprintf(`connections:
  files: {service: files, default: true, mcp: {command: [%[1]q, %[2]q, docs], trustHints: true}}
  all:
    service: all
    default: true
    mcp:
      command: [%[1]q, %[3]q, stdio, --access-mode=restricted]
      env: {NAMED: "${GIVEN}", API_TOKEN: "${TOKEN}", GITHUB_PAT: ghp_a1b2c3, HEADERS: '{"Authorization":"Bearer ntn_a1b2c3"}', GIT_AUTHOR_NAME: Maria Lopez}
  dead: {service: dead, default: true, mcp: {command: [%[1]q, %[2]q, no-such-folder]}}
`, node, files, all))
	assert.Regexp(t, `files.read_text_file +read `, p.expect(0, "tools", "list", "files.*").stdout)
	assert.Contains(t, p.expect(0, "tools", "call", "files.read_text_file", `{"path":"a.txt"}`).stdout, "Größe 12")
	p.expect(0, "tools", "call", "files.write_file", `{"path":"b.txt","content":"new"}`)
	assert.Equal(t, "new", p.read("docs/b.txt"))
	assert.Contains(t, p.expect(1, "tools", "call", "files.read_text_file", `{"path":"missing.txt"}`).stderr, "ENOENT")
	assert.JSONEq(t, `{"NAMED":"given","API_TOKEN":"[redacted]","GITHUB_PAT":"[redacted]","HEADERS":"{\"Authorization\":\"[redacted]\"}","GIT_AUTHOR_NAME":"Maria Lopez"}`,
		p.expect(0, "tools", "call", "all.get-env").stdout)
	assert.Contains(t, p.expect(0, "tools", "call", "all.echo", `{"message":"restricted"}`).stdout, "Echo: restricted")
	assert.Contains(t, p.expect(1, "tools", "list", "dead.*").stderr, "no-such-folder")
}

func TestACallTimesOutThoughItsProgramHasStoppedReading(t *testing.T) {
	t.Parallel()
	node, _ := npm(t, filesystem)
	p := &project{t: t, dir: t.TempDir()}
	p.write("stuck.js", `require("readline").createInterface({input: process.stdin}).on("line", line => {
		const {id, method} = JSON.parse(line)
		const result = {
			initialize: {protocolVersion: "2025-06-18", capabilities: {tools: {}}, serverInfo: {name: "stuck", version: "1"}},
			"tools/list": {tools: [`+listed("find")+`]},
		}[method]
		if (id !== undefined) require("fs").writeSync(1, JSON.stringify({jsonrpc: "2.0", id, ...result ? {result} : {error: {code: -32601, message: "no"}}}) + "\n")
		if (method == "tools/list") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120000)
	})`)
	p.write("agentstep.yaml", fmt.Sprintf(`connections: {stuck: {service: stuck, default: true, timeoutMs: 1000, mcp: {command: [%q, stuck.js], trustHints: true}}}`, node))
	p.write("large.json", `{"text":"`+strings.Repeat("a", 1<<20)+`"}`)
	assert.Contains(t, p.expect(1, "tools", "call", "stuck.find", "@large.json").stderr, "within 1s")
}

func TestTheTypeScriptClientCallsAFlow(t *testing.T) {
	t.Parallel()
	node, _ := npm(t, "@modelcontextprotocol/sdk")
	p := &project{t: t, dir: t.TempDir()}
	p.write("agentstep.yaml", `providers:
  main: {type: scripted, script: [{when: "118", answer: {total: 118.5}}]}
flows: [read.yaml]
`)
	p.write("read.yaml", `name: read-bill
description: Reads a bill.
inputSchema: {type: object, properties: {text: {type: string}}, required: [text]}
steps:
  - name: Read
    agent: {prompt: "{{input.text}}", outputSchema: {type: object, properties: {total: {type: number}}, required: [total]}}
`)
	config := filepath.Join(p.dir, "agentstep.yaml")
	server := serve(t, anyPort, anyPort, "--config", config, "--data", t.TempDir())
	defer server.stop(syscall.SIGKILL)
	for _, target := range [][]string{{"http://" + server.http + "/mcp"}, {binary, "mcp", "--config", config, "--data", t.TempDir()}, {binary, "mcp", "--server", server.grpc}} {
		args := append([]string{"../mcp/client.mjs", "read-bill", `[{"text":"Total 118.50"},{},{"text":"none"}]`}, target...)
		out, err := exec.CommandContext(t.Context(), node, args...).CombinedOutput()
		require.NoError(t, err, "%s", out)
		seen := gjson.ParseBytes(out)
		assert.Equal(t, `["read-bill","Reads a bill.",["text"],["total"]]`, seen.Get("tools.0.[name,description,inputSchema.required,outputSchema.required]").Raw, "%s", out)
		assert.JSONEq(t, `{"total":118.5}`, seen.Get("results.0.structuredContent").Raw)
		assert.Equal(t, "[true,true]", seen.Get("results.#.isError").Raw)
		assert.Contains(t, seen.Get("results.1.content.0.text").Str, "text")
		assert.Contains(t, seen.Get("results.2.content.0.text").Str, "PROVIDER_ERROR")
	}
}

func TestTheTypeScriptClientGivesAListAsInput(t *testing.T) {
	t.Parallel()
	node, _ := npm(t, "@modelcontextprotocol/sdk")
	p := &project{t: t, dir: t.TempDir()}
	p.write("agentstep.yaml", "flows: [count.yaml]\n")
	p.write("count.yaml", `name: count
inputSchema: {$ref: "#/$defs/a", $defs: {a: {type: array, items: {type: integer}}}}
steps: [{name: List, tool: {name: list_files}}]
output: "{{input}}"
`)
	out, err := exec.CommandContext(t.Context(), node, "../mcp/client.mjs", "count", `[{"input":[1,2]}]`,
		binary, "mcp", "--config", filepath.Join(p.dir, "agentstep.yaml"), "--data", t.TempDir()).CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Equal(t, `[["input"],"[1,2]"]`, gjson.GetBytes(out, "[tools.0.inputSchema.required,results.0.content.0.text]").Raw, "%s", out)
}
