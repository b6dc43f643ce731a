package rpc

import (
	"context"
	"errors"

	"github.com/fullstorydev/grpchan/inprocgrpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
)

// Local is a server and its connection in one, for services in this process. Messages are
// copied and intercepted as on the network, but not encoded.
type Local struct {
	*inprocgrpc.Channel // carries the streams
	unary               map[string]func(context.Context, func(any) error) (any, error)
	intercept           grpc.UnaryServerInterceptor
}

// NewLocal returns a Local with no services.
func NewLocal(interceptors Interceptors) *Local {
	streams := new(inprocgrpc.Channel).WithServerStreamInterceptor(interceptors.Stream).WithCloner(copyOnce{})
	return &Local{streams, map[string]func(context.Context, func(any) error) (any, error){}, interceptors.Unary}
}

// RegisterService implements grpc.ServiceRegistrar.
func (l *Local) RegisterService(service *grpc.ServiceDesc, server any) {
	l.Channel.RegisterService(service, server)
	for _, method := range service.Methods {
		l.unary["/"+service.ServiceName+"/"+method.MethodName] = func(ctx context.Context, receive func(any) error) (any, error) {
			return method.Handler(server, ctx, receive, l.intercept)
		}
	}
}

// Invoke runs the handler on the caller's goroutine, where the channel would start one: that is a
// stack less for each run that is awaited. So a handler must return when its context ends.
func (l *Local) Invoke(ctx context.Context, method string, request, response any, _ ...grpc.CallOption) error {
	handle := l.unary[method]
	if handle == nil {
		return status.Errorf(codes.Unimplemented, "unknown method %s", method)
	} else if ctx.Err() != nil {
		return status.FromContextError(ctx.Err()).Err()
	}
	result, err := handle(ctx, func(into any) error { return copyMessage(into, request) })
	switch {
	case ctx.Err() != nil: // what a handler makes of being cut short is no result
		return status.FromContextError(ctx.Err()).Err()
	case err != nil:
		return err
	}
	return copyMessage(response, result)
}

// copyOnce clones a stream's message as it is sent. Nobody else has the clone, so the receiver gets its fields.
type copyOnce struct{}

func (copyOnce) Clone(message any) (any, error) { return proto.Clone(message.(proto.Message)), nil }

func (copyOnce) Copy(to, from any) error {
	proto.Reset(to.(proto.Message))
	target := to.(proto.Message).ProtoReflect()
	for field, value := range from.(proto.Message).ProtoReflect().Range {
		target.Set(field, value)
	}
	return nil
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
