package e2e_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	_ "modernc.org/sqlite"
)

const signingSecret = "SECRET-of-hook"

func mac(text string) []byte {
	h := hmac.New(sha256.New, []byte(signingSecret))
	h.Write([]byte(text))
	return h.Sum(nil)
}

func TestWebhooksAreSignedFilteredAndStartOneRun(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		w.apply(`{"connections":{"@-hook":{"service":"@","signingSecret":%q}}}`, signingSecret)
		for scheme, sign := range map[string]func(body string, at int64) []string{
			"standard": func(body string, at int64) []string {
				id := gjson.Get(body, "id").Str
				return []string{"Webhook-Id", id, "Webhook-Timestamp", fmt.Sprint(at), "Webhook-Signature", "v1," + encode(mac(fmt.Sprintf("%s.%d.%s", id, at, body)))}
			},
			"stripe": func(body string, at int64) []string {
				return []string{"Stripe-Signature", fmt.Sprintf("t=%d,v1=00,v1=%x", at, mac(fmt.Sprintf("%d.%s", at, body)))}
			},
			"github": func(body string, at int64) []string {
				return []string{"X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac(body)), "X-GitHub-Delivery", fmt.Sprint(at)}
			},
		} {
			w.apply(`{"flows":[{"name":"@-%s","steps":[{"name":"R","return":"{{input.n}}"}],
				"triggers":{"webhook":{"connection":"@-hook","signature":%[1]q,"filter":"input.type == 'paid' and headers.user-agent"}}}]}`, scheme)
			path, now := w.fill("/v1/flows/@-%s/webhook", scheme), time.Now().Unix()
			deliver := func(body, signed string, at int64) (int, string) {
				status, answer := w.request(http.MethodPost, path, body, sign(signed, at)...)
				return status, answer.Get("run").Str
			}
			const paid, other = `{"id": "e1", "type": "paid", "n": 1.50}`, `{"id":"e2","type":"sent"}`
			_, first := deliver(paid, paid, now)
			assert.Equal(t, "1.50", succeeded(t, w.get("/v1/runs/"+first+":wait")).Raw)
			_, again := deliver(paid, paid, now+1)
			assert.Equal(t, first, again)
			status, run := deliver(other, other, now)
			assert.Equal(t, "200 ", fmt.Sprint(status, " ", run))
			status, _ = deliver(other, paid, now)
			assert.Equal(t, http.StatusUnauthorized, status)
			status, _ = deliver(paid, paid, now-600)
			assert.Equal(t, scheme != "github", status == http.StatusUnauthorized)
			assert.Len(t, w.get("/v1/runs?flow="+w.name+"-"+scheme).Get("runs").Array(), 1)
		}
		assert.NotContains(t, w.refused(http.StatusNotFound, http.MethodPost, "/v1/flows/@-githu/webhook", "{}"), "github")
	})
}

func TestNotificationsAndCallbacksAreSigned(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		var up atomic.Bool
		delivered := make(chan bool, 10)
		w.api.HandleFunc("/chat", answers("ok"))
		w.api.HandleFunc("/back", func(rw http.ResponseWriter, _ *http.Request) {
			if delivered <- up.Load(); !up.Load() {
				rw.WriteHeader(http.StatusServiceUnavailable)
			}
		})
		w.apply(`{"connections":{"chat":{"service":"notify","default":true,"baseUrl":"%s/chat"},"back":{"service":"notify","baseUrl":"%[1]s/back","signingSecret":%q}},
			"flows":[{"name":"@","steps":[{"name":"N","notify":{"message":"{{input.n}}","recipient":"ap"}},{"name":"A","approval":{}}]}]}`, w.url, signingSecret)
		w.refused(http.StatusBadRequest, http.MethodPost, "/v1/flows/@:run", `{"callback":"chat"}`)
		run := w.post("/v1/flows/@:run", `{"input":{"n":1.50},"callback":"back"}`)
		assert.Equal(t, `{"text":"1.50","recipient":"ap"}`, w.bodies()[0])
		require.False(t, await(t, delivered))
		w.restart(t, "agent", syscall.SIGKILL)
		for up.Store(true); !await(t, delivered); {
			continue
		}
		assert.Equal(t, w.toolCalls()[1].header.Get("Webhook-Id"), w.toolCalls()[2].header.Get("Webhook-Id"))
		assert.Equal(t, `["run.waiting","KIND_APPROVAL"]`, gjson.Get(w.bodies()[2], "[type,data.pending.0.kind]").Raw)

		w.post(pathOf(run)+":cancel", "{}")
		await(t, delivered)
		last := w.toolCalls()[len(w.toolCalls())-1]
		assert.Equal(t, "run.cancelled", gjson.Get(last.body, "type").Str)
		assert.Equal(t, "v1,"+encode(mac(last.header.Get("Webhook-Id")+"."+last.header.Get("Webhook-Timestamp")+"."+last.body)), last.header.Get("Webhook-Signature"))
	})
}

func TestAMissedTickFiresOnceAcrossRestarts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[0]), chat, false)
	tick := time.Now().Add(-time.Hour).Truncate(time.Minute).In(time.FixedZone("", 5*3600+1800))
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"R","return":"{{input}}"}],"triggers":{"schedules":[{"cron":"%d %d * * *","timeZone":"Asia/Kolkata","input":{"a":1}}]}}]}`, tick.Minute(), tick.Hour())
	w.apply(`{"flows":[{"name":"@-2","steps":[{"name":"R","return":1}],"triggers":{"schedules":[{"cron":"%d %d * * *","timeZone":"Asia/Kolkata"}]}}]}`, tick.Minute(), tick.Hour())
	w.by["agent"].stop(syscall.SIGTERM)
	// As if the first had been saved three days ago, and no server had run since.
	db, err := sql.Open("sqlite", filepath.Join(w.data, "runs.db"))
	require.NoError(t, err)
	_, err = db.ExecContext(t.Context(), `UPDATE definitions SET create_time = create_time - 3*86400 WHERE name = ?`, w.name)
	require.NoError(t, errors.Join(err, db.Close()))
	for range 3 {
		w.restart(t, "agent", syscall.SIGTERM)
		require.Eventually(t, func() bool { return w.get("/v1/runs").Get("runs.0.state").Str == "STATE_SUCCEEDED" }, patience, 10*time.Millisecond)
	}
	runs := w.get("/v1/runs").Get("runs").Array()
	require.Len(t, runs, 1)
	assert.Equal(t, `{"a":1,"scheduledTime":"`+tick.Format(time.RFC3339)+`"}`, w.get(pathOf(runs[0])).Get("output").Raw)
}
