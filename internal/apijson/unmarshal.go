package apijson

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// Unmarshal reads a message. Unknown keys are errors, and every error is a problem.List.
func Unmarshal(data []byte, message proto.Message) error {
	return new(decoder).decode(data, message)
}

// UnmarshalLoose also takes a number or a boolean where text is expected, as YAML's
// unquoted values call for.
func UnmarshalLoose(data []byte, message proto.Message) error {
	return (&decoder{loose: true}).decode(data, message)
}

type decoder struct {
	loose    bool
	depth    int
	problems problem.List
}

func (d *decoder) decode(data []byte, message proto.Message) error {
	// Duplicate keys are found below, where their path is known.
	data = bytes.TrimPrefix(data, []byte("\uFEFF"))
	compact, err := jsontext.AppendFormat(make([]byte, 0, len(data)), data, jsontext.AllowDuplicateNames(true))
	if err != nil {
		return problem.At("", "%v", exactjson.Explain(err, data))
	}
	d.message("", string(compact), message.ProtoReflect())
	return d.problems.Err()
}

var standardForms = map[protoreflect.Name]string{"Timestamp": "expected a time with its zone, such as 2026-03-01T00:00:00Z"}

// fewKeys names a message's keys, unless they are too many to help.
func fewKeys(message protoreflect.MessageDescriptor) string {
	if keys := Keys(message.Fields()); len(keys) > 0 && len(keys) <= 8 {
		return "; its keys are " + strings.Join(keys, ", ")
	}
	return ""
}

func (d *decoder) message(at problem.Path, object string, message protoreflect.Message) {
	if isStandard(message.Descriptor()) {
		if err := protojson.Unmarshal([]byte(object), message.Interface()); err != nil {
			d.problems.Add(at, "%s", cmp.Or(standardForms[message.Descriptor().Name()], err.Error()))
		}
		return
	}
	if object == "true" && isSwitch(message.Descriptor()) {
		return
	} else if !exactjson.IsObject(object) {
		d.problems.Add(at, "%v%s", wrongType("an object", object), fewKeys(message.Descriptor()))
		return
	}
	defer func() { d.depth-- }()
	if d.depth++; d.depth > limits.Depth {
		d.problems.Add(at, "%v", exactjson.ErrTooDeep)
		return
	}
	seen := make([]bool, message.Descriptor().Fields().Len())
	for key, value := range exactjson.Members(object) {
		field, err := findField(message.Descriptor(), key)
		switch {
		case d.problems.Full():
			return
		case err != nil:
			d.problems.Add(at.Key(key), "%v", err)
		case seen[field.Index()]:
			d.problems.Add(at.Key(key), "this key appears twice")
		default:
			seen[field.Index()] = true
			d.field(at.Key(field.JSONName()), value, message, field)
		}
	}
}

// isSwitch picks out a message that true and false may stand for.
func isSwitch(message protoreflect.MessageDescriptor) bool {
	return message != nil && proto.GetExtension(message.Options(), commonv1.E_TrueIsEmpty) == true
}

// otherNames is what other products call our keys.
var otherNames = map[string]string{
	"userPrompt": "prompt", "providerID": "provider", "maxToolIterations": "maxIterations", "toolConfigs": "tools",
	"fileUpload": "documents", "documentUrl": "documents", "documentContent": "documents",
}

// findField finds a field by its JSON name or its name in the .proto file.
func findField(message protoreflect.MessageDescriptor, key string) (protoreflect.FieldDescriptor, error) {
	fields := message.Fields()
	if field := fields.ByJSONName(key); field != nil {
		return field, nil
	}
	if field := fields.ByTextName(key); field != nil {
		return field, nil
	}
	if ours := otherNames[key]; fields.ByJSONName(ours) != nil {
		return nil, fmt.Errorf("unknown key %q; here that is %s", key, ours)
	}
	return nil, fmt.Errorf("unknown key %q%s", problem.Shorten(key, 80), problem.Hint(key, Keys(fields)))
}

// Keys returns the JSON names of fields.
func Keys(fields protoreflect.FieldDescriptors) []string {
	keys := make([]string, fields.Len())
	for i := range keys {
		keys[i] = fields.Get(i).JSONName()
	}
	return keys
}

