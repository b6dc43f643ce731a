package mcpcall

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/internal/work"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// exchange is what became of one request below the SDK, whose own types round large numbers
// and whose errors do not say whether anything was sent.
type exchange struct {
	call *action.Call

	mu sync.Mutex
	// reached says that the server may have acted on it.
	reached bool
	// attempted says that there was an HTTP request, which failure or rejected may have ended.
	attempted bool
	failure   error
	rejected  *rejection
	response  *jsonrpc.Response
	ids       []jsonrpc.ID
}

func (x *exchange) update(change func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	change()
}

type exchangeKey struct{}

func exchangeOf(ctx context.Context) *exchange {
	x, _ := ctx.Value(exchangeKey{}).(*exchange)
	return x
}

// tap is a transport that fills in the exchange of each request that has one.
type tap struct {
	transport mcp.Transport
	mcp.Connection
	waiting sync.Map // *exchange by jsonrpc.ID
	// version is the protocol version that the server chose. The SDK tells only a connection
	// of its own, so here the header is set for it.
	version atomic.Value
	// lastRejection is that of the latest POST, if any. It tells why a session did not open.
	lastRejection atomic.Pointer[rejection]
}

func (t *tap) Connect(ctx context.Context) (_ mcp.Connection, err error) {
	t.Connection, err = t.transport.Connect(ctx)
	return t, err
}

func (t *tap) Write(ctx context.Context, message jsonrpc.Message) error {
	request, isRequest := message.(*jsonrpc.Request)
	x := exchangeOf(ctx)
	if x == nil || !isRequest || !request.IsCall() {
		return t.write(context.WithValue(ctx, exchangeKey{}, nil), nil, message)
	}
	t.waiting.Store(request.ID, x)
	x.update(func() { x.ids, x.response = append(x.ids, request.ID), nil })
	return t.write(ctx, x, message)
}

// write notes in x, which may be nil, whether the server can have the message.
func (t *tap) write(ctx context.Context, x *exchange, message jsonrpc.Message) (err error) {
	_, piped := t.transport.(*mcp.CommandTransport)
	if piped = piped && ctx.Err() == nil; piped {
		// The SDK waits for ever on a program that does not read, and that may yet do so.
		_, err = work.Await(ctx, func() (any, error) { return nil, t.Connection.Write(ctx, message) })
	} else {
		err = t.Connection.Write(ctx, message)
	}
	if x != nil && (err == nil || piped && ctx.Err() != nil) {
		x.update(func() { x.reached = true })
	}
	return err
}

func (t *tap) Read(ctx context.Context) (jsonrpc.Message, error) {
	message, err := t.Connection.Read(ctx)
	if response, ok := message.(*jsonrpc.Response); ok {
		found, _ := t.waiting.Load(response.ID)
		if x, ok := found.(*exchange); ok {
			x.update(func() { x.response = response })
		} else if version := gjson.GetBytes(response.Result, "protocolVersion").Str; version != "" {
			t.version.CompareAndSwap(nil, version)
		}
	}
	return message, err
}

// signer sends the SDK's HTTP requests as any other tool's are sent.
type signer struct {
	server *Server
	tap    *tap
}

func (s signer) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if version, ok := s.tap.version.Load().(string); ok && request.Header.Get("Mcp-Protocol-Version") == "" {
		request.Header.Set("Mcp-Protocol-Version", version)
	}
	x := exchangeOf(request.Context())
	if x == nil || request.Method != http.MethodPost {
		x = &exchange{call: &action.Call{}}
	}
	response, err := s.server.Caller.Send(s.server.Account, request, x.call)
	var rejected *rejection
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, largestMessage)
		rejected = rejectionOf(response, s.server.Account.Redactor())
	}
	if request.Method == http.MethodPost {
		s.tap.lastRejection.Store(rejected)
	}
	x.update(func() {
		if x.attempted, x.failure, x.rejected = true, err, rejected; err != nil {
			x.reached = x.reached || errors.As(err, new(action.UncertainError))
		} else {
			x.reached = x.reached || !httpcall.Refused(response)
		}
	})
	return response, err
}

// lastWords keeps the end of what a program writes to standard error.
type lastWords struct {
	mu   sync.Mutex
	text []byte
}

func (w *lastWords) Write(more []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.text = append(w.text, more...)
	w.text = w.text[max(0, len(w.text)-8<<10):]
	return len(more), nil
}

func (w *lastWords) String() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return strings.TrimSpace(string(w.text))
}
