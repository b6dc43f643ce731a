package e2e_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAFullDiskGivesErrorsAndLosesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, ownStack(t, topologies[0]), chat, false)
	w.tool("pay", "write", "", answers("1"))
	limit := func(bytes uint64) {
		require.NoError(t, unix.Prlimit(w.by["agent"].command.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: bytes, Max: unix.RLIM_INFINITY}, nil))
	}
	const request = `{"name":"@.pay","requestId":"once"}`
	limit(1)
	w.refused(http.StatusServiceUnavailable, http.MethodPost, "/v1/roles", `{"name":"r","instructions":"x"}`)
	w.refused(http.StatusServiceUnavailable, http.MethodPost, "/v1/tools:run", request)
	assert.Empty(t, w.toolCalls())
	limit(unix.RLIM_INFINITY)
	require.Eventually(t, func() bool { return len(w.toolCalls()) > 0 }, patience, 10*time.Millisecond)
	succeeded(t, w.post("/v1/tools:run", request))
	assert.Len(t, w.toolCalls(), 1)
}
