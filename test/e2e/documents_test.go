package e2e_test

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"mime/multipart"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/test/mock"
)

var encode = base64.StdEncoding.EncodeToString

func (w *world) upload(name string, content []byte) string {
	w.t.Helper()
	return w.ok(http.MethodPost, "/v1/files?name="+url.QueryEscape(name), string(content)).Get("id").Str
}

// form posts fields, of which those named field=filename are files.
func (w *world) form(path string, fields ...string) (int, gjson.Result) {
	var body bytes.Buffer
	form := multipart.NewWriter(&body)
	for pair := range slices.Chunk(fields, 2) {
		if field, name, isFile := strings.Cut(pair[0], "="); isFile {
			part, _ := form.CreateFormFile(field, name)
			_, _ = io.WriteString(part, pair[1])
		} else {
			_ = form.WriteField(field, w.fill("%s", pair[1]))
		}
	}
	_ = form.Close()
	return w.request(http.MethodPost, path, body.String(), "Content-Type", form.FormDataContentType())
}

// firstMessage is the first user message of the model's latest request.
func (w *world) firstMessage() gjson.Result {
	seen := w.model.seen()
	return seen[len(seen)-1].Get(`[messages,input].0.#(role=="user").content`)
}

func (w *world) prompt() string {
	content := w.firstMessage()
	return cmp.Or(content.Str, content.Get("@reverse.0.text").Str)
}

const readsPDFs = `"model":"mock","capabilities":{"pdfs":true}`

func TestDocumentsGoAsNativeParts(t *testing.T) {
	eachWire(t, func(t *testing.T, w *world) {
		w.provider(readsPDFs)
		pdf, picture := mock.PDF(t, 8, "Total 118.00"), mock.PNG(8)
		run := w.run(fmt.Sprintf(`"documents":[{"file":%q},{"content":%q,"name":"till.jpg"}]`, w.upload("Größe.pdf", pdf), encode(picture)), says("Read."))
		assert.Empty(t, succeeded(t, run).Get("warnings").Array())
		assert.JSONEq(t, fmt.Sprintf(map[string]string{
			anthropic: `[{"type":"document","title":"Größe.pdf","source":{"type":"base64","media_type":"application/pdf","data":"%s"}},
				{"type":"text","text":"Image: till.jpg"},{"type":"image","source":{"type":"base64","media_type":"image/png","data":"%s"}},{"type":"text","text":"Go."}]`,
			responses: `[{"type":"input_file","filename":"Größe.pdf","file_data":"data:application/pdf;base64,%s"},{"type":"input_text","text":"Image: till.jpg"},
				{"type":"input_image","detail":"auto","image_url":"data:image/png;base64,%s"},{"type":"input_text","text":"Go."}]`,
			chat: `[{"type":"file","file":{"filename":"Größe.pdf","file_data":"data:application/pdf;base64,%s"}},{"type":"text","text":"Image: till.jpg"},
				{"type":"image_url","image_url":{"url":"data:image/png;base64,%s"}},{"type":"text","text":"Go."}]`,
		}[w.model.wire], encode(pdf), encode(picture)), w.firstMessage().Raw)
		assert.NotContains(t, w.get(pathOf(run)+"/events").Raw, encode(pdf)[:40])

		w.api.HandleFunc("/bill.pdf", answers(string(pdf)))
		run = w.run(fmt.Sprintf(`"documents":[{"url":"%s/bill.pdf?token=1"}]`, w.url), says("Read."))
		if w.model.wire == chat {
			assert.Contains(t, failed(t, run, "DOCUMENT_ERROR"), "not public")
		} else {
			assert.Equal(t, w.url+"/bill.pdf?token=1", w.firstMessage().Get("0.[source.url,file_url].0").Str)
		}
		assert.Empty(t, w.toolCalls())
	})
}

