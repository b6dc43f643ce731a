package main

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/apijson"
)

const preface = "# API reference\n\n`make generate` writes this from [proto/](../proto/agentstep). Fields have their REST names. " +
	"A JSON field is [inline in REST and text in gRPC](../docs/api.md#your-json-stays-exact). " +
	"Some requests need more than their method's scopes.\n"

// reference lists the services that have a REST route, and the types that they use.
func reference(files *protoregistry.Files) []byte {
	services := map[string]protoreflect.ServiceDescriptor{}
	for file := range files.RangeFiles {
		for _, service := range all(file.Services()) {
			if slices.ContainsFunc(all(service.Methods()), func(method protoreflect.MethodDescriptor) bool { return routes(method) != "" }) {
				services[string(service.FullName())] = service
			}
		}
	}
	page, used := bytes.NewBufferString(preface), types{}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		fmt.Fprintf(page, "\n## %s\n\n%s\n\n| RPC | REST | Scopes | Takes | Gives | Does |\n|---|---|---|---|---|---|\n", name, comment(services[name]))
		for _, method := range all(services[name].Methods()) {
			needed, public := scopes(method)
			if !public {
				continue
			}
			used.add(method.Input())
			used.add(method.Output())
			fmt.Fprintf(page, "| `%s` | %s | %s | %s | %s | %s |\n", method.Name(), routes(method), needed, payload(method.Input(), method.IsStreamingClient()),
				payload(method.Output(), method.IsStreamingServer()), strings.ReplaceAll(comment(method), "|", `\|`))
		}
	}
	addMentioned(used, files)
	page.WriteString("\n## Types\n")
	for _, name := range slices.Sorted(maps.Keys(used)) {
		fmt.Fprintf(page, "### %s\n%s\n", name, comment(used[name]))
		switch described := used[name].(type) {
		case protoreflect.MessageDescriptor:
			for _, field := range all(described.Fields()) {
				fmt.Fprintf(page, "- `%s` (%s): %s\n", field.JSONName(), fieldType(field)+presence(field), comment(field))
			}
		case protoreflect.EnumDescriptor:
			var values []string
			for _, value := range all(described.Values()) {
				values = append(values, fmt.Sprintf("`%s`: %s", value.Name(), comment(value)))
			}
			fmt.Fprintln(page, strings.Join(values, " "))
		}
	}
	return page.Bytes()
}

var typeName = regexp.MustCompile(`agentstep\.\w+\.v1\.\w+`)

// addMentioned adds the messages that fields' comments name, as the shape of their JSON.
func addMentioned(used types, files *protoregistry.Files) {
	for _, described := range maps.Clone(used) {
		message, ok := described.(protoreflect.MessageDescriptor)
		if !ok {
			continue
		}
		for _, field := range all(message.Fields()) {
			found, _ := files.FindDescriptorByName(protoreflect.FullName(typeName.FindString(comment(field))))
			if shape, ok := found.(protoreflect.MessageDescriptor); ok {
				used.add(shape)
			}
		}
	}
}

// scopes finds the least that a key needs, by asking what decides it.
func scopes(method protoreflect.MethodDescriptor) (needed string, public bool) {
	allows := func(held []string) bool {
		ctx := access.With(context.Background(), &runsv1.Caller{Scopes: held})
		return access.Authorize(ctx, fmt.Sprintf("/%s/%s", method.Parent().FullName(), method.Name())) == nil
	}
	held := access.Scopes
	for _, scope := range slices.Backward(access.Scopes) {
		if fewer := slices.DeleteFunc(slices.Clone(held), func(each string) bool { return each == scope }); allows(fewer) {
			held = fewer
		}
	}
	return strings.Join(held, ", "), allows(held)
}

func routes(method protoreflect.MethodDescriptor) string {
	first, _ := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
	if first == nil {
		return ""
	}
	var found []string
	for _, rule := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
		message := rule.ProtoReflect()
		verb := message.WhichOneof(message.Descriptor().Oneofs().ByName("pattern"))
		found = append(found, fmt.Sprintf("`%s %s`", strings.ToUpper(string(verb.Name())), message.Get(verb)))
	}
	return strings.Join(found, ", ")
}

func link(to protoreflect.Descriptor) string {
	return fmt.Sprintf("[%s](#%s)", to.Name(), strings.ToLower(strings.ReplaceAll(label(to), ".", "")))
}

func payload(message protoreflect.MessageDescriptor, streams bool) string {
	if streams {
		return "stream of " + link(message)
	}
	return link(message)
}

func fieldType(field protoreflect.FieldDescriptor) string {
	name := field.Kind().String()
	switch {
	case field.IsMap():
		return "map of " + fieldType(field.MapValue())
	case typeOf(field) != nil:
		name = link(typeOf(field))
	case field.Message() != nil:
		name = string(field.Message().Name())
	case apijson.KindOf(field) == commonv1.Json_JSON_VALUE:
		name = "JSON"
	case apijson.KindOf(field) == commonv1.Json_JSON_OBJECT:
		name = "JSON object"
	}
	if field.IsList() {
		return "list of " + name
	}
	return name
}

func presence(field protoreflect.FieldDescriptor) string {
	if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		return ", one " + string(oneof.Name())
	}
	if rules(field).GetRequired() {
		return ", required"
	}
	return ""
}
