package files

import (
	"bytes"
	"errors"
	"strings"

	"go.yaml.in/yaml/v4"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
)

// shortLine is the most JSON of a list or an object that is written on one line.
const shortLine = 60

// FormatFlow writes a flow as a file that reads back as the same flow, digit for digit.
func FormatFlow(flow *agentv1.Flow) (string, error) {
	flow = proto.CloneOf(flow)
	flow.Version, flow.CreateTime = 0, nil
	value, err := apijson.MarshalForFile(flow)
	if err != nil {
		return "", err
	}
	return FormatYAML(value)
}

// FormatYAML lays clean JSON out for people to read and edit. It reads back as the same JSON.
func FormatYAML(value string) (string, error) {
	// A block of text cannot hold every string, and quotes can.
	for _, quoteAll := range []bool{false, true} {
		var text bytes.Buffer
		dumper, err := yaml.NewDumper(&text, yaml.WithIndent(2), yaml.WithCompactSeqIndent(false), yaml.WithLineWidth(-1))
		if err == nil {
			err = errors.Join(dumper.Dump(yamlNode(value, quoteAll, 0)), dumper.Close())
		}
		if err != nil {
			return "", err
		}
		if back, err := yamlToJSON(text.Bytes()); err == nil && back == value {
			return text.String(), nil
		}
	}
	return "", errors.New("this flow cannot be written as YAML without a change")
}

func yamlNode(value string, quoteAll bool, depth int) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode}
	switch {
	case exactjson.IsObject(value):
		node.Kind = yaml.MappingNode
		for key, member := range exactjson.Members(value) {
			node.Content = append(node.Content, textNode(key, quoteAll || key == "<<"), yamlNode(member, quoteAll, depth+1))
		}
	case exactjson.IsArray(value):
		for _, item := range exactjson.Items(value) {
			node.Content = append(node.Content, yamlNode(item, quoteAll, depth+1))
		}
	case exactjson.IsString(value):
		return textNode(exactjson.Text(value), quoteAll)
	default:
		return &yaml.Node{Kind: yaml.ScalarNode, Value: value}
	}
	// The flow, its steps and each step stay blocks, which are easier to add to.
	if depth > 2 && len(value) <= shortLine && !strings.Contains(value, `\n`) {
		node.Style = yaml.FlowStyle
	}
	return node
}

func textNode(text string, quote bool) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if quote || !exactjson.IsString(scalar(node)) {
		node.Style = yaml.DoubleQuotedStyle
	} else if strings.Contains(text, "\n") {
		node.Style = yaml.LiteralStyle
	}
	return node
}
