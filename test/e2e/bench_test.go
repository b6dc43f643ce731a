package e2e_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/runstate"
)

// BenchmarkStep times one run at a time: two model calls and a tool call, with an input and
// a tool result of the given size. The mock model's time is included.
func BenchmarkStep(b *testing.B) {
	for _, topology := range topologies {
		for _, size := range []int{2 << 10, 200 << 10, 2 << 20} {
			w := newWorld(b, sharedStack(b, topology), anthropic, true)
			text := strings.Repeat("Größe 12.50 EUR\n", size/18)
			input := `{"text":` + quote(text) + `}`
			w.tool("find", "read", "", answers(input))
			w.model.script(calls("find", `{"id":1}`), says(`{"note":"ok"}`))
			w.model.repeat = true
			w.apply(`{"flows":[{"name":"@","steps":[{"name":"A","agent":{"model":"@","prompt":"{{input.text}}",%s,%s}}]}]}`, allTools, noteSchema)
			server, name := w.by["agent"], fmt.Sprintf("%s/%dKB/", topology, size>>10)

			b.Run(name+"gRPC", func(b *testing.B) {
				agents := agentv1.NewAgentServiceClient(dial(b, server.grpc))
				for b.Loop() {
					run, err := agents.RunFlow(b.Context(), &agentv1.RunFlowRequest{Name: w.name, Input: input})
					require.NoError(b, err)
					require.Equal(b, runsv1.State_STATE_SUCCEEDED, run.GetState())
				}
			})
			b.Run(name+"REST", func(b *testing.B) {
				for b.Loop() {
					require.Contains(b, fetch(b, http.MethodPost, "http://"+server.http+"/v1/flows/"+w.name+":run", `{"input":`+input+`}`), "STATE_SUCCEEDED")
				}
			})
			b.Run(name+"CLI", func(b *testing.B) {
				p := &project{t: b, dir: b.TempDir()}
				p.write("input.json", input)
				for b.Loop() {
					p.expect(0, "run", w.name, "--input", "@input.json", "--server", server.grpc)
				}
			})
		}
	}
}

// BenchmarkRunCommand times `agentstep run` hosting its own services, for one model call.
func BenchmarkRunCommand(b *testing.B) {
	p, w := newProject(b)
	w.model.script(says(`{"total":1}`))
	w.model.repeat = true
	for b.Loop() {
		p.expect(0, "run", "bill", "--input", "@bill.json")
	}
}

