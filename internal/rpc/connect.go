package rpc

import (
	"context"
	"maps"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"

	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/telemetry"
)

// window is wide enough that flow control does not slow large events down.
const window = 4 << 20

// NewServer returns a network server that accepts messages up to maxMessage bytes. files may be nil.
func NewServer(interceptors Interceptors, maxMessage int, files *Certificates) *grpc.Server {
	secured := insecure.NewCredentials()
	if files != nil {
		secured = credentials.NewTLS(files.ServerConfig())
	}
	return grpc.NewServer(
		grpc.Creds(secured),
		grpc.UnaryInterceptor(interceptors.Unary),
		grpc.StreamInterceptor(interceptors.Stream),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: 30 * time.Second}),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
	)
}

// Identity is how a client proves who it is. The zero one speaks in the clear, and says nothing.
type Identity struct {
	TLS *Certificates
	// Headers gives the metadata of each call.
	Headers func(context.Context) map[string]string
}

// GetRequestMetadata implements credentials.PerRPCCredentials.
func (i Identity) GetRequestMetadata(ctx context.Context, _ ...string) (map[string]string, error) {
	if i.Headers == nil {
		return nil, nil //nolint:nilnil // no headers
	}
	headers := i.Headers(ctx)
	maps.Copy(headers, telemetry.Headers(ctx))
	return headers, nil
}

// RequireTransportSecurity implements credentials.PerRPCCredentials. A mesh may do the TLS.
func (Identity) RequireTransportSecurity() bool { return false }

// Dial returns a connection that spreads its calls over the replicas at an address, or at several
// with commas between them. It connects when it is first used.
func Dial(address string, identity Identity) (*grpc.ClientConn, error) {
	secured := insecure.NewCredentials()
	if identity.TLS != nil {
		secured = reloading{credentials.NewTLS(nil), identity.TLS}
	}
	listed := manual.NewBuilderWithScheme("list")
	if strings.Contains(address, ",") {
		var state resolver.State
		for one := range strings.SplitSeq(address, ",") {
			state.Endpoints = append(state.Endpoints, resolver.Endpoint{Addresses: []resolver.Address{{Addr: strings.TrimSpace(one), ServerName: strings.TrimSpace(one)}}})
		}
		listed.InitialState(state)
		address = "list:///" + state.Endpoints[0].Addresses[0].Addr
	}
	return grpc.NewClient(address,
		grpc.WithResolvers(listed),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"round_robin":{}}]}`),
		grpc.WithDisableServiceConfig(),
		// The shortest that gRPC allows. It is what ends the calls to a replica that has fallen silent.
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 3 * time.Second}),
		grpc.WithTransportCredentials(secured),
		grpc.WithPerRPCCredentials(identity),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(limits.InternalMessage)),
		grpc.WithStaticStreamWindowSize(window),
		grpc.WithStaticConnWindowSize(window),
		// A service that restarts is back within a second; the default waits up to two minutes.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
	)
}
