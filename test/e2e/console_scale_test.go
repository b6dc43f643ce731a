package e2e_test

import (
	"database/sql"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

// longRun returns the id of a run of 5,004 events: four for each of 1,250 tool calls.
func (w *world) longRun() string {
	w.tool("find", "read", "", answers(`{"sku":"A-1","price":12.50}`))
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"Each","for":{"in":"input.items","concurrency":8,"steps":[{"name":"Find","tool":{"name":"@.find"}}]}}]}]}`)
	run := w.post("/v1/flows/@:run", `{"input":{"items":[0%s]}}`, strings.Repeat(",0", 1249))
	succeeded(w.t, run)
	return run.Get("id").Str
}

func TestConsoleDrawsOnlyTheRowsInView(t *testing.T) {
	w, b := inConsole(t)
	b.open("runs/" + w.longRun())
	b.see("main", "5,004 events")
	b.click(".span.step", "Each")
	b.press(kb.End)
	b.see(".span.call[aria-selected=true]", ".find")
	b.see(".pane", `"price": 12.50`)
	assert.Less(t, b.count(".span"), 100)
}

// copyRun stores older copies of a run's row, which is all that a list reads.
func (w *world) copyRun(id string, copies int64) {
	db, err := sql.Open("sqlite", filepath.Join(w.data, "runs.db")+"?_pragma=busy_timeout(60000)&_txlock=immediate")
	require.NoError(w.t, err)
	defer db.Close()
	tx, err := db.BeginTx(w.t.Context(), nil)
	require.NoError(w.t, err)
	var summary []byte
	require.NoError(w.t, tx.QueryRowContext(w.t.Context(), `SELECT summary FROM runs WHERE id = ?`, id).Scan(&summary))
	run := &runsv1.Run{}
	require.NoError(w.t, proto.Unmarshal(summary, run))
	for first, i := time.Now().Add(-time.Hour).UnixMilli(), int64(0); i < copies; i++ {
		run.Id = fmt.Sprintf("%08x-%04x-7000-8000-%012x", (first+i)>>16, (first+i)&0xffff, i)
		summary, err = proto.Marshal(run)
		require.NoError(w.t, err)
		_, err = tx.ExecContext(w.t.Context(), `INSERT INTO runs (id, tenant, flow, state, epoch, owner, last_sequence, plan_digest, summary)
			SELECT ?, tenant, flow, state, epoch, owner, 0, plan_digest, ? FROM runs WHERE id = ?`, run.GetId(), summary, id)
		require.NoError(w.t, err)
	}
	require.NoError(w.t, tx.Commit())
}

// BenchmarkConsole times a page from a blank tab until it shows, over 100,000 runs.
func BenchmarkConsole(b *testing.B) {
	s := ownStack(b, topologies[0])
	tab, w := openBrowser(b, s), newWorld(b, s, chat, false)
	id := w.longRun()
	w.copyRun(id, 100_000)
	tab.open("flows") // starts the browser
	for _, page := range [][4]string{
		{"run", "runs/" + id, ".span.call", ".find"},
		{"list", "runs", "tbody tr:nth-child(50)", w.name},
		{"filtered", "runs?state=failed&flow=" + w.name, ".empty", "No run matches"},
		{"overview", "overview", ".tile", "5,000"},
	} {
		b.Run(page[0], func(b *testing.B) {
			tab.t = b
			for b.Loop() {
				tab.open(page[1])
				tab.see(page[2], page[3])
			}
		})
	}
}
