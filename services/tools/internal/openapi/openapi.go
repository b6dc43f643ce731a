// Package openapi turns the operations of an OpenAPI 2 or 3 document into tools. It follows no
// reference out of the document, and takes no address from it.
package openapi

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi2"
	"github.com/getkin/kin-openapi/openapi2conv"
	"github.com/getkin/kin-openapi/openapi3"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/tools/internal/httpcall"
)

// Operation is one tool.
type Operation struct {
	Settings *toolsv1.Tool
	Route    *httpcall.Route
}

// Document is the operations of an API, by name.
type Document struct {
	Operations map[string]Operation
	// Skipped says why each other operation cannot be a tool.
	Skipped map[string]string
}

// Parse reads JSON or YAML. owned picks out the parameters that the connection sets itself.
func Parse(text io.Reader, owned func(name string) bool) (_ *Document, err error) {
	// The parser trusts a document to have no null where it expects an object.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the OpenAPI document is malformed: %v", cause)
		}
	}()
	api, err := load(text)
	if err != nil {
		return nil, err
	}
	d := &Document{map[string]Operation{}, map[string]string{}}
	paths := api.Paths.Map()
	for _, path := range slices.Sorted(maps.Keys(paths)) {
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			if operation := paths[path].GetOperation(method); operation != nil {
				d.add(method, path, slices.Concat(operation.Parameters, paths[path].Parameters), operation, owned)
			}
		}
	}
	if len(d.Operations) == 0 {
		return nil, errors.New("the OpenAPI document has no operation that can be a tool")
	}
	return d, nil
}

func load(text io.Reader) (api *openapi3.T, err error) {
	reader, format := bufio.NewReader(plaintext.Decode(text)), files.YAML
	if start, _ := reader.Peek(64); bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		format = files.JSON
	}
	document, err := files.Parse("the OpenAPI document", reader, format)
	if err != nil {
		return nil, err
	}
	root := &exactjson.Node{JSON: document.JSON}
	isOld := root.At("swagger") != nil
	version := cmp.Or(root.At("swagger"), root.At("openapi"))
	if version == nil || root.At("paths") == nil {
		return nil, errors.New("this is not an OpenAPI document: it needs the keys openapi or swagger, and paths")
	}
	// Unquoted in YAML, versions are numbers.
	if version.Set(exactjson.Quote(exactjson.Text(version.JSON))); root.At("info") != nil {
		root.At("info").Set(`{"title":"","version":""}`)
	}
	if isOld {
		var old openapi2.T
		if err = json.Unmarshal([]byte(root.String()), &old); err == nil {
			keepCollectionFormats(&old)
			api, err = openapi2conv.ToV3(&old)
		}
	} else {
		api, err = openapi3.NewLoader().LoadFromData([]byte(root.String()))
	}
	if err != nil {
		return nil, fmt.Errorf("the OpenAPI document cannot be read: %s", problem.Shorten(err.Error(), 300))
	}
	return api, nil
}

var notInName = regexp.MustCompile(`[^a-zA-Z0-9_-]+`)

// unique returns a name that providers accept and that is not taken.
func unique(wanted string, taken func(string) bool) string {
	base := cmp.Or(strings.Trim(notInName.ReplaceAllString(wanted, "_"), "_"), "_")
	name := base
	for n := 2; taken(name); n++ {
		name = fmt.Sprint(base, "_", n)
	}
	return name
}

func (d *Document) add(method, path string, parameters openapi3.Parameters, operation *openapi3.Operation, owned func(string) bool) {
	name := unique(cmp.Or(operation.OperationID, strings.ToLower(method)+path), func(name string) bool {
		return d.Operations[name].Route != nil || d.Skipped[name] != ""
	})
	b := builder{path: path, places: map[string]httpcall.Place{}, owned: owned}
	err := b.addAll(parameters, operation.RequestBody)
	verb := toolsv1.Http_Method(toolsv1.Http_Method_value["METHOD_"+method])
	var route *httpcall.Route
	if err == nil {
		route, err = httpcall.NewOperation(verb, b.path, b.body, b.places)
	}
	if err != nil {
		d.Skipped[name] = err.Error()
		return
	}
	description := strings.TrimSpace(operation.Summary + "\n" + operation.Description)
	settings := &toolsv1.Tool{Description: problem.Shorten(cmp.Or(description, method+" "+path), 1000), Effect: toolsv1.Effect_EFFECT_WRITE, Parameters: b.parameters()}
	if method == "GET" {
		settings.Effect = toolsv1.Effect_EFFECT_READ
	}
	d.Operations[name] = Operation{settings, route}
}
