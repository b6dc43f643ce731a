// Package rpc is what every gRPC server and connection of agentstep has in common,
// whether it is in the process or on the network.
package rpc

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// Interceptors check each request before a service sees it, and turn whatever the
// service returns or panics with into a gRPC status.
type Interceptors struct{ Log *slog.Logger }

// Unary is a grpc.UnaryServerInterceptor.
func (i Interceptors) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	defer i.finish(info.FullMethod, &err)
	if err := check(request); err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

// Stream is a grpc.StreamServerInterceptor. The one two-way stream, the journal's,
// carries what its sender has already checked.
func (i Interceptors) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	defer i.finish(info.FullMethod, &err)
	if !info.IsClientStream || !info.IsServerStream {
		stream = checkedStream{stream}
	}
	return handler(server, stream)
}

type checkedStream struct{ grpc.ServerStream }

func (s checkedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	return check(request)
}

func (i Interceptors) finish(method string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
	}
	if *err == nil {
		return
	}
	if known, ok := status.FromError(*err); ok {
		*err = known.Err()
	} else if errors.Is(*err, context.Canceled) || errors.Is(*err, context.DeadlineExceeded) {
		*err = status.FromContextError(*err).Err()
	} else if sqldb.IsOutage(*err) {
		i.Log.Warn("the database is away or full", "method", method, "error", *err)
		*err = problem.Status(codes.Unavailable, "STORAGE_UNAVAILABLE", "the database is away or full")
	} else {
		i.Log.Error("request failed", "method", method, "error", *err)
		*err = problem.Status(codes.Internal, "INTERNAL", "internal error; the server's log has the cause")
	}
}

func check(request any) error {
	message, ok := request.(proto.Message)
	if !ok {
		return nil
	}
	if err := apijson.Clean(message); err != nil {
		return err
	}
	err := protovalidate.Validate(message)
	invalid, ok := errors.AsType[*protovalidate.ValidationError](err)
	if !ok {
		return err
	}
	var problems problem.List
	for _, violation := range invalid.Violations {
		path, oneof := jsonPath(message.ProtoReflect().Descriptor(), violation.Proto.GetField())
		if oneof != nil {
			problems.Add(path, "needs one of the keys %s", strings.Join(apijson.Keys(oneof.Fields()), ", "))
		} else {
			problems.Add(path, "%s", violation.Proto.GetMessage())
		}
	}
	slices.SortStableFunc(problems, func(a, b *commonv1.Problem) int { return cmp.Compare(a.GetField(), b.GetField()) })
	return problems
}

// jsonPath spells a violation's path by JSON names. A oneof has none, so it is returned apart.
func jsonPath(message protoreflect.MessageDescriptor, fields *validate.FieldPath) (problem.Path, protoreflect.OneofDescriptor) {
	var path problem.Path
	for _, element := range fields.GetElements() {
		name := protoreflect.Name(element.GetFieldName())
		field := message.Fields().ByName(name)
		if field == nil {
			return path, message.Oneofs().ByName(name)
		}
		path = path.Key(field.JSONName())
		if element.HasIndex() {
			path = path.Index(int(element.GetIndex())) //nolint:gosec // an index into a slice
		} else if element.HasStringKey() {
			path, field = path.Key(element.GetStringKey()), field.MapValue()
		}
		message = field.Message()
	}
	return path, nil
}
