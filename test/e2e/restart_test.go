package e2e_test

import (
	"fmt"
	"net/http"
	"regexp"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func eachOwnStack(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	for _, topology := range tried(topologies) {
		t.Run(topology, func(t *testing.T) {
			t.Parallel()
			test(t, newWorld(t, ownStack(t, topology), anthropic, true))
		})
	}
}

func TestEveryRoundReadsBackAfterARestart(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		w.tool("find", "read", "", answers(`{"id":9007199254740993}`))
		run := w.run(noteSchema+","+allTools, calls("find", `{"q":1.10}`), says(`{"note":"ok"}`))
		events := w.get(pathOf(run) + "/events")
		for service := range w.by {
			w.restart(t, service, syscall.SIGKILL)
		}
		succeeded(t, w.run(allTools, calls("find", ""), says("The config survived too.")))
		assert.Equal(t, run.Raw, w.get(pathOf(run)).Raw)
		assert.Equal(t, events.Raw, w.get(pathOf(run)+"/events").Raw)
		assert.Len(t, w.events(pathOf(run), "modelReplied"), 2)
	})
}

func TestKilledRunGoesOnFromItsJournalOnWhatItPinned(t *testing.T) {
	eachOwnStack(t, func(t *testing.T, w *world) {
		slow := newGate()
		w.tool("quick", "write", "", answers(`"paid"`))
		w.tool("slow", "idempotent", "", slow.then(answers(`"posted"`)))
		both := reply{thinking: "Both.", calls: []call{{"a", "@__slow", ""}, {"b", "@__quick", ""}}}
		path := w.start(allTools, both, says("Done."))
		w.awaitEvent(path, "toolReturned")
		await(t, slow.reached)
		w.apply(`{"flows":[{"name":"@","steps":[{"name":"Changed","tool":{"name":"@.quick"}}]}]}`)

		w.restart(t, "agent", syscall.SIGKILL)
		await(t, slow.reached)
		close(slow.open)
		assert.Equal(t, "Done.", succeeded(t, w.get(path+":wait")).Get("content").Str)
		require.Len(t, w.model.seen(), 2, "a stored reply is not asked for again")
		assert.Contains(t, w.model.seen()[1].Raw, `"thinking":"Both.","signature":"c2ln+/=="`)
		keys := map[string][]string{}
		for _, sent := range w.toolCalls() {
			keys[sent.uri] = append(keys[sent.uri], sent.header.Get("Idempotency-Key"))
		}
		assert.Len(t, keys["/quick"], 1)
		assert.Equal(t, []string{keys["/slow"][0], keys["/slow"][0]}, keys["/slow"])
	})
}

func TestWriteInFlightAtACrashIsNotSentAgain(t *testing.T) {
	t.Parallel()
	for _, victim := range [][2]string{{topologies[0], "agent"}, {topologies[1], "tools"}, {cluster, "tools"}} {
		t.Run(fmt.Sprint(victim), func(t *testing.T) {
			t.Parallel()
			w, bank := newWorld(t, ownStack(t, victim[0]), chat, false), newGate()
			w.tool("pay", "write", "", bank.then(answers(`"paid"`)))
			path := w.start(allTools, calls("pay", `{"amt":900}`))
			await(t, bank.reached)
			if w.restart(t, victim[1], syscall.SIGKILL); victim[0] == cluster {
				w.restart(t, "tools2", syscall.SIGKILL)
			}
			assert.Equal(t, `["STATE_WAITING",{"amt":900}]`, w.get(path+":wait").Get("[state,pending.0.arguments]").Raw)
			assert.Len(t, w.toolCalls(), 1)
		})
	}
}

func TestRestartOfTheRunsServiceDisturbsNoRun(t *testing.T) {
	t.Parallel()
	w, thinking := newWorld(t, ownStack(t, topologies[1]), chat, false), newGate()
	w.tool("pay", "write", "", answers(`"paid"`))
	first := calls("pay", "")
	first.gate = &thinking
	path := w.start(allTools, first, says("Done."))
	await(t, thinking.reached)
	w.by["runs"].stop(syscall.SIGKILL)
	close(thinking.open)
	w.by["runs"] = serve(t, w.by["runs"].grpc, "", w.by["runs"].args...)
	require.Eventually(t, func() bool { return len(w.model.seen()) == 2 }, patience, 5*time.Millisecond)
	succeeded(t, w.get(path+":wait"))
	assert.Len(t, w.model.seen(), 2)
	assert.Len(t, w.toolCalls(), 1)
}

func TestTerminationLeavesALongRunToTheNextStart(t *testing.T) {
	t.Parallel()
	s := &stack{restarted: new(atomic.Bool), by: map[string]*process{"agent": serve(t, anyPort, anyPort, "--data", t.TempDir(), "--drain", "50ms")}}
	w, thinking := newWorld(t, s, chat, false), newGate()
	path := w.start("", reply{gate: &thinking}, says("Done."))
	await(t, thinking.reached)
	old := w.by["agent"]
	w.restart(t, "agent", syscall.SIGTERM)
	defer w.by["agent"].stop(syscall.SIGTERM)
	assert.Zero(t, old.command.ProcessState.ExitCode(), old.log.String())
	succeeded(t, w.get(path+":wait"))
}

func TestCallerIsToldOfAServiceThatIsAwayAndTheRunGoesOn(t *testing.T) {
	t.Parallel()
	for _, service := range []string{"tools", "runs"} {
		t.Run(service, func(t *testing.T) {
			t.Parallel()
			w, thinking := newWorld(t, ownStack(t, topologies[1]), chat, false), newGate()
			w.tool("pay", "write", "", answers(`"paid"`))
			first := calls("pay", "")
			first.gate = &thinking
			w.model.script(first, says("Done."))
			away := w.by[service]
			go func() {
				<-thinking.reached
				away.stop(syscall.SIGKILL)
				close(thinking.open)
			}()
			status, answer := w.request(http.MethodPost, "/v1/agents:run", w.fill(`{"step":{"model":"@","prompt":"Go.",%s}}`, allTools))
			require.Equal(t, http.StatusServiceUnavailable, status, answer.Raw)
			assert.Empty(t, w.toolCalls(), "no write without its record")
			path := "/v1/runs/" + regexp.MustCompile(`run (\S+) goes on`).FindStringSubmatch(answer.Raw)[1]
			if service == "tools" {
				assert.Len(t, w.events(path, "modelReplied"), 1, "the reply is stored meanwhile")
			}

			w.restart(t, service, syscall.SIGKILL)
			require.Eventually(t, func() bool { return len(w.model.seen()) == 2 }, patience, 5*time.Millisecond)
			succeeded(t, w.get(path+":wait"))
			assert.Len(t, w.toolCalls(), 1)
		})
	}
}
