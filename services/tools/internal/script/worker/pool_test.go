package worker

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const testWorker = "test-worker"

func TestMain(m *testing.M) {
	if os.Args[0] == testWorker {
		Serve(func(request Request) Reply {
			if request.Code == "crash" {
				panic("on purpose")
			}
			return Reply{Output: strconv.Itoa(os.Getpid())}
		})
	}
	m.Run()
}

// newPool returns a pool of one worker.
func newPool(t *testing.T, keepIdle time.Duration) *Pool {
	pool := NewPool(func(ctx context.Context) (*exec.Cmd, error) {
		self, err := os.Executable()
		cmd := exec.CommandContext(ctx, self)
		cmd.Args[0] = testWorker
		return cmd, err
	}, 1, keepIdle)
	t.Cleanup(pool.Close)
	return pool
}

func ask(t *testing.T, pool *Pool, code string) Reply {
	reply, err := pool.Ask(t.Context(), Request{Code: code, TimeoutMs: 60_000})
	require.NoError(t, err)
	return reply
}

func TestPoolStaysWithinItsSize(t *testing.T) {
	pool := newPool(t, time.Hour)
	only := ask(t, pool, "")
	var group sync.WaitGroup
	for range 20 {
		group.Go(func() { assert.Equal(t, only, ask(t, pool, "")) })
	}
	group.Wait()
}

func TestCrashFailsOneRequest(t *testing.T) {
	pool := newPool(t, time.Hour)
	assert.Contains(t, ask(t, pool, "crash").Error, "stopped: panic: on purpose")
	assert.Empty(t, ask(t, pool, "").Error)
}

func TestWorkerThatDiedIdleIsReplaced(t *testing.T) {
	pool := newPool(t, time.Hour)
	ask(t, pool, "")
	idle := pool.idle[0].cmd.Process
	require.NoError(t, idle.Kill())
	_, err := idle.Wait()
	require.NoError(t, err)
	assert.Empty(t, ask(t, pool, "").Error)
}

func TestIdleWorkerEnds(t *testing.T) {
	pool := newPool(t, 10*time.Millisecond)
	ask(t, pool, "")
	require.Eventually(t, func() bool {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		return len(pool.idle) == 0
	}, 10*time.Second, 5*time.Millisecond)
	assert.Empty(t, ask(t, pool, "").Error)
}
