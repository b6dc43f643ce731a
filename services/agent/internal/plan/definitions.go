package plan

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/internal/toolname"
	"github.com/agentstep/agentstep/services/agent/internal/model"
)

// The kinds of definition, as they are stored.
const (
	FlowKind      = "flow"
	RoleKind      = "role"
	ProviderKind  = "provider"
	ModelRoleKind = "model-role"
	// CalibrationKind is named by the version of a step.
	CalibrationKind = "calibration"
)

// Definitions is everything that a flow can name.
type Definitions struct {
	Flows     map[string]*agentv1.Flow
	Roles     map[string][]*agentv1.Role   // every version, oldest first
	Providers map[string]*agentv1.Provider // as model.Describe returns them
	Models    map[string]string            // provider by model role
	Fits      map[string]*agentv1.Fit      // by the version of a step
	Catalog   *toolsv1.Catalog
	// AssumeVersions lets the latest version of a role stand in for one that is not here.
	AssumeVersions bool
	// FindFlow fetches an earlier version of a flow.
	FindFlow func(reference string) (*agentv1.Flow, error)
	// CheckScript asks the tools service.
	CheckScript func(*toolsv1.CheckScriptRequest) (*toolsv1.CheckScriptResponse, error)
}

// Decode reads stored definitions, oldest first.
func (r *Registry) Decode(ctx context.Context, stored []*runsv1.Definition, catalog *toolsv1.Catalog) (*Definitions, error) {
	lasting := tenant.With(context.Background(), tenant.Of(ctx)) // the definitions outlive this call
	findFlow := func(reference string) (*agentv1.Flow, error) { return r.findFlow(lasting, reference) }
	d := &Definitions{
		Flows: map[string]*agentv1.Flow{}, Roles: map[string][]*agentv1.Role{}, Providers: map[string]*agentv1.Provider{},
		Models: map[string]string{}, Fits: map[string]*agentv1.Fit{}, Catalog: catalog, FindFlow: findFlow, CheckScript: r.checkScript,
	}
	for _, definition := range stored {
		message, err := Open(definition)
		if err != nil {
			return nil, err
		}
		switch name := definition.GetName(); message := message.(type) {
		case *agentv1.Flow:
			d.Flows[name] = message
		case *agentv1.Role:
			d.Roles[name] = append(d.Roles[name], message)
		case *agentv1.Provider:
			d.Providers[name] = model.Describe(message)
		case *agentv1.Calibration:
			d.Fits[name] = message.GetFit()
		default:
			d.Models[name] = string(definition.GetBody())
		}
	}
	if d.Providers[d.Models[toolname.Embed]] != nil {
		d.Catalog = &toolsv1.Catalog{Tools: maps.Clone(catalog.GetTools()), Connections: catalog.GetConnections()}
		d.Catalog.Tools[toolname.Embed] = model.EmbedTool
	}
	return d, nil
}

// flow returns the flow that name or name@version stands for.
func (d *Definitions) flow(reference string) (*agentv1.Flow, error) {
	name, version, err := SplitVersion(reference)
	switch latest := d.Flows[name]; {
	case err != nil:
		return nil, err
	case latest == nil:
		return nil, fmt.Errorf("unknown flow %q%s; it must be stored, as those under flows in the config are", name, problem.Hint(name, slices.Collect(maps.Keys(d.Flows))))
	case version == 0 || version == latest.GetVersion() || d.AssumeVersions:
		return latest, nil
	}
	flow, err := d.FindFlow(reference)
	if err != nil {
		return nil, errors.New(status.Convert(err).Message())
	}
	return flow, nil
}

