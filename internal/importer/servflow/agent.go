package servflow

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/toolname"
)

// agent translates an agent's config. Those of one run share a thread.
func (c *config) agent(settings *source.Node, thread bool) native.JSON {
	provider := settings.Need("providerID").Int(1, math.MaxInt32, 0)
	c.Need("provider with the id %d", provider)
	settings.Get("name").Omit("a step is known by its key, and has no label")
	systemPrompt, prompt := c.asValue().Text(settings.Get("systemPrompt")), c.asValue().Text(settings.Get("userPrompt"))
	if systemPrompt+prompt == "" {
		settings.Need("userPrompt")
	}
	var box toolbox
	for _, tool := range settings.Get("toolConfigs").Items() {
		c.tool(tool, &box)
	}
	inputs, documents := c.upload(settings.Get("fileUpload"))
	return native.Object("provider", provider, "systemPrompt", systemPrompt, "prompt", prompt, "inputs", inputs, "documents", documents,
		"tools", box.names, "accessMemory", settings.Get("accessMemory").Bool(), "connections", native.Optional(vectorService, box.vectorStore), "thread", thread)
}

func (c *config) upload(n *source.Node) (inputs, documents []native.JSON) {
	if n.IsEmpty() {
		return nil, nil
	}
	var file native.Expr
	switch identifier := n.Need("identifier"); n.Need("type").OneOf("request", "action", "storage") {
	case "request":
		file = native.Input.At(identifier.Text())
	case "action":
		from := c.byLink["action."+strings.TrimPrefix(identifier.Text(), "action.")]
		if from == nil || !c.delegated && !c.sight.Has(from.Key) {
			identifier.Fail("no earlier action has the key %.60q", identifier.Text())
			return nil, nil
		}
		identifier.Note("the action must give a stored file's id, or an object with id, url or content")
		file = native.Ref(from.name)
	case "storage":
		name := c.Variable("upload")
		inputs = append(inputs, native.Object("name", name, "tool", native.Object("name", "getFile", "args", native.Object("path", native.Escape(identifier.Text())))))
		file = native.Ref(name).At("id")
	}
	return inputs, []native.JSON{native.Object("file", file.Value())}
}

// toolbox is what an agent's tools add to its step.
type toolbox struct {
	names       []string
	vectorStore string
}

// noParameters keeps a model from filling in what the tool's target would take.
const noParameters native.JSON = `{"type":"object","properties":{},"additionalProperties":false}`

func (c *config) tool(n *source.Node, box *toolbox) {
	kind := n.Need("type").OneOf("mcp", "workflow", "agent", "action")
	description, params := n.Get("description").Text(), n.Get("params").Texts()
	var target []any
	var calls string
	switch kind {
	case "mcp":
		n.Get("name") // ServFlow does not use it either
		box.names = append(box.names, c.serverTools(n.Need("mcpConfig"))...)
		return
	case "workflow":
		settings := n.Need("workflowConfig")
		flow := native.FlowName(settings.Need("id").Text())
		c.Need("flow %s", flow)
		settings.Get("values").Members()
		target = []any{"flow", flow, "args", c.asValue().Value(settings.Get("values"))}
	case "agent":
		target = []any{"agent", c.delegate(n.Need("agentConfig").Need("id"))}
	case "action":
		made, passAs, used := c.embedded(n.Need("actionConfig"), params)
		if box.vectorStore != "" && made.vectorStore != "" && box.vectorStore != made.vectorStore {
			n.Fail("one agent step cannot use two vector stores")
		}
		box.vectorStore, calls, params = cmp.Or(box.vectorStore, made.vectorStore), made.tool, used
		target = []any{"action", made.tool, "args", native.Optional(made.args...), "passAs", native.Optional(passAs...)}
	}
	if target = append(target, "params", params); params == nil && kind != "agent" {
		target = append(target, "parameters", noParameters)
	}
	name := n.Need("name")
	if slices.Contains(toolname.Memory, name.Text()) {
		name.Note("this replaces the built-in %s for every agent of the flow", name.Text())
	}
	box.names = append(box.names, c.Tool(name, calls, native.Object(append([]any{"description", description}, target...)...)))
}

