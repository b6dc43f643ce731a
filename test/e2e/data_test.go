package e2e_test

import (
	"database/sql"
	"errors"
	"fmt"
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

	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

func TestListingByFlowStateTimeAndLabel(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"S","switch":{"cases":[{"when":"input == 1","steps":[{"name":"R","raise":{"message":"x"}}]},
			{"when":"input == 2","steps":[{"name":"A","approval":{}}]}]}}]}]}`)
		var times []string
		for i := range 6 {
			time.Sleep(2 * time.Millisecond)
			times = append(times, time.Now().UTC().Format(time.RFC3339Nano))
			w.post("/v1/flows/@:run", `{"input":%d,"labels":{"n":"%d","@":"%d"}}`, i%3, i, i%2)
		}
		for query, want := range map[string]string{
			"flow=@": "543210", "flow=@&state=failed": "41", "flow=@&state=waiting": "52", "flow=@&state=running": "", "labels[@]=1": "531", "labels[@]=1&state=failed": "1",
			"labels[@]=0&labels[n]=2": "2", "labels[@]=0&flow=other": "", "flow=@&startTime=" + times[2] + "&endTime=" + times[5]: "432", "labels[@]=0&startTime=" + times[1]: "42",
		} {
			listed := ""
			for token, more := "", true; more; more = token != "" {
				page := w.get(w.fill("/v1/runs?pageSize=2&%s&pageToken=%s", query, token))
				for _, n := range page.Get("runs.#.labels.n").Array() {
					listed += n.Str
				}
				token = page.Get("nextPageToken").Str
			}
			assert.Equal(t, want, listed, query)
		}
	})
}

func TestDeletingARunTakesOnlyWhatIsItsOwn(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		own, shared, kept := w.upload("own", []byte(w.name)), w.upload("shared", []byte(w.name)), w.upload("kept", []byte(w.name))
		succeeded(t, w.call("putFile", fmt.Sprintf(`{"path":"a","fileId":%q}`, kept)))
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"R","return":1}]}]}`)
		const steps = `{"name":"F","flow":{"name":"@"}},{"name":"A","approval":{}}`
		run, other := w.flow(fmt.Sprintf("[%q,%q,%q]", own, shared, kept), "", steps), w.flow(quote(shared), "", steps)
		child := w.children(run)[0]
		assert.Contains(t, w.refused(http.StatusBadRequest, http.MethodDelete, pathOf(run), ""), "cancel it first")
		w.refused(http.StatusBadRequest, http.MethodDelete, pathOf(child), "")
		w.decide(run, 0, approve)
		w.ok(http.MethodDelete, pathOf(run), "")
		for _, gone := range []string{pathOf(run), pathOf(child) + "/events", "/v1/files/" + own} {
			w.refused(http.StatusNotFound, http.MethodGet, gone, "")
		}
		w.get("/v1/files/" + shared)
		w.get("/v1/files/" + kept)
		succeeded(t, w.decide(other, 0, approve))
	})
}

func TestRetentionSparesRunsThatHaveNotEnded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[0], "--retain", "1s"), chat, false)
	waiting := w.flow("{}", "", `{"name":"A","approval":{}}`)
	w.get(pathOf(w.flow("{}", "", `{"name":"R","return":1}`)))
	require.Eventually(t, func() bool { return w.get("/v1/runs").Get("runs.#.id").Raw == "["+waiting.Get("id").Raw+"]" }, patience, 50*time.Millisecond)
}

func TestABackupOfARunningServerAndItsMove(t *testing.T) {
	t.Parallel()
	w, p := newWorld(t, ownStack(t, topologies[0]), chat, false), &project{t: t, dir: t.TempDir()}
	w.tool("pay", "write", "", answers("1"))
	file := w.upload("a.txt", []byte("Größe"))
	succeeded(t, w.call("data_table.insert", `{"table":"t","data":{"n":1}}`))
	run := w.flow("{}", "", `{"name":"A","tool":{"name":"@.pay"}},{"name":"B","approval":{}},{"name":"C","tool":{"name":"@.pay","args":{"n":2}}}`)
	timed := w.flow("{}", "", `{"name":"A","approval":{"expiresIn":"3s"}}`)
	p.expect(0, "backup", "copy", "--data", w.data)
	p.expect(2, "backup", "copy", "--data", w.data)
	w.by["agent"].stop(syscall.SIGKILL)
	assert.Contains(t, p.expect(0, "files", "text", file, "--data", "copy").stdout, "Größe")

	storage := []string{"--data", filepath.Join(p.dir, "copy"), "--database", sqldbtest.Postgres(t)}
	for range 2 {
		p.expect(0, append([]string{"move"}, storage...)...)
	}
	assert.Contains(t, p.expect(1, "runs", "list", "--data", "copy").stderr, "has moved")
	assert.Contains(t, p.expect(1, "move", "--data", w.data, "--database", storage[3]).stderr, "already has rows")
	require.NoError(t, os.RemoveAll(filepath.Join(p.dir, "copy", "files")))
	w.by["agent"] = serve(t, anyPort, anyPort, storage...)
	succeeded(t, w.decide(run, 0, approve))
	assert.Equal(t, []string{"{}", `{"n":2}`}, w.bodies())
	assert.Equal(t, "Größe", w.get("/v1/files/"+file+"/text").Get("text").Str)
	assert.EqualValues(t, 2, succeeded(t, w.call("data_table.insert", `{"table":"t","data":{"n":1}}`)).Get("id").Int())
	assert.EqualValues(t, 2, succeeded(t, w.call("data_table.find", `{"table":"t","filter":{"n":1}}`)).Get("count").Int())
	failed(t, w.awaitEnd(timed), "EXPIRED")
}

// Each folder was written by the agentstep of its formats, with the files beside them: a run
// that has ended, and one that waits on a write.
func TestEveryStoredFormatOpens(t *testing.T) {
	t.Parallel()
	dumps, _ := filepath.Glob("testdata/formats/runs*")
	require.NotEmpty(t, dumps)
	for _, folder := range dumps {
		p := &project{t: t, dir: t.TempDir(), env: []string{"AGENTSTEP_SECRET_KEY=" + strings.Repeat("00", 32)}}
		p.write(".agentstep/keep", "")
		for _, name := range []string{"runs", "tools"} {
			statements, err := os.ReadFile(filepath.Join(folder, name+".sql"))
			require.NoError(t, err)
			db, err := sql.Open("sqlite", filepath.Join(p.dir, ".agentstep", name+".db"))
			require.NoError(t, err)
			_, err = db.ExecContext(t.Context(), string(statements))
			require.NoError(t, errors.Join(err, db.Close()))
		}
		runs := gjson.Get(p.expect(0, "runs", "list", "--json", "--label", "kept=yes").stdout, "runs")
		require.Equal(t, `["STATE_WAITING","STATE_SUCCEEDED"]`, runs.Get("#.state").Raw, folder)
		assert.Contains(t, p.expect(0, "runs", "show", runs.Get("1.id").Str).stdout, `"total": 1250.10`)
		assert.Contains(t, p.expect(0, "runs", "resume", runs.Get("0.id").Str, runs.Get("0.pending.0.id").Str, "answer", "--value", "17").stdout, `"entry": 17`)
		assert.Contains(t, p.expect(0, "connections", "list").stdout, "headers.Authorization")
	}
}
