package e2e_test

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

// killer stands between an agent and the runs service, and passes on one append at a time.
type killer struct {
	upstream *grpc.ClientConn
	// left counts the appends until kill is called. That one is committed only if after is set.
	left  atomic.Int32
	after atomic.Bool
	kill  chan bool
}

func (k *killer) attach(_ any, down grpc.ServerStream) error {
	up, err := runsv1.NewJournalServiceClient(k.upstream).Attach(down.Context())
	if err != nil {
		return err
	}
	var cut atomic.Bool
	committed := make(chan bool, 1000)
	go func() {
		for news, err := up.Recv(); err == nil; news, err = up.Recv() {
			if !cut.Load() {
				_ = down.SendMsg(news)
			}
			for range news.GetReceipts() {
				committed <- true
			}
		}
	}()
	for {
		request := &runsv1.AttachRequest{}
		if err := down.RecvMsg(request); err != nil {
			return err
		}
		_ = up.Send(&runsv1.AttachRequest{Hello: request.GetHello()})
		for _, one := range request.GetAppends() {
			if cut.Store(k.left.Add(-1) == 0); !cut.Load() || k.after.Load() {
				_ = up.Send(&runsv1.AttachRequest{Appends: []*runsv1.Append{one}})
				<-committed
			}
			if cut.Load() {
				k.kill <- true
				<-down.Context().Done()
				return nil
			}
		}
	}
}

func (k *killer) serve(t *testing.T) string {
	server := grpc.NewServer()
	rest := runsv1.JournalService_ServiceDesc
	rest.Streams = nil
	rpc.Forward(withStream{server, grpc.StreamDesc{StreamName: "Attach", Handler: k.attach, ServerStreams: true, ClientStreams: true}}, &rest, k.upstream)
	rpc.Forward(server, &runsv1.RunsService_ServiceDesc, k.upstream)
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", anyPort)
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

type withStream struct {
	*grpc.Server
	stream grpc.StreamDesc
}

func (s withStream) RegisterService(desc *grpc.ServiceDesc, impl any) {
	desc.Streams = append(desc.Streams, s.stream)
	s.Server.RegisterService(desc, impl)
}

func TestAKillAtEveryCommitPoint(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[1], "--takeover", "300ms"), chat, false)
	k := &killer{upstream: dial(t, w.by["runs"].grpc), kill: make(chan bool, 1)}
	agent := w.by["agent"]
	agent.args[slices.Index(agent.args, "--runs-addr")+1] = k.serve(t)
	w.restart(t, "agent", syscall.SIGKILL)
	w.tool("pay", "write", "", answers(`"paid"`))
	w.model.script(calls("pay", `{"for":"model"}`), says("Done."))
	w.model.repeat = true
	w.apply(`{"flows":[{"name":"@-child","steps":[{"name":"Pay","tool":{"name":"@.pay","args":{"for":"child"}}}]},
		{"name":"@","output":["{{L}}","{{A.content}}","{{F}}"],"steps":[
			{"name":"L","for":{"in":[1,2],"steps":[{"name":"Pay","tool":{"name":"@.pay","args":{"for":"{{item}}"}}}]}},
			{"name":"P","parallel":{"branches":[{"steps":[{"name":"A","agent":{"model":"@","prompt":"Go.",%s}}]},{"steps":[{"name":"F","flow":{"name":"@-child"}}]}]}}]}]}`, allTools)
	for point, killed := int32(2), true; killed; point++ {
		before, request := len(w.toolCalls()), &agentv1.RunFlowRequest{Name: w.name, RequestId: fmt.Sprint(point)}
		k.after.Store(point%2 == 1)
		k.left.Store(point / 2)
		run := func(done chan<- *runsv1.Run) {
			answer, _ := agentv1.NewAgentServiceClient(dial(t, agent.grpc)).RunFlow(t.Context(), request)
			done <- answer
		}
		done := make(chan *runsv1.Run, 1)
		go run(done)
		var result *runsv1.Run
		select {
		case result = <-done:
			killed = false
			assert.Greater(t, point, int32(20), "the flow has that many")
		case <-k.kill:
			w.restart(t, "agent", syscall.SIGKILL)
			await(t, done)
			go run(done)
			result = await(t, done)
		}
		require.Equal(t, `[[{"Pay":"paid"},{"Pay":"paid"}],"Done.","paid"]`, result.GetOutput(), "at %d: %v", point, result)
		require.ElementsMatch(t, []string{`{"for":1}`, `{"for":2}`, `{"for":"model"}`, `{"for":"child"}`}, w.bodies()[before:], point)
	}
}

