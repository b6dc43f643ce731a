package native

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/source"
)

// JSON is a part of a flow. The empty one is left out of an Object.
type JSON string

// Quote returns a text as JSON.
func Quote(text string) JSON { return JSON(exactjson.Quote(text)) }

// Object takes keys and values in turn, and leaves out each value that is its type's zero.
func Object(pairs ...any) JSON {
	var object exactjson.Object
	for pair := range slices.Chunk(pairs, 2) {
		if value := encode(pair[1]); value != "" {
			object.Add(pair[0].(string), string(value))
		}
	}
	return JSON(object.String())
}

// Optional is Object, but leaves out an object that has no members.
func Optional(pairs ...any) JSON {
	if object := Object(pairs...); object != "{}" {
		return object
	}
	return ""
}

func encode(value any) JSON {
	switch value := value.(type) {
	case JSON:
		return value
	case []JSON:
		return list(value)
	case []string:
		return list(value)
	case string:
		return unless(value == "", Quote(value))
	case int:
		return unless(value == 0, JSON(strconv.Itoa(value)))
	case bool:
		return unless(!value, "true")
	default:
		panic(fmt.Sprintf("a flow cannot hold a %T", value))
	}
}

func unless(isZero bool, value JSON) JSON {
	if isZero {
		return ""
	}
	return value
}

func list[T JSON | string](values []T) JSON {
	items := make([]string, len(values))
	for i, value := range values {
		if items[i] = string(encode(value)); items[i] == "" {
			items[i] = `""`
		}
	}
	return unless(len(items) == 0, JSON(exactjson.Array(items)))
}

// Rewrite copies a value, but for each part for which replace gives another.
func Rewrite(n *source.Node, replace func(*source.Node) JSON) JSON {
	switch other := replace(n); {
	case other != "":
		return other
	case n.IsList():
		var items []string
		for _, item := range n.Items() {
			items = append(items, string(Rewrite(item, replace)))
		}
		return JSON(exactjson.Array(items))
	case n.IsObject():
		var pairs []any
		for _, member := range n.Members() {
			pairs = append(pairs, member.Key, Rewrite(member, replace))
		}
		return Object(pairs...)
	default:
		return JSON(n.JSON())
	}
}

// Step returns a step of a kind.
func Step(name, kind string, settings JSON) JSON { return Object("name", name, kind, settings) }

// Transform returns a step that gives a mapper's value.
func Transform(name string, mapper JSON) JSON {
	return Step(name, "transform", Object("mapper", mapper))
}

// If returns a switch with one case. Either way may have no steps.
func If(name string, condition Expr, then, otherwise []JSON) JSON {
	if len(then) == 0 && len(otherwise) > 0 {
		if then, otherwise = otherwise, nil; condition.form == negation {
			condition = Raw(strings.TrimPrefix(condition.text, "not "))
		} else {
			condition = Not(condition)
		}
	}
	return Step(name, "switch", Object("cases", []JSON{Object("when", condition.String(), "steps", then)}, "default", otherwise))
}
