// Package access decides who is calling, and what they may do.
package access

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
)

// The scopes. Admin includes all but Operator, and Operator includes all.
const (
	Read     = "read"
	Run      = "run"
	Inline   = "inline"
	Approve  = "approve"
	Author   = "author"
	Admin    = "admin"
	Operator = "operator"
)

// Scopes is every scope.
var Scopes = []string{Read, Run, Inline, Approve, Author, Admin, Operator}

// needs has the scopes of each method that users may call, by service. Any other is for
// services alone, so a new one is closed until it is listed. A service asks for more where
// that depends on the request.
var needs = map[string]map[string][]string{
	"agentstep.agent.v1.AgentService": {
		"RunAgent": {Run, Inline}, "StartAgent": {Run, Inline}, "RunTool": {Run, Inline},
		"RunFlow": {Run}, "StartFlow": {Run}, "DeliverWebhook": {Run},
		"ListTools": {Read}, "ResumeRun": {Approve}, "Apply": {Author}, "SuggestReferences": {Read, Author}, "DeleteRun": {Admin},
	},
	"agentstep.agent.v1.AuthoringService": {
		"CheckFlow": {Read}, "FormatFlow": {Read}, "ListModelRoles": {Read},
	},
	"agentstep.agent.v1.ReplayService": {"ExportRun": {Read}, "ReplayRun": {Read, Run}},
	"agentstep.agent.v1.LabelsService": {"ListLabelledAnswers": {Read}, "InspectFlow": {Read}, "LabelRun": {Read, Approve}, "Calibrate": {Read, Author}},
	"agentstep.agent.v1.DefinitionsService": {
		"GetFlow": {Read}, "ListFlows": {Read}, "CreateFlow": {Author}, "DeleteFlow": {Author},
		"GetRole": {Read}, "ListRoles": {Read}, "CreateRole": {Author}, "DeleteRole": {Author},
		"GetProvider": {Read}, "ListProviders": {Read}, "CreateProvider": {Admin}, "DeleteProvider": {Admin},
		"GetConnection": {Read}, "ListConnections": {Read}, "CreateConnection": {Admin}, "DeleteConnection": {Admin},
		"ListPrices": {Read},
	},
	"agentstep.runs.v1.RunsService": {"GetRun": {Read}, "WaitRun": {Read}, "ListRuns": {Read}, "ListEvents": {Read}, "WatchRun": {Read}, "CancelRun": {Read, Run}},
	"agentstep.runs.v1.AccessService": {
		"GetCaller": {}, "CreateKey": {Admin}, "ListKeys": {Admin}, "RevokeKey": {Admin}, "ListAuditEntries": {Admin},
	},
	"agentstep.tools.v1.ToolsService": {"GetCatalog": {Read}},
	"agentstep.tools.v1.FilesService": {
		"UploadFile": {Run}, "ImportFile": {Run}, "DeleteFile": {Admin},
		"ListFiles": {Read}, "GetFile": {Read}, "DownloadFile": {Read}, "GetFileText": {Read}, "SignFile": {Read},
	},
	"agentstep.template.v1.TemplateService": {
		"Resolve": {Read}, "ResolveValue": {Read}, "Evaluate": {Read}, "Check": {Read}, "Suggest": {Read},
		"FieldsToSchema": {Read}, "SchemaToFields": {Read}, "InferSchema": {Read},
	},
}

type callerKey struct{}

// With returns a context whose work is a caller's, and so that caller's tenant's.
func With(ctx context.Context, caller *runsv1.Caller) context.Context {
	return context.WithValue(tenant.With(ctx, caller.GetTenant()), callerKey{}, caller)
}

// Of returns the caller. It is nil for the services' own work, and where there is no authentication.
func Of(ctx context.Context) *runsv1.Caller {
	caller, _ := ctx.Value(callerKey{}).(*runsv1.Caller)
	return caller
}

// Name returns the caller's name or, where there is no authentication, the one that is claimed.
func Name(ctx context.Context, claimed string) string { return cmp.Or(Of(ctx).GetName(), claimed) }

// Need refuses a caller who lacks a scope. what is the subject of the error's sentence.
func Need(ctx context.Context, scope, what string) error {
	caller := Of(ctx)
	has := func(name string) bool { return slices.Contains(caller.GetScopes(), name) }
	if caller == nil || has(scope) || has(Operator) || has(Admin) && scope != Operator {
		return nil
	}
	return problem.Status(codes.PermissionDenied, "SCOPE_MISSING", "%s needs the scope %s", what, scope)
}

// Authorize refuses a caller who may not call a gRPC method, given by its full name.
func Authorize(ctx context.Context, method string) error {
	if Of(ctx) == nil {
		return nil
	}
	service, name, _ := strings.Cut(strings.TrimPrefix(method, "/"), "/")
	scopes, public := needs[service][name]
	if !public {
		return problem.Status(codes.PermissionDenied, "INTERNAL_METHOD", "%s is only for calls between the services", name)
	}
	for _, scope := range scopes {
		if err := Need(ctx, scope, name); err != nil {
			return err
		}
	}
	return nil
}

// Guarded is a connection that authorizes each call, for what makes calls on a user's behalf.
type Guarded struct{ grpc.ClientConnInterface }

// Invoke implements grpc.ClientConnInterface.
func (g Guarded) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	if err := Authorize(ctx, method); err != nil {
		return err
	}
	return g.ClientConnInterface.Invoke(ctx, method, request, response, options...)
}

// NewStream implements grpc.ClientConnInterface.
func (g Guarded) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if err := Authorize(ctx, method); err != nil {
		return nil, err
	}
	return g.ClientConnInterface.NewStream(ctx, desc, method, options...)
}
