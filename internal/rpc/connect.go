package rpc

import (
	"errors"
	"time"

	"github.com/fullstorydev/grpchan/inprocgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/protobuf/proto"

	"github.com/agentstep/agentstep/internal/limits"
)

// window is wide enough that flow control does not slow large events down.
const window = 4 << 20

// NewServer returns a network server that accepts messages up to maxMessage bytes.
func NewServer(interceptors Interceptors, maxMessage int) *grpc.Server {
	return grpc.NewServer(
		grpc.UnaryInterceptor(interceptors.Unary),
		grpc.StreamInterceptor(interceptors.Stream),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(window),
		grpc.StaticConnWindowSize(window),
	)
}

// Dial returns a connection to another process. It connects when it is first used.
func Dial(address string) (*grpc.ClientConn, error) {
	return grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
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

// NewLocal returns a server and its connection in one, for services in this process.
// Messages are copied and intercepted as on the network, but not encoded.
func NewLocal(interceptors Interceptors) *inprocgrpc.Channel {
	return new(inprocgrpc.Channel).
		WithServerUnaryInterceptor(interceptors.Unary).
		WithServerStreamInterceptor(interceptors.Stream).
		WithCloner(inprocgrpc.CopyFunc(copyMessage))
}

func copyMessage(to, from any) error {
	target, targetOK := to.(proto.Message)
	source, sourceOK := from.(proto.Message)
	if !targetOK || !sourceOK {
		return errors.New("not a protobuf message")
	}
	proto.Reset(target)
	proto.Merge(target, source)
	return nil
}
