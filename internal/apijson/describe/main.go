// Command describe writes the API reference and the JSON Schemas of users' files. It reads
// a descriptor set from standard input, since compiled descriptors have no comments.
package main

import (
	"errors"
	"io"
	"log"
	"os"
	"strings"

	"buf.build/gen/go/bufbuild/protovalidate/protocolbuffers/go/buf/validate"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

func main() {
	if err := describe(); err != nil {
		log.Fatal(err)
	}
}

func describe() error {
	encoded, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	set := &descriptorpb.FileDescriptorSet{}
	if err := proto.Unmarshal(encoded, set); err != nil {
		return err
	}
	files, err := protodesc.NewFiles(set)
	if err != nil {
		return err
	}
	for path, name := range map[string]protoreflect.FullName{
		"gen/flow.schema.json": "agentstep.agent.v1.Flow", "gen/config.schema.json": "agentstep.agent.v1.ConfigFile",
	} {
		root, err := files.FindDescriptorByName(name)
		if err != nil {
			return err
		}
		schema, err := fileSchema(root.(protoreflect.MessageDescriptor))
		if err = errors.Join(err, os.WriteFile(path, schema, 0o600)); err != nil {
			return err
		}
	}
	return os.WriteFile("gen/reference.md", reference(files), 0o600)
}

// comment returns a declaration's comment on one line.
func comment(of protoreflect.Descriptor) string {
	return strings.Join(strings.Fields(of.ParentFile().SourceLocations().ByDescriptor(of).LeadingComments), " ")
}

// label shortens agentstep.agent.v1.Flow to agent.Flow.
func label(of protoreflect.Descriptor) string {
	return strings.Replace(strings.TrimPrefix(string(of.FullName()), "agentstep."), ".v1.", ".", 1)
}

func isOurs(of protoreflect.Descriptor) bool {
	return strings.HasPrefix(string(of.FullName()), "agentstep.")
}

func rules(field protoreflect.FieldDescriptor) *validate.FieldRules {
	found, _ := proto.GetExtension(field.Options(), validate.E_Field).(*validate.FieldRules)
	return found
}

func all[T any](list interface {
	Len() int
	Get(int) T
}) []T {
	items := make([]T, list.Len())
	for i := range items {
		items[i] = list.Get(i)
	}
	return items
}

// typeOf returns the message or enum of ours that a field holds, or nil.
func typeOf(field protoreflect.FieldDescriptor) protoreflect.Descriptor {
	switch {
	case field.IsMap():
		return typeOf(field.MapValue())
	case field.Enum() != nil && isOurs(field.Enum()):
		return field.Enum()
	case field.Message() != nil && isOurs(field.Message()):
		return field.Message()
	default:
		return nil
	}
}

// types holds messages and enums by label.
type types map[string]protoreflect.Descriptor

// add adds a type and all that it can hold.
func (t types) add(found protoreflect.Descriptor) {
	if found == nil || t[label(found)] != nil {
		return
	}
	t[label(found)] = found
	if message, ok := found.(protoreflect.MessageDescriptor); ok {
		for _, field := range all(message.Fields()) {
			t.add(typeOf(field))
		}
	}
}
