package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

var (
	chaosRuns  = flag.Int("chaos.runs", 0, "how many runs the chaos tests make; with none they skip")
	chaosKills = flag.Int("chaos.kills", 20, "how many processes they kill")
	chaosSeed  = flag.Uint64("chaos.seed", 1, "what decides whom they kill, and when")
)

// bank is a model that asks for one payment in each run, and the server that takes those.
type bank struct {
	*world
	agents []agentv1.AgentServiceClient

	counting sync.Mutex
	paid     map[string]int
	asked    map[string][]time.Time // by run and round
	runs     map[string]string      // the id of each that was accepted
}

func newBank(t testing.TB, topology string, flags ...string) *bank {
	b := &bank{world: newWorld(t, startStack(t, topology, flags...), chat, false), paid: map[string]int{}, asked: map[string][]time.Time{}, runs: map[string]string{}}
	if topology != cluster {
		b.by["agent2"] = serve(t, anyPort, anyPort, b.by["agent"].args...)
	}
	t.Cleanup(func() {
		for _, p := range b.by {
			p.stop(syscall.SIGKILL)
		}
	})
	for _, name := range []string{"agent", "agent2"} {
		conn, err := rpc.Dial(b.by[name].grpc, rpc.Identity{})
		require.NoError(t, err)
		b.agents = append(b.agents, agentv1.NewAgentServiceClient(conn))
	}
	server := httptest.NewServer(http.HandlerFunc(b.serve))
	t.Cleanup(server.Close)
	b.apply(`{"providers":{"@":{"type":"openai-compatible","model":"m","stream":false,"baseUrl":"%s/model"}},"connections":{"@":{"service":"@","default":true,"baseUrl":%[1]q}},
		"tools":{"@.pay":{"params":["run"],"http":{"method":"POST","path":"/pay"}}},
		"flows":[{"name":"@","steps":[{"name":"A","agent":{"model":"@","prompt":"{{input}}","tools":["@.pay"]}}]}]}`, server.URL)
	return b
}

// serve numbers each of the model's replies, so that the journal shows which it kept.
func (b *bank) serve(w http.ResponseWriter, r *http.Request) {
	raw, _ := io.ReadAll(r.Body)
	body := gjson.ParseBytes(raw)
	b.counting.Lock()
	answer := `"paid"`
	if run, round := body.Get("messages.1.content").Str, body.Get("messages.#").Int()/2; r.URL.Path == "/pay" {
		b.paid[body.Get("run").Str]++
	} else {
		key := fmt.Sprint(run, " ", round)
		b.asked[key] = append(b.asked[key], time.Now())
		next := says(fmt.Sprint(len(b.asked[key])))
		if round == 1 {
			next.calls = []call{{"c", b.name + "__pay", `{"run":` + quote(run) + `}`}}
		}
		answer, _ = next.encode(chat)
	}
	b.counting.Unlock()
	time.Sleep(100 * time.Millisecond)
	_, _ = io.WriteString(w, answer)
}

// start repeats its request until a run is accepted, as a careful caller would.
func (b *bank) start(n int) {
	name := fmt.Sprint("run", n)
	for deadline := time.Now().Add(2 * patience); time.Now().Before(deadline); n++ {
		ctx, cancel := context.WithTimeout(b.t.Context(), 3*time.Second)
		run, err := b.agents[n%2].StartFlow(ctx, &agentv1.RunFlowRequest{Name: b.name, Input: quote(name), RequestId: name})
		if cancel(); err == nil {
			b.counting.Lock()
			defer b.counting.Unlock()
			b.runs[name] = run.GetId()
			return
		}
		time.Sleep(100 * time.Millisecond)
	}
	b.t.Errorf("%s was never accepted", name)
}

