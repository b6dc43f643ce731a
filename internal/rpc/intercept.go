// Package rpc is what every gRPC server and connection of agentstep has in common,
// whether it is in the process or on the network.
package rpc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"buf.build/go/protovalidate"
	"github.com/fullstorydev/grpchan/inprocgrpc"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/work"
)

// Interceptors check each request before a service sees it, and turn whatever the
// service returns or panics with into a gRPC status.
type Interceptors struct {
	Log *slog.Logger
	// Guard is nil within the process, where a call is whoever's its client's context is.
	Guard *access.Guard
}

// enter gives a call its caller, tenant and trace.
func (i Interceptors) enter(ctx context.Context, method string) (_ context.Context, span telemetry.Span, err error) {
	if i.Guard == nil {
		client := inprocgrpc.ClientContext(ctx)
		if client == nil {
			return ctx, span, nil
		}
		if caller := access.Of(client); caller != nil {
			ctx = access.With(ctx, caller)
		}
		return telemetry.Inherit(tenant.With(ctx, tenant.Of(client)), client), span, nil
	}
	ctx = telemetry.Join(ctx, func(name string) string { return cmp.Or(metadata.ValueFromIncomingContext(ctx, name)...) })
	// Probes, and the services' calls in the background, start no trace.
	if telemetry.Traced(ctx) || strings.HasPrefix(method, "/agentstep.agent.") {
		ctx, span = telemetry.Start(ctx, trace.SpanKindServer, method[1:], "")
		span.Text("rpc.system.name", "grpc").Text("rpc.method", method[1:])
	}
	admitted, err := i.Guard.Admit(ctx, method)
	return cmp.Or(admitted, ctx), span, err
}

// Unary is a grpc.UnaryServerInterceptor.
func (i Interceptors) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (_ any, err error) {
	ctx, span, err := i.enter(ctx, info.FullMethod)
	defer i.finish(ctx, span, info.FullMethod, &err)
	if err == nil {
		err = Validate(request)
	}
	if err != nil {
		return nil, err
	}
	return handler(ctx, request)
}

// Stream is a grpc.StreamServerInterceptor. The one two-way stream, the journal's,
// carries what its sender has already checked.
func (i Interceptors) Stream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) (err error) {
	ctx, span, err := i.enter(stream.Context(), info.FullMethod)
	defer i.finish(ctx, span, info.FullMethod, &err)
	if err != nil {
		return err
	}
	return handler(server, checkedStream{stream, ctx, info.IsClientStream && info.IsServerStream})
}

type checkedStream struct {
	grpc.ServerStream
	ctx    context.Context
	twoWay bool
}

func (s checkedStream) Context() context.Context { return s.ctx }

func (s checkedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil || s.twoWay {
		return err
	}
	return Validate(request)
}

func (i Interceptors) finish(ctx context.Context, span telemetry.Span, method string, err *error) {
	if cause := recover(); cause != nil {
		*err = work.Panicked(cause)
	}
	if *err == nil {
		span.End("")
		return
	}
	log := func() *slog.Logger {
		return i.Log.With("method", method, "trace", telemetry.TraceID(ctx), "error", *err)
	}
	switch known, ok := status.FromError(*err); {
	case ok:
		*err = known.Err()
	case errors.Is(*err, context.Canceled) || errors.Is(*err, context.DeadlineExceeded):
		*err = status.FromContextError(*err).Err()
	case sqldb.IsOutage(*err):
		log().Warn("the database is away or full")
		*err = problem.Status(codes.Unavailable, "STORAGE_UNAVAILABLE", "the database is away or full")
	default:
		log().Error("request failed")
		*err = problem.Status(codes.Internal, "INTERNAL", "internal error; the server's log has the cause")
	}
	span.End(status.Code(*err).String())
}

// Validate cleans the JSON of a request and checks it against the rules in its proto file.
func Validate(request any) error {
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