func TestARepeatedCallOfTheToolsServicePaysOnce(t *testing.T) {
	each(t, func(t *testing.T, w *world) {
		bank := newGate()
		w.tool("pay", "write", "", bank.then(answers(`{"id":9007199254740993}`)))
		tools := toolsv1.NewToolsServiceClient(dial(t, w.by["agent"].grpc))
		request := &toolsv1.CallToolRequest{Tool: w.name + ".pay", IdempotencyKey: w.name}
		impatient, giveUp := context.WithCancel(t.Context())
		go func() { _, _ = tools.CallTool(impatient, request) }()
		await(t, bank.reached)
		giveUp()
		var retries sync.WaitGroup
		for range 6 {
			retries.Go(func() {
				response, err := tools.CallTool(t.Context(), request)
				assert.NoError(t, err)
				assert.Equal(t, `{"id":9007199254740993}`, response.GetResult())
			})
		}
		close(bank.open)
		retries.Wait()
		assert.Len(t, w.toolCalls(), 1)
		_, err := tools.CallTool(t.Context(), &toolsv1.CallToolRequest{Tool: w.name + ".pay", IdempotencyKey: w.name, Arguments: `{"n":2}`})
		assert.Equal(t, codes.AlreadyExists, status.Code(err))
	})
}

func TestAPausedOwnerWakesAfterItsRunHasMoved(t *testing.T) {
	t.Parallel()
	w, bank := newWorld(t, ownStack(t, cluster), chat, false), newGate()
	w.tool("pay", "write", "", bank.then(answers(`"paid"`)))
	path := w.start(allTools, calls("pay", `{"n":1}`), calls("pay", `{"n":2}`), says("Done."))
	await(t, bank.reached)
	paused := w.by["agent"]
	require.NoError(t, paused.command.Process.Signal(syscall.SIGSTOP))
	close(bank.open)
	w.by["agent"], w.by["agent2"] = w.by["agent2"], paused
	succeeded(t, w.get(path+":wait"))
	require.NoError(t, paused.command.Process.Signal(syscall.SIGCONT))
	paused.stop(syscall.SIGTERM)
	assert.Equal(t, []string{`{"n":1}`, `{"n":2}`}, w.bodies())
	assert.Len(t, w.model.seen(), 3)
	assert.Len(t, w.events(path, "runEnded"), 1)
}

func TestCancelAndResumeThroughAnotherReplica(t *testing.T) {
	t.Parallel()
	w, g := newWorld(t, ownStack(t, cluster), chat, false), newGate()
	for _, replica := range []string{"runs", "runs2"} {
		path := w.start("", reply{gate: &g})
		await(t, g.reached)
		_, err := runsv1.NewRunsServiceClient(dial(t, w.by[replica].grpc)).CancelRun(t.Context(), &runsv1.CancelRunRequest{Id: strings.TrimPrefix(path, "/v1/runs/")})
		require.NoError(t, err)
		await(t, g.abandoned)
		assert.Len(t, w.events(path, "runEnded"), 1)
	}
	run := w.flow("{}", "", `{"name":"A","approval":{}},{"name":"B","approval":{}}`)
	w.by["agent"], w.by["agent2"] = w.by["agent2"], w.by["agent"]
	succeeded(t, w.decide(w.decide(run, 0, approve), 0, approve))
}

func TestARunThatKillsItsWorkerIsFailed(t *testing.T) {
	t.Parallel()
	w, g := newWorld(t, ownStack(t, topologies[0]), chat, false), newGate()
	path := w.start("", slices.Repeat([]reply{{gate: &g}}, 7)...)
	for range 6 {
		await(t, g.reached)
		w.restart(t, "agent", syscall.SIGKILL)
	}
	assert.Contains(t, failed(t, w.get(path+":wait"), "CRASH_LOOP"), "6 times")
}

func TestOverloadIsRefusedWithAHint(t *testing.T) {
	t.Parallel()
	w, g := newWorld(t, ownStack(t, topologies[0], "--max-runs", "5"), chat, false), newGate()
	path := w.start("", slices.Repeat([]reply{{gate: &g, text: "Done."}}, 5)...)
	for range 3 {
		w.post("/v1/flows/@:start", "{}")
	}
	_, err := agentv1.NewAgentServiceClient(dial(t, w.by["agent"].grpc)).StartFlow(t.Context(), &agentv1.RunFlowRequest{Name: w.name})
	assert.Equal(t, "ResourceExhausted 1s", fmt.Sprint(status.Code(err), problem.RetryAfter(err)))
	w.refused(http.StatusTooManyRequests, http.MethodPost, "/v1/flows/@:start", "{}")
	close(g.open)
	succeeded(t, w.get(path+":wait"))
	assert.Len(t, w.get("/v1/runs").Get("runs").Array(), 4)
}

func TestAReplicaWithAnotherKeyIsRefused(t *testing.T) {
	t.Parallel()
	url, p := sqldbtest.Postgres(t), &project{t: t, dir: t.TempDir()}
	p.expect(0, "connections", "list", "--database", url)
	assert.Contains(t, p.expect(1, "connections", "list", "--database", url, "--data", "other").stderr, "secret.key")
	p.env = []string{"AGENTSTEP_SECRET_KEY=" + strings.Repeat("ab", 32)}
	assert.Contains(t, p.expect(1, "connections", "list", "--database", url).stderr, "another secret key")
	p.expect(1, "runs", "list", "--database", "postgres://u:SECRET-word@127.0.0.1:port/db")
}
