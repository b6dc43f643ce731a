package files

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/problem"
)

// Place says that a part of a request came from a document.
type Place struct {
	At       problem.Path
	Document *Document
}

// Places is where the parts of one request came from. The last that fits a field counts.
type Places []Place

// A gRPC error carries a position only in its words.
var templateLine = regexp.MustCompile(`\(at (\d+):\d+ of the template\)$`)

func lineInTemplate(message string) (line int) {
	if match := templateLine.FindStringSubmatch(message); match != nil {
		line, _ = strconv.Atoi(match[1])
	}
	return line
}

// Describe returns a line for each problem, as file:line: field: message.
func (places Places) Describe(problems problem.List) []string {
	lines := make([]string, len(problems))
	for i, p := range problems {
		var file string
		field, within := problem.Path(p.GetField()), lineInTemplate(p.GetMessage())
		for _, place := range places {
			if rest, inside := problem.Path(p.GetField()).Within(place.At); inside {
				file, field = fmt.Sprintf("%s:%d: ", place.Document.Name, place.Document.line(rest, within)), rest
			}
		}
		if field != "" {
			field += ": "
		}
		lines[i] = file + string(field) + p.GetMessage()
	}
	return lines
}

// InvalidError is problems in users' files.
type InvalidError struct{ error }

// Explain puts files and lines in an error that has problems, and returns any other as it is.
func (places Places) Explain(err error) error {
	if problems := problem.From(err); problems != nil {
		return InvalidError{errors.New(strings.Join(places.Describe(problems), "\n"))}
	}
	return err
}
