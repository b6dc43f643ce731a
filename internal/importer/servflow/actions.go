package servflow

import (
	"cmp"
	"slices"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

const vectorService = "vectors"

func (c *config) action(n *node) []native.JSON {
	if n.Get("useReplica").Bool() {
		n.Get("useReplica").Omit("any agent process may run a step")
	}
	n.Get("dispatch").Refuse("steps in the background have no equivalent; link them with next")
	kind, settings := n.Need("type"), n.Get("config")
	switch kind.Text() {
	case "agent":
		return []native.JSON{native.Step(n.name, "agent", c.agent(settings, c.agents > 1))}
	case "static":
		value, read := settings.Need("return"), c.asJSONText()
		if !value.IsText() { // an object's members are escaped when it is written out
			read = c.asValue()
		}
		return []native.JSON{native.Transform(n.name, read.Expr(value).Mapper())}
	}
	fields, pick := settings.Members(), settings.Get("responsePath")
	if kind.Text() != "http" || pick.IsEmpty() {
		return []native.JSON{c.call(kind, fields).step(n.name)}
	}
	whole := c.StepName(n.name + "_response")
	fields = slices.DeleteFunc(slices.Clone(fields), func(field *source.Node) bool { return field == pick })
	return []native.JSON{c.call(kind, fields).step(whole), native.Transform(n.name, native.Ref(whole).At(dottedPath(pick, pick.Text())...).Mapper())}
}

// call is an action as one of our tools.
type call struct {
	tool string
	args []any
	// vectorStore names the connection, for a tool that needs one of that service.
	vectorStore string
}

func (call call) step(name string) native.JSON {
	return native.Step(name, "tool", native.Object("name", call.tool, "args", native.Optional(call.args...), "connections", native.Optional(vectorService, call.vectorStore)))
}

// call translates an action of a kind, with the fields that its author has set.
func (c *config) call(kind *source.Node, fields []*source.Node) call {
	return c.callWith(kind, fields, func(field *source.Node) *source.Node { return field })
}

func (c *config) callWith(kind *source.Node, fields []*source.Node, valueOf func(*source.Node) *source.Node) call {
	made, integration := call{tool: kind.Text()}, ""
	isVectors, isHTTP := made.tool == "fetchvectors" || made.tool == "storevector", made.tool == "http"
	for _, field := range fields {
		switch key, value := field.Key, valueOf(field); {
		case key == "integration" || key == "integrationID":
			if integration = value.Text(); !c.asValue()(value).IsText() {
				value.Fail("the integration decides which tool is called, so it cannot be a template")
			}
		case isVectors && key == "options":
			for _, option := range value.Members() {
				made.args = append(made.args, option.Key, c.asValue().Value(option))
			}
		case isHTTP && key == "expectedResponseCode":
			if value.Int(0, 299, 0) != 0 {
				value.Omit("any 2xx status is a success, and any other a failure")
			}
		case isHTTP && key == "failIfResponseEmpty":
			if value.Bool() {
				value.Fail("this has no equivalent; test the result in a conditional")
			}
		case isHTTP && !slices.Contains([]string{"url", "method", "headers", "body"}, key):
			value.Refuse("this key is unknown here, or has no equivalent")
		case isHTTP && key == "body" && value.IsText():
			made.args = append(made.args, key, c.asJSONText().Value(value))
		default:
			made.args = append(made.args, key, c.asValue().Value(value))
		}
	}
	switch {
	case isVectors:
		made.vectorStore = integration
		c.Need("connection %s for the service vectors", cmp.Or(integration, "that is the default"))
	case isHTTP:
		made.tool = "http.request"
	case slices.Contains([]string{"agent", "static", "parallel"}, made.tool):
		kind.Fail("an action of the type %s has no equivalent here", made.tool)
	default:
		if integration != "" {
			made.tool = serviceName(integration) + "." + made.tool
		}
		c.NeedTool(made.tool)
	}
	return made
}
