package apijson

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// Marshal writes a message on one line. Its JSON fields must hold clean JSON.
func Marshal(message proto.Message) ([]byte, error) {
	e := encoder{out: make([]byte, 0, 1024)}
	e.message(message.ProtoReflect())
	return e.out, e.err
}

// MarshalSparse is Marshal without the fields that are not set.
func MarshalSparse(message proto.Message) (string, error) {
	e := encoder{sparse: true}
	e.message(message.ProtoReflect())
	return string(e.out), e.err
}

// MarshalForFile is MarshalSparse with the short names of enums.
func MarshalForFile(message proto.Message) (string, error) {
	e := encoder{sparse: true, shortEnums: true}
	e.message(message.ProtoReflect())
	return string(e.out), e.err
}

// Identity returns a text that two messages share exactly when they mean the same.
// Adding a field to the API does not change it.
func Identity(message proto.Message) (string, error) {
	sparse, err := MarshalSparse(message)
	return exactjson.Identity(sparse), err
}

type encoder struct {
	out                []byte
	sparse, shortEnums bool
	err                error
}

func (e *encoder) message(message protoreflect.Message) {
	if isStandard(message.Descriptor()) {
		standard, err := protojson.Marshal(message.Interface())
		if err == nil {
			e.out, err = jsontext.AppendFormat(e.out, standard)
		}
		if err != nil {
			e.err = err
		}
		return
	}
	e.out = append(e.out, '{')
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		field := fields.Get(i)
		if !message.Has(field) && (e.sparse || field.HasPresence() || holdsJSON(field)) {
			continue
		}
		e.key(field.JSONName())
		switch value := message.Get(field); {
		case field.IsMap():
			e.entries(field.MapValue(), value.Map())
		case field.IsList():
			e.items(field, value.List())
		default:
			e.value(field, value)
		}
	}
	e.out = append(e.out, '}')
}

func (e *encoder) key(name string) {
	if e.out[len(e.out)-1] != '{' {
		e.out = append(e.out, ',')
	}
	e.out = append(exactjson.AppendQuote(e.out, name), ':')
}

func (e *encoder) entries(field protoreflect.FieldDescriptor, entries protoreflect.Map) {
	var keys []protoreflect.MapKey
	for key := range entries.Range {
		keys = append(keys, key)
	}
	slices.SortFunc(keys, func(a, b protoreflect.MapKey) int { return strings.Compare(a.String(), b.String()) })
	e.out = append(e.out, '{')
	for _, key := range keys {
		e.key(key.String())
		e.value(field, entries.Get(key))
	}
	e.out = append(e.out, '}')
}

func (e *encoder) items(field protoreflect.FieldDescriptor, list protoreflect.List) {
	e.out = append(e.out, '[')
	for i := range list.Len() {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.value(field, list.Get(i))
	}
	e.out = append(e.out, ']')
}

func (e *encoder) value(field protoreflect.FieldDescriptor, value protoreflect.Value) {
	switch field.Kind() {
	case protoreflect.MessageKind:
		e.message(value.Message())
	case protoreflect.StringKind:
		if holdsJSON(field) {
			e.out = append(e.out, value.String()...)
		} else {
			e.out = exactjson.AppendQuote(e.out, value.String())
		}
	case protoreflect.BoolKind:
		e.out = strconv.AppendBool(e.out, value.Bool())
	case protoreflect.Int32Kind:
		e.out = strconv.AppendInt(e.out, value.Int(), 10)
	case protoreflect.DoubleKind:
		e.out = strconv.AppendFloat(e.out, value.Float(), 'f', -1, 64)
	case protoreflect.EnumKind:
		if known := field.Enum().Values().ByNumber(value.Enum()); known != nil && e.shortEnums {
			e.out = exactjson.AppendQuote(e.out, shortName(known))
		} else if known != nil {
			e.out = exactjson.AppendQuote(e.out, string(known.Name()))
		} else {
			e.out = strconv.AppendInt(e.out, int64(value.Enum()), 10)
		}
	default:
		e.err = fmt.Errorf("apijson: %s has the unsupported type %s", field.FullName(), field.Kind())
	}
}