// audit counts what happened. A request that was on its way when its process was paused leaves
// as that wakes, and is counted apart.
func (b *bank) audit(woken []time.Time) (waiting, askedOnWaking int) {
	for name, id := range b.runs {
		run := b.get("/v1/runs/" + id + ":wait")
		b.counting.Lock()
		paid := b.paid[name]
		b.counting.Unlock()
		assert.LessOrEqual(b.t, paid, 1, "%s paid twice", name)
		if run.Get("pending.0.kind").Str == "KIND_UNKNOWN_OUTCOME" {
			waiting++
			run = b.decide(run, 0, []string{`"decision":"retry"`, `"decision":"answer","value":"paid"`}[min(1, paid)])
		}
		succeeded(b.t, run)
		b.counting.Lock()
		assert.Equal(b.t, 1, b.paid[name], name)
		for round, reply := range b.events(pathOf(run), "modelReplied") {
			for _, at := range b.asked[fmt.Sprint(name, " ", round+1)][reply.Get("parts.0.text").Int():] {
				askedOnWaking++
				assert.True(b.t, slices.ContainsFunc(woken, func(woke time.Time) bool { return at.After(woke) && at.Sub(woke) < time.Second }), "%s: a committed reply was requested again", name)
			}
		}
		b.counting.Unlock()
	}
	return waiting, askedOnWaking
}

func restartPostgres(t *testing.T) {
	out, err := exec.CommandContext(t.Context(), os.Getenv("AGENTSTEP_TEST_PG_CTL"), "--mode", "immediate", "restart").CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func TestChaos(t *testing.T) {
	if *chaosRuns == 0 {
		t.Skip("make chaos")
	}
	const takeover = 2 * time.Second
	for _, topology := range []string{topologies[1], cluster} {
		t.Run(topology, func(t *testing.T) {
			b, random := newBank(t, topology, "--takeover", takeover.String()), rand.New(rand.NewPCG(*chaosSeed, 0))
			victims := slices.DeleteFunc(slices.Sorted(maps.Keys(b.by)), func(name string) bool { return strings.HasPrefix(name, "template") })
			var callers sync.WaitGroup
			var woken []time.Time
			for kill, started := 1, 0; kill <= *chaosKills; kill++ {
				for ; started < *chaosRuns*kill / *chaosKills; started++ {
					n, delay := started, time.Duration(random.IntN(300))*time.Millisecond
					callers.Go(func() {
						time.Sleep(delay)
						b.start(n)
					})
				}
				time.Sleep(time.Duration(100+random.IntN(400)) * time.Millisecond)
				switch paused := b.by[victims[random.IntN(len(victims))]].command.Process; {
				case kill%10 == 5:
					require.NoError(t, paused.Signal(syscall.SIGSTOP))
					time.Sleep(4 * takeover)
					woken = append(woken, time.Now())
					require.NoError(t, paused.Signal(syscall.SIGCONT))
				case kill%20 == 10 && topology == cluster:
					restartPostgres(t)
				}
				b.restart(t, victims[random.IntN(len(victims))], syscall.SIGKILL)
			}
			callers.Wait()
			b.awaitReady()
			require.Len(t, b.runs, *chaosRuns)
			waiting, askedOnWaking := b.audit(woken)
			t.Logf("%d runs, %d kills, %d pauses: %d unknown outcomes, and %d model requests that left as a paused process woke", len(b.runs), *chaosKills, len(woken), waiting, askedOnWaking)
		})
	}
}

func TestARollingRestartLeavesNoRunFailedOrWaiting(t *testing.T) {
	t.Parallel()
	b := newBank(t, cluster)
	var load sync.WaitGroup
	var done atomic.Bool
	load.Go(func() {
		for n := 0; !done.Load(); n++ {
			load.Go(func() { b.start(n) })
			time.Sleep(25 * time.Millisecond)
		}
	})
	for _, name := range slices.Sorted(maps.Keys(b.by)) {
		time.Sleep(300 * time.Millisecond)
		b.restart(t, name, syscall.SIGTERM)
	}
	done.Store(true)
	load.Wait()
	waiting, _ := b.audit(nil)
	assert.Zero(t, waiting)
}

// BenchmarkRecovery times how long runs that are under way take to end after a fault, with default settings.
func BenchmarkRecovery(b *testing.B) {
	for name, fault := range map[string]struct {
		topology string
		victim   string
		signal   syscall.Signal
	}{
		"embedded restart": {topologies[0], "agent", syscall.SIGKILL}, "agent killed": {cluster, "agent", syscall.SIGKILL},
		"agent silent": {cluster, "agent", syscall.SIGSTOP}, "runs silent": {cluster, "runs", syscall.SIGSTOP}, "tools silent": {cluster, "tools", syscall.SIGSTOP},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				w, g := newWorld(b, ownStack(b, fault.topology, "--takeover", "5s"), chat, false), newGate()
				w.tool("find", "read", "", g.then(answers("1")))
				w.apply(`{"flows":[{"name":"@","steps":[{"name":"A","tool":{"name":"@.find"}},{"name":"B","tool":{"name":"@.find"}}]}]}`)
				var paths []string
				for range 20 {
					paths = append(paths, pathOf(w.post("/v1/flows/@:start", "{}")))
					await(b, g.reached)
				}
				time.Sleep(7 * time.Second) // until the replicas trust what they hear
				b.StartTimer()
				if w.by["agent2"] == nil {
					w.restart(b, "agent", fault.signal)
				} else {
					require.NoError(b, w.by[fault.victim].command.Process.Signal(fault.signal))
					w.by["agent"], w.by["agent2"] = w.by["agent2"], w.by["agent"]
				}
				close(g.open)
				for _, path := range paths {
					for status, run := 0, (gjson.Result{}); status != http.StatusOK || run.Get("state").Str != "STATE_SUCCEEDED"; {
						status, run = w.request(http.MethodGet, path+":wait", "")
					}
				}
			}
		})
	}
}

