// Package mcpcall calls the tools of one MCP server, over one session that it opens when it
// is first needed. A request is sent again only where the server certainly did not act on it.
package mcpcall

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/redact"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/filestore"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// A result comes twice, as text and as structure, and each may be escaped.
const largestMessage = 3 * limits.Value

// Command is a program to start, with its folder and its whole environment.
type Command struct {
	Args []string
	Env  map[string]string
	Dir  string
}

// Secrets returns the credentials in the command.
func (c Command) Secrets() map[string]string { return redact.OfProgram(c.Args, c.Env) }

// Server is one connection's MCP server. Its exported fields must not change once it is used.
type Server struct {
	Settings *toolsv1.Mcp
	Caller   *httpcall.Caller
	Account  *httpcall.Account
	// Command is used where Settings has no endpoint.
	Command func() (Command, error)
	Files   *filestore.Store

	mu      sync.Mutex
	current *session
	closed  bool
}

// session is usable once ready is closed, unless it has an err.
type session struct {
	*mcp.ClientSession
	tap   *tap
	ready chan struct{}
	err   error
	// abort gives up opening it.
	abort context.CancelFunc
}

const connectTimeout = 30 * time.Second

func (s *Server) session(ctx context.Context) (*session, error) {
	s.mu.Lock()
	if s.current == nil && !s.closed {
		// Other callers share it, so no one caller's deadline ends it.
		opening, abort := context.WithTimeout(context.Background(), connectTimeout)
		s.current = &session{tap: &tap{}, ready: make(chan struct{}), abort: abort}
		go s.open(opening, s.current)
	}
	current := s.current
	s.mu.Unlock()
	if current == nil {
		return nil, errors.New("the connection was changed or removed")
	}
	select {
	case <-current.ready:
		return current, current.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *Server) open(ctx context.Context, opened *session) {
	defer s.forget(opened)
	defer opened.abort()
	stderr := &lastWords{}
	if opened.tap.transport, opened.err = s.transport(opened.tap, stderr); opened.err == nil {
		client := mcp.NewClient(&mcp.Implementation{Name: "agentstep", Version: "1"}, &mcp.ClientOptions{Capabilities: &mcp.ClientCapabilities{}})
		opened.ClientSession, opened.err = client.Connect(ctx, opened.tap, nil)
	}
	if opened.err == nil {
		close(opened.ready)
		_ = opened.Wait() // the next call finds out by opening another
		return
	}
	cause := s.Account.Hide(opened.err).Error()
	if rejected := opened.tap.lastRejection.Load(); rejected != nil {
		cause = rejected.Error()
	}
	if said := s.Account.Redactor().Text(stderr.String()); said != "" {
		cause += "; it wrote: " + strings.ToValidUTF8(said[max(0, len(said)-500):], "")
	}
	opened.err = errors.New("cannot reach the MCP server: " + cause)
	s.forget(opened)
	close(opened.ready)
}

func (s *Server) transport(t *tap, stderr io.Writer) (mcp.Transport, error) {
	if endpoint := s.Settings.GetEndpoint(); endpoint != "" {
		return &mcp.StreamableClientTransport{
			Endpoint: endpoint, DisableStandaloneSSE: true, MaxEventSize: largestMessage,
			// Following a redirect here would sign a request to another host.
			HTTPClient: &http.Client{Transport: signer{s, t}, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
		}, nil
	}
	command, err := s.Command()
	if err != nil {
		return nil, err
	}
	program := exec.Command(command.Args[0], command.Args[1:]...) //nolint:gosec,noctx // the operator's own, and its session ends it
	// A nil Env would be all of ours.
	program.Dir, program.Env, program.Stderr, program.WaitDelay = command.Dir, []string{}, stderr, time.Second
	for name, value := range command.Env {
		program.Env = append(program.Env, name+"="+value)
	}
	return &mcp.CommandTransport{Command: program, TerminateDuration: time.Second}, nil
}

func (s *Server) forget(old *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current == old {
		s.current = nil
	}
}

// Close ends the session, once its calls have.
func (s *Server) Close() {
	s.mu.Lock()
	current := s.current
	s.current, s.closed = nil, true
	s.mu.Unlock()
	if current != nil {
		current.abort()
		if <-current.ready; current.err == nil {
			_ = current.Close() // nothing more can be done for it
		}
	}
}

// request returns the raw result of what send asks the session for.
func (s *Server) request(ctx context.Context, call *action.Call, send func(context.Context, *mcp.ClientSession) error) (string, error) {
	for reconnected := false; ; reconnected = true {
		current, err := s.session(ctx)
		if err != nil {
			return "", err
		}
		x := &exchange{call: call}
		err = send(context.WithValue(ctx, exchangeKey{}, x), current.ClientSession)
		x.mu.Lock()
		for _, id := range x.ids {
			current.tap.waiting.Delete(id)
		}
		reached, rejected, response, err := x.reached, x.rejected, x.response, cmp.Or(x.failure, err)
		expired := !x.attempted // the SDK knew that the session had ended
		x.mu.Unlock()
		if rejected != nil {
			err, expired = rejected, rejected.endsSession(current.ID() != "")
		}
		switch {
		case response != nil && response.Error == nil && gjson.GetBytes(response.Result, "resultType").Str != "input_required":
			return string(response.Result), nil
		case err == nil:
			return "", nil // from the SDK's cache
		case response != nil && isRefusal(response.Error):
			return "", s.Account.Hide(response.Error)
		case reached:
			return "", action.UncertainError{Err: s.Account.Hide(err)}
		case !expired || reconnected || ctx.Err() != nil:
			return "", s.Account.Hide(err)
		}
		s.forget(current)
		go current.Close()
	}
}

// isRefusal picks out the errors that come before a tool runs.
func isRefusal(err error) bool {
	wire, ok := errors.AsType[*jsonrpc.Error](err)
	return ok && slices.Contains([]int64{jsonrpc.CodeParseError, jsonrpc.CodeInvalidRequest, jsonrpc.CodeMethodNotFound, jsonrpc.CodeInvalidParams}, wire.Code)
}
