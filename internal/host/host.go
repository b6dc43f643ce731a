// Package host puts some or all of the four services in one process. Wherever a service
// is, the others reach it through the same generated client.
package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/agent"
	"github.com/agentstep/agentstep/services/runs"
	"github.com/agentstep/agentstep/services/template"
	"github.com/agentstep/agentstep/services/tools"
)

// The services' names, which are also those of their proto packages.
const (
	Template = "template"
	Tools    = "tools"
	Runs     = "runs"
	Agent    = "agent"
)

// All is every service, each after those that it calls.
var All = []string{Template, Tools, Runs, Agent}

// Config says what a process hosts and where the rest is.
type Config struct {
	Services []string
	// Addresses has the gRPC address of each service that is needed and not hosted.
	Addresses map[string]string
	Location  sqldb.Location
	// TakeoverAfter is as in the runs service. The default of 5s covers a restart of that, or a
	// brief break in the network.
	TakeoverAfter time.Duration
	// Agent configures that service's limits.
	Agent agent.Config
	// Tools configures that service, but for its Location and Drain.
	Tools tools.Config
	// Drain is how long work under way may go on at shutdown.
	Drain time.Duration
	// Heartbeat is as in the runs service.
	Heartbeat time.Duration
	Access    access.Config
	// TLS secures what the process serves and, if it has a CA, its calls to the other services. It may be nil.
	TLS *rpc.Certificates
	Log *slog.Logger
}

// Host is the running services. It is a connection to each of them, hosted or not.
type Host struct {
	config   Config
	agent    *agent.Service
	hosted   map[string]service
	conns    map[string]grpc.ClientConnInterface
	teardown []io.Closer
	stopping atomic.Bool
}

type service interface{ Register(grpc.ServiceRegistrar) }

type internalService interface{ RegisterInternal(grpc.ServiceRegistrar) }

// Start starts the services. Nothing listens on the network until Serve.
func Start(ctx context.Context, config Config) (*Host, error) {
	h := &Host{config: config, hosted: map[string]service{}, conns: map[string]grpc.ClientConnInterface{}}
	for _, name := range All {
		if err := h.connect(ctx, name); err != nil {
			return nil, errors.Join(err, h.Close())
		}
	}
	return h, nil
}

func (h *Host) connect(ctx context.Context, name string) error {
	if !slices.Contains(h.config.Services, name) {
		if h.config.Addresses[name] == "" {
			return nil
		}
		identity := rpc.Identity{Headers: h.config.Access.Headers}
		if h.config.TLS != nil && h.config.TLS.CA != "" {
			identity.TLS = h.config.TLS
		}
		conn, err := rpc.Dial(h.config.Addresses[name], identity)
		if err != nil {
			return fmt.Errorf("the address of the %s service: %w", name, err)
		}
		h.conns[name], h.teardown = conn, append(h.teardown, conn)
		return nil
	}
	s, err := h.newService(ctx, name)
	if err != nil {
		return err
	}
	local := rpc.NewLocal(rpc.Interceptors{Log: h.config.Log})
	s.Register(local)
	if internal, ok := s.(internalService); ok {
		internal.RegisterInternal(local)
	}
	if closer, ok := s.(io.Closer); ok {
		h.teardown = append(h.teardown, closer)
	}
	h.hosted[name], h.conns[name] = s, local
	return nil
}

func (h *Host) newService(ctx context.Context, name string) (service, error) {
	switch name {
	case Template:
		return template.New(), nil
	case Tools:
		config := h.config.Tools
		// Cutting a write short leaves its run waiting, so a server gives it the time that a call has.
		if config.Location = h.config.Location; h.config.Drain > 0 {
			config.Drain = max(h.config.Drain, 30*time.Second)
		}
		return tools.New(ctx, config)
	case Runs:
		config := runs.Config{Location: h.config.Location, Heartbeat: h.config.Heartbeat, Log: h.config.Log}
		if !slices.Contains(h.config.Services, Agent) || config.Location.URL != "" {
			config.TakeoverAfter = cmp.Or(h.config.TakeoverAfter, 5*time.Second)
		}
		return runs.New(ctx, config)
	default:
		config := h.config.Agent
		config.Runs, config.Tools, config.Template, config.Drain, config.Log = h.conns[Runs], h.conns[Tools], h.conns[Template], h.config.Drain, h.config.Log
		h.agent = agent.New(config)
		return h.agent, nil
	}
}

// AwaitHandlers returns once the handlers of this process's failed runs have ended or wait.
func (h *Host) AwaitHandlers(ctx context.Context) {
	if h.agent != nil {
		h.agent.AwaitHandlers(ctx)
	}
}

// Close stops the services, callers first.
func (h *Host) Close() error {
	var errs []error
	for _, closer := range slices.Backward(h.teardown) {
		errs = append(errs, closer.Close())
	}
	h.teardown = nil
	return errors.Join(errs...)
}

func (h *Host) route(method string) (name string, conn grpc.ClientConnInterface, err error) {
	name, _, _ = strings.Cut(strings.TrimPrefix(method, "/agentstep."), ".")
	if conn = h.conns[name]; conn == nil {
		err = problem.Status(codes.Unimplemented, "SERVICE_NOT_HOSTED", "this process does not host the %s service", name)
	}
	return name, conn, err
}

// Invoke implements grpc.ClientConnInterface.
func (h *Host) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	name, conn, err := h.route(method)
	if err != nil {
		return err
	}
	err = conn.Invoke(ctx, method, request, response, options...)
	if h.hosted[name] == nil && status.Code(err) == codes.Unavailable {
		return problem.Status(codes.Unavailable, "SERVICE_UNAVAILABLE", "cannot reach the %s service at %s", name, h.config.Addresses[name])
	}
	return err
}

// NewStream implements grpc.ClientConnInterface.
func (h *Host) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	_, conn, err := h.route(method)
	if err != nil {
		return nil, err
	}
	return conn.NewStream(ctx, desc, method, options...)
}
