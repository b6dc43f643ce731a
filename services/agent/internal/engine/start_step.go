package engine

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// startStep fixes, for the whole of a step, its accounts and whatever else its tools depend on.
func (r *run) startStep(next *plan.Step) (err error) {
	r.flush()
	started := &runsv1.StepStarted{}
	if err := r.mapConnections(next, started); err != nil {
		return err
	}
	if started.Pinned, err = r.resolvePinned(next); err != nil {
		return err
	}
	if next.NeedsWorkspace {
		if started.Workspace, err = r.workspace(); err != nil {
			return err
		}
	}
	if next.Patterns != nil {
		if err := r.discover(next, started); err != nil {
			return err
		}
	}
	r.record(&runsv1.Event{Step: next.Name, Kind: &runsv1.Event_StepStarted{StepStarted: started}})
	return nil
}

func (r *run) mapConnections(next *plan.Step, started *runsv1.StepStarted) error {
	asked := maps.Clone(r.started.GetConnections())
	if next.Connections != nil {
		resolved, err := r.resolveValue(next.Connections, nil)
		if err != nil {
			return err
		}
		if asked == nil {
			asked = map[string]string{}
		}
		for service, name := range exactjson.Members(resolved) {
			asked[service] = exactjson.Text(name)
		}
	}
	if len(asked) == 0 && len(next.Services) == 0 {
		return nil
	}
	mapped, err := r.engine.tools.MapConnections(r.ctx, &toolsv1.MapConnectionsRequest{Services: next.Services, Connections: asked})
	if status.Code(err) == codes.NotFound {
		return fail(runstate.ConnectionNotFound, "%s", status.Convert(err).Message())
	}
	if started.Connections = mapped.GetConnections(); next.HasChildren {
		started.Inherited = asked
	}
	return err
}

func (r *run) resolvePinned(next *plan.Step) (string, error) {
	var pinned exactjson.Object
	for _, name := range slices.Sorted(maps.Keys(next.Pinned)) {
		fields, err := r.resolveValue(next.Pinned[name], nil)
		if err != nil {
			return "", err
		}
		pinned.Add(name, fields)
	}
	if pinned.Empty() {
		return "", nil
	}
	return pinned.String(), nil
}

func (r *run) workspace() (string, error) {
	if r.plan.Workspace == nil {
		return cmp.Or(r.started.GetWorkspace(), r.plan.Name, "default"), nil
	}
	name, missing, err := r.resolveText(r.plan.Workspace, nil)
	switch {
	case err != nil:
		return "", err
	case missing != nil:
		return "", r.unresolvedIn(r.plan.Workspace, missing)
	case strings.TrimSpace(name) == "" || name == "null" || len(name) > 512:
		// Runs that lack the value would all share one workspace.
		return "", fail(runstate.InputError, "workspace: %.40q is not a name of 1 to 512 bytes", name)
	default:
		return name, nil
	}
}

// discover fails the step if a tool that it names is not there, or cannot be asked for.
func (r *run) discover(next *plan.Step, started *runsv1.StepStarted) error {
	found, err := r.engine.tools.DiscoverTools(r.ctx, &toolsv1.DiscoverToolsRequest{Connections: started.GetConnections(), Patterns: next.Patterns})
	if err != nil {
		return err
	}
	for _, service := range slices.Sorted(maps.Keys(found.GetErrors())) {
		cause := fmt.Sprintf("the tools of %s cannot be listed: %s", service, found.GetErrors()[service])
		if slices.ContainsFunc(next.Patterns, func(pattern string) bool { return toolname.Within(pattern, service) }) {
			return fail(runstate.ToolError, "%s", cause)
		}
		started.Warnings = append(started.Warnings, cause)
	}
	for _, pattern := range next.Unmatched {
		if toolname.Select(pattern, found.GetTools()) == nil {
			return fail(runstate.ToolError, "%s", strings.Join(append([]string{fmt.Sprintf("no tool matches %q%s", pattern, found.GetHints()[pattern])}, started.GetWarnings()...), "; "))
		}
	}
	started.Discovered = found.GetTools()
	if count := len(next.Toolbox(started.GetDiscovered()).Offered); count > limits.ToolsPerStep {
		return fail(runstate.LimitExceeded, "tools matches %d tools; the limit for a step is %d", count, limits.ToolsPerStep)
	}
	return nil
}
