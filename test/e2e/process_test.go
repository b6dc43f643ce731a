// Package e2e_test drives the built binary from outside, as users do. Models and tools
// are servers of the test's own, so calls are counted where they arrive.
package e2e_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/sqldb/sqldbtest"
)

const patience = 60 * time.Second

var (
	binary, scratch string
	shared          sync.Map // topology name to func() *stack
	everyProcess    struct {
		sync.Mutex
		all []*process
	}
)

func TestMain(m *testing.M) { os.Exit(runAll(m)) }

func runAll(m *testing.M) (status int) {
	var err error
	if scratch, err = os.MkdirTemp("", "agentstep-e2e"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	binary = filepath.Join(scratch, "agentstep")
	build := []string{"build", "-o", binary}
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		build = append(build, "-race")
	}
	if out, err := exec.CommandContext(context.Background(), "go", append(build, "../../cmd/agentstep")...).CombinedOutput(); err != nil {
		fmt.Printf("%s%v\n", out, err)
		return 1
	}
	if os.Getenv("AGENTSTEP_TEST_POSTGRES") != "" {
		topologies = append(topologies, cluster)
	}
	status = m.Run()
	for _, p := range everyProcess.all {
		p.stop(syscall.SIGKILL)
		if log := p.log.String(); strings.Contains(log, "DATA RACE") || strings.Contains(log, "level=ERROR") || strings.Contains(log, "SECRET") {
			fmt.Printf("a server logged a race, an error or a credential:\n%s\n", log)
			status = 1
		}
	}
	return status
}

type syncBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

type process struct {
	command    *exec.Cmd
	args       []string
	log        syncBuffer
	exited     chan struct{}
	grpc, http string
}

// command prepares the binary with keys in its environment that it must never send.
func command(ctx context.Context, dir string, args ...string) *exec.Cmd {
	c := exec.CommandContext(ctx, binary, args...)
	c.Dir = dir
	c.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "AGENTSTEP_SECRET_KEY=",
		"OPENAI_API_KEY=ambient-key", "ANTHROPIC_API_KEY=ambient-key", "OPENAI_CUSTOM_HEADERS=X-Ambient: ambient-key")
	return c
}

var serving = regexp.MustCompile(`msg=serving .*grpc=(\S+)(?: http=(\S+))?\n`)

func serve(t testing.TB, grpc, http string, args ...string) *process {
	t.Helper()
	return launch(t, grpc, http, args...).awaitServing(t)
}

func launch(t testing.TB, grpc, http string, args ...string) *process {
	t.Helper()
	p := &process{grpc: grpc, http: http, args: args, exited: make(chan struct{})}
	p.command = command(context.Background(), scratch, slices.Concat([]string{"serve", "--grpc", grpc, "--http", http}, args)...)
	p.command.Stderr = &p.log
	require.NoError(t, p.command.Start())
	everyProcess.Lock()
	everyProcess.all = append(everyProcess.all, p)
	everyProcess.Unlock()
	go func() {
		_ = p.command.Wait()
		close(p.exited)
	}()
	return p
}

func (p *process) awaitServing(t testing.TB) *process {
	t.Helper()
	for !serving.MatchString(p.log.String()) {
		select {
		case <-p.exited:
			t.Fatalf("the server exited: %s", &p.log)
		case <-time.After(5 * time.Millisecond):
		}
	}
	if found := serving.FindStringSubmatch(p.log.String()); p.grpc == anyPort {
		p.grpc, p.http = found[1], found[2]
	}
	return p
}

func (p *process) stop(signal syscall.Signal) {
	_ = p.command.Process.Signal(signal)
	<-p.exited
}

// stack is the services, in one process or apart. A second replica is named as in runs2.
type stack struct {
	data string
	// storage is the flags that say where the data is.
	storage   []string
	by        map[string]*process
	restarted *atomic.Bool
	// token and tls are what its REST requests use, if they are set.
	token string
	tls   *tls.Config
}

// topologies gets a third where there is a PostgreSQL.
var topologies = []string{"one process", "four processes"}

// tried leaves only the first with -short.
func tried(topologies []string) []string {
	if testing.Short() {
		return topologies[:1]
	}
	return topologies
}

const cluster = "two of each on PostgreSQL"

const anyPort = "127.0.0.1:0"

// startStack takes further flags for every process.
func startStack(t testing.TB, topology string, flags ...string) *stack {
	t.Helper()
	data, err := os.MkdirTemp(scratch, "data")
	require.NoError(t, err)
	s, replicas := &stack{data: data, storage: []string{"--data", data}, by: map[string]*process{}, restarted: new(atomic.Bool)}, []string{""}
	if topology == cluster {
		s.storage, replicas = append(s.storage, "--database", sqldbtest.Postgres(t)), append(replicas, "2")
	}
	flags = slices.Concat(s.storage, flags)
	agent := flags
	if topology != topologies[0] {
		for _, name := range []string{"runs", "tools", "template"} {
			var addresses []string
			for _, replica := range replicas {
				s.by[name+replica] = launch(t, anyPort, "", slices.Concat(flags, []string{"--services", name})...)
			}
			for _, replica := range replicas {
				addresses = append(addresses, s.by[name+replica].awaitServing(t).grpc)
			}
			agent = slices.Concat(agent, []string{"--services", "agent", "--" + name + "-addr", strings.Join(addresses, ",")})
		}
	}
	for _, replica := range replicas {
		s.by["agent"+replica] = serve(t, anyPort, anyPort, agent...)
	}
	return s
}

func sharedStack(t testing.TB, topology string) *stack {
	once, _ := shared.LoadOrStore(topology, sync.OnceValue(func() *stack { return startStack(t, topology) }))
	return once.(func() *stack)()
}

// ownStack is for tests that stop processes.
func ownStack(t testing.TB, topology string, flags ...string) *stack {
	s := startStack(t, topology, slices.Concat([]string{"--takeover", "2s"}, flags)...)
	t.Cleanup(func() {
		for _, p := range s.by {
			p.stop(syscall.SIGKILL)
		}
	})
	return s
}

// restart stops a service's process and starts it again at the same addresses.
func (s *stack) restart(t testing.TB, service string, signal syscall.Signal) {
	t.Helper()
	old := s.by[service]
	s.restarted.Store(true)
	old.stop(signal)
	s.by[service] = serve(t, old.grpc, old.http, old.args...)
}