func TestAModelIsNeverSilentlyGivenLess(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.provider(`"model":"qwen3"`)
		attach := func(name string, content []byte) gjson.Result {
			return w.run(fmt.Sprintf(`"documents":[{"file":%q}]`, w.upload(name, content)), says("Read."))
		}
		run := attach("bill.pdf", mock.PDF(t, 8, "Größe 42\nTotal 118.00 €", "Terms"))
		assert.Contains(t, succeeded(t, run).Get("warnings.0").Str, `only the text layer of "bill.pdf"`)
		assert.Equal(t, "<document name=\"bill.pdf\">\n[Page 1]\nGröße 42\nTotal 118.00 €\n\n[Page 2]\nTerms\n</document>\n\nGo.", w.prompt())

		succeeded(t, attach("table.pdf", mock.PDF(t, 8, "Item\tDebit\tCredit\nRent\t100.00\nRefund\t\t20.00")))
		lines := strings.Split(w.prompt(), "\n")
		assert.InDelta(t, strings.Index(lines[1], "Credit"), strings.Index(lines[3], "20.00"), 1, w.prompt())

		const filledForm = `%PDF-1.4
1 0 obj <</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[4 0 R]/NeedAppearances true/DA(/Helv 12 Tf)>>>> endobj
2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj
3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 300 300]/Annots[4 0 R]>> endobj
4 0 obj <</Type/Annot/Subtype/Widget/FT/Tx/T(amount)/V(1250.10)/F 4/Rect[10 10 200 40]>> endobj
trailer <</Root 1 0 R>>`
		succeeded(t, attach("form.pdf", []byte(filledForm)))
		assert.Contains(t, w.prompt(), "1250.10")

		succeeded(t, attach("notes.txt", []byte("\xff\xfea\x00\r\x00\n\x00\xe9\x00")))
		assert.Equal(t, "<document name=\"notes.txt\">\na\né\n</document>\n\nGo.", w.prompt())

		for name, bad := range map[string]struct{ content, cause string }{
			"scan.pdf":  {string(mock.PDF(t, 8, "Cover", "")), "page 2 has no text layer"},
			"stamp.pdf": {string(mock.PDF(t, 8, "scan: with a phone")), "page 1 has no text layer"},
			"cut.pdf":   {"%PDF-1.7\n1 0 obj", "damaged"},
			"till.png":  {string(mock.PNG(8)), "qwen3 cannot read the image"},
			"bill.docx": {"PK\x03\x04\x00\x00", "a document is a PDF"},
			"old.txt":   {"Gr\xf6\xdfe", "save it as UTF-8"},
		} {
			assert.Contains(t, failed(t, attach(name, []byte(bad.content)), "DOCUMENT_ERROR"), bad.cause)
			assert.Empty(t, w.model.seen())
		}
		for source, cause := range map[string]string{
			`"file":"file_00000000000000000000000000000000"`: "there is no file", `"file":"{{null}}"`: "add ?? []",
			`"content":"not base64!"`: "not base64", `"content":"PGh0bWw+","mimeType":"application/pdf"`: "its content is text/html",
		} {
			assert.Contains(t, failed(t, w.run(`"documents":[{`+source+`}]`), "DOCUMENT_ERROR"), cause)
		}

		id := w.upload("bill.pdf", mock.PDF(t, 8, "x"))
		run = w.run(fmt.Sprintf(`"systemPrompt":"See %s."`, id), says("Read."))
		assert.Contains(t, succeeded(t, run).Get("warnings.0").Str, "not given its content")
		status, answer := w.form("/v1/agents:run", "step", `{"model":"@","prompt":"{{input.bill}}"}`, "bill=b.txt", "text")
		assert.Equal(t, http.StatusBadRequest, status)
		assert.Contains(t, answer.Get("message").Str, "files.bill: no step reads this file")
	})
}

func TestDocumentsFromAFormAndFromEarlierSteps(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		_, stored := w.form("/v1/files", "file=a.txt", "first")
		w.tool("list", "read", "", answers(fmt.Sprintf(`[%s,{"content":"c2Vjb25k","name":"b.txt"},"data:text/plain;base64,dGhpcmQ="]`, stored.Raw)))
		w.apply(`{"flows":[{"name":"@","inputSchema":{"properties":{"bill":{"type":"string"}},"required":["bill","n"]},"steps":[{"name":"List","tool":{"name":"@.list"}},
			{"name":"Read","agent":{"model":"@","prompt":"{{input.n}}","documents":[{"file":"{{List}}"},{"url":"{{input.bill}}"},{"file":"{{input.more ?? []}}"}]}}]}]}`)
		w.model.script(says("Read."))
		var ids []string
		for range 2 {
			_, run := w.form("/v1/flows/"+w.name+":run", "input", `{"n":1.50}`, "requestId", "@", `bill=C:\scans\d.txt`, "fourth")
			succeeded(t, run)
			ids = append(ids, run.Get("id").Str)
		}
		assert.Equal(t, ids[0], ids[1])
		assert.Regexp(t, `(?s)"a.txt">\nfirst.*"b.txt">\nsecond.*third.*"d.txt">\nfourth\n</document>\n\n1.50$`, w.prompt())
	})
}

func TestAFetchGoesOnlyWhereTheOperatorAllows(t *testing.T) {
	t.Parallel()
	p, w := newProject(t)
	other, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.2:0")
	require.NoError(t, err)
	defer other.Close()
	w.api.HandleFunc("/a.txt", answers("fetched"))
	w.api.HandleFunc("/login.pdf", answers("<html>Sign in</html>"))
	w.api.Handle("/moved", http.RedirectHandler("http://"+other.Addr().String(), http.StatusFound))
	p.write("f.yaml", `{name: f, steps: [{name: A, agent: {prompt: Go., documents: [{url: "{{input}}"}]}}]}`)
	fetch := func(status int, path string) string {
		w.model.script(says("Read."))
		return p.expect(status, "run", "f.yaml", "--input", quote(w.url+path), "--allow-address", "127.0.0.1").stderr
	}
	fetch(0, "/a.txt")
	assert.Contains(t, w.prompt(), "fetched")
	assert.Contains(t, fetch(1, "/moved"), "not public")
	assert.Contains(t, fetch(1, "/login.pdf"), "its content is text/html")
	assert.Contains(t, fetch(1, "/gone?signature=SECRET-of-link"), "HTTP 404")
}