// BenchmarkDocument times storing a PDF and one model call that reads it, with the mock model's time.
func BenchmarkDocument(b *testing.B) {
	for _, side := range []int{300, 2500, 4500} {
		w, pdf := newWorld(b, sharedStack(b, topologies[0]), anthropic, true), pdfOf(b, side, "Total 118.00", "")
		w.model.script(says("Read."))
		w.model.repeat = true
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"A","agent":{"model":"@","prompt":"Go.","documents":[{"file":"{{input.bill}}"}]}}]}]}`)
		server, name := w.by["agent"], fmt.Sprintf("%dKB/", len(pdf)/1000)
		b.Run(name+"gRPC", func(b *testing.B) {
			conn := dial(b, server.grpc)
			for b.Loop() {
				file, err := fileref.Upload(b.Context(), toolsv1.NewFilesServiceClient(conn), "bill.pdf", "", bytes.NewReader(pdf))
				require.NoError(b, err)
				run, err := agentv1.NewAgentServiceClient(conn).RunFlow(b.Context(), &agentv1.RunFlowRequest{Name: w.name, Files: map[string]string{"bill": file.GetId()}})
				require.NoError(b, err)
				require.Equal(b, runsv1.State_STATE_SUCCEEDED, run.GetState())
			}
		})
		b.Run(name+"REST", func(b *testing.B) {
			for content := string(pdf); b.Loop(); {
				_, run := w.form("/v1/flows/"+w.name+":run", "bill=bill.pdf", content)
				succeeded(b, run)
			}
		})
		b.Run(name+"CLI", func(b *testing.B) {
			p := &project{t: b, dir: b.TempDir()}
			p.write("bill.pdf", string(pdf))
			for b.Loop() {
				p.expect(0, "run", w.name, "--file", "bill=bill.pdf", "--server", server.grpc)
			}
		})
	}
}

// BenchmarkBatch times `agentstep batch` over a folder of short text files, with its default settings.
func BenchmarkBatch(b *testing.B) {
	for _, count := range []int{100, 1000, 10_000} {
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			p, w := newProject(b)
			w.model.script(says(`{"vendor":"A","total":1}`))
			w.model.repeat = true
			p.write("read.yaml", readFlow)
			for i := range count {
				p.write(fmt.Sprintf("in/%d.txt", i), fmt.Sprint("Total ", i))
			}
			for i := 0; b.Loop(); i++ {
				p.expect(0, "batch", "read.yaml", "in", "--out", fmt.Sprint(i, ".csv"))
			}
		})
	}
}

// BenchmarkToolCall times one warm call at a time, made directly and through the tools service.
func BenchmarkToolCall(b *testing.B) {
	w := newWorld(b, sharedStack(b, topologies[1]), chat, false)
	api := httptest.NewServer(answers(`{"vendor":{"id":17,"name":"Acme"}}`))
	defer api.Close()
	m := newMockMCP(b, map[string]string{"find": textResult("Acme")})
	w.apply(`{"connections":{"@":{"service":"@","default":true,"baseUrl":%q},"@m":{"service":"@m","default":true,"mcp":{"endpoint":%q,"trustHints":true}}},
		"tools":{"@.read":{"params":["id"],"http":{"method":"GET","path":"/v/{id}"}},"@.write":{"params":["id"],"http":{"method":"POST","path":"/v"}}}}`, api.URL, m.url)
	b.Run("direct", func(b *testing.B) {
		for b.Loop() {
			fetch(b, http.MethodGet, api.URL+"/v/17", "")
		}
	})
	tools := toolsv1.NewToolsServiceClient(dial(b, w.by["tools"].grpc))
	for _, name := range []string{".read", ".write", "m.find"} {
		b.Run(strings.Replace(name, "m.find", ".mcp", 1)[1:], func(b *testing.B) {
			for b.Loop() {
				callTool(b, tools, w.name+name, `{"id":17}`)
			}
		})
	}
}

func fetch(b *testing.B, method, url, body string) string {
	request, _ := http.NewRequestWithContext(b.Context(), method, url, strings.NewReader(body))
	response, err := http.DefaultClient.Do(request)
	require.NoError(b, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(b, err)
	return string(text)
}

func callTool(b *testing.B, tools toolsv1.ToolsServiceClient, name, arguments string) string {
	response, err := tools.CallTool(b.Context(), &toolsv1.CallToolRequest{Tool: name, Arguments: arguments, IdempotencyKey: rand.Text()})
	require.NoError(b, err)
	require.Empty(b, response.GetError())
	return response.GetResult()
}

// BenchmarkDataTable times data_table.find in a table of 100,000 rows.
func BenchmarkDataTable(b *testing.B) {
	w := newWorld(b, sharedStack(b, topologies[0]), chat, false)
	server := w.by["agent"]
	tools := toolsv1.NewToolsServiceClient(dial(b, server.grpc))
	for batch := range 10 {
		rows := make([]string, 10_000)
		for i := range rows {
			n := batch*len(rows) + i
			rows[i] = fmt.Sprintf(`{"no":"B-%d","vendor":%d,"paid":%v,"half":%d,"month":%d,"total":%d.50}`, n, n%997, n%2 == 0, n%2, n%12, n)
		}
		callTool(b, tools, "data_table.insert", w.fill(`{"table":"@","data":[%s]}`, strings.Join(rows, ",")))
	}
	for _, c := range []struct {
		name, filter string
		count        int
	}{
		{"one", `{"no":"B-51234"}`, 1}, {"none", `{"no":"x"}`, 0}, {"page", `{"paid":true}`, 100},
		{"two keys", `{"vendor":5,"month":5}`, 9}, {"two common keys that never meet", `{"paid":true,"half":1}`, 0},
	} {
		arguments, want := w.fill(`{"table":"@","filter":%s}`, c.filter), fmt.Sprintf(`"count":%d,`, c.count)
		b.Run(c.name+"/gRPC", func(b *testing.B) {
			for b.Loop() {
				require.Contains(b, callTool(b, tools, "data_table.find", arguments), want)
			}
		})
		b.Run(c.name+"/REST run", func(b *testing.B) {
			for b.Loop() {
				require.Contains(b, fetch(b, http.MethodPost, "http://"+server.http+"/v1/tools:run", `{"name":"data_table.find","args":`+arguments+`}`), want)
			}
		})
	}
}

// BenchmarkLoop times a for over a list, with a step that reads the item and something beside
// the list. It reports the bytes of the run's events too.
func BenchmarkLoop(b *testing.B) {
	w := newWorld(b, sharedStack(b, topologies[0]), chat, false)
	w.tool("find", "read", "", answers(`{"ok":true}`))
	conn := dial(b, w.by["agent"].grpc)
	for kind, step := range map[string]string{
		"transform": `{"mapper":{"gross":"input.lines[i].net * input.rate","of":"input.lines.length"}}`, "tool": `{"name":"@.find","args":{"sku":"{{item.sku}}"}}`, "script": `{"code":"return item.net * input.rate"}`,
	} {
		w.apply(`{"flows":[{"name":"@","output":"{{L.length}}","steps":[{"name":"L","for":{"in":"input.lines","index":"i","steps":[{"name":"S",%q:%s}]}}]}]}`, kind, step)
		for _, count := range []int{1000, 10_000} {
			request := &agentv1.RunFlowRequest{Name: w.name, Input: `{"rate":1.24,"lines":[` + strings.Repeat(`{"sku":"A-1","net":19.99},`, count-1) + `{"sku":"B","net":1}]}`}
			b.Run(fmt.Sprint(kind, "/", count), func(b *testing.B) {
				var run *runsv1.Run
				for b.Loop() {
					run, _ = agentv1.NewAgentServiceClient(conn).RunFlow(b.Context(), request)
					require.Equal(b, fmt.Sprint(count), run.GetOutput())
				}
				size := 0
				require.NoError(b, runstate.Replay(b.Context(), runsv1.NewRunsServiceClient(conn), run.GetId(), func(event *runsv1.Event) { size += proto.Size(event) }))
				b.ReportMetric(float64(size), "stored-bytes")
			})
		}
	}
}

// BenchmarkWaiting reports what 100,000 runs that wait for an approval add to a server's resident memory.
func BenchmarkWaiting(b *testing.B) {
	for b.Loop() {
		w := newWorld(b, ownStack(b, topologies[0]), chat, false)
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"A","approval":{"reason":"Pay {{input.n}}?"}}]}]}`)
		agents := agentv1.NewAgentServiceClient(dial(b, w.by["agent"].grpc))
		before := w.by["agent"].residentMB(b)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() {
				for range 2000 {
					run, _ := agents.RunFlow(b.Context(), &agentv1.RunFlowRequest{Name: w.name, Input: `{"n":1}`})
					assert.Equal(b, runsv1.State_STATE_WAITING, run.GetState())
				}
			})
		}
		callers.Wait()
		b.ReportMetric(w.by["agent"].residentMB(b)-before, "added-MB")
	}
}

func (p *process) residentMB(b *testing.B) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.command.Process.Pid))
	if err != nil {
		b.Skip("needs Linux")
	}
	kilobytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmRSS:\s*(\d+)`).FindSubmatch(text)[1]), 64)
	return kilobytes / 1000
}
