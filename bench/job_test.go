package bench_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/stretchr/testify/require"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/test/mock"
)

// job is a flow, its input, and what the model and the tools answer.
type job struct {
	wire   string
	stream bool
	// flow is the flow's further members, each with a comma after it.
	flow, steps, input, result string
	file                       []byte
	// replies has one for each round.
	replies []mock.Reply
	// leastSent is how many bytes a request has if its prompt and documents are whole.
	leastSent int
	// before is called ahead of each reply.
	before func()
	// want is a part of the output that shows that the work was done.
	want string

	*server
	name, mocks string
}

const (
	callID = "bench-call-"
	// found is in every tool result.
	found   = "bench-result"
	openAPI = `{"openapi":"3.0.0","info":{"title":"ERP","version":"1"},"paths":{"/tool/{id}":{"get":{"operationId":"find",
		"parameters":[{"name":"id","in":"path","required":true,"schema":{"type":"integer"}}],"responses":{"200":{"description":"Found"}}}}}}`
)

// model keeps no state: a request's round follows from the id of its last call.
func (j *job) model() http.HandlerFunc {
	var wholes, streams []string
	for round, reply := range j.replies {
		for i := range reply.Calls {
			reply.Calls[i].ID = fmt.Sprint(callID, round+1, "-", i)
		}
		reply.PieceSize = 8
		whole, events := reply.Encode(j.wire)
		wholes, streams = append(wholes, whole), append(streams, mock.Stream(events))
	}
	return func(w http.ResponseWriter, r *http.Request) {
		body, round := bytes.NewBuffer(make([]byte, 0, r.ContentLength+bytes.MinRead)), 0
		_, _ = body.ReadFrom(r.Body)
		if at := bytes.LastIndex(body.Bytes(), []byte(callID)); at >= 0 {
			_, _ = fmt.Fscan(bytes.NewReader(body.Bytes()[at+len(callID):]), &round)
		}
		if bytes.Count(body.Bytes(), []byte(found)) < round || body.Len() < j.leastSent {
			http.Error(w, "a tool result or a part of the prompt is missing", http.StatusBadRequest)
			return
		} else if j.before != nil {
			j.before()
		}
		kind, reply := "application/json", wholes[round]
		if j.stream {
			kind, reply = "text/event-stream", streams[round]
		}
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, reply)
	}
}

// serveMocks returns the config that reaches them. In it, and in the job's texts, @ stands for the job's name.
func (j *job) serveMocks(b *testing.B) string {
	j.name, j.wire, j.input = "j"+strings.ToLower(rand.Text()[:8]), cmp.Or(j.wire, mock.Chat), cmp.Or(j.input, "{}")
	for _, reply := range j.replies {
		for i, call := range reply.Calls {
			reply.Calls[i].Name = strings.ReplaceAll(call.Name, "@", j.name)
		}
	}
	tools := mcp.NewServer(&mcp.Implementation{Name: "erp"}, nil)
	tools.AddTool(&mcp.Tool{Name: "find", InputSchema: map[string]any{"type": "object"}}, func(context.Context, *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: j.result}}}, nil
	})
	mux := http.NewServeMux()
	mux.Handle("/", j.model())
	mux.Handle("/mcp", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	mux.HandleFunc("/tool/", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, j.result) })
	mocks := httptest.NewServer(mux)
	b.Cleanup(mocks.Close)
	j.mocks = mocks.URL
	const tool = `{"params":["id"],"http":{"method":"POST","path":"/tool/"},"effect":`
	return strings.NewReplacer("@", j.name, "MOCKS", j.mocks).Replace(fmt.Sprintf(`{
		"providers":{"@":{"type":%q,"model":"mock","stream":%v,"baseUrl":"MOCKS","apiKey":"not-a-real-key"},"@fixed":{"type":"scripted","script":[{"text":"`+found+`"}]}},
		"connections":{"@":{"service":"@","default":true,"baseUrl":"MOCKS"},"@mcp":{"service":"@mcp","default":true,"mcp":{"endpoint":"MOCKS/mcp"}},
			"@api":{"service":"@api","default":true,"baseUrl":"MOCKS","openapi":%q}},
		"tools":{"@.read":%[4]s"read"},"@.idempotent":%[4]s"idempotent"},"@.write":%[4]s"write"}},
		"flows":[{"name":"@-child","steps":[{"name":"Find","tool":{"name":"@.read","args":{"id":1}}}]},{%[5]s"name":"@","steps":[%[6]s]}]}`,
		j.wire, j.stream, openAPI, tool, j.flow, j.steps))
}

func (j job) on(b *testing.B, s *server) *job {
	j.server = s
	_, err := s.post(b.Context(), "/v1/config:apply", j.serveMocks(b))
	require.NoError(b, err)
	return &j
}

func (j *job) throughGRPC(ctx context.Context) (string, error) {
	request := &agentv1.RunFlowRequest{Name: j.name, Input: j.input}
	if j.file != nil {
		file, err := fileref.Upload(ctx, j.files, "bill.pdf", "", bytes.NewReader(j.file))
		if err != nil {
			return "", err
		}
		request.Files = map[string]string{"bill": file.GetId()}
	}
	run, err := j.agents.RunFlow(ctx, request)
	if err == nil && run.GetState() != runsv1.State_STATE_SUCCEEDED {
		err = fmt.Errorf("%v: %v", run.GetState(), run.GetError())
	}
	return run.GetOutput(), err
}

func (j *job) throughREST(ctx context.Context) (string, error) {
	body, kind := bytes.NewBufferString(`{"input":`+j.input+`}`), "application/json"
	if j.file != nil {
		body.Reset()
		form := multipart.NewWriter(body)
		part, _ := form.CreateFormFile("bill", "bill.pdf")
		_, _ = part.Write(j.file)
		kind, _ = form.FormDataContentType(), form.Close()
	}
	run, err := readAll(j.open(ctx, http.MethodPost, j.url+"/v1/flows/"+j.name+":run", body, "Content-Type", kind))
	if err == nil && !strings.Contains(run, "STATE_SUCCEEDED") {
		err = fmt.Errorf("%.2000s", run)
	}
	return run, err
}

func (j *job) reportEachInterface(b *testing.B) {
	report(b, "gRPC-ms", j.want, func() (string, error) { return j.throughGRPC(b.Context()) })
	report(b, "REST-ms", j.want, func() (string, error) { return j.throughREST(b.Context()) })
	args := []string{"run", j.name, "--server", j.address, "--input", "@" + write(b, b.TempDir(), "input.json", j.input)}
	if j.file != nil {
		args = append(args, "--file", "bill="+write(b, b.TempDir(), "bill.pdf", string(j.file)))
	}
	report(b, "CLI-ms", j.want, func() (string, error) { return cli(b.Context(), args...) })
}

func write(b *testing.B, folder, name, content string) string {
	require.NoError(b, os.WriteFile(filepath.Join(folder, name), []byte(content), 0o600))
	return filepath.Join(folder, name)
}
