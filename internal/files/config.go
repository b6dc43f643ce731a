package files

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// ConfigSource is the source that a config file applies its definitions under.
const ConfigSource = "config-file"

// Bundle is a config and flows, as one request.
type Bundle struct {
	Request *agentv1.ApplyRequest
	Places  Places
	flows   []os.FileInfo
}

// NewBundle returns an empty bundle.
func NewBundle() *Bundle { return &Bundle{Request: &agentv1.ApplyRequest{}} }

// LoadConfig reads a config file and the flows that it lists, filling in ${NAME} by getenv.
func LoadConfig(path string, getenv func(string) string) (*Bundle, error) {
	return loadConfig(path, expander{getenv: getenv})
}

func loadConfig(path string, e expander) (*Bundle, error) {
	config, document, err := readConfig(path)
	if err != nil {
		return nil, err
	}
	b := &Bundle{
		Places: Places{{Document: document}},
		Request: &agentv1.ApplyRequest{
			Providers: config.GetProviders(), Models: config.GetModels(), Connections: config.GetConnections(), Tools: config.GetTools(),
			Roles: config.GetRoles(), Source: ConfigSource,
		},
	}
	e.config(config, filepath.Dir(path))
	problems := e.problems
	var flows []string
	for i, pattern := range config.GetFlows() {
		matches, err := glob(filepath.Dir(path), pattern)
		if err != nil {
			problems.Add(problem.Path("flows").Index(i), "%v", err)
		}
		flows = append(flows, matches...)
	}
	errs := []error{b.Places.Explain(problems.Err())}
	// A pattern such as *.yaml may match the config itself.
	if self, err := os.Stat(path); err == nil {
		b.flows = append(b.flows, self)
	}
	for _, flow := range flows {
		errs = append(errs, b.AddFlow(flow))
	}
	b.flows = b.flows[min(1, len(b.flows)):]
	return b, errors.Join(errs...)
}

func readConfig(path string) (*agentv1.ConfigFile, *Document, error) {
	document, err := Read(path, YAML)
	if err != nil {
		return nil, nil, err
	}
	if exactjson.Member(document.JSON, "steps") != "" {
		return nil, nil, fmt.Errorf("%s is a flow, not a config", path)
	}
	config := &agentv1.ConfigFile{}
	return config, document, document.Decode(config)
}

var globSymbols = regexp.MustCompile(`[*?[]`)

func glob(dir, pattern string) ([]string, error) {
	full := pattern
	if !filepath.IsAbs(pattern) {
		full = filepath.Join(globSymbols.ReplaceAllString(dir, "[$0]"), pattern)
	}
	matches, err := filepath.Glob(full)
	// As in a shell, a wildcard skips hidden files, such as an editor's.
	matches = slices.DeleteFunc(matches, func(match string) bool {
		return strings.HasPrefix(filepath.Base(match), ".") && !strings.HasPrefix(filepath.Base(pattern), ".")
	})
	if err == nil && len(matches) == 0 {
		err = fmt.Errorf("no file matches %q", pattern)
	}
	return matches, err
}

// AddFlow adds a flow file, unless the bundle has it.
func (b *Bundle) AddFlow(path string) error {
	info, err := os.Stat(path)
	if err != nil || slices.ContainsFunc(b.flows, func(known os.FileInfo) bool { return os.SameFile(known, info) }) {
		return err
	}
	flow, document, err := LoadFlow(path)
	if err != nil {
		return err
	}
	b.Places = append(b.Places, Place{problem.Path("flows").Index(len(b.Request.GetFlows())), document})
	b.Request.Flows, b.flows = append(b.Request.Flows, flow), append(b.flows, info)
	return nil
}

// LoadFlow reads a flow file. The files that it names by path are for Places.StoreAttached to store.
func LoadFlow(path string) (*agentv1.Flow, *Document, error) {
	document, err := Read(path, YAML)
	if err != nil {
		return nil, nil, err
	}
	if exactjson.Member(document.JSON, "providers") != "" {
		return nil, nil, fmt.Errorf("%s is a config, not a flow; give it with --config", path)
	}
	flow := &agentv1.Flow{}
	if err := document.Decode(flow); err != nil {
		return nil, nil, err
	}
	return flow, document, document.attach(flow)
}

// HasConnection reports whether a config file, if there is one, defines a connection.
func HasConnection(path, name string) bool {
	config, _, _ := readConfig(path)
	return config.GetConnections()[name] != nil
}
