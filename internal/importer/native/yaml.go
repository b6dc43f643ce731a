package native

import (
	"regexp"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v4"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// YAML lays a value out for people to read and edit. It reads back as the same JSON.
func YAML(value JSON) (string, error) {
	text, err := yaml.Dump(yamlNode(&exactjson.Node{JSON: string(value)}), yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
	return string(text), err
}

// shortCollection is the most JSON that goes on one line.
const shortCollection = 60

func yamlNode(n *exactjson.Node) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch {
	case exactjson.IsString(n.JSON):
		return yamlText(exactjson.Text(n.JSON))
	case exactjson.IsObject(n.JSON):
		node.Kind = yaml.MappingNode
	case !exactjson.IsArray(n.JSON):
		return &yaml.Node{Kind: yaml.ScalarNode, Value: n.JSON}
	}
	fitsLine := len(n.JSON) <= shortCollection
	for key, child := range n.Children() {
		if node.Kind == yaml.MappingNode {
			node.Content = append(node.Content, yamlText(key))
		}
		inner := yamlNode(child)
		node.Content = append(node.Content, inner)
		fitsLine = fitsLine && len(inner.Content) == 0 && inner.Style != yaml.LiteralStyle
	}
	if fitsLine {
		node.Style = yaml.FlowStyle
	}
	return node
}

var otherThanText = regexp.MustCompile(`(?i)^(true|false|null|~|<<|-?[\d.][\de.+-]*|)$`)

func yamlText(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	isUnseen := func(r rune) bool { return r != '\n' && r != '\t' && !unicode.IsPrint(r) }
	switch hasLines := strings.Contains(text, "\n"); {
	case otherThanText.MatchString(text), strings.ContainsFunc(text, isUnseen), hasLines && strings.TrimLeft(text, " \t\n") != text:
		node.Style = yaml.DoubleQuotedStyle
	case hasLines:
		node.Style = yaml.LiteralStyle
	}
	return node
}
