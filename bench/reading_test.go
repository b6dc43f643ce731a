package bench_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
)

func repeat(b *testing.B, times int, operation func(context.Context) (string, error)) {
	var callers errgroup.Group
	callers.SetLimit(64)
	for range times {
		callers.Go(func() error {
			_, err := operation(b.Context())
			return err
		})
	}
	require.NoError(b, callers.Wait())
}

// BenchmarkList times a page of 100 runs.
func BenchmarkList(b *testing.B) {
	sized(b, "stored runs", 2000, func(b *testing.B, runs int) {
		j := answering(`"prompt":"Read {{input}}"`, bill(20), done).on(b, serve(b))
		repeat(b, runs, j.throughGRPC)
		report(b, "gRPC-ms", "100", func() (string, error) {
			page, err := j.runs.ListRuns(b.Context(), &runsv1.ListRunsRequest{Flow: j.name, PageSize: 100})
			return fmt.Sprint(len(page.GetRuns())), err
		})
		counted := func(page string, err error) (string, error) {
			return fmt.Sprint(strings.Count(page, j.name), " runs"), err
		}
		report(b, "REST-ms", "100 runs", func() (string, error) { return counted(j.get(b.Context(), "/v1/runs?pageSize=100&flow="+j.name)) })
		report(b, "CLI-ms", "100 runs", func() (string, error) {
			return counted(cli(b.Context(), "runs", "list", "--flow", j.name, "--limit", "100", "--server", j.address))
		})
	})
}

// BenchmarkDataTable times a run of data_table.find.
func BenchmarkDataTable(b *testing.B) {
	sized(b, "rows", 10_000, func(b *testing.B, rows int) {
		s := serve(b)
		for from := 0; from < rows; from += 5000 {
			_, err := s.post(b.Context(), "/v1/tools:run", `{"name":"data_table.insert","args":{"table":"lines","data":[`+joined(5000, ",", func(i int) string { return line(from + i) })+`]}}`)
			require.NoError(b, err)
		}
		for _, c := range [][3]string{{"one", `{"sku":"A-12345"}`, "1"}, {"page", `{"qty":2}`, "100"}, {"common values that never meet", `{"qty":1,"due":"2026-02-02"}`, "0"}} {
			b.Run(c[0], func(b *testing.B) {
				find := job{steps: `{"name":"S","tool":{"name":"data_table.find","args":{"table":"lines","filter":` + c[1] + `}}}`, flow: `"output":"found {{S.count}}.",`, want: "found " + c[2] + "."}
				find.on(b, s).reportEachInterface(b)
			})
		}
	})
}

// BenchmarkWatch times a run of three rounds, from when its watchers
// are attached until the last of them has seen it end.
func BenchmarkWatch(b *testing.B) {
	sized(b, "watchers", 100, func(b *testing.B, watchers int) {
		var held sync.RWMutex
		j := calling("@.read", 2, 20)
		j.before = func() {
			held.RLock()
			defer held.RUnlock()
		}
		watched := j.on(b, serve(b))
		timeOne := func(watch func(context.Context, string, func()) error) time.Duration {
			held.Lock()
			run, err := watched.agents.StartFlow(b.Context(), &agentv1.RunFlowRequest{Name: watched.name, Input: watched.input})
			require.NoError(b, err)
			var attached sync.WaitGroup
			var all errgroup.Group
			attached.Add(watchers)
			for range watchers {
				all.Go(func() error {
					once := sync.OnceFunc(attached.Done)
					defer once()
					return watch(b.Context(), run.GetId(), once)
				})
			}
			attached.Wait()
			began := time.Now()
			held.Unlock()
			require.NoError(b, all.Wait())
			return time.Since(began)
		}
		reportMedian(b, "gRPC-ms", func() time.Duration { return timeOne(watched.watchGRPC) })
		reportMedian(b, "REST-ms", func() time.Duration { return timeOne(watched.watchREST) })
	})
}

func (s *server) watchGRPC(ctx context.Context, id string, heard func()) error {
	stream, err := s.runs.WatchRun(ctx, &runsv1.WatchRunRequest{Id: id})
	for event := new(runsv1.Event); err == nil && event.GetRunEnded().GetState() != runsv1.State_STATE_SUCCEEDED; heard() {
		event, err = stream.Recv()
	}
	return err
}

func (s *server) watchREST(ctx context.Context, id string, heard func()) error {
	body, err := s.open(ctx, http.MethodGet, s.url+"/v1/runs/"+id+"/events", nil, "Accept", "text/event-stream")
	if err != nil {
		return err
	}
	defer body.Close()
	for lines := bufio.NewScanner(body); lines.Scan(); heard() {
		if strings.Contains(lines.Text(), `"runEnded":{"state":"STATE_SUCCEEDED"`) {
			return nil
		}
	}
	return errors.New("the stream ended before the run succeeded")
}
