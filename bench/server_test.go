// Package bench_test times the built binary from outside, against a mock model and mock tools.
package bench_test

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
)

var binary = flag.String("agentstep", "../bin/agentstep", "the binary to measure")

type server struct {
	pid           int
	address, url  string
	agents        agentv1.AgentServiceClient
	runs          runsv1.RunsServiceClient
	tools         toolsv1.ToolsServiceClient
	files         toolsv1.FilesServiceClient
	pooledClients *http.Client
}

var serving = regexp.MustCompile(`msg=serving .*grpc=(\S+)(?: http=(\S+))?`)

func serve(b *testing.B, flags ...string) *server {
	command := exec.CommandContext(b.Context(), *binary, slices.Concat([]string{"serve", "--grpc", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data", b.TempDir()}, flags)...)
	log, err := command.StderrPipe()
	require.NoError(b, err)
	require.NoError(b, command.Start())
	b.Cleanup(func() { _ = command.Wait() })
	var addresses []string
	for lines := bufio.NewScanner(log); addresses == nil; addresses = serving.FindStringSubmatch(lines.Text()) {
		last := lines.Text()
		require.True(b, lines.Scan(), "the server exited: %s", last)
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	conn, err := grpc.NewClient(addresses[1], grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(b, err)
	b.Cleanup(func() { _ = conn.Close() })
	return &server{
		command.Process.Pid, addresses[1], "http://" + addresses[2],
		agentv1.NewAgentServiceClient(conn), runsv1.NewRunsServiceClient(conn), toolsv1.NewToolsServiceClient(conn), toolsv1.NewFilesServiceClient(conn),
		&http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}},
	}
}

func serveApart(b *testing.B) *server {
	flags := []string{"--services", "agent"}
	for _, name := range []string{"runs", "tools", "template"} {
		flags = append(flags, "--"+name+"-addr", serve(b, "--services", name, "--http", "").address)
	}
	return serve(b, flags...)
}

// open sends a request, and fails for any status but 200.
func (s *server) open(ctx context.Context, method, url string, body io.Reader, headers ...string) (io.ReadCloser, error) {
	request, _ := http.NewRequestWithContext(ctx, method, url, body)
	for pair := range slices.Chunk(headers, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	response, err := s.pooledClients.Do(request)
	if err != nil {
		return nil, err
	} else if response.StatusCode != http.StatusOK {
		text, _ := readAll(response.Body, nil)
		return nil, fmt.Errorf("%s: %.1000s", response.Status, text)
	}
	return response.Body, nil
}

func readAll(body io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}

func (s *server) get(ctx context.Context, path string) (string, error) {
	return readAll(s.open(ctx, http.MethodGet, s.url+path, nil))
}

func (s *server) post(ctx context.Context, path, body string) (string, error) {
	return readAll(s.open(ctx, http.MethodPost, s.url+path, strings.NewReader(body)))
}

func cli(ctx context.Context, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.CommandContext(ctx, *binary, args...)
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%w: %.1000s", err, &complaints)
	}
	return string(out), err
}

// numberAfter reads the number after a name at the start of a line, as /proc and /metrics have them.
func numberAfter(b *testing.B, name, text string) float64 {
	match := regexp.MustCompile(`(?m)^` + name + `\W+(\S+)`).FindStringSubmatch(text)
	require.NotNil(b, match, name)
	number, err := strconv.ParseFloat(match[1], 64)
	require.NoError(b, err)
	return number
}

func (s *server) proc(b *testing.B, file string) string {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", s.pid, file))
	if err != nil {
		b.Skip("needs Linux")
	}
	return string(text)
}

// megabytes reads a kind of memory, such as VmRSS.
func (s *server) megabytes(b *testing.B, kind string) float64 {
	return numberAfter(b, kind, s.proc(b, "status")) / 1024
}

func (s *server) cpu(b *testing.B) time.Duration {
	var user, system time.Duration
	_, err := fmt.Sscan(strings.Join(strings.Fields(s.proc(b, "stat"))[13:15], " "), &user, &system)
	require.NoError(b, err)
	return (user + system) * 10 * time.Millisecond
}

// report times an operation, whose output must hold a text.
func report(b *testing.B, unit, want string, operation func() (string, error)) {
	reportMedian(b, unit, func() time.Duration {
		began := time.Now()
		out, err := operation()
		took := time.Since(began)
		require.NoError(b, err, unit)
		require.Contains(b, out, want, unit)
		return took
	})
}

// reportMedian measures once to warm up, and then at least three times and for half a second.
func reportMedian(b *testing.B, unit string, measure func() time.Duration) {
	measure()
	var times []time.Duration
	for start := time.Now(); len(times) < 3 || time.Since(start) < time.Second/2; {
		times = append(times, measure())
	}
	slices.Sort(times)
	b.ReportMetric(times[len(times)/2].Seconds()*1000, unit)
	b.ReportMetric(0, "ns/op")
}

// sized runs a benchmark at a usual size, and at ten times that.
func sized(b *testing.B, name string, usual int, benchmark func(*testing.B, int)) {
	for _, size := range []int{usual, 10 * usual} {
		b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) { benchmark(b, size) })
	}
}
