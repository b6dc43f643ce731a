package files

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

// yamlToJSON works from the syntax tree, since decoding would turn 1234.50 into a float
// and 007 into 7.
func yamlToJSON(text []byte) (string, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	var found string
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return found, nil
		} else if syntax, ok := errors.AsType[*yaml.LoadError](err); ok {
			return "", explainSyntax(syntax, text)
		} else if err != nil {
			return "", err
		}
		value, err := new(converter).value(document.Content[0], 0)
		switch {
		case err != nil:
			return "", err
		case value == "null":
		case found != "":
			return "", errorAt(document.Content[0], "a second document starts here; a file holds one")
		default:
			if found, err = exactjson.Clean(value); err != nil {
				return "", err
			}
		}
	}
}

var oddSpace = regexp.MustCompile(`(?m)(^[ -]*|:)[^\P{Zs} ]`)

func explainSyntax(syntax *yaml.LoadError, text []byte) error {
	message := "not valid YAML: " + syntax.Message
	if line := syntax.ContextMark.Line; line > 0 && line != syntax.Mark.Line {
		message += fmt.Sprintf(" (%s from line %d)", syntax.ContextMsg, line)
	}
	switch at := oddSpace.FindIndex(text); {
	case bytes.HasPrefix(bytes.TrimSpace(text), []byte("```")):
		message += "; remove the ``` lines around it"
	case at != nil:
		message += fmt.Sprintf("; line %d has a no-break or other special space where YAML needs a plain one", 1+bytes.Count(text[:at[1]], []byte("\n")))
	case strings.Contains(syntax.Message, "cannot start any token"):
		message += "; indent with spaces, not tabs, and quote a value that starts with a symbol"
	case strings.Contains(syntax.Message, "did not find expected"), strings.Contains(syntax.Message, "mapping values"), strings.Contains(syntax.Message, "anchor"):
		message += `; check the indentation, and quote a value that holds {{, ${ or ": ", or starts with *`
	}
	return &lineError{max(1, syntax.Mark.Line), message}
}

func errorAt(node *yaml.Node, format string, args ...any) error {
	return &lineError{node.Line, fmt.Sprintf(format, args...)}
}

// converter counts what it writes, since aliases can multiply a small file without end.
type converter struct{ size int }

func (c *converter) value(node *yaml.Node, depth int) (string, error) {
	if c.size += len(node.Value) + 4; c.size > 2*limits.Value {
		return "", errorAt(node, "with its aliases written out, the file is larger than the limit of %d MiB", limits.Value>>20)
	}
	if depth > limits.Depth {
		return "", errorAt(node, "%v", exactjson.ErrTooDeep)
	}
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		return "", errorAt(node, "YAML reads %s as a tag; put the value in quotes", node.Tag)
	}
	switch node.Kind {
	case yaml.AliasNode:
		return c.value(node.Alias, depth)
	case yaml.MappingNode:
		return c.object(node, depth+1)
	case yaml.SequenceNode:
		items := make([]string, len(node.Content))
		for i, item := range node.Content {
			var err error
			if items[i], err = c.value(item, depth+1); err != nil {
				return "", err
			}
		}
		return exactjson.Array(items), nil
	default:
		return scalar(node), nil
	}
}

func (c *converter) object(node *yaml.Node, depth int) (string, error) {
	var object exactjson.Object
	var merged []string
	lines := map[string]int{}
	for i := 0; i < len(node.Content); i += 2 {
		key := node.Content[i]
		if key.Kind != yaml.ScalarNode {
			return "", errorAt(key, "YAML reads this as a mapping; put a value that starts with {{ in quotes")
		}
		if first, repeated := lines[key.Value]; repeated {
			return "", errorAt(key, "the key %q is already on line %d", key.Value, first)
		}
		c.size += len(key.Value)
		value, err := c.value(node.Content[i+1], depth)
		switch {
		case err != nil:
			return "", err
		case key.Value != "<<" || key.Style != 0:
			lines[key.Value] = key.Line
			object.Add(key.Value, value)
		case exactjson.IsObject(value):
			merged = append(merged, value)
		case exactjson.IsArray(value):
			merged = append(merged, exactjson.Items(value)...)
		default:
			return "", errorAt(key, "<< takes a mapping, or a list of them")
		}
	}
	for _, defaults := range merged {
		for key, value := range exactjson.Members(defaults) {
			if _, set := lines[key]; !set {
				lines[key] = node.Line
				object.Add(key, value)
			}
		}
	}
	return object.String(), nil
}

var (
	jsonNumber   = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d{1,3})?$`)
	bareFraction = regexp.MustCompile(`^-?\.\d+$`)
)

// scalar takes for a number only what JSON would, so ids such as 007 and +4930123 stay text.
func scalar(node *yaml.Node) string {
	quoted := node.Style&^yaml.TaggedStyle != 0 || node.Style != 0 && node.Tag == "!!str"
	switch text := node.Value; {
	case quoted:
		return exactjson.Quote(text)
	case text == "" || text == "~" || strings.EqualFold(text, "null"):
		return "null"
	case strings.EqualFold(text, "true") || strings.EqualFold(text, "false"):
		return strings.ToLower(text)
	case jsonNumber.MatchString(text):
		return text
	case bareFraction.MatchString(text):
		return strings.Replace(text, ".", "0.", 1)
	default:
		return exactjson.Quote(text)
	}
}
