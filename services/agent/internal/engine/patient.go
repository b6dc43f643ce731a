package engine

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// patient repeats a unary call for as long as its service is away, so that a restart of
// one fails no run. It is only for calls that are safe to repeat.
type patient struct{ grpc.ClientConnInterface }

func (p patient) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	for {
		err := p.ClientConnInterface.Invoke(ctx, method, request, response, append(options, grpc.WaitForReady(true))...)
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if err := model.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
}
