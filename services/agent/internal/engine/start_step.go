package engine

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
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
)

// start fixes, for the whole of a step, its subject, its accounts and whatever else its tools depend on.
func (s *step) start() (err error) {
	if err := s.run.pace(); err != nil {
		return err
	}
	started := &runsv1.StepStarted{Signal: s.examination.name()}
	if started.Subject, err = s.subject(); err != nil {
		return err
	}
	if err := s.mapConnections(started); err != nil {
		return err
	}
	if started.Pinned, err = s.resolvePinned(); err != nil {
		return err
	}
	if s.NeedsWorkspace {
		if started.Workspace, err = s.workspace(); err != nil {
			return err
		}
	}
	if s.Patterns != nil {
		if err := s.discover(started); err != nil {
			return err
		}
	}
	s.record(0, &runsv1.Event{Kind: &runsv1.Event_StepStarted{StepStarted: started}})
	return nil
}

func (s *step) mapConnections(started *runsv1.StepStarted) error {
	if s.Agent == nil && s.Calls == nil {
		return nil
	}
	r := s.run
	r.flush()
	asked := maps.Clone(r.started.GetConnections())
	if s.Connections != nil {
		resolved, err := s.resolveValue(s.Connections, nil)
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
	if len(asked) == 0 && len(s.Services) == 0 {
		return nil
	}
	mapped, err := s.pickConnections(&toolsv1.MapConnectionsRequest{Services: s.Services, Connections: asked})
	if status.Code(err) == codes.NotFound {
		return fail(runstate.ConnectionNotFound, "%s", status.Convert(err).Message())
	}
	if started.Connections = mapped.GetConnections(); s.HasChildren {
		started.Inherited = asked
	}
	return err
}

func (s *step) resolvePinned() (string, error) {
	var pinned exactjson.Object
	for _, name := range slices.Sorted(maps.Keys(s.Pinned)) {
		fields, err := s.resolveValue(s.Pinned[name], nil)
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

func (s *step) workspace() (string, error) {
	r := s.run
	if r.plan.Workspace == nil {
		return cmp.Or(r.started.GetWorkspace(), r.plan.Name, "default"), nil
	}
	resolved, missing, err := s.resolveText(r.plan.Workspace, nil)
	switch name := resolved.text; {
	case err != nil:
		return "", err
	case missing != nil:
		return "", s.unresolvedIn(r.plan.Workspace, missing)
	case strings.TrimSpace(name) == "" || len(name) > 512:
		return "", fail(runstate.InputError, "workspace: %.40q is not a name of 1 to 512 bytes", name)
	case !strings.Contains(r.plan.Workspace.Value, "??") && blank.MatchString(s.dataFor(r.plan.Workspace.Reads).input):
		return "", fail(runstate.InputError, "workspace: a value in %.40q is null or empty, and all such runs would share it", name)
	default:
		return name, nil
	}
}

var blank = regexp.MustCompile(`":(null|" *")[,}]`)

// discover fails the step if a tool that it names is not there, or cannot be asked for.
func (s *step) discover(started *runsv1.StepStarted) error {
	found, err := s.findTools(started)
	if err != nil {
		return err
	}
	for _, service := range slices.Sorted(maps.Keys(found.GetErrors())) {
		cause := fmt.Sprintf("the tools of %s cannot be listed: %s", service, found.GetErrors()[service])
		if slices.ContainsFunc(s.Patterns, func(pattern string) bool { return toolname.Within(pattern, service) }) {
			return fail(runstate.ToolError, "%s", cause)
		}
		started.Warnings = append(started.Warnings, cause)
	}
	for _, pattern := range s.Unmatched {
		if toolname.Select(pattern, found.GetTools()) == nil {
			return fail(runstate.ToolError, "%s", strings.Join(append([]string{fmt.Sprintf("no tool matches %q%s", pattern, found.GetHints()[pattern])}, started.GetWarnings()...), "; "))
		}
	}
	started.Discovered = found.GetTools()
	if count := len(s.Toolbox(started.GetDiscovered()).Offered); count > limits.ToolsPerStep {
		return fail(runstate.LimitExceeded, "tools matches %d tools; the limit for a step is %d", count, limits.ToolsPerStep)
	}
	return nil
}
