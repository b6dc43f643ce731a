// Package catalog checks tools and connections together, and calls a tool on an account.
// A Catalog's settings never change, so a call sees one consistent version.
package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/filestore"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
	"github.com/agentstep/agentstep/services/tools/internal/mcpcall"
)

// Shared is what every version of the catalog uses.
type Shared struct {
	// Caller goes wherever the operator says. Guarded is for any other address.
	Caller, Guarded *httpcall.Caller
	Files           *filestore.Store
	BuiltIn         map[string]action.Tool
	// Command may be nil.
	Command func(connection string) (mcpcall.Command, error)

	// Retiring counts the connections that are being closed.
	Retiring *sync.WaitGroup
}

// Close waits for retired connections to end, and closes idle ones.
func (s *Shared) Close() {
	s.Retiring.Wait()
	s.Caller.Close()
	s.Guarded.Close()
}

// Catalog is all of one tenant's tools and connections.
type Catalog struct {
	// Public is the catalog without credentials.
	Public *toolsv1.Catalog

	shared      *Shared
	tools       map[string]*tool
	connections map[string]*connection
	defaults    map[string]string // connection by service
}

// New returns the catalog, or its problems. It shares with an earlier one, which may be nil,
// the connections that have not changed.
func New(shared *Shared, tools map[string]*toolsv1.Tool, connections map[string]*toolsv1.Connection, earlier *Catalog) (*Catalog, error) {
	c := &Catalog{
		Public: &toolsv1.Catalog{Tools: map[string]*toolsv1.Tool{}, Connections: map[string]*toolsv1.ConnectionSummary{}},
		shared: shared, tools: map[string]*tool{}, connections: map[string]*connection{}, defaults: map[string]string{},
	}
	for name, builtIn := range shared.BuiltIn {
		c.tools[name] = ready(builtIn)
	}
	var problems problem.List
	for _, name := range slices.Sorted(maps.Keys(connections)) {
		settings, at := connections[name], problem.Path("connections").Key(name)
		if earlier != nil && earlier.connections[name] != nil && proto.Equal(earlier.connections[name].settings, settings) {
			c.connections[name] = earlier.connections[name]
		} else {
			var found problem.List
			c.connections[name], found = newConnection(shared, name, settings)
			problems.AddAll(at, found)
		}
		if c.Public.Connections[name] = c.connections[name].summary; settings.GetDefault() {
			if other, taken := c.defaults[settings.GetService()]; taken {
				problems.Add(at.Key("default"), "%q is already the default for the service %q", other, settings.GetService())
			}
			c.defaults[settings.GetService()] = name
		}
		if c.connections[name].vectors != nil {
			maps.Copy(c.tools, vectorTools)
		} else if settings.GetService() == toolname.Notify {
			maps.Copy(c.tools, notifyTools)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		at := problem.Path("tools").Key(name)
		if _, builtIn := shared.BuiltIn[name]; builtIn || vectorTools[name] != nil || notifyTools[name] != nil || name == toolname.Embed {
			problems.Add(at, "a built-in tool has this name; only a flow's own tool can replace one")
		}
		var found problem.List
		c.tools[name], found = newHTTPTool(shared.Caller, name, tools[name])
		problems.AddAll(at, found)
	}
	for name, t := range c.tools {
		c.Public.Tools[name] = t.settings
	}
	delete(c.Public.Tools, toolname.Callback)
	return c, problems.Err()
}

// Inspect checks what is slow to check, or may change without an edit, of the connections that
// are new since an earlier catalog. It returns Public, with the tools' names that this shows.
func (c *Catalog) Inspect(earlier *Catalog) (*toolsv1.Catalog, error) {
	var problems problem.List
	public := &toolsv1.Catalog{Tools: c.Public.GetTools(), Connections: maps.Clone(c.Public.GetConnections())}
	for _, name := range slices.Sorted(maps.Keys(c.connections)) {
		if earlier.connections[name] != c.connections[name] {
			var found problem.List
			public.Connections[name], found = c.connections[name].inspect()
			problems.AddAll(problem.Path("connections").Key(name), found)
		}
	}
	return public, problems.Err()
}

// Retire ends the sessions that the next catalog, which may be nil, does not share.
func (c *Catalog) Retire(next *Catalog) {
	for name, old := range c.connections {
		if next == nil || next.connections[name] != old {
			c.shared.Retiring.Go(old.close)
		}
	}
}

// Connection returns the named connection of a service, or the default if none is named.
// A name that is wrong is an error, never the default.
func (c *Catalog) Connection(service, name string) (string, error) {
	if name == "" && c.defaults[service] != "" {
		return c.defaults[service], nil
	}
	connection, exists := c.Public.GetConnections()[name]
	if exists && connection.GetService() == service {
		return name, nil
	}
	var choices []string
	for other, summary := range c.Public.GetConnections() {
		if summary.GetService() == service {
			choices = append(choices, other)
		}
	}
	slices.Sort(choices)
	switch {
	case exists:
		return "", fmt.Errorf("the connection %q is for the service %q, not %q", name, connection.GetService(), service)
	case name != "":
		return "", fmt.Errorf("the service %q has no connection %q%s", service, name, problem.Hint(name, choices))
	case len(choices) == 0:
		return "", fmt.Errorf("the service %q has no connection", service)
	default:
		return "", fmt.Errorf("the service %q has no default connection; name one of %s under connections, or give one default: true", service, strings.Join(choices, ", "))
	}
}
