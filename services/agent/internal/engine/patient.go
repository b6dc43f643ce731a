package engine

import (
	"context"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentstep/agentstep/services/agent/internal/journal"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// StalledError means that a run is held up by a service that is away. It goes on when
// the service is back.
type StalledError struct{ Service string }

func (e StalledError) Error() string { return "the " + e.Service + " service cannot be reached" }

// onStall is the context key of a func(StalledError), which any goroutine may call.
type onStall struct{}

// patient repeats a unary call for as long as its service is away, so that a restart of
// one fails no run. It is only for calls that are safe to repeat.
type patient struct{ grpc.ClientConnInterface }

func (p patient) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	return patiently(ctx, method, func() error { return p.ClientConnInterface.Invoke(ctx, method, request, response, options...) })
}

// stubborn makes every failure but NOT_FOUND one that patient repeats. It is for calls without
// which a run can neither go on nor be failed.
type stubborn struct{ grpc.ClientConnInterface }

func (s stubborn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	err := s.ClientConnInterface.Invoke(ctx, method, request, response, options...)
	if err != nil && status.Code(err) != codes.NotFound {
		return status.Error(codes.Unavailable, err.Error())
	}
	return err
}

// patiently repeats a call of a gRPC method, given by its full name.
func patiently(ctx context.Context, method string, call func() error) error {
	const retryEvery = 100 * time.Millisecond
	for waited := time.Duration(0); ; waited += retryEvery {
		err := call()
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if report, ok := ctx.Value(onStall{}).(func(StalledError)); ok && waited == journal.Patience {
			report(StalledError{strings.Split(method, ".")[1]})
		}
		if err := model.Sleep(ctx, retryEvery); err != nil {
			return err
		}
	}
}
