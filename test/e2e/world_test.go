package e2e_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/agentstep/agentstep/test/mock"
)

const (
	anthropic = mock.Anthropic
	responses = mock.Responses
	chat      = mock.Chat
)

var (
	wires  = []string{anthropic, responses, chat}
	worlds atomic.Int32
	// Each request gets its own connection, so that none meets a restarted server's old one.
	client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
)

// world is one test's provider, service and tools on a stack. In JSON given to it, @ stands
// for its name, which is that of the provider and of the service.
type world struct {
	*stack
	t      testing.TB
	name   string
	stream bool
	model  *mockModel
	api    *http.ServeMux
	url    string

	mu    sync.Mutex
	calls []toolCall
}

type toolCall struct {
	uri, body string
	header    http.Header
}

func newWorld(t testing.TB, s *stack, wire string, stream bool) *world {
	t.Helper()
	w := &world{stack: s, t: t, stream: stream, name: fmt.Sprint("s", worlds.Add(1)), api: http.NewServeMux()}
	w.model = newMockModel(t, wire, w.name)
	api := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.mu.Lock()
		w.calls = append(w.calls, toolCall{r.RequestURI, string(body), r.Header})
		w.mu.Unlock()
		w.api.ServeHTTP(rw, r)
	}))
	t.Cleanup(func() {
		api.CloseClientConnections()
		api.Close()
	})
	w.url = api.URL
	w.provider(fmt.Sprintf(`"model":"mock","stream":%v`, stream))
	w.apply(`{"connections":{"@":{"service":"@","default":true,"baseUrl":%q,"headers":{"Authorization":"Bearer SECRET-of-tool"}}}}`, w.url)
	return w
}

// each runs a test in every topology.
func each(t *testing.T, test func(*testing.T, *world)) { eachOf(t, topologies, test) }

func eachOf(t *testing.T, topologies []string, test func(*testing.T, *world)) {
	t.Parallel()
	for _, topology := range tried(topologies) {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t, sharedStack(t, topology), chat, false))
		})
	}
}

// eachUnreplicated is each, for a test that counts what every replica has of its own.
func eachUnreplicated(t *testing.T, test func(*testing.T, *world)) {
	eachOf(t, topologies[:2], test)
}

// eachWire is each, through every wire format, streamed and not.
func eachWire(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for _, topology := range tried(topologies) {
		for _, wire := range wires {
			for _, stream := range []bool{false, true} {
				t.Run(fmt.Sprintf("%s/%s/stream=%v", topology, wire, stream), func(t *testing.T) {
					t.Parallel()
					test(t, newWorld(t, sharedStack(t, topology), wire, stream))
				})
			}
		}
	}
}

func (w *world) fill(format string, args ...any) string {
	return strings.ReplaceAll(fmt.Sprintf(format, args...), "@", w.name)
}

func (w *world) provider(members string) {
	w.t.Helper()
	w.apply(`{"providers":{"@":{"type":%q,"baseUrl":%q,"apiKey":"SECRET-of-model",%s}}}`, w.model.wire, w.model.baseURL, members)
}

