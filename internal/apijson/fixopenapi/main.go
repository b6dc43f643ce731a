// Command fixopenapi makes the generated OpenAPI file describe JSON as package apijson
// writes it: a field that holds users' JSON is that value, not a string.
package main

import (
	"encoding/json"
	"log"
	"os"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	_ "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	_ "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/apijson"
)

const file = "gen/openapi.swagger.json"

type object = map[string]any

func main() {
	if err := fix(); err != nil {
		log.Fatal(err)
	}
}

func fix() error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	var document object
	if err := json.Unmarshal(text, &document); err != nil {
		return err
	}
	document["info"] = object{"title": "agentstep", "version": "v1"}
	document["securityDefinitions"] = object{"bearer": object{
		"type": "apiKey", "in": "header", "name": "Authorization", "description": "`Bearer KEY`, where the server has authentication on.",
	}}
	document["security"] = []object{{"bearer": []string{}}}
	delete(document, "tags") // they list the internal services too
	definitions := child(document, "definitions")
	for name := range definitions {
		if message := messageOf(name); message != nil {
			inlineJSON(child(child(definitions, name), "properties"), message)
		}
	}
	if text, err = json.MarshalIndent(document, "", "  "); err != nil {
		return err
	}
	return os.WriteFile(file, append(text, '\n'), 0o600)
}

func child(parent object, key string) object {
	value, _ := parent[key].(object)
	return value
}

// messageOf finds the message behind a definition. Service.MethodBody is a method's
// request less the fields in its path.
func messageOf(definition string) protoreflect.MessageDescriptor {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(strings.TrimSuffix(definition, "Body")))
	if method, ok := found.(protoreflect.MethodDescriptor); ok {
		return method.Input()
	}
	message, _ := found.(protoreflect.MessageDescriptor)
	return message
}

func inlineJSON(properties object, message protoreflect.MessageDescriptor) {
	for name := range properties {
		field := message.Fields().ByJSONName(name)
		if field == nil {
			continue
		}
		switch property := child(properties, name); apijson.KindOf(field) {
		case commonv1.Json_JSON_VALUE:
			delete(property, "type")
		case commonv1.Json_JSON_OBJECT:
			property["type"] = "object"
		default:
		}
	}
}
