// Package servflow translates ServFlow configs, whose steps are a graph of links.
package servflow

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/limits"
)

type config struct {
	*native.Flow
	// byLink has the nodes by how a link spells them, and nodes has them in the file's order.
	byLink map[string]*node
	nodes  []*node
	sight  native.Sight
	marks  native.Marks
	// failure is the latest failure on the way to the node being written.
	failure failure
	// readsFailure says that some template may read that.
	readsFailure bool
	failures     int
	// anywhere says that the node being written can stand at several places.
	anywhere bool
	// delegated says that it is an agent that tools call.
	delegated bool
	// agents counts those in the graph.
	agents  int
	servers map[string]string // services, by endpoint and headers
}

// Translate fills a flow in from a config.
func Translate(root *source.Node, flow *native.Flow) {
	c := &config{Flow: flow, byLink: map[string]*node{}, marks: native.Marks{}, servers: map[string]string{}}
	c.readsFailure = strings.Contains(root.JSON(), ".error") || strings.Contains(root.JSON(), `\"error\"`)
	c.Variable("error")
	id, title := root.Get("id").Text(), root.Get("name").Text()
	if flow.Name = cmp.Or(id, title); id != "" {
		flow.Description = title
	}
	root.Get("integrations").Omit("credentials belong in the config's connections")
	for _, kind := range []string{action, conditional, response} {
		for _, n := range root.Get(kind + "s").Members() {
			c.add(kind, n)
		}
	}
	if len(c.nodes) > limits.Steps {
		root.Fail("there are more than the limit of %d steps", limits.Steps)
		return
	}
	for _, n := range c.nodes {
		c.link(n)
	}
	if start := c.start(root); start != nil {
		flow.Steps = c.writeAll(c.arrange(start))
	}
	for _, n := range c.nodes {
		if !n.reached && n.delegate == "" {
			n.Members()
			n.Note("left out: no link leads here")
		}
	}
}

// start returns the first node, or nil.
func (c *config) start(root *source.Node) *node {
	http, tool := root.Get("http"), root.Get("mcpTool")
	for _, key := range []string{"listenPath", "method", "corsAllowedOrigins"} {
		http.Get(key).Omit("a flow is run with POST /v1/flows/NAME:run, and the request's parameters are its input")
	}
	if first := tool.Get("start"); !first.IsEmpty() {
		if other := http.Get("next").Text(); other != "" && other != first.Text() {
			first.Fail("a flow has one start, and http.next names another; import the two apart")
		}
		c.publish(tool)
		return c.follow(first)
	}
	if first := http.Get("next"); !first.IsEmpty() {
		return c.follow(first)
	}
	var starts []string
	for _, n := range c.nodes {
		if !n.linked && n.kind != response {
			starts = append(starts, n.kind+"."+n.Key)
		}
	}
	if len(starts) != 1 {
		root.Fail("expected one action that no other leads to, found %d %v; name the first under http.next", len(starts), starts)
		return nil
	}
	return c.byLink[starts[0]]
}

// publish takes over what an MCP client sees, since every stored flow is an MCP tool.
func (c *config) publish(tool *source.Node) {
	if enabled := tool.Get("enabled"); enabled.Exists() && !enabled.Bool() {
		enabled.Omit("every stored flow is an MCP tool, so storing this one offers it to MCP clients")
	}
	c.Name, c.Description = cmp.Or(tool.Get("name").Text(), c.Name), cmp.Or(tool.Get("description").Text(), c.Description)
	var properties []any
	for _, arg := range tool.Get("args").Members() {
		kind := arg.Get("type").OneOf("string", "number", "integer", "boolean", "object", "array")
		properties = append(properties, cmp.Or(arg.Get("name").Text(), arg.Key), native.Object("type", kind))
	}
	c.InputSchema = native.Object("type", "object", "properties", native.Optional(properties...))
	if tool.Get("result").IsEmpty() {
		return
	}
	end := &node{Node: tool.Get("result"), kind: result}
	for _, n := range c.nodes {
		for i, e := range n.exits {
			if e.to == nil {
				n.exits[i].to = end
			}
		}
	}
}

// respond returns the step that ends the run with a response. One with a code of 400 or more fails it.
func (c *config) respond(n *node) native.JSON {
	n.Get("type").OneOf("json_object", "template")
	code, name := n.Get("code").Int(100, 599, 200), c.StepName("respond_"+n.Key)
	text, object := n.Get("template"), n.Get("responseObject")
	if !text.IsEmpty() && !object.IsEmpty() {
		n.Fail("give template or responseObject, not both")
	}
	if code >= 400 {
		message := native.Quote(cmp.Or(c.asJSONText().Text(text), "status "+strconv.Itoa(code)))
		if !object.IsEmpty() {
			message = c.bodyAsExpr(object).Value()
		}
		return native.Step(name, "raise", native.Object("message", message, "code", strconv.Itoa(code)))
	}
	if code != 200 {
		n.Get("code").Omit("a run that succeeds has no status code")
	}
	if object.IsEmpty() {
		return native.Step(name, "return", native.Quote(c.asJSONText().Text(text)))
	}
	return native.Step(name, "return", c.body(object))
}

func (c *config) body(object *source.Node) native.JSON {
	value, fields := object.Get("value"), object.Get("fields").Members()
	if len(fields) == 0 {
		return cmp.Or(c.asValue().Value(value), "null")
	}
	value.Refuse("give value or fields, not both")
	var pairs []any
	for _, field := range fields {
		pairs = append(pairs, field.Key, c.body(field))
	}
	return native.Object(pairs...)
}

func (c *config) bodyAsExpr(object *source.Node) native.Expr {
	var fields []native.Expr
	for _, field := range object.Get("fields").Members() {
		fields = append(fields, native.Field(field.Key, c.bodyAsExpr(field)))
	}
	if fields == nil {
		return c.asValue().Expr(object.Get("value"))
	}
	return native.Record(fields...)
}
