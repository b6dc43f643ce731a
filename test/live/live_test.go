// Package live_test drives the agentstep binary against a real model. The model is
// tiny, so its mistakes are only counted; a test fails for agentstep's own faults.
package live_test

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
)

type object = map[string]any

const chatCompletions = "openai-compatible"

var formats = []string{chatCompletions, "openai", "anthropic"}

func TestExtraction(t *testing.T) {
	const count = 20
	shared := os.Getenv("AGENTSTEP_SHARED")
	if shared == "" {
		t.Skip("set AGENTSTEP_SHARED to a folder that holds data/receipts.jsonl")
	}
	url := serve(t, object{})
	data, err := os.ReadFile(filepath.Join(shared, "data", "receipts.jsonl"))
	require.NoError(t, err)
	receipts := slices.Collect(bytes.Lines(data))
	require.GreaterOrEqual(t, len(receipts), count)

	fields := []string{"company", "date", "address", "total"}
	columns := slices.Concat([]string{"valid"}, fields, []string{"all four"})
	var rows []*tally
	for _, format := range formats {
		row := newTally(format)
		rows = append(rows, row)
		for i, line := range receipts[:count] {
			receipt := gjson.ParseBytes(line)
			got := row.run(t, url, object{
				"model":  provider(format, i%2 == 0),
				"prompt": "Extract the company, date, address and total from this receipt.\n\n{{input.text}}",
			}, receipt.Get("input").Value(), fields).Get("structured")
			all := true
			for _, field := range fields {
				right := got.Exists() && same(field, got.Get(field).Str, receipt.Get("expected."+field).Str)
				row.count(field, right)
				all = all && right
			}
			row.count("all four", all)
		}
		// Only there does llama.cpp enforce the schema; elsewhere the model may always miss it.
		if format == chatCompletions {
			assert.Positive(t, row.counts["valid"], "no valid extraction on %s", format)
		}
	}
	report(t, columns, rows)
}

func TestToolLoop(t *testing.T) {
	const credential = "Bearer live-test"
	// Too odd to guess, so an answer that holds one has read the tool's result.
	weather := []struct{ city, degrees string }{{"Paris", "37"}, {"Tokyo", "43"}, {"Cairo", "61"}, {"Lima", "29"}}
	var asked sync.Map
	tool := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, credential, r.Header.Get("Authorization"))
		for _, known := range weather {
			if strings.EqualFold(known.city, r.URL.Query().Get("city")) {
				asked.Store(known.city, true)
				w.Header().Set("Content-Type", "application/json")
				_, _ = fmt.Fprintf(w, `{"temperature": "%s degrees"}`, known.degrees)
				return
			}
		}
		http.Error(w, "no such city", http.StatusNotFound)
	}))
	t.Cleanup(tool.Close)
	url := serve(t, object{
		"connections": object{"weather": object{
			"service": "weather", "default": true, "baseUrl": tool.URL, "headers": object{"Authorization": credential},
		}},
		"tools": object{"get_weather": object{
			"service": "weather", "description": "Get the current weather in a city.",
			"parameters": stringsSchema([]string{"city"}), "http": object{"method": "GET", "path": "/weather"},
		}},
	})

	var rows []*tally
	for _, format := range formats {
		completed := false
		for _, variant := range []struct {
			name   string
			fields []string
		}{{"text", nil}, {"schema", []string{"temperature"}}} {
			for _, stream := range []bool{true, false} {
				row := newTally(provider(format, stream) + ", " + variant.name)
				rows = append(rows, row)
				for _, want := range weather {
					asked.Clear()
					output := row.run(t, url, object{
						"model": provider(format, stream), "tools": []string{"get_weather"},
						"prompt": "What is the weather in {{input.city}}?",
					}, object{"city": want.city}, variant.fields)
					_, called := asked.Load(want.city)
					row.count("right call", called)
					row.count("used result", called && strings.Contains(output.Get("content").Str, want.degrees))
					completed = completed || called && output.Exists()
				}
			}
		}
		assert.True(t, completed, "no completed tool loop on %s", format)
	}
	report(t, []string{"valid", "right call", "used result"}, rows)
}

func provider(format string, stream bool) string {
	if stream {
		return format + "-streamed"
	}
	return format
}

