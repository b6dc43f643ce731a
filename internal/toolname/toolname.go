// Package toolname is what the agent and tools services agree on about tools' names.
package toolname

import (
	"slices"
	"strings"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// The built-in tools that need more than a call by name.
const (
	// HTTPRequest reaches any public address, so no wildcard offers it.
	HTTPRequest = "http.request"
	// Embed is carried out by the agent service, which talks to providers.
	Embed = "embed"
	// Notify is also the service of the connections that it sends through.
	Notify = "notify"
	// Callback goes through those too. It is not in the catalog that flows see.
	Callback = "notify.callback"
)

// Memory is the tools that accessMemory offers.
var Memory = []string{"read_file", "write_file", "list_files"}

// UsesWorkspace reports whether a built-in tool works in a workspace.
func UsesWorkspace(name string) bool {
	return slices.Contains(Memory, name) || name == "getFile" || name == "putFile"
}

// Canonical spells a name as a model sees it, so that a.b and a__b are the same.
func Canonical(name string) string { return strings.ReplaceAll(name, ".", "__") }

// Match reports whether a pattern, in which * stands for any text, names a tool.
func Match(pattern, name string) bool {
	pieces := strings.Split(Canonical(pattern), "*")
	rest, ok := strings.CutPrefix(Canonical(name), pieces[0])
	if len(pieces) == 1 || name == HTTPRequest {
		return ok && rest == "" && len(pieces) == 1
	}
	for _, piece := range pieces[1 : len(pieces)-1] {
		var found bool
		_, rest, found = strings.Cut(rest, piece)
		ok = ok && found
	}
	return ok && strings.HasSuffix(rest, pieces[len(pieces)-1])
}

// Select returns the name that a pattern is, or else every one that it matches, in order.
func Select[T any](pattern string, tools map[string]T) (names []string) {
	if _, exact := tools[pattern]; exact {
		return []string{pattern}
	}
	for name := range tools {
		if Match(pattern, name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// Within reports whether a pattern can only match tools of a service.
func Within(pattern, service string) bool {
	return strings.HasPrefix(Canonical(pattern), Canonical(service+"."))
}

// Reaches reports whether a pattern could match a tool of a service.
func Reaches(pattern, service string) bool {
	start, _, wild := strings.Cut(Canonical(pattern), "*")
	return Within(pattern, service) || wild && strings.HasPrefix(Canonical(service+"."), start)
}

// EffectOf returns the effect of one call of a tool.
func EffectOf(name string, tool *toolsv1.Tool, arguments string) toolsv1.Effect {
	if name == HTTPRequest && slices.Contains([]string{"", "GET", "HEAD"}, strings.ToUpper(exactjson.Text(exactjson.Member(arguments, "method")))) {
		return toolsv1.Effect_EFFECT_READ
	}
	return tool.GetEffect()
}
