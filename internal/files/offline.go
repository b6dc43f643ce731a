package files

import (
	"regexp"
	"strings"

	"github.com/agentstep/agentstep/internal/problem"
)

// LoadConfigOffline is LoadConfig for a command that reaches nothing, and so needs no variable
// that holds a credential or an address.
func LoadConfigOffline(path string, getenv func(string) string) (*Bundle, error) {
	return loadConfig(path, expander{getenv: getenv, offline: true})
}

var (
	shapesFlows = regexp.MustCompile(`^models\b|\.(model|openapi)$`)
	holdsURL    = regexp.MustCompile(`\.(baseUrl|tokenUrl|endpoint|qdrant)$`)
)

// standIn returns what passes for an unset variable in a field, or "" if its value matters.
func standIn(at problem.Path, field, variable string) string {
	switch leads := strings.HasPrefix(field, variable); {
	case shapesFlows.MatchString(string(at)):
		return ""
	case leads && holdsURL.MatchString(string(at)):
		return "https://unset.invalid"
	case leads && strings.HasSuffix(string(at), ".pgvector"):
		return "postgres://unset.invalid"
	case leads:
		return "unset-variable-unset-variable"
	default:
		return "1" // it may be a port
	}
}
