// Package files reads the YAML and JSON files that users write. Numbers keep their
// digits, and every problem is reported with its file and line.
package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"

	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/problem"
)

// Document is a file, as JSON.
type Document struct {
	Name string
	// JSON is clean, or empty for a file with nothing in it.
	JSON     string
	text     []byte
	attached []LocalFile
}

// Format is how a file is written.
type Format int

// The formats.
const (
	YAML Format = iota
	JSON
)

// Read reads a file. Its extension says its format, or else usual does.
func Read(path string, usual Format) (*Document, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if info, err := file.Stat(); err == nil && info.IsDir() {
		return nil, fmt.Errorf("%s is a folder, not a file", path)
	}
	return Parse(path, file, FormatOf(path, usual))
}

// FormatOf returns the format that a path's extension says, or else usual.
func FormatOf(path string, usual Format) Format {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".json":
		return JSON
	case ".yaml", ".yml":
		return YAML
	}
	return usual
}

// Parse reads a document under a name for messages.
func Parse(name string, from io.Reader, format Format) (*Document, error) {
	text, err := plaintext.Read(from)
	d := &Document{Name: name, text: text}
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case len(bytes.TrimSpace(text)) == 0:
		return d, nil
	case format == YAML:
		d.JSON, err = yamlToJSON(text)
	default:
		d.JSON, err = cleanJSON(text)
	}
	if located, ok := errors.AsType[*lineError](err); ok {
		return nil, fmt.Errorf("%s:%d: %s", name, located.line, located.message)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return d, nil
}

type lineError struct {
	line    int
	message string
}

func (e *lineError) Error() string { return e.message }

func cleanJSON(text []byte) (string, error) {
	clean, err := exactjson.Clean(text)
	if err == nil {
		return clean, nil
	}
	_, cause := jsontext.AppendFormat(nil, text)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](cause); ok {
		return "", &lineError{1 + bytes.Count(text[:min(int(syntax.ByteOffset), len(text))], []byte("\n")), err.Error()}
	}
	return "", err
}

// Decode reads the document into a message.
func (d *Document) Decode(message proto.Message) error {
	if d.JSON == "" {
		return fmt.Errorf("%s: the file is empty", d.Name)
	}
	return Places{{Document: d}}.Explain(apijson.UnmarshalLoose([]byte(d.JSON), message))
}

// line returns the line of a field, or of the nearest one around it that the file has.
// In a block of text, within is a line of that, or else 0.
func (d *Document) line(field problem.Path, within int) int {
	var root yaml.Node // JSON is YAML too
	if yaml.Unmarshal(d.text, &root) != nil || len(root.Content) == 0 {
		return 1
	}
	node, line := root.Content[0], root.Content[0].Line
	var at problem.Path
	for i := 0; i < len(node.Content); i++ {
		child, path, label := node.Content[i], at.Index(i), node.Content[i]
		if node.Kind == yaml.MappingNode {
			i++
			child, path = node.Content[i], at.Key(label.Value)
		}
		if _, inside := field.Within(path); inside {
			node, at, line, i = child, path, label.Line, -1
		}
	}
	if node.Style == yaml.LiteralStyle && within > 0 {
		return node.Line + within
	}
	return line
}
