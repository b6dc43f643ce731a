package bench_test

import (
	"flag"
	"fmt"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"
)

var python = flag.String("python", "", "a Python with the packages of requirements.txt; without it BenchmarkPeers skips")

// BenchmarkPeers gives agentstep, over REST, and the libraries in peers.py the same model and tool for five seconds.
func BenchmarkPeers(b *testing.B) {
	if *python == "" {
		b.Skip("make bench-peers")
	}
	const period = 5 * time.Second
	for _, c := range []struct {
		name                         string
		callers, rounds, resultLines int
	}{{"short", 64, 2, 10}, {"single", 1, 2, 10}, {"long", 64, 30, 80}} {
		b.Run(c.name, func(b *testing.B) {
			j := calling("@.idempotent", c.rounds, c.resultLines).on(b, serve(b))
			repeat(b, c.callers, j.throughREST)
			var callers errgroup.Group
			var runs atomic.Int64
			began := time.Now()
			for range c.callers {
				callers.Go(func() (err error) {
					for ; err == nil && time.Since(began) < period; runs.Add(1) {
						_, err = j.throughREST(b.Context())
					}
					return err
				})
			}
			require.NoError(b, callers.Wait())
			b.ReportMetric(float64(runs.Load())/time.Since(began).Seconds(), "agentstep-runs/s")
			for _, peer := range []string{"pydantic-ai", "langgraph"} {
				out, err := exec.CommandContext(b.Context(), *python, "peers.py", peer, j.mocks, j.name+"__idempotent", "Check "+j.input,
					"--callers", fmt.Sprint(c.callers), "--rounds", fmt.Sprint(c.rounds), "--seconds", fmt.Sprint(period.Seconds())).CombinedOutput()
				require.NoError(b, err, "%s", out)
				require.Positive(b, gjson.ParseBytes(out).Num, "%s", out)
				b.ReportMetric(gjson.ParseBytes(out).Num, peer+"-runs/s")
			}
			b.ReportMetric(0, "ns/op")
		})
	}
}
