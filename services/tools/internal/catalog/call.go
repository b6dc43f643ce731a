package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/status"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// MayWrite reports whether a call is a write. The caller's word counts first, since the tool may have changed.
func (c *Catalog) MayWrite(ctx context.Context, request *toolsv1.CallToolRequest) bool {
	if effect := request.GetEffect(); effect != toolsv1.Effect_EFFECT_UNSPECIFIED {
		return effect == toolsv1.Effect_EFFECT_WRITE
	}
	t, _, err := c.find(ctx, request.GetTool(), request.GetConnection())
	return err != nil || toolname.EffectOf(request.GetTool(), t.settings, request.GetArguments()) == toolsv1.Effect_EFFECT_WRITE
}

// Call checks a call and makes it, once.
func (c *Catalog) Call(ctx context.Context, request *toolsv1.CallToolRequest) *toolsv1.CallToolResponse {
	call := &action.Call{
		Tenant: tenant.Of(ctx), Workspace: cmp.Or(request.GetWorkspace(), "default"),
		Arguments: cmp.Or(request.GetArguments(), "{}"), IdempotencyKey: request.GetIdempotencyKey(),
	}
	result, err := c.run(ctx, request, call)
	response := &toolsv1.CallToolResponse{Outcome: toolsv1.Outcome_OUTCOME_FAILED}
	switch {
	case err == nil:
		return &toolsv1.CallToolResponse{Outcome: toolsv1.Outcome_OUTCOME_SUCCEEDED, Result: result, Files: call.Files}
	case call.Effect == toolsv1.Effect_EFFECT_READ:
	case errors.As(err, new(action.UncertainError)):
		response.Outcome = toolsv1.Outcome_OUTCOME_UNKNOWN
	case errors.As(err, new(action.LostError)):
		response.Outcome, response.Error = toolsv1.Outcome_OUTCOME_SUCCEEDED, "its result is lost: "
	}
	if refusal, ok := errors.AsType[httpcall.StatusError](err); ok {
		response.HttpStatus = int32(refusal.Code) //nolint:gosec // three digits
	}
	response.Transient = isTransient(err, int(response.GetHttpStatus()))
	response.Error = problem.Shorten(response.GetError()+status.Convert(err).Message(), 2000)
	return response
}

func isTransient(err error, httpStatus int) bool {
	if httpStatus != 0 {
		return httpStatus == http.StatusRequestTimeout || httpStatus == http.StatusTooManyRequests || httpStatus >= http.StatusInternalServerError
	}
	return sqldb.IsOutage(err) || !errors.Is(err, outbound.ErrNotPublic) &&
		(errors.Is(err, httpcall.ErrNoConnection) || errors.Is(err, context.DeadlineExceeded) || errors.As(err, new(action.UncertainError)))
}

func (c *Catalog) run(ctx context.Context, request *toolsv1.CallToolRequest, call *action.Call) (string, error) {
	t, account, err := c.find(ctx, request.GetTool(), request.GetConnection())
	if err != nil {
		return "", err
	}
	call.Effect = toolname.EffectOf(request.GetTool(), t.settings, call.Arguments)
	if expected := request.GetEffect(); expected != toolsv1.Effect_EFFECT_UNSPECIFIED && call.Effect > expected {
		return "", fmt.Errorf("the effect of the tool %q has changed since this run began", request.GetTool())
	}
	call.Effect = max(call.Effect, request.GetEffect())
	if parameters := t.parameters(); parameters != nil {
		if problems := parameters.Validate(call.Arguments); problems != nil {
			return "", fmt.Errorf("the arguments do not match the tool's parameters: %s", problems.Error())
		}
	}
	timeout := time.Duration(t.settings.GetTimeoutMs()) * time.Millisecond
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	result, err := t.run(ctx, account, call)
	if errors.Is(err, context.DeadlineExceeded) {
		return "", reworded{err, fmt.Sprintf("no answer within %v", timeout)}
	}
	if err == nil && t.filter != nil {
		if result, err = t.filter.Apply(result); err != nil {
			err = action.LostError{Err: err}
		}
	}
	return result, err
}

// reworded is an error of the same kind, in other words.
type reworded struct {
	cause   error
	message string
}

func (e reworded) Error() string { return e.message }
func (e reworded) Unwrap() error { return e.cause }

// find returns a tool, and the connection to call it on.
func (c *Catalog) find(ctx context.Context, name, connectionName string) (*tool, *connection, error) {
	t := c.tools[name]
	if t != nil && t.settings.GetService() == "" {
		return t, nil, nil
	}
	service, _, _ := strings.Cut(name, ".")
	if t != nil {
		service = t.settings.GetService()
	}
	connectionName, err := c.Connection(service, connectionName)
	account := c.connections[connectionName]
	switch {
	case t != nil:
		return t, account, err
	case err != nil || !account.summary.GetDiscovers():
		return nil, nil, fmt.Errorf("there is no tool %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(c.tools))))
	}
	listing := account.listing.Load()
	if listing == nil || listing.tools[name] == nil {
		if listing, err = account.list(ctx); err != nil {
			return nil, nil, err
		}
	}
	if listing.tools[name] == nil {
		return nil, nil, fmt.Errorf("the connection %q has no tool %q%s", connectionName, name, listing.hint(name))
	}
	return listing.tools[name], account, nil
}
