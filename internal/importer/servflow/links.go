package servflow

import (
	"maps"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/source"
)

// The kinds of node.
const (
	action      = "action"
	conditional = "conditional"
	response    = "response"
	// result is what an MCP tool gives where its links end.
	result = "result"
)

const (
	// deepest is how far steps nest before the rest moves to the top.
	deepest = 5
	// shortResponse is the size up to which a response is written wherever a link leads to it.
	shortResponse = 500
)

type node struct {
	*source.Node
	kind, name string
	// exits are next and perhaps fail, or onTrue and onFalse.
	exits []exit
	// linked says that a link or a tool names it.
	linked bool
	// delegate is its name among the flow's agents, once a tool has needed it.
	delegate   string
	delegating bool

	reached, onPath bool
	entrances       int
	// atTop says that it is written after all that leads to it, and not inside that.
	atTop bool
	// guarded says that some runs pass it by.
	guarded bool
	shape
	// failures are those of the ways that have led to it.
	failures []failure
}

type exit struct {
	link *source.Node
	to   *node // nil where the run ends
}

// shape describes the steps of a node and of all that is written inside or after it.
type shape struct {
	// open says that a run may go on after them, at a node at the top.
	open  bool
	depth int
}

func (e exit) shape() shape {
	switch {
	case e.to == nil:
		return shape{}
	case e.to.atTop:
		return shape{open: true}
	default:
		return e.to.shape
	}
}

func (c *config) add(kind string, at *source.Node) {
	n := &node{Node: at, kind: kind}
	if kind != response {
		n.name = c.StepName(at.Key)
	}
	at.Get("name").Omit("a step is known by its key, and has no label")
	c.byLink[kind+"."+at.Key], c.nodes = n, append(c.nodes, n)
}

func (c *config) link(n *node) {
	keys := map[string][]string{action: {"next", "fail"}, conditional: {"onTrue", "onFalse"}}[n.kind]
	for _, key := range keys {
		if link := n.Get(key); key != "fail" || !link.IsEmpty() {
			n.exits = append(n.exits, exit{link, c.follow(link)})
		}
	}
	if n.isAgent() {
		for _, tool := range n.Get("config").Get("toolConfigs").Items() {
			if target := c.byLink["action."+strings.TrimPrefix(tool.Get("agentConfig").Get("id").Text(), "action.")]; target != nil {
				target.linked = true
			}
		}
	}
}

func (n *node) isAgent() bool { return n.kind == action && n.Get("type").Text() == "agent" }

// follow returns the node that a link names, or nil.
func (c *config) follow(link *source.Node) *node {
	target := c.byLink[strings.TrimPrefix(link.Text(), "$")]
	if target != nil {
		target.linked = true
	} else if !link.IsEmpty() {
		link.FailUnknown("this link leads nowhere: there is no", link.Text(), maps.Keys(c.byLink))
	}
	return target
}

// arrange decides where each node is written, so that none but a short response is written twice.
// It returns those at the top, each after all that lead to it.
func (c *config) arrange(start *node) (top []*node) {
	var lastFirst []*node
	var visit func(*node)
	visit = func(n *node) {
		n.reached, n.onPath = true, true
		for i, e := range slices.Backward(n.exits) {
			switch {
			case e.to == nil:
				continue
			case e.to.onPath:
				e.link.Fail("this link leads back to %.60s, and a flow has no loop but for, over a list", e.to.Key)
				n.exits[i].to = nil
			case !e.to.reached:
				visit(e.to)
			}
			e.to.entrances++
		}
		n.onPath, lastFirst = false, append(lastFirst, n)
	}
	visit(start)
	for _, n := range lastFirst {
		if n.isAgent() {
			c.agents++
		}
		n.shape = n.measure()
		if n.atTop = n == start || n.depth >= deepest || n.entrances > 1 && !n.isCopied(); n.atTop {
			top = append(top, n)
		}
	}
	slices.Reverse(top)
	markGuarded(top)
	return top
}

func (n *node) isCopied() bool {
	return n.kind == response && n.entrances > 1 && len(n.JSON()) <= shortResponse
}

// aside returns the exit whose steps end the run, and so can stand to one side of the other's, or -1.
func (n *node) aside() int {
	first, second := n.exits[0].shape(), n.exits[1].shape()
	switch {
	case !second.open && (first.open || n.kind == action || second.depth <= first.depth):
		return 1
	case !first.open:
		return 0
	default:
		return -1
	}
}

func (n *node) measure() (whole shape) {
	for i, e := range n.exits {
		inner := e.shape()
		if len(n.exits) == 2 && n.aside() != 1-i {
			inner.depth++
		}
		whole = shape{whole.open || inner.open, max(whole.depth, inner.depth)}
	}
	return whole
}

// markGuarded finds the nodes at the top that a run may pass on its way to a later one.
func markGuarded(top []*node) {
	awaited := map[*node]bool{}
	var visit func(*node)
	visit = func(n *node) {
		for _, e := range n.exits {
			if e.to != nil && e.to.atTop {
				awaited[e.to] = true
			} else if e.to != nil {
				visit(e.to)
			}
		}
	}
	for _, n := range top {
		delete(awaited, n)
		n.guarded = len(awaited) > 0
		visit(n)
	}
}
