// Package gateway serves the REST API as an ordinary client of the gRPC one.
package gateway

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentstep/agentstep/gen"
	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/console"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/mcpserver"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// New returns the handler of every REST route. ready says why the process should get no calls.
func New(ctx context.Context, services grpc.ClientConnInterface, guard *access.Guard, ready func(context.Context) error) (http.Handler, error) {
	services = access.Guarded{ClientConnInterface: services}
	installQueryParser()
	noHeaders := func(string) (string, bool) { return "", false }
	api := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, marshaler{}),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			writeError(w, 0, err)
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, r *http.Request, code int) {
			writeError(w, code, problem.Status(codes.NotFound, "NO_SUCH_ROUTE", "there is no route %s %s; see /openapi.json", r.Method, r.URL.Path))
		}),
		runtime.WithIncomingHeaderMatcher(noHeaders),
		runtime.WithOutgoingHeaderMatcher(noHeaders),
		runtime.WithDisablePathLengthFallback(),
	)
	runs, files := runsv1.NewRunsServiceClient(services), fileRoutes{toolsv1.NewFilesServiceClient(services)}
	if err := errors.Join(
		templatev1.RegisterTemplateServiceHandlerClient(ctx, api, templatev1.NewTemplateServiceClient(services)),
		toolsv1.RegisterToolsServiceHandlerClient(ctx, api, toolsv1.NewToolsServiceClient(services)),
		toolsv1.RegisterFilesServiceHandlerClient(ctx, api, files.files),
		agentv1.RegisterDefinitionsServiceHandlerClient(ctx, api, agentv1.NewDefinitionsServiceClient(services)),
		agentv1.RegisterLabelsServiceHandlerClient(ctx, api, agentv1.NewLabelsServiceClient(services)),
		runsv1.RegisterRunsServiceHandlerClient(ctx, api, runs),
		runsv1.RegisterAccessServiceHandlerClient(ctx, api, runsv1.NewAccessServiceClient(services)),
		agentv1.RegisterAuthoringServiceHandlerClient(ctx, api, agentv1.NewAuthoringServiceClient(services)),
		agentv1.RegisterReplayServiceHandlerClient(ctx, api, agentv1.NewReplayServiceClient(services)),
		agentv1.RegisterAgentServiceHandlerClient(ctx, api, agentv1.NewAgentServiceClient(services)),
	); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/", files.withForms(limitBody(limits.Value, api)))
	mux.Handle("POST /v1/files", limitBody(largestForm, http.HandlerFunc(files.upload)))
	mux.HandleFunc("GET /v1/runs/{id}/events", func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.Header.Get("Accept"), "text/event-stream") {
			streamEvents(w, r, runs)
		} else {
			api.ServeHTTP(w, r)
		}
	})
	mux.Handle("/mcp", mcpserver.Handler(services))

	open := http.NewServeMux()
	open.Handle("/", traced(authenticated(guard, mux)))
	open.Handle("GET /v1/files/{id}/content", signed(access.Read, http.HandlerFunc(files.download)))
	open.Handle("POST /v1/flows/{name}/webhook", traced(signed(access.Run, limitBody(limits.Value, webhook{agentv1.NewAgentServiceClient(services)}))))
	open.Handle("GET /healthz", probe(func(context.Context) error { return nil }))
	open.Handle("GET /readyz", probe(ready))
	open.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, gen.OpenAPI) })
	console.Mount(open)
	return open, nil
}

func errTooLarge(limit int64) error {
	return problem.Status(codes.InvalidArgument, runstate.LimitExceeded, "the request is larger than the limit of %d MiB", limit>>20)
}

func limitBody(limit int64, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.ContentLength > limit {
			if r.Header.Get("Expect") == "" {
				drain(r)
			}
			writeError(w, http.StatusRequestEntityTooLarge, errTooLarge(limit))
			return
		}
		r.Body = http.MaxBytesReader(w, r.Body, limit)
		next.ServeHTTP(w, r)
	})
}

// drain precedes a refusal, since most clients read no answer until they have sent everything.
func drain(r *http.Request) { _, _ = io.CopyN(io.Discard, r.Body, 8*limits.Value) }

// IsLoopback reports whether a host name or address can only mean this machine.
func IsLoopback(host string) bool {
	return strings.EqualFold(host, "localhost") || net.ParseIP(strings.Trim(host, "[]")).IsLoopback()
}

// LocalOnly keeps web pages out. Any page can make a browser send a request to a local
// port, and by pointing its own host name there, read the answer too.
func LocalOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host, _, err := net.SplitHostPort(r.Host)
		if err != nil {
			host = r.Host
		}
		origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
		switch {
		case !IsLoopback(host):
			writeError(w, 0, problem.Status(codes.PermissionDenied, "FOREIGN_HOST", "this server answers only as localhost or a loopback address, not as %q", host))
		case r.URL.Path == "/" && r.Method == http.MethodGet: // a link to the console, which holds no data
			next.ServeHTTP(w, r)
		case origin != "" && origin != "http://"+r.Host && origin != "https://"+r.Host || site == "cross-site" || site == "same-site":
			writeError(w, 0, problem.Status(codes.PermissionDenied, "FOREIGN_ORIGIN", "this server does not answer pages of another origin"))
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// writeError writes a google.rpc.Status. An httpStatus of 0 means the usual one for its code.
func writeError(w http.ResponseWriter, httpStatus int, err error) {
	if httpStatus == 0 {
		httpStatus = runtime.HTTPStatusFromCode(status.Code(err))
	}
	if after := problem.RetryAfter(err); after > 0 {
		w.Header().Set("Retry-After", strconv.Itoa(int(after.Seconds())))
	}
	writeJSON(w, httpStatus, errorBody(err))
}

func errorBody(err error) []byte {
	s := status.Convert(err)
	// The generated handlers keep only the text of an error in a body or a query.
	if len(s.Details()) == 0 && s.Code() == codes.InvalidArgument {
		s = status.Convert(problem.Status(s.Code(), "INVALID_REQUEST", "%s", s.Message()))
	}
	body, err := apijson.Marshal(s.Proto())
	if err != nil {
		return []byte(`{"code":13,"message":"internal error"}`)
	}
	return body
}

func writeJSON(w http.ResponseWriter, httpStatus int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.WriteHeader(httpStatus)
	_, _ = w.Write(body) //nolint:gosec // JSON, which nosniff keeps a browser from taking for HTML
}