func TestASixMegabytePDFAndLargeResultsThroughADefaultClient(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.provider(readsPDFs)
		conn, pdf := dial(t, w.by["agent"].grpc), mock.PDF(t, 2500, "")
		require.Greater(t, len(pdf), 6_000_000)
		files := toolsv1.NewFilesServiceClient(conn)
		file, err := fileref.Upload(t.Context(), files, "scan.pdf", "", bytes.NewReader(pdf))
		require.NoError(t, err)

		w.tool("find", "read", "", answers(quote(strings.Repeat("x", 300_000))))
		var thirty reply
		for i := range 30 {
			thirty.calls = append(thirty.calls, call{fmt.Sprint("c", i), "@__find", "{}"})
		}
		w.model.script(thirty, says("Read."))
		run, err := agentv1.NewAgentServiceClient(conn).RunAgent(t.Context(), &agentv1.RunAgentRequest{
			Files: map[string]string{"bill": file.GetId()},
			Step: &agentv1.AgentStep{
				Model: w.name, Prompt: "Go.", Tools: []string{w.name + ".find"}, Documents: []*agentv1.Document{{Source: &agentv1.Document_File{File: "{{input.bill}}"}}},
			},
		})
		require.NoError(t, err)
		require.Equal(t, runsv1.State_STATE_SUCCEEDED, run.GetState(), run.GetError())
		assert.True(t, strings.HasSuffix(w.firstMessage().Get("0.file.file_data").Str, ","+encode(pdf)))
		size := 0
		require.NoError(t, runstate.Replay(t.Context(), runsv1.NewRunsServiceClient(conn), run.GetId(), func(event *runsv1.Event) { size += proto.Size(event) }))
		assert.InDelta(t, 30*300_000, size, 100_000)

		var back bytes.Buffer
		request := &toolsv1.DownloadFileRequest{By: &toolsv1.DownloadFileRequest_Id{Id: file.GetId()}}
		require.NoError(t, fileref.Download(t.Context(), files, request, func(*toolsv1.File) io.Writer { return &back }))
		assert.True(t, bytes.Equal(pdf, back.Bytes()))
	})
}

func TestFilesAndTheirLinks(t *testing.T) {
	eachUnreplicated(t, func(t *testing.T, w *world) {
		content := "<script>" + w.name + "</script>"
		id := w.upload(`é"x.html`, []byte(content))
		assert.Equal(t, id, w.upload(`é"x.html`, []byte(content)))
		link := w.post("/v1/files/"+id+":sign", `{"ttlSeconds":600}`).Get("url").Str
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+w.by["agent"].http+link, nil)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		assert.Equal(t, content, string(body))
		assert.Equal(t, `attachment; filename*=utf-8''%C3%A9%22x.html`, response.Header.Get("Content-Disposition"))
		succeeded(t, w.run(fmt.Sprintf(`"documents":[{"url":%q}]`, request.URL), says("Read.")))
		assert.Contains(t, w.prompt(), content)

		reason := func(method, path string) string {
			_, answer := w.request(method, path, "")
			return answer.Get("details.0.reason").Str
		}
		for _, altered := range []string{strings.Replace(link, "expires=", "expires=1", 1), strings.Replace(link, id, w.upload("b", []byte("b")), 1), "/v1/files/" + id + "/content"} {
			assert.Equal(t, "LINK_INVALID", reason(http.MethodGet, altered))
		}
		brief := w.post("/v1/files/"+id+":sign", `{"ttlSeconds":1}`)
		time.Sleep(time.Until(brief.Get("expireTime").Time()))
		assert.Equal(t, "LINK_EXPIRED", reason(http.MethodGet, brief.Get("url").Str))

		require.NoError(t, os.WriteFile(filepath.Join(w.data, "files", "default", id), []byte(strings.ToUpper(content)), 0o600))
		assert.Equal(t, "FILE_DAMAGED", reason(http.MethodGet, link))
		w.ok(http.MethodDelete, "/v1/files/"+id, "")
		assert.Equal(t, "FILE_NOT_FOUND", reason(http.MethodGet, link))
		assert.NoFileExists(t, filepath.Join(w.data, "files", "default", id))
	})
}

func TestAnUploadIsWholeOrAbsent(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		files := toolsv1.NewFilesServiceClient(dial(t, w.by["agent"].grpc))
		_, err := fileref.Upload(t.Context(), files, "big", "", bytes.NewReader(make([]byte, 50<<20+1)))
		assert.ErrorContains(t, err, "limit of 50 MiB")

		part := bytes.Repeat([]byte(w.name), 1<<20)[:1<<20]
		body := "--b\r\nContent-Disposition: form-data; name=\"f\"; filename=\"cut\"\r\n\r\n" + string(part) + "and then it stops"
		status, _ := w.request(http.MethodPost, "/v1/files", body, "Content-Type", "multipart/form-data; boundary=b")
		assert.Equal(t, http.StatusBadRequest, status)
		w.upload("after", part)
		sum := sha256.Sum256(part)
		status, _ = w.request(http.MethodGet, "/v1/files/"+fileref.ID("cut", "", sum[:]), "")
		assert.Equal(t, http.StatusNotFound, status)
	})
}