// serve starts agentstep with config and the live providers, and returns its URL.
func serve(t *testing.T, config object) string {
	t.Helper()
	live := os.Getenv("AGENTSTEP_LIVE_URL")
	if live == "" {
		t.Skip("AGENTSTEP_LIVE_URL is not set: run `make test-live`")
	}
	providers := object{}
	for _, format := range formats {
		base := live + "/v1"
		if format == "anthropic" {
			base = live
		}
		for _, stream := range []bool{true, false} {
			providers[provider(format, stream)] = object{
				"type": format, "baseUrl": base, "model": os.Getenv("AGENTSTEP_LIVE_MODEL"), "stream": stream,
			}
		}
	}
	config["providers"] = providers
	dir := t.TempDir()
	binary, file := filepath.Join(dir, "agentstep"), filepath.Join(dir, "agentstep.json")
	require.NoError(t, os.WriteFile(file, encode(t, config), 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/agentstep").CombinedOutput()
	require.NoError(t, err, string(out))

	cmd := exec.CommandContext(t.Context(), binary, "serve", "--config", file, "--data", filepath.Join(dir, "data"),
		"--http", "127.0.0.1:0", "--grpc", "127.0.0.1:0")
	stderr, err := cmd.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has ended it by then.
	serving := regexp.MustCompile(`msg=serving.* http=(\S+)`)
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if found := serving.FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(os.Stderr, stderr) }()
			return "http://" + found[1]
		}
		t.Log(lines.Text())
	}
	t.Fatal("agentstep ended before it served")
	return ""
}

// tally is one row of a report.
type tally struct {
	name             string
	runs, rounds     int
	counts, failures map[string]int
}

func newTally(name string) *tally {
	return &tally{name: name, counts: map[string]int{}, failures: map[string]int{}}
}

func (r *tally) count(column string, yes bool) {
	if yes {
		r.counts[column]++
	}
}

// run runs an agent step, with an output schema if there are fields. Only a run that
// succeeded has an output to return.
func (r *tally) run(t *testing.T, url string, step object, input any, fields []string) gjson.Result {
	t.Helper()
	// The long timeout is for a busy machine, where a retry would only add to the queue.
	step["maxTokens"], step["maxIterations"], step["timeoutMs"] = 200, 3, 300_000
	if fields != nil {
		step["outputSchema"] = stringsSchema(fields)
	}
	body := bytes.NewReader(encode(t, object{"step": step, "input": input}))
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/v1/agents:run", body)
	require.NoError(t, err)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, response.StatusCode, string(text))

	run := gjson.ParseBytes(text)
	r.runs++
	r.rounds += int(run.Get("steps.*.iterations").Int())
	if run.Get("state").Str != "STATE_SUCCEEDED" {
		reason := run.Get("error.reason").Str
		r.failures[reason]++
		assert.NotContains(t, []string{"", "PROVIDER_ERROR", "INTERNAL"}, reason, "%s: %s", step["model"], text)
		return gjson.Result{}
	}
	r.counts["valid"]++
	if fields != nil {
		got := run.Get("output.structured").Map()
		mismatch := len(got) != len(fields) || slices.ContainsFunc(fields, func(f string) bool { return got[f].Type != gjson.String })
		assert.False(t, mismatch, "%s succeeded without matching the schema: %s", step["model"], text)
	}
	return run.Get("output")
}

func report(t *testing.T, columns []string, rows []*tally) {
	t.Helper()
	text := "\t" + strings.Join(columns, "\t") + "\tmean rounds\tfailures\n"
	for _, r := range rows {
		text += r.name
		for _, column := range columns {
			text += fmt.Sprintf("\t%d/%d", r.counts[column], r.runs)
		}
		text += fmt.Sprintf("\t%.2f\t%s\n", float64(r.rounds)/float64(r.runs), encode(t, r.failures))
	}
	table := tabwriter.NewWriter(t.Output(), 0, 0, 2, ' ', 0)
	_, err := io.WriteString(table, text)
	require.NoError(t, err)
	require.NoError(t, table.Flush())
}

// stringsSchema is text because a map would sort the properties, and the model writes
// them in the schema's order.
func stringsSchema(fields []string) json.RawMessage {
	return fmt.Appendf(nil, `{"type":"object","properties":{"%s":{"type":"string"}},"required":["%s"],"additionalProperties":false}`,
		strings.Join(fields, `":{"type":"string"},"`), strings.Join(fields, `","`))
}

var (
	notAlphanumeric = regexp.MustCompile(`[^\pL\pN]`)
	notNumeric      = regexp.MustCompile(`[^\d.-]`)
)

// same ignores case, spaces and punctuation, and compares totals as numbers.
func same(field, got, want string) bool {
	if field == "total" {
		a, errA := strconv.ParseFloat(notNumeric.ReplaceAllString(got, ""), 64)
		b, errB := strconv.ParseFloat(notNumeric.ReplaceAllString(want, ""), 64)
		return got == want || errA == nil && errB == nil && a == b
	}
	return strings.EqualFold(notAlphanumeric.ReplaceAllString(got, ""), notAlphanumeric.ReplaceAllString(want, ""))
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	text, err := json.Marshal(value)
	require.NoError(t, err)
	return text
}
