package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/apijson"
)

type object = map[string]any

// fileSchema describes a file as apijson.UnmarshalLoose reads it, with a line for each type.
// It is in draft 7, which every editor knows.
func fileSchema(root protoreflect.MessageDescriptor) ([]byte, error) {
	used := types{}
	used.add(root)
	var lines []string
	for _, name := range slices.Sorted(maps.Keys(used)) {
		var schema object
		switch described := used[name].(type) {
		case protoreflect.MessageDescriptor:
			schema = messageSchema(described)
		case protoreflect.EnumDescriptor:
			schema = enumSchema(described)
		}
		text, err := json.Marshal(schema)
		if err != nil {
			return nil, err
		}
		lines = append(lines, fmt.Sprintf("%q:%s", name, text))
	}
	const frame = `{"$schema":"http://json-schema.org/draft-07/schema#","allOf":[{"$ref":"#/definitions/%s"}],"definitions":{` + "\n%s\n}}\n"
	return fmt.Appendf(nil, frame, label(root), strings.Join(lines, ",\n")), nil
}

func messageSchema(message protoreflect.MessageDescriptor) object {
	properties := object{}
	schema := object{"type": "object", "properties": properties, "additionalProperties": false}
	if proto.GetExtension(message.Options(), commonv1.E_TrueIsEmpty) == true {
		schema["type"] = []string{"object", "boolean"}
	}
	var required []string
	for _, field := range all(message.Fields()) {
		property := fieldSchema(field)
		property["description"] = comment(field)
		properties[field.JSONName()] = property
		if rules(field).GetRequired() {
			required = append(required, field.JSONName())
		}
	}
	if required != nil {
		schema["required"] = required
	}
	var choices []object
	for _, oneof := range all(message.Oneofs()) {
		if rule, _ := proto.GetExtension(oneof.Options(), validate.E_Oneof).(*validate.OneofRules); rule.GetRequired() {
			var kinds []object
			for _, field := range all(oneof.Fields()) {
				kinds = append(kinds, object{"required": []string{field.JSONName()}})
			}
			choices = append(choices, object{"oneOf": kinds})
		}
	}
	if choices != nil {
		schema["allOf"] = choices
	}
	return schema
}

// enumSchema offers the short names, and also accepts the usual other spellings.
func enumSchema(enum protoreflect.EnumDescriptor) object {
	var offered, accepted []string
	for _, value := range all(enum.Values())[1:] {
		short := apijson.ShortName(dynamicpb.NewEnumType(enum).New(value.Number()))
		offered = append(offered, short)
		accepted = append(accepted, string(value.Name()), strings.ReplaceAll(strings.ToUpper(short), "-", "_"))
	}
	return object{"type": "string", "anyOf": []object{{"enum": offered}, {"pattern": "^(" + strings.Join(accepted, "|") + ")$"}}}
}

func fieldSchema(field protoreflect.FieldDescriptor) object {
	switch {
	case field.IsMap():
		return object{"type": "object", "additionalProperties": valueSchema(field.MapValue())}
	case field.IsList():
		return object{"type": "array", "items": valueSchema(field)}
	default:
		return valueSchema(field)
	}
}

func valueSchema(field protoreflect.FieldDescriptor) object {
	switch kind := field.Kind(); {
	case typeOf(field) != nil:
		return object{"$ref": "#/definitions/" + label(typeOf(field))}
	case apijson.KindOf(field) == commonv1.Json_JSON_VALUE:
		return object{}
	case apijson.KindOf(field) == commonv1.Json_JSON_OBJECT:
		return object{"type": "object"}
	case kind == protoreflect.BoolKind:
		return object{"type": "boolean"}
	case kind == protoreflect.Int32Kind:
		return bounded("integer", rules(field).GetInt32())
	case kind == protoreflect.DoubleKind:
		return bounded("number", rules(field).GetDouble())
	default:
		return object{"type": []string{"string", "number", "boolean"}}
	}
}

func bounded(kind string, bounds proto.Message) object {
	schema := object{"type": kind}
	keywords := map[protoreflect.Name]string{"gte": "minimum", "gt": "exclusiveMinimum", "lte": "maximum", "lt": "exclusiveMaximum"}
	for rule, value := range bounds.ProtoReflect().Range {
		if keyword := keywords[rule.Name()]; keyword != "" {
			schema[keyword] = value.Interface()
		}
	}
	return schema
}
