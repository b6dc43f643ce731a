package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/schema"
)

// Toolset is the tools of a step, under names that providers accept.
type Toolset struct {
	onWire   map[string]string // by catalog name
	fromWire map[string]string
	encoded  string
}

const longestName = 64

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]`)

// NewToolset encodes the named tools for one type of provider.
func NewToolset(providerType agentv1.Provider_Type, names []string, tools map[string]*toolsv1.Tool) *Toolset {
	t := &Toolset{onWire: map[string]string{}, fromWire: map[string]string{}}
	// Acceptable names first, so that no other can take one's place.
	for _, name := range names {
		if sanitize(name) == name {
			t.onWire[name], t.fromWire[name] = name, name
		}
	}
	var encoded []string
	for _, name := range names {
		if t.onWire[name] == "" {
			t.rename(name)
		}
		if w, ok := wires[providerType]; ok {
			parameters, description := wireParameters(tools[name])
			tool := new(exactjson.Object).AddText("name", t.onWire[name]).AddText("description", description)
			encoded = append(encoded, w.tool(tool, parameters))
		}
	}
	t.encoded = exactjson.Array(encoded)
	return t
}

// Providers refuse these at the root of a tool's schema.
var notAtRoot = []string{"anyOf", "oneOf", "allOf", "not", "enum", "const"}

// wireParameters puts a tool's schema in the shape that providers insist on. What has to be
// left out goes in the description, and arguments are still checked against all of it.
func wireParameters(tool *toolsv1.Tool) (parameters, description string) {
	root := &exactjson.Node{JSON: tool.GetParameters()}
	if ref := root.At("$ref"); ref != nil {
		if target := root.At(strings.Split(exactjson.Text(ref.JSON), "/")[1:]...); target != nil {
			ref.Set("")
			root.Set(exactjson.Overlay(root.String(), target.JSON))
		}
	}
	root.Set(exactjson.Overlay(root.String(), `{"type":"object","properties":{}}`))
	description = tool.GetDescription()
	for _, keyword := range notAtRoot {
		if node := root.At(keyword); node != nil {
			description += fmt.Sprintf("\nThe arguments must also match this JSON Schema: {%q:%s}", keyword, node.JSON)
			node.Set("")
		}
	}
	for _, node := range schema.Subschemas(root) {
		if types := node.At("type"); types != nil && strings.Contains(types.JSON, `"array"`) && node.At("items") == nil {
			node.Set(exactjson.Overlay(node.String(), `{"items":{}}`))
		}
	}
	return root.String(), description
}

func (t *Toolset) rename(name string) {
	wireName := sanitize(name)
	for seed := name; t.fromWire[wireName] != "" || wireName == sanitize(name) && len(wireName) == longestName; seed += "'" {
		hash := sha256.Sum256([]byte(seed))
		wireName = wireName[:min(len(wireName), longestName-9)] + "_" + hex.EncodeToString(hash[:4])
	}
	t.onWire[name], t.fromWire[wireName] = wireName, name
}

func sanitize(name string) string {
	name = notInName.ReplaceAllString(strings.ReplaceAll(name, ".", "__"), "_")
	return cmp.Or(name[:min(len(name), longestName)], "_")
}

// Len is the number of tools.
func (t *Toolset) Len() int { return len(t.onWire) }

// WireName is a tool's name as the model knows it. A name that the model made up is
// made acceptable too, since it stays in the history.
func (t *Toolset) WireName(name string) string {
	if wireName := t.onWire[name]; wireName != "" {
		return wireName
	}
	return sanitize(name)
}

func (t *Toolset) catalogName(wireName string) string { return cmp.Or(t.fromWire[wireName], wireName) }