// BenchmarkAMillionRuns compares an empty store with one that holds a million runs.
func BenchmarkAMillionRuns(b *testing.B) {
	if *chaosRuns == 0 {
		b.Skip("takes minutes: give -chaos.runs 1000000")
	}
	for _, database := range []string{"SQLite", "PostgreSQL"} {
		b.Run(database, func(b *testing.B) {
			var flags []string
			if database == "PostgreSQL" {
				flags = []string{"--database", sqldbtest.Postgres(b)}
			}
			w := newWorld(b, ownStack(b, topologies[0], flags...), chat, false)
			for i := range 10 {
				w.apply(`{"flows":[{"name":"f%d","steps":[{"name":"S","switch":{"cases":[{"when":"input == 0","steps":[{"name":"R","raise":{"message":"x"}}]}]}}]}]}`, i)
			}
			conn := dial(b, w.by["agent"].grpc)
			agents, runs := agentv1.NewAgentServiceClient(conn), runsv1.NewRunsServiceClient(conn)
			var ids sync.Map
			fill := func(from, to int) (perSecond float64) {
				var next atomic.Int64
				var callers sync.WaitGroup
				began := time.Now()
				for range 64 {
					callers.Go(func() {
						for i := from + int(next.Add(1)); i <= to; i = from + int(next.Add(1)) {
							run, err := agents.RunFlow(b.Context(), &agentv1.RunFlowRequest{Name: fmt.Sprint("f", i%10), Input: fmt.Sprint(i % 997), Labels: map[string]string{"customer": fmt.Sprint(i % 101)}})
							if assert.NoError(b, err); i%(*chaosRuns/1000) == 0 {
								ids.Store(run.GetId(), i)
							}
						}
					})
				}
				callers.Wait()
				return float64(to-from) / time.Since(began).Seconds()
			}
			sample := *chaosRuns / 25
			b.ReportMetric(fill(0, sample), "empty-runs/s")
			fill(sample, *chaosRuns)
			b.ReportMetric(fill(*chaosRuns, *chaosRuns+sample), "full-runs/s")
			var gets, lists []time.Duration
			for id, value := range ids.Range {
				began, i := time.Now(), len(gets)
				run, err := runs.GetRun(b.Context(), &runsv1.GetRunRequest{Id: fmt.Sprint(id)})
				require.NoError(b, err, value)
				gets, began = append(gets, time.Since(began)), time.Now()
				_, err = runs.ListRuns(b.Context(), []*runsv1.ListRunsRequest{
					{Flow: run.GetFlow()}, {Flow: run.GetFlow(), State: runsv1.State_STATE_FAILED}, {State: runsv1.State_STATE_CANCELLED},
					{EndTime: run.GetCreateTime()}, {Labels: run.GetLabels()}, {Labels: run.GetLabels(), Flow: run.GetFlow()},
				}[i%6])
				require.NoError(b, err)
				lists = append(lists, time.Since(began))
			}
			for name, times := range map[string][]time.Duration{"get-p99-ms": gets, "list-p99-ms": lists} {
				slices.Sort(times)
				b.ReportMetric(times[len(times)*99/100].Seconds()*1000, name)
			}
		})
	}
}