// embedded translates an action tool. It also returns which field each parameter fills, where
// their names differ, and the parameters that fill one.
func (c *config) embedded(settings *source.Node, params []string) (made call, passAs []any, used []string) {
	var pinned []*source.Node
	unused := map[string]bool{}
	for _, param := range params {
		unused[param] = true
	}
	for _, field := range settings.Get("config").Members() {
		if field.Need("type").OneOf("raw", "param") != "param" {
			pinned = append(pinned, field)
			continue
		}
		switch param := field.Need("value").Text(); {
		case !unused[param]:
			field.Fail("%.60q is not among the tool's params, or fills another field already", param)
		case slices.Contains([]string{"integration", "integrationID", "options"}, field.Key) || strings.Contains(field.Key, "."):
			field.Fail("a model cannot fill this field here; make it raw")
		case param != field.Key:
			passAs = append(passAs, param, field.Key)
			fallthrough
		default:
			unused[param] = false
		}
	}
	for _, param := range params {
		if unused[param] {
			settings.Note("left out: the parameter %q, which fills no field", param)
		} else {
			used = append(used, param)
		}
	}
	return c.callWith(settings.Need("type"), pinned, func(field *source.Node) *source.Node { return field.Get("value") }), passAs, used
}

// delegate returns the name, among the flow's agents, of the one that a tool names.
func (c *config) delegate(id *source.Node) string {
	n := c.byLink["action."+strings.TrimPrefix(id.Text(), "action.")]
	switch {
	case n == nil || !n.isAgent():
		id.Fail("no agent has the key %.60q", id.Text())
		return ""
	case n.delegating:
		id.Fail("the agent %.60q leads back to itself", n.Key)
	case n.delegate == "":
		if n.delegate = n.name; n.reached {
			n.delegate = c.StepName(n.Key + "_agent")
		} else if n.exits[0].to != nil && n.exits[0].to.kind != result || len(n.exits) > 1 {
			n.Note("an agent that is called as a tool gives its reply, and its links are not followed")
		}
		outer := c.delegated
		c.delegated, n.delegating = true, true
		agent := c.agent(n.Get("config"), false)
		c.delegated, n.delegating, c.Agents = outer, false, append(c.Agents, n.delegate, agent)
	}
	return n.delegate
}

var (
	notInServices = regexp.MustCompile(`[^A-Za-z0-9-]+`)
	secret        = regexp.MustCompile(`\{\{-?\s*secret\s+"[^"]*"\s*-?\}\}`)
)

func serviceName(text string) string { return notInServices.ReplaceAllString(text, "_") }

// serverTools returns an MCP server's tools. Its address and headers may hold credentials, so
// they are never printed.
func (c *config) serverTools(n *source.Node) (names []string) {
	endpoint, headers := n.Need("endpoint"), n.Get("headers")
	for _, setting := range append([]*source.Node{endpoint}, headers.Members()...) {
		if strings.Contains(secret.ReplaceAllString(setting.Text(), ""), "{{") {
			setting.Fail("a connection is the same for every run, so this cannot read the request")
		}
	}
	account := endpoint.JSON() + headers.JSON()
	if c.servers[account] == "" {
		service := "mcp"
		if address, err := url.Parse(endpoint.Text()); err == nil && address.Hostname() != "" {
			service = serviceName(address.Hostname())
		}
		if len(c.servers) > 0 {
			service = fmt.Sprint(service, "_", len(c.servers)+1)
		}
		c.servers[account] = service
		c.Need("connection for the service %s, with the endpoint and headers of %s under mcp", service, n.Path())
	}
	tools := n.Get("toolsList").Texts()
	if tools == nil {
		tools = []string{"*"}
	}
	for _, tool := range tools {
		names = append(names, c.servers[account]+"."+tool)
	}
	return names
}
