// Package catalog checks tools and connections together and makes them ready to call.
// A Catalog never changes, so a call sees one consistent version.
package catalog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// Catalog is all of one tenant's tools and connections.
type Catalog struct {
	// Public is the catalog without credentials.
	Public *toolsv1.Catalog

	tools    map[string]*tool
	accounts map[string]*httpcall.Account
	defaults map[string]string // connection by service
}

// New returns the catalog, or its problems.
func New(tools map[string]*toolsv1.Tool, connections map[string]*toolsv1.Connection) (*Catalog, error) {
	c := &Catalog{
		Public:   &toolsv1.Catalog{Tools: map[string]*toolsv1.Tool{}, Connections: map[string]*toolsv1.ConnectionSummary{}},
		tools:    map[string]*tool{},
		accounts: map[string]*httpcall.Account{},
		defaults: map[string]string{},
	}
	var problems problem.List
	for _, name := range slices.Sorted(maps.Keys(connections)) {
		connection, at := connections[name], problem.Path("connections").Key(name)
		account, found := httpcall.NewAccount(connection)
		problems.AddAll(at, found)
		c.accounts[name] = account
		c.Public.Connections[name] = &toolsv1.ConnectionSummary{Service: connection.GetService(), Default: connection.GetDefault()}
		if connection.GetDefault() {
			if other, taken := c.defaults[connection.GetService()]; taken {
				problems.Add(at.Key("default"), "%q is already the default for the service %q", other, connection.GetService())
			}
			c.defaults[connection.GetService()] = name
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tools)) {
		t, found := newTool(name, tools[name])
		problems.AddAll(problem.Path("tools").Key(name), found)
		c.tools[name], c.Public.Tools[name] = t, t.settings
	}
	return c, problems.Err()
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
