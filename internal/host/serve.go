package host

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/gateway"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/rpc"
)

var forwardable = map[string][]*grpc.ServiceDesc{
	Template: {&templatev1.TemplateService_ServiceDesc},
	Tools:    {&toolsv1.ToolsService_ServiceDesc, &toolsv1.FilesService_ServiceDesc},
	Runs:     {&runsv1.RunsService_ServiceDesc, &runsv1.AccessService_ServiceDesc},
}

// Listen opens an address. Unless it is guarded, that must be a loopback one.
func Listen(ctx context.Context, address string, guarded bool) (net.Listener, error) {
	name, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if !guarded && !gateway.IsLoopback(name) {
		return nil, fmt.Errorf("%q is not a loopback address such as 127.0.0.1:8080, so it needs authentication; add --auth", address)
	}
	return new(net.ListenConfig).Listen(ctx, "tcp", address)
}

// Serve answers gRPC, and REST unless httpListener is nil, until the context ends. From
// now on the process also takes over unfinished runs.
func (h *Host) Serve(ctx context.Context, grpcListener, httpListener net.Listener) error {
	guard := access.NewGuard(h.config.Access, h, h.agent == nil)
	rest, err := gateway.New(ctx, h, guard, h.ready)
	if err != nil {
		return err
	}
	status := health.NewServer()
	// The HTTP port speaks gRPC too, so --server takes either. That needs a server of its
	// own, since one inside an HTTP handler cannot stop gracefully.
	grpcServer, overHTTP := h.newGRPCServer(status, guard), h.newGRPCServer(status, guard)
	httpServer := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.ProtoMajor == 2 && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc") {
				overHTTP.ServeHTTP(w, r)
			} else {
				rest.ServeHTTP(w, r)
			}
		}),
		Protocols:         new(http.Protocols),
		ReadHeaderTimeout: 30 * time.Second,
		IdleTimeout:       5 * time.Minute,
		ErrorLog:          slog.NewLogLogger(h.config.Log.Handler(), slog.LevelWarn),
	}
	httpServer.Protocols.SetHTTP1(true)
	httpServer.Protocols.SetHTTP2(true)
	httpServer.Protocols.SetUnencryptedHTTP2(true)
	if !guard.Required() {
		httpServer.Handler = gateway.LocalOnly(httpServer.Handler)
	}
	if h.config.TLS != nil && httpListener != nil {
		httpListener = tls.NewListener(httpListener, h.config.TLS.ServerConfig())
	}

	failed := make(chan error, 2)
	go func() { failed <- grpcServer.Serve(grpcListener) }()
	if httpListener != nil {
		go func() { failed <- httpServer.Serve(httpListener) }()
	}
	if h.agent != nil {
		h.agent.TakeRuns()
	}
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	h.stopping.Store(true)
	status.Shutdown()
	if h.agent != nil {
		err = errors.Join(err, h.agent.Close())
	}
	// Watches and the agents' streams never finish, so where those are, waiting is brief.
	grace := h.config.Drain
	if h.conns[Runs] != nil {
		grace = min(grace, 500*time.Millisecond)
	}
	stopping, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	context.AfterFunc(stopping, grpcServer.Stop)
	grpcServer.GracefulStop()
	_ = httpServer.Shutdown(stopping) // Close ends what is left
	overHTTP.Stop()
	return errors.Join(err, httpServer.Close())
}

func (h *Host) newGRPCServer(status *health.Server, guard *access.Guard) *grpc.Server {
	maxMessage := limits.InternalMessage
	if h.agent != nil {
		maxMessage = limits.Value
	}
	server := rpc.NewServer(rpc.Interceptors{Log: h.config.Log, Guard: guard}, maxMessage, h.config.TLS)
	for name, conn := range h.conns {
		s := h.hosted[name]
		if s == nil {
			for _, api := range forwardable[name] {
				rpc.Forward(server, api, conn)
			}
			continue
		}
		s.Register(server)
		if internal, ok := s.(internalService); ok && h.agent == nil {
			internal.RegisterInternal(server)
		}
	}
	for name := range server.GetServiceInfo() {
		status.SetServingStatus(name, healthv1.HealthCheckResponse_SERVING)
	}
	healthv1.RegisterHealthServer(server, healthServer{status, h})
	reflection.Register(server)
	return server
}