func (d *decoder) field(at problem.Path, value string, message protoreflect.Message, field protoreflect.FieldDescriptor) {
	if value == "null" && isSwitch(field.Message()) {
		d.problems.Add(at, "this is empty; write true or false")
		return
	}
	if value == "null" && KindOf(field) != commonv1.Json_JSON_VALUE || value == "false" && isSwitch(field.Message()) {
		return
	}
	if oneof := field.ContainingOneof(); oneof != nil && message.WhichOneof(oneof) != nil {
		d.problems.Add(at, "cannot stand beside %q", message.WhichOneof(oneof).JSONName())
		return
	}
	switch {
	case field.IsMap():
		if !d.expect(at, exactjson.IsObject(value), "an object", value) {
			return
		}
		entries := message.Mutable(field).Map()
		for name, entry := range exactjson.Members(value) {
			key := protoreflect.ValueOfString(name).MapKey()
			if entries.Has(key) {
				d.problems.Add(at.Key(name), "this key appears twice")
			}
			entries.Set(key, d.value(at.Key(name), entry, field.MapValue(), entries.NewValue()))
		}
	case field.IsList():
		if !d.expect(at, exactjson.IsArray(value), "a list", value) {
			return
		}
		list := message.Mutable(field).List()
		for i, item := range exactjson.Items(value) {
			list.Append(d.value(at.Index(i), item, field, list.NewElement()))
		}
	default:
		message.Set(field, d.value(at, value, field, message.NewField(field)))
	}
}

// value reads one value of the field's type. A message is read into blank, which is
// also what a bad value yields.
func (d *decoder) value(at problem.Path, value string, field protoreflect.FieldDescriptor, blank protoreflect.Value) protoreflect.Value {
	if field.Kind() == protoreflect.MessageKind {
		d.message(at, value, blank.Message())
		return blank
	}
	scalar, err := d.scalar(value, field)
	if err != nil {
		d.problems.Add(at, "%v", err)
		return blank
	}
	return scalar
}

func (d *decoder) scalar(value string, field protoreflect.FieldDescriptor) (protoreflect.Value, error) {
	text := exactjson.Text(value)
	switch field.Kind() {
	case protoreflect.StringKind:
		if holdsJSON(field) {
			clean, err := cleanValue(field, value)
			return protoreflect.ValueOfString(clean), err
		}
		isScalar := !exactjson.IsObject(value) && !exactjson.IsArray(value) && value != "null"
		if exactjson.IsString(value) || isScalar && (d.loose || proto.GetExtension(field.Options(), commonv1.E_TakesNumber) == true) {
			return protoreflect.ValueOfString(text), nil
		}
		return protoreflect.Value{}, wrongType("text", value)
	case protoreflect.BoolKind:
		if value == "true" || value == "false" {
			return protoreflect.ValueOfBool(value == "true"), nil
		}
		return protoreflect.Value{}, wrongType("true or false", value)
	case protoreflect.Int32Kind:
		if number, err := strconv.ParseFloat(text, 64); err == nil && number == float64(int32(number)) {
			return protoreflect.ValueOfInt32(int32(number)), nil
		}
		return protoreflect.Value{}, wrongType("a whole number below 2147483648", value)
	case protoreflect.DoubleKind:
		if number, err := strconv.ParseFloat(text, 64); err == nil && !math.IsNaN(number) && !math.IsInf(number, 0) {
			return protoreflect.ValueOfFloat64(number), nil
		}
		return protoreflect.Value{}, wrongType("a number", value)
	case protoreflect.EnumKind:
		number, err := ParseEnum(field.Enum(), text)
		return protoreflect.ValueOfEnum(number), err
	default:
		return protoreflect.Value{}, fmt.Errorf("the type %s is not supported", field.Kind())
	}
}

func (d *decoder) expect(at problem.Path, ok bool, want, value string) bool {
	if !ok {
		d.problems.Add(at, "%v", wrongType(want, value))
	}
	return ok
}

// wrongType names the type that was found but never the value, which may be a credential.
func wrongType(want, value string) error {
	found := "a number"
	switch value[0] {
	case '{':
		found = "an object"
	case '[':
		found = "a list"
	case '"':
		found = "text"
	case 't', 'f', 'n':
		found = value
	}
	return fmt.Errorf("expected %s, found %s", want, found)
}
