// Package template is the service that resolves and checks {{references}}.
// It stores nothing and calls no other service.
package template

import (
	"context"

	"google.golang.org/grpc"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/reference"
)

// Service is the template service.
type Service struct {
	templatev1.UnimplementedTemplateServiceServer
}

// New returns the service.
func New() *Service { return &Service{} }

// Register adds the service to a server.
func (s *Service) Register(server grpc.ServiceRegistrar) {
	templatev1.RegisterTemplateServiceServer(server, s)
}

// Resolve fills in the references of a text.
func (*Service) Resolve(_ context.Context, request *templatev1.ResolveRequest) (*templatev1.ResolveResponse, error) {
	resolver := reference.NewResolver(request.GetInput(), request.GetSteps())
	text, err := resolver.Text(request.GetTemplate())
	if err != nil {
		return nil, problem.At("template", "%v", err)
	}
	return &templatev1.ResolveResponse{Text: text, Unresolved: resolver.Unresolved}, nil
}

// ResolveValue fills in the references in a JSON value.
func (*Service) ResolveValue(_ context.Context, request *templatev1.ResolveValueRequest) (*templatev1.ResolveValueResponse, error) {
	resolver := reference.NewResolver(request.GetInput(), request.GetSteps())
	value, err := resolver.Value(request.GetValue())
	if err != nil {
		return nil, problem.At("value", "%v", err)
	}
	return &templatev1.ResolveValueResponse{Value: value, Unresolved: resolver.Unresolved}, nil
}

// Check finds what would go wrong in a sequence of steps.
func (*Service) Check(_ context.Context, request *templatev1.CheckRequest) (*templatev1.CheckResponse, error) {
	return reference.Check(request), nil
}
