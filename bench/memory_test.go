package bench_test

import (
	"context"
	"flag"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

var soak = flag.Duration("soak", 0, "how long BenchmarkSoak runs; without it that skips")

func BenchmarkIdle(b *testing.B) {
	const pause = 20 * time.Second
	s := serve(b)
	time.Sleep(time.Second)
	before := s.cpu(b)
	time.Sleep(pause)
	b.ReportMetric(100*(s.cpu(b)-before).Seconds()/pause.Seconds(), "CPU-%")
	b.ReportMetric(s.megabytes(b, "VmRSS"), "resident-MB")
	b.ReportMetric(s.megabytes(b, "RssAnon"), "own-MB")
	b.ReportMetric(0, "ns/op")
}

// BenchmarkApprovals reports what runs that wait for an approval add to a server's memory.
func BenchmarkApprovals(b *testing.B) {
	sized(b, "waiting runs", 10_000, func(b *testing.B, runs int) {
		j := job{steps: `{"name":"A","approval":{"reason":"Pay {{input.net}}?"}}`}.on(b, serve(b))
		before := j.megabytes(b, "VmRSS")
		repeat(b, runs, func(ctx context.Context) (string, error) {
			run, err := j.agents.RunFlow(ctx, &agentv1.RunFlowRequest{Name: j.name, Input: line(1)})
			if err == nil && run.GetState() != runsv1.State_STATE_WAITING {
				err = fmt.Errorf("%v", run)
			}
			return "", err
		})
		b.ReportMetric(j.megabytes(b, "VmRSS")-before, "added-MB")
		b.ReportMetric(0, "ns/op")
	})
}

// BenchmarkSoak runs every feature in turn from 16 callers, and logs the server's state ten times, each after a pause.
func BenchmarkSoak(b *testing.B) {
	if *soak == 0 {
		b.Skip("takes minutes: give -soak 10m")
	}
	free, err := new(net.ListenConfig).Listen(b.Context(), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, free.Close())
	s := serve(b, "--metrics", free.Addr().String())
	var jobs []*job
	for _, f := range features(b) {
		jobs = append(jobs, f.build(f.size).on(b, s))
	}
	var runs atomic.Int64
	for range 10 {
		var callers errgroup.Group
		end := time.Now().Add(*soak / 10)
		for caller := range 16 {
			callers.Go(func() (err error) {
				for through := []func(*job, context.Context) (string, error){(*job).throughGRPC, (*job).throughREST}[caller%2]; err == nil && time.Now().Before(end); {
					_, err = through(jobs[int(runs.Add(1))%len(jobs)], b.Context())
				}
				return err
			})
		}
		require.NoError(b, callers.Wait())
		time.Sleep(time.Second)
		metrics, err := readAll(s.open(b.Context(), http.MethodGet, "http://"+free.Addr().String()+"/metrics", nil))
		require.NoError(b, err)
		b.Logf("%d runs: %.0f MB resident, %.0f goroutines, %.0f open files", runs.Load(), s.megabytes(b, "VmRSS"), numberAfter(b, "go_goroutines", metrics), numberAfter(b, "process_open_fds", metrics))
	}
}
