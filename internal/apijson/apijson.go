// Package apijson is the JSON form of the API, for REST, the CLI and files. It is
// protobuf's standard form, except that users' JSON is inline and exact, an enum may be
// given by its short name in any case, and fields at their zero value are written out.
package apijson

import (
	"strings"
	"sync"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

var jsonKinds sync.Map // protoreflect.FieldDescriptor to commonv1.Json

// KindOf tells whether a field holds JSON, and of which kind.
func KindOf(field protoreflect.FieldDescriptor) commonv1.Json {
	if field.Kind() != protoreflect.StringKind {
		return commonv1.Json_JSON_UNSPECIFIED
	}
	cached, ok := jsonKinds.Load(field)
	if !ok {
		cached = proto.GetExtension(field.Options(), commonv1.E_Json)
		jsonKinds.Store(field, cached)
	}
	kind, _ := cached.(commonv1.Json)
	return kind
}

func holdsJSON(field protoreflect.FieldDescriptor) bool {
	return KindOf(field) != commonv1.Json_JSON_UNSPECIFIED
}

// isStandard picks out Timestamp, Any, Status and the like, which keep their standard form.
func isStandard(message protoreflect.MessageDescriptor) bool {
	return strings.HasPrefix(string(message.FullName()), "google.")
}

// Clean checks the JSON fields of a message that came over gRPC, and compacts them.
func Clean(message proto.Message) error {
	return cleanMessage(message.ProtoReflect()).Err()
}

func cleanMessage(message protoreflect.Message) problem.List {
	var problems problem.List
	message.Range(func(field protoreflect.FieldDescriptor, value protoreflect.Value) bool {
		at := func() problem.Path { return problem.Path(field.JSONName()) }
		switch {
		case holdsJSON(field):
			clean, err := cleanValue(field, value.String())
			if err != nil {
				problems.Add(at(), "%v", err)
			} else {
				message.Set(field, protoreflect.ValueOfString(clean))
			}
		case field.IsMap():
			if field.MapValue().Message() != nil {
				value.Map().Range(func(key protoreflect.MapKey, entry protoreflect.Value) bool {
					if inner := cleanMessage(entry.Message()); inner != nil {
						problems.AddAll(at().Key(key.String()), inner)
					}
					return true
				})
			}
		case field.Message() == nil:
		case field.IsList():
			for i := range value.List().Len() {
				if inner := cleanMessage(value.List().Get(i).Message()); inner != nil {
					problems.AddAll(at().Index(i), inner)
				}
			}
		default:
			problems.AddAll(at(), cleanMessage(value.Message()))
		}
		return true
	})
	return problems
}

func cleanValue[Text ~string | ~[]byte](field protoreflect.FieldDescriptor, text Text) (string, error) {
	clean, err := exactjson.Clean(text)
	if err == nil && KindOf(field) == commonv1.Json_JSON_OBJECT && !exactjson.IsObject(clean) {
		return "", wrongType("an object", clean)
	}
	return clean, err
}

// ShortName is an enum value without its prefix, as people write it: openai-compatible.
func ShortName(value protoreflect.Enum) string {
	return shortName(value.Descriptor().Values().ByNumber(value.Number()))
}

func shortName(value protoreflect.EnumValueDescriptor) string {
	if value == nil {
		return "unknown"
	}
	enum, _ := value.Parent().(protoreflect.EnumDescriptor)
	prefix := strings.TrimSuffix(string(enum.Values().Get(0).Name()), "UNSPECIFIED")
	return strings.ReplaceAll(strings.ToLower(strings.TrimPrefix(string(value.Name()), prefix)), "_", "-")
}

// ParseEnum finds an enum value by its full or short name, in any case.
func ParseEnum(enum protoreflect.EnumDescriptor, name string) (protoreflect.EnumNumber, error) {
	var choices []string
	for i := range enum.Values().Len() {
		value := enum.Values().Get(i)
		short := shortName(value)
		if strings.EqualFold(name, string(value.Name())) || strings.EqualFold(strings.ReplaceAll(name, "_", "-"), short) {
			return value.Number(), nil
		}
		if i > 0 {
			choices = append(choices, short)
		}
	}
	return 0, problem.At("", "%q is not one of %s", name, strings.Join(choices, ", "))
}