// Open returns a stored calibration, or a flow, role or provider with its name and version. A model role,
// whose body is only a provider's name, gives nil.
func Open(d *runsv1.Definition) (message proto.Message, err error) {
	switch d.GetKind() {
	case FlowKind:
		message = &agentv1.Flow{Version: d.GetVersion(), CreateTime: d.GetCreateTime()}
	case RoleKind:
		message = &agentv1.Role{Name: d.GetName(), Version: d.GetVersion(), CreateTime: d.GetCreateTime()}
	case ProviderKind:
		message = &agentv1.Provider{Name: d.GetName(), Version: d.GetVersion(), CreateTime: d.GetCreateTime(), Id: new(derivedID(d.GetName()))}
	case CalibrationKind:
		message = &agentv1.Calibration{}
	default:
		return nil, nil
	}
	if err := (proto.UnmarshalOptions{Merge: true}).Unmarshal(d.GetBody(), message); err != nil {
		return nil, fmt.Errorf("stored %s %q: %w", d.GetKind(), d.GetName(), err)
	}
	return message, nil
}

// Seal encodes what is stored of a flow, role or provider: no secret, and nothing that Open adds.
func Seal(name string, given proto.Message) (*runsv1.Definition, error) {
	d, message := &runsv1.Definition{Name: name}, proto.Clone(given)
	switch m := message.(type) {
	case *agentv1.Flow:
		d.Kind, m.Version, m.CreateTime = FlowKind, 0, nil
	case *agentv1.Role:
		d.Kind, m.Name, m.Version, m.CreateTime = RoleKind, "", 0, nil
	case *agentv1.Provider:
		d.Kind, m.Name, m.Version, m.CreateTime = ProviderKind, "", 0, nil
		if m.BaseUrl, m.ApiKey, m.Headers = "", "", nil; m.GetId() == derivedID(name) {
			m.Id = nil
		}
	}
	var err error
	d.Body, err = Encode(message)
	return d, err
}

// derivedID depends on the name alone, so it is the same in every store and no number that
// someone wrote by hand is likely to meet it.
func derivedID(name string) int32 {
	sum := sha256.Sum256([]byte(name))
	return 1_000_000 + int32(binary.BigEndian.Uint32(sum[:])%9_000_000)
}

var plainName = regexp.MustCompile(`^[\pL\pN_][\pL\pM\pN_. -]*$`)

// CheckName returns the fault in the name of a flow or a role.
func CheckName(kind, name string) error {
	if !plainName.MatchString(name) || len(name) > 4*128 {
		return fmt.Errorf("a %s's name holds only letters, digits, spaces, _, . and -, since it goes in a URL", kind)
	}
	return nil
}

// SplitVersion reads name@3. The version is 0 for a bare name or name@latest.
func SplitVersion(reference string) (name string, version int32, err error) {
	name, digits, pinned := strings.Cut(reference, "@")
	if !pinned || digits == "latest" {
		return name, 0, nil
	}
	number, err := strconv.ParseInt(digits, 10, 32)
	if err != nil || number < 1 {
		return name, 0, fmt.Errorf("%.100q is not a name, or a name and a version such as %.100s@2", reference, name)
	}
	return name, int32(number), nil
}

func (c *compiler) role(at problem.Path, reference string, d *Definitions) *agentv1.Role {
	if reference == "" {
		return nil
	}
	name, version, err := SplitVersion(reference)
	versions := d.Roles[name]
	if err != nil {
		c.problems.Add(at, "%v", err)
		return nil
	} else if versions == nil {
		c.problems.Add(at, "unknown role %q%s", name, problem.Hint(name, slices.Collect(maps.Keys(d.Roles))))
		return nil
	}
	latest := versions[len(versions)-1]
	switch i := slices.IndexFunc(versions, func(r *agentv1.Role) bool { return r.GetVersion() == version }); {
	case i >= 0:
		return versions[i]
	case version != 0 && d.AssumeVersions:
		c.warnings.Add(at, "only the store can tell whether %s exists; check with --server, or with apply --dry-run", reference)
	case version != 0:
		c.problems.Add(at, "the role %q has no version %d; its latest is %d", name, version, latest.GetVersion())
	}
	return latest
}
