// Package template is the service that resolves, checks and completes templates, evaluates
// data mappers, and helps to write schemas. It stores nothing and calls no other service.
package template

import (
	"cmp"
	"context"
	"errors"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/schema"
	"github.com/agentstep/agentstep/services/template/internal/analysis"
	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
	"github.com/agentstep/agentstep/services/template/internal/mapper"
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
	renderer := language.NewRenderer(request.GetInput(), request.GetSteps(), request.GetInputs(), request.GetAbsent()...)
	var inserted *templatev1.Inserted
	if request.GetWithSpans() {
		inserted = &templatev1.Inserted{}
		renderer.OnInsert = func(reference string, start, end int) {
			inserted.Spans = append(inserted.Spans, &commonv1.Span{Name: problem.Shorten(reference, 80), Start: int32(start), End: int32(end)}) //nolint:gosec // within limits.Value
		}
	}
	text, err := renderer.Text(request.GetTemplate())
	if err != nil {
		return nil, refusal("template", err)
	}
	return &templatev1.ResolveResponse{Text: text, Unresolved: renderer.Unresolved, Inserted: inserted}, nil
}

// ResolveValue fills in the references in a JSON value.
func (*Service) ResolveValue(_ context.Context, request *templatev1.ResolveValueRequest) (*templatev1.ResolveValueResponse, error) {
	renderer := language.NewRenderer(request.GetInput(), request.GetSteps(), request.GetInputs(), request.GetAbsent()...)
	value, err := renderer.Value(request.GetValue())
	if err != nil {
		return nil, refusal("value", err)
	}
	return &templatev1.ResolveValueResponse{Value: value, Unresolved: renderer.Unresolved}, nil
}

// Evaluate evaluates a data mapper.
func (*Service) Evaluate(_ context.Context, request *templatev1.EvaluateRequest) (*templatev1.EvaluateResponse, error) {
	value, unresolved, err := mapper.Evaluate(request.GetMapper(), request.GetInput(), request.GetSteps(), request.GetAbsent()...)
	if err != nil {
		return nil, refusal("mapper", err)
	}
	return &templatev1.EvaluateResponse{Value: value, Unresolved: unresolved}, nil
}

func refusal(field problem.Path, err error) error {
	if errors.Is(err, language.ErrTooLarge) || errors.Is(err, expression.ErrTooMuch) || errors.Is(err, exactjson.ErrTooDeep) {
		return problem.Status(codes.InvalidArgument, runstate.LimitExceeded, "%v", err)
	}
	return problem.At(field, "%v", err)
}

// Check finds what would go wrong in a sequence of steps.
func (*Service) Check(_ context.Context, request *templatev1.CheckRequest) (*templatev1.CheckResponse, error) {
	return analysis.Check(request), nil
}

// Suggest completes a reference.
func (*Service) Suggest(_ context.Context, request *templatev1.SuggestRequest) (*templatev1.SuggestResponse, error) {
	return analysis.Suggest(request), nil
}

// FieldsToSchema turns a field list into a schema.
func (*Service) FieldsToSchema(_ context.Context, request *templatev1.FieldsToSchemaRequest) (*templatev1.FieldsToSchemaResponse, error) {
	text, problems := schema.FromFields(request.GetFields())
	return &templatev1.FieldsToSchemaResponse{Schema: text}, problems.Under("fields").Err()
}

// SchemaToFields turns a schema into a field list.
func (*Service) SchemaToFields(_ context.Context, request *templatev1.SchemaToFieldsRequest) (*templatev1.SchemaToFieldsResponse, error) {
	compiled, problems := schema.CompileOutput(request.GetSchema())
	if problems != nil {
		return nil, problems.Under("schema")
	}
	fields, beyond := compiled.Fields()
	return &templatev1.SchemaToFieldsResponse{Fields: fields, Beyond: beyond}, nil
}

// InferSchema writes a schema for an example.
func (*Service) InferSchema(_ context.Context, request *templatev1.InferSchemaRequest) (*templatev1.InferSchemaResponse, error) {
	example, err := exactjson.Clean(exactjson.Text(request.GetExample()))
	if err != nil || !exactjson.IsObject(example) {
		return nil, problem.At("example", "%v", cmp.Or(err, errors.New("an answer is an object, so its example must be one")))
	}
	text, warnings := schema.Infer(example)
	_, problems := schema.CompileObject(text)
	return &templatev1.InferSchemaResponse{Schema: text, Warnings: warnings}, problems.Under("example").Err()
}