func (w *world) request(method, path, body string, headers ...string) (int, gjson.Result) {
	w.t.Helper()
	request, err := http.NewRequestWithContext(w.t.Context(), method, "http://"+w.by["agent"].http+path, strings.NewReader(body))
	require.NoError(w.t, err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = cmp.Or(request.Header.Get("Host"), request.Host)
	response, err := w.send(request)
	require.NoError(w.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(w.t, err)
	assert.NotContains(w.t, string(text), "SECRET")
	require.True(w.t, gjson.ValidBytes(text), "%.500s", text)
	return response.StatusCode, gjson.ParseBytes(text)
}

func (s *stack) send(request *http.Request) (*http.Response, error) {
	if s.token != "" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	if s.tls == nil {
		return client.Do(request)
	}
	request.URL.Scheme = "https"
	return (&http.Transport{DisableKeepAlives: true, TLSClientConfig: s.tls, ForceAttemptHTTP2: true}).RoundTrip(request)
}

func (w *world) ok(method, path, body string) gjson.Result {
	w.t.Helper()
	status, answer := w.request(method, path, body)
	// The gateway takes a moment to find a service that has been restarted.
	for end := time.Now().Add(patience); status == http.StatusServiceUnavailable && w.restarted.Load() && strings.HasPrefix(answer.Get("message").Str, "cannot reach the") && time.Now().Before(end); {
		time.Sleep(20 * time.Millisecond)
		status, answer = w.request(method, path, body)
	}
	require.Equal(w.t, http.StatusOK, status, answer.Raw)
	return answer
}

func (w *world) get(path string) gjson.Result { return w.ok(http.MethodGet, path, "") }

func (w *world) post(path, format string, args ...any) gjson.Result {
	w.t.Helper()
	return w.ok(http.MethodPost, w.fill("%s", path), w.fill(format, args...))
}

func (w *world) apply(format string, args ...any) {
	w.t.Helper()
	w.post("/v1/config:apply", format, args...)
}

// tool defines @.name as POST /name. members may add to it.
func (w *world) tool(name, effect, members string, handler http.HandlerFunc) {
	w.t.Helper()
	w.api.HandleFunc("/"+name, handler)
	w.apply(`{"tools":{"@.%s":{"effect":%q,"http":{"method":"POST","path":"/%s"},%s}}}`, name, effect, name, cmp.Or(members, `"parameters":{"type":"object"}`))
}

func answers(body string) http.HandlerFunc { return answersWith(http.StatusOK, body) }

func answersWith(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func (w *world) toolCalls() []toolCall {
	w.mu.Lock()
	defer w.mu.Unlock()
	return append([]toolCall(nil), w.calls...)
}

// run runs an agent step with these further members, against these replies.
func (w *world) run(members string, replies ...reply) gjson.Result {
	w.t.Helper()
	w.model.script(replies...)
	return w.post("/v1/agents:run", `{"step":{"model":"@","prompt":"Go."%s}}`, lead(members))
}

// start is run, as a stored flow that is left running. It returns the run's path.
func (w *world) start(members string, replies ...reply) string {
	w.t.Helper()
	w.model.script(replies...)
	w.apply(`{"flows":[{"name":"@","steps":[{"name":"Work","agent":{"model":"@","prompt":"Go."%s}}]}]}`, lead(members))
	return pathOf(w.post("/v1/flows/@:start", `{}`))
}

func lead(members string) string {
	if members == "" {
		return ""
	}
	return "," + members
}

func pathOf(run gjson.Result) string { return "/v1/runs/" + run.Get("id").Str }

// events returns the bodies of a run's events of one kind.
func (w *world) events(path, kind string) []gjson.Result {
	var found []gjson.Result
	for token := "0"; token != ""; {
		page := w.get(path + "/events?pageToken=" + token)
		found, token = append(found, page.Get("events.#."+kind).Array()...), page.Get("nextPageToken").Str
	}
	return found
}

func (w *world) awaitEvent(path, kind string) {
	w.t.Helper()
	for deadline := time.Now().Add(patience); len(w.events(path, kind)) == 0; time.Sleep(5 * time.Millisecond) {
		require.True(w.t, time.Now().Before(deadline), "no %s event", kind)
	}
}

// dial returns a gRPC connection with default settings.
func dial(t testing.TB, address string) *grpc.ClientConn {
	conn, err := grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func succeeded(t testing.TB, run gjson.Result) gjson.Result {
	t.Helper()
	require.Equal(t, "STATE_SUCCEEDED", run.Get("state").Str, "%.2000s", run.Raw)
	return run.Get("output")
}

func failed(t testing.TB, run gjson.Result, reason string) string {
	t.Helper()
	require.Equal(t, "STATE_FAILED "+reason, run.Get("state").Str+" "+run.Get("error.reason").Str, "%.2000s", run.Raw)
	require.False(t, run.Get("output").Exists())
	return run.Get("error.message").Str
}

// gate holds a handler until the test opens it or the caller goes away.
type gate struct{ reached, open, abandoned chan struct{} }

func newGate() gate {
	return gate{make(chan struct{}, 100), make(chan struct{}), make(chan struct{}, 100)}
}

func (g gate) hold(ctx context.Context) {
	g.reached <- struct{}{}
	select {
	case <-g.open:
	case <-ctx.Done():
		g.abandoned <- struct{}{}
	}
}

func (g gate) then(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		g.hold(r.Context())
		next(w, r)
	}
}

func await[T any](t testing.TB, signal <-chan T) T {
	t.Helper()
	select {
	case value := <-signal:
		return value
	case <-time.After(patience):
		t.Fatal("timed out")
		panic("unreachable")
	}
}

func (w *world) awaitReady() {
	w.t.Helper()
	require.Eventually(w.t, func() bool {
		status, _ := w.request(http.MethodGet, "/readyz", "")
		return status == http.StatusOK
	}, patience, 50*time.Millisecond)
}
