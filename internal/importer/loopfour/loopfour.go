// Package loopfour translates Loopfour workflows.
package loopfour

import (
	"maps"
	"regexp"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/mustache"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/limits"
)

type workflow struct {
	*native.Flow
	read  native.Reader
	byID  map[string]*step
	sight native.Sight
	marks native.Marks
	// variables has the step inputs of the agent whose prompts are being read.
	variables map[string]string
}

type step struct {
	*source.Node
	id, name, kind string
	position       int
	// namedBy has the condition of each branch that names it.
	namedBy []*step
	// nested says that it is written inside its branch, and not at its own place in the list.
	nested bool
}

// Translate fills a flow in from a workflow.
func Translate(root *source.Node, flow *native.Flow) {
	w := &workflow{Flow: flow, byID: map[string]*step{}, marks: native.Marks{}}
	w.read = mustache.Dialect{Flow: flow, Resolve: w.resolve, Unknown: unknown, NoSections: true}.Read
	flow.Name, flow.Description = root.Get("name").Text(), root.Get("description").Text()
	flow.InputSchema, flow.Triggers = native.Schema(root.Get("inputSchema")), w.trigger(root.Get("trigger"))
	root.Get("id").Omit("a flow is known by its name")
	root.Get("version").Omit("a store numbers a flow's versions itself")
	for _, s := range w.index(root.Need("steps")) {
		switch {
		case s.namedBy == nil:
			flow.Steps = append(flow.Steps, w.step(s)...)
		case s.nested: // its condition has written it
		default:
			flow.Steps = append(flow.Steps, w.marks.Guard(flow, s.id, w.step(s)))
		}
	}
}

func (w *workflow) index(list *source.Node) (steps []*step) {
	if len(list.Items()) > limits.Steps {
		list.Fail("there are more than the limit of %d steps", limits.Steps)
		return nil
	}
	for i, n := range list.Items() {
		s := &step{Node: n, id: n.Need("id").Text(), position: i}
		s.kind = n.Need("type").OneOf("agent", "action", "approval", "code", "condition", "data_table", "workspace_files")
		if s.name = w.StepName(s.id); w.byID[s.id] != nil {
			n.Get("id").Fail("two steps have the id %.60q", s.id)
		} else if s.name != s.id {
			n.Get("id").Note("the step %q is named %q here", s.id, s.name)
		}
		for _, label := range []string{"name", "description", "position"} {
			n.Get(label).Omit("a step is known by its id, and has no label or place in an editor")
		}
		w.byID[s.id], steps = s, append(steps, s)
	}
	w.place(steps)
	return steps
}

func (w *workflow) step(s *step) (steps []native.JSON) {
	defer w.sight.Add(s.id)
	config := s.Get("config")
	switch s.kind {
	case "condition":
		return w.condition(s)
	case "agent":
		steps = append(steps, native.Step(s.name, "agent", w.agent(config)))
	case "action":
		steps = append(steps, w.Call(s.name, s.Need("action"), w.read.Value(config), false))
	case "approval":
		steps = append(steps, native.Step(s.name, "approval", w.approval(config)))
	case "code":
		steps = append(steps, native.Step(s.name, "script", w.code(config)))
	case "data_table":
		steps = append(steps, native.Step(s.name, "tool", w.table(config)))
	case "workspace_files":
		steps = append(steps, native.Step(s.name, "tool", w.files(config)))
	}
	return steps
}

func (w *workflow) resolve(at *source.Node, path []string, _ bool) (native.Expr, bool) {
	switch {
	case path[0] == "input":
		return native.Input.At(path[1:]...), true
	case w.variables[path[0]] != "":
		return native.Ref("inputs").At(w.variables[path[0]]).At(path[1:]...), true
	case path[0] != "steps":
		return native.Null, false
	case len(path) == 1:
		return native.Steps, true
	}
	s := w.byID[path[1]]
	switch {
	case s == nil:
		at.FailUnknown("no step has the id", path[1], maps.Keys(w.byID))
		return native.Null, true
	case !w.sight.Has(s.id):
		at.Fail("the step %.60q cannot have run by then", s.id)
	case s.kind == "condition":
		at.Fail("the result of the condition %.60q has no equivalent; put the step in one of its branches", s.id)
	}
	return native.Steps.At(s.name).At(path[2:]...), true
}

func unknown(at *source.Node, reference string) {
	if strings.ContainsAny(reference, ".[") {
		at.Fail("{{%.60s}} has no equivalent: a reference starts with input or steps", reference)
	} else {
		at.Note("{{%.60s}} refers to nothing, and stays as text", reference)
	}
}

func (w *workflow) trigger(n *source.Node) native.JSON {
	kind := n.Get("type").OneOf("api", "manual", "webhook", "schedule")
	if n.Get("config").Exists() {
		n = n.Get("config")
	}
	switch kind {
	case "webhook":
		for _, key := range []string{"event", "events", "eventType", "eventFilter", "filter"} {
			n.Get(key).Refuse("where a delivery names its event depends on the sender; remove this, and write triggers.webhook.filter in the flow")
		}
		n.Note("deliveries must be signed; set triggers.webhook.signature if not as a standard webhook")
		w.Need("connection webhook, with a signingSecret")
		return native.Object("webhook", native.Object("connection", "webhook"))
	case "schedule":
		schedule := native.Object("cron", n.Need("cron", "schedule").Text(), "timeZone", n.Get("timezone", "timeZone").Text())
		return native.Object("schedules", []native.JSON{schedule})
	default:
		n.Get("idempotencyKey").Omit("the caller gives this as the request's requestId")
		return ""
	}
}

var (
	referenceInCode = regexp.MustCompile(`\{\{\s*(input|steps)\b`)
	stepInCode      = regexp.MustCompile(`\bsteps\s*(?:\??\.([\pL\pN_$]+)|\[\s*["']?([^"'\]]+))`)
)

func (w *workflow) code(config *source.Node) native.JSON {
	code := config.Need("code")
	if referenceInCode.MatchString(code.Text()) {
		code.Fail("code is not a template here, since data would become code; read input.x or steps.x directly")
	}
	for _, match := range stepInCode.FindAllStringSubmatch(code.Text(), -1) {
		if s := w.byID[match[1]+match[2]]; s != nil && s.name != s.id {
			code.Fail("it reads the step %q, which cannot have that name here; give the step an id of letters, digits, _ and -", s.id)
		}
	}
	language := config.Get("language").OneOf("javascript", "python")
	if language == "" {
		language = "javascript"
	}
	return native.Object("language", language, "code", code.Text(), "timeoutMs", config.Get("timeoutMs").Int(1, 60_000, 0))
}
