package tools

import (
	"context"
	"errors"

	"google.golang.org/grpc/codes"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/tools/internal/script"
)

type scriptsServer struct {
	toolsv1.UnimplementedScriptsServiceServer
	*Service
}

func (s *scriptsServer) CheckScript(ctx context.Context, request *toolsv1.CheckScriptRequest) (*toolsv1.CheckScriptResponse, error) {
	response, err := s.scripts.Check(ctx, request)
	return response, unavailableIfClosed(err)
}

func (s *scriptsServer) RunScript(ctx context.Context, request *toolsv1.RunScriptRequest) (*toolsv1.RunScriptResponse, error) {
	response, err := s.scripts.Run(ctx, request)
	return response, unavailableIfClosed(err)
}

// unavailableIfClosed lets the caller try another replica.
func unavailableIfClosed(err error) error {
	if errors.Is(err, script.ErrClosed) {
		return problem.Status(codes.Unavailable, "SHUTTING_DOWN", "%v", err)
	}
	return err
}
