package host

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/agentstep/agentstep/internal/problem"
)

// liveness is the gRPC health name that is SERVING for as long as the process answers.
const liveness = "liveness"

// healthServer makes every other name mean readiness.
type healthServer struct {
	*health.Server
	host *Host
}

func (s healthServer) Check(ctx context.Context, request *healthv1.HealthCheckRequest) (*healthv1.HealthCheckResponse, error) {
	if request.GetService() == liveness {
		return &healthv1.HealthCheckResponse{Status: healthv1.HealthCheckResponse_SERVING}, nil
	}
	response, err := s.Server.Check(ctx, request)
	if response.GetStatus() == healthv1.HealthCheckResponse_SERVING && s.host.ready(ctx) != nil {
		response.Status = healthv1.HealthCheckResponse_NOT_SERVING
	}
	return response, err
}

// ready says why the process should get no calls: it is stopping, or cannot reach a database or a service.
func (h *Host) ready(ctx context.Context) error {
	if h.stopping.Load() {
		return problem.Status(codes.Unavailable, "STOPPING", "the server is stopping")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	for name, conn := range h.conns {
		ok := true
		if stored, has := h.hosted[name].(interface{ Ping(context.Context) error }); has {
			ok = stored.Ping(ctx) == nil
		} else if h.hosted[name] == nil {
			response, _ := healthv1.NewHealthClient(conn).Check(ctx, &healthv1.HealthCheckRequest{})
			ok = response.GetStatus() == healthv1.HealthCheckResponse_SERVING
		}
		if !ok {
			return problem.Status(codes.Unavailable, "SERVICE_UNAVAILABLE", "the %s service or its database cannot be reached", name)
		}
	}
	return nil
}
