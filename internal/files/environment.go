package files

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/problem"
)

var variable = regexp.MustCompile(`\$\$\{|\$\{(\w+)(:-[^}]*)?\}|\$\{`)

// expander fills in ${NAME} in the fields that may hold a credential or an address.
type expander struct {
	getenv   func(string) string
	offline  bool
	problems problem.List
}

func (e *expander) text(at problem.Path, field *string) {
	*field = variable.ReplaceAllStringFunc(*field, func(match string) string {
		parts := variable.FindStringSubmatch(match)
		// A secret that was read from a file often ends in a line break.
		switch value := strings.TrimSpace(e.getenv(parts[1])); {
		case match == "$${":
			return "${"
		case parts[1] == "":
			e.problems.Add(at, "write a variable as ${NAME} or ${NAME:-default}, and ${ itself as $${")
		case value != "":
			return value
		case parts[2] == "" && e.offline && standIn(at, *field, match) != "":
			return standIn(at, *field, match)
		case parts[2] == "":
			e.problems.Add(at, "the environment variable %s is not set", parts[1])
		}
		return strings.TrimPrefix(parts[2], ":-")
	})
}

func (e *expander) values(at problem.Path, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		value := values[key]
		e.text(at.Key(key), &value)
		values[key] = value
	}
}

func (e *expander) config(config *agentv1.ConfigFile, dir string) {
	e.values("models", config.GetModels())
	for _, name := range slices.Sorted(maps.Keys(config.GetProviders())) {
		p, at := config.GetProviders()[name], problem.Path("providers").Key(name)
		e.text(at.Key("model"), &p.Model)
		e.text(at.Key("apiKey"), &p.ApiKey)
		e.text(at.Key("baseUrl"), &p.BaseUrl)
		e.values(at.Key("headers"), p.GetHeaders())
	}
	for _, name := range slices.Sorted(maps.Keys(config.GetConnections())) {
		c := config.GetConnections()[name]
		e.connection(problem.Path("connections").Key(name), c, dir)
		// The tools service reads these from its own copy of the file.
		if server := c.GetMcp(); len(server.GetCommand()) > 0 {
			server.Command, server.Env, server.Local = nil, nil, true
		}
	}
}

// connection also reads an OpenAPI document that is named by its path.
func (e *expander) connection(at problem.Path, c *toolsv1.Connection, dir string) {
	e.text(at.Key("baseUrl"), &c.BaseUrl)
	e.values(at.Key("headers"), c.GetHeaders())
	e.values(at.Key("query"), c.GetQuery())
	e.text(at.Key("signingSecret"), &c.SigningSecret)
	if basic := c.GetBasicAuth(); basic != nil {
		e.text(at.Join("basicAuth.username"), &basic.Username)
		e.text(at.Join("basicAuth.password"), &basic.Password)
	}
	if grant := c.GetOauth2(); grant != nil {
		e.text(at.Join("oauth2.tokenUrl"), &grant.TokenUrl)
		e.text(at.Join("oauth2.clientId"), &grant.ClientId)
		e.text(at.Join("oauth2.clientSecret"), &grant.ClientSecret)
		e.values(at.Join("oauth2.params"), grant.GetParams())
	}
	switch kind := c.GetKind().(type) {
	case *toolsv1.Connection_Mcp:
		e.text(at.Join("mcp.endpoint"), &kind.Mcp.Endpoint)
		e.values(at.Join("mcp.headers"), kind.Mcp.GetHeaders())
		e.command(at.Key("mcp"), kind.Mcp)
	case *toolsv1.Connection_Qdrant:
		e.text(at.Key("qdrant"), &kind.Qdrant)
	case *toolsv1.Connection_Pgvector:
		e.text(at.Key("pgvector"), &kind.Pgvector)
	case *toolsv1.Connection_Openapi:
		if strings.Contains(kind.Openapi, "\n") || strings.HasPrefix(kind.Openapi, "{") {
			return
		}
		if e.text(at.Key("openapi"), &kind.Openapi); fileref.IsURL(kind.Openapi) {
			return
		}
		document, err := Read(relativeTo(dir, kind.Openapi), YAML)
		if err != nil {
			e.problems.Add(at.Key("openapi"), "%v", err)
			return
		}
		kind.Openapi = document.JSON
	}
}

func (e *expander) command(at problem.Path, server *toolsv1.Mcp) {
	for i := range server.GetCommand() {
		e.text(at.Key("command").Index(i), &server.Command[i])
	}
	e.values(at.Key("env"), server.GetEnv())
}

func relativeTo(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Commands reads a config file now, and returns what finds a connection's stdio MCP server in it.
func Commands(path string, getenv func(string) string) func(connection string) (*toolsv1.Mcp, error) {
	config, document, err := readConfig(path)
	return func(connection string) (*toolsv1.Mcp, error) {
		if err != nil {
			return nil, err
		}
		server, e := proto.CloneOf(config.GetConnections()[connection].GetMcp()), expander{getenv: getenv}
		if len(server.GetCommand()) == 0 {
			return nil, fmt.Errorf("%s has no command for the connection %q", document.Name, connection)
		}
		e.command("mcp", server)
		return server, e.problems.Err()
	}
}

// DecodeConnection reads one connection, as it would stand in a config file.
func (d *Document) DecodeConnection(getenv func(string) string) (*toolsv1.Connection, error) {
	connection, e := &toolsv1.Connection{}, expander{getenv: getenv}
	if err := d.Decode(connection); err != nil {
		return nil, err
	}
	e.connection("", connection, filepath.Dir(d.Name))
	return connection, Places{{Document: d}}.Explain(e.problems.Err())
}
