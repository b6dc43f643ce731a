// Package importer translates other systems' workflows into flows. What it cannot translate is an
// error with its place in the source, and what it translates inexactly is a note.
package importer

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/importer/graph"
	"github.com/agentstep/agentstep/internal/importer/loopfour"
	"github.com/agentstep/agentstep/internal/importer/moveworks"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/servflow"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/problem"
)

type translator func(*source.Node, *native.Flow)

type system struct {
	translate translator
	usual     files.Format
	// python takes the text of a .py file. It may be nil.
	python translator
}

var systems = map[string]system{
	"loopfour":  {loopfour.Translate, files.JSON, nil},
	"servflow":  {servflow.Translate, files.YAML, nil},
	"graph":     {graph.Translate, files.YAML, nil},
	"moveworks": {moveworks.Translate, files.YAML, moveworks.TranslateScript},
}

// Systems lists what can be imported from.
func Systems() []string { return slices.Sorted(maps.Keys(systems)) }

// Request is a file to import.
type Request struct {
	System string
	// Path is for messages, and gives the format and the default name.
	Path string
	Text io.Reader
	// Name replaces the name that the source gives.
	Name string
	// Subflows names the source's actions that are stored flows here, not tools.
	Subflows []string
}

// Result is an imported flow.
type Result struct {
	YAML string
	// Needs is what the config must provide, and Notes is how the flow differs from its source.
	Needs, Notes []string
}

// Import translates a file.
func Import(ctx context.Context, templates templatev1.TemplateServiceClient, request Request) (*Result, error) {
	document, translate, err := read(request)
	if err != nil {
		return nil, err
	}
	var file source.File
	flow := &native.Flow{Subflows: request.Subflows}
	root := file.Root(document.JSON)
	if translate(root, flow); file.Problems == nil {
		file.CheckKeys()
	}
	flow.Name = cmp.Or(request.Name, flow.Name, strings.TrimSuffix(filepath.Base(request.Path), filepath.Ext(request.Path)))
	if file.Problems == nil {
		checkSize(root, flow)
	}
	if file.Problems == nil {
		if err := checkSyntax(ctx, templates, flow.Written, &file); err != nil {
			return nil, err
		}
	}
	if file.Problems != nil {
		return nil, files.Places{{Document: document}}.Explain(file.Problems)
	}
	text, err := files.FormatYAML(string(flow.JSON()))
	return &Result{text, flow.Needs(), file.Notes()}, err
}

func read(request Request) (*files.Document, translator, error) {
	from, known := systems[strings.ToLower(request.System)]
	if !known {
		return nil, nil, fmt.Errorf("unknown system %q%s", request.System, problem.Hint(request.System, Systems()))
	}
	if from.python != nil && strings.EqualFold(filepath.Ext(request.Path), ".py") {
		code, err := plaintext.Read(request.Text)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", request.Path, err)
		}
		return &files.Document{Name: request.Path, JSON: exactjson.Quote(string(code))}, from.python, nil
	}
	document, err := files.Parse(request.Path, request.Text, files.FormatOf(request.Path, from.usual))
	if err == nil && document.JSON == "" {
		err = fmt.Errorf("%s: the file is empty", request.Path)
	}
	return document, from.translate, err
}

func checkSize(root *source.Node, flow *native.Flow) {
	var written agentv1.Flow
	text := flow.JSON()
	if len(text) > limits.Value {
		root.Fail("as a flow, this is larger than the limit of %d MiB", limits.Value>>20)
	} else if err := apijson.UnmarshalLoose([]byte(text), &written); err != nil {
		root.Fail("this does not make a valid flow: %v", err)
	}
	switch count, depth := measure(flowtree.Top(&written)); {
	case len(flow.Steps) == 0:
		root.Fail("there are no steps to import")
	case count > limits.Steps:
		root.Fail("as a flow, this has %d steps, and the limit is %d; split it", count, limits.Steps)
	case depth > limits.StepDepth:
		root.Fail("as a flow, this nests %d steps deep, and the limit is %d; split it", depth, limits.StepDepth)
	}
}

func measure(body flowtree.Body) (count, depth int) {
	for _, step := range body.Steps {
		count, depth = count+1, max(depth, 1)
		for _, inner := range flowtree.Bodies("", step) {
			innerCount, innerDepth := measure(inner)
			count, depth = count+innerCount, max(depth, 1+innerDepth)
		}
	}
	return count, depth
}

// A position is one in the translation, which the user does not see.
var position = regexp.MustCompile(` \(at \d+:\d+ of the \w+\)$`)

// checkSyntax leaves the grammar, the functions and the operators to the one service that knows them.
func checkSyntax(ctx context.Context, templates templatev1.TemplateServiceClient, written []native.Written, file *source.File) error {
	request := &templatev1.CheckRequest{}
	for _, one := range written {
		request.Templates = append(request.Templates, &templatev1.Template{Field: string(one.At.Path()), Value: string(one.Mapper), Mapper: true, AllowUnknown: true})
	}
	response, err := templates.Check(ctx, request)
	for _, found := range response.GetProblems() {
		file.Problems.Add(problem.Path(found.GetField()), "%s", position.ReplaceAllString(found.GetMessage(), ""))
	}
	return err
}
