package files

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"iter"
	"os"
	"path/filepath"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/flowtree"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// LocalFile is a file on this machine, under the id that it has once it is stored.
type LocalFile struct {
	Path, ID string
	// Sum is the SHA-256 of its bytes.
	Sum []byte
}

// Identify reads a file to find its id.
func Identify(path string) (LocalFile, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return LocalFile{}, err
	}
	defer file.Close()
	hash := sha256.New()
	if size, err := io.Copy(hash, io.LimitReader(file, limits.File+1)); err != nil {
		return LocalFile{}, err
	} else if size > limits.File {
		return LocalFile{}, fmt.Errorf("%s is larger than the limit of %d MiB", path, limits.File>>20)
	}
	return LocalFile{path, fileref.ID(nameOf(path), "", hash.Sum(nil)), hash.Sum(nil)}, nil
}

func nameOf(path string) string { return strings.ToValidUTF8(filepath.Base(path), "\uFFFD") }

// Store uploads the file.
func (f LocalFile) Store(ctx context.Context, files toolsv1.FilesServiceClient) (*toolsv1.File, error) {
	file, err := os.Open(f.Path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	stored, err := fileref.Upload(ctx, files, nameOf(f.Path), "", file)
	if err == nil && stored.GetId() != f.ID {
		return nil, fmt.Errorf("%s changed while it was being read", f.Path)
	}
	return stored, err
}

// StoreAttached uploads the files that the documents name by their paths.
func (places Places) StoreAttached(ctx context.Context, files toolsv1.FilesServiceClient) error {
	for _, place := range places {
		for _, file := range place.Document.attached {
			if _, err := file.Store(ctx, files); err != nil {
				return err
			}
		}
	}
	return nil
}

// fileFields yields each field of a flow that takes a file's id, and where it stands.
func fileFields(flow *agentv1.Flow) iter.Seq2[problem.Path, *string] {
	return func(yield func(problem.Path, *string) bool) {
		agents := map[problem.Path]*agentv1.AgentStep{}
		for at, step := range flowtree.Top(flow).All() {
			agents[at.Key("agent")] = step.GetAgent()
		}
		for name, agent := range flow.GetAgents() {
			agents[problem.Path("agents").Key(name)] = agent
		}
		for at, agent := range agents {
			for j, input := range agent.GetInputs() {
				if source, ok := input.GetSource().(*agentv1.StepInput_File); ok && !yield(at.Key("inputs").Index(j).Key("file"), &source.File) {
					return
				}
			}
			for j, document := range agent.GetDocuments() {
				var field *string
				switch source := document.GetSource().(type) {
				case *agentv1.Document_File:
					field = &source.File
				case *agentv1.Document_Url:
					field = &source.Url
				}
				if field != nil && !yield(at.Key("documents").Index(j), field) {
					return
				}
			}
		}
	}
}

// attach replaces each path in a flow by the id of the file there.
func (d *Document) attach(flow *agentv1.Flow) error {
	var problems problem.List
	for at, field := range fileFields(flow) {
		path := *field
		if strings.Contains(path, "{{") || strings.Contains(path, "://") || fileref.IsID(path) || fileref.IsURL(path) {
			continue
		}
		file, err := Identify(relativeTo(filepath.Dir(d.Name), path))
		if err != nil {
			problems.Add(at, "%v", err)
		}
		*field, d.attached = file.ID, append(d.attached, file)
	}
	return Places{{Document: d}}.Explain(problems.Err())
}

// InputKeys returns the keys of its input that a flow reads as files, and all that it reads.
func InputKeys(ctx context.Context, templates templatev1.TemplateServiceClient, flow *agentv1.Flow) (asFiles, all []string, err error) {
	var sources []string
	for _, field := range fileFields(flow) {
		sources = append(sources, exactjson.Quote(*field))
	}
	whole, err := apijson.MarshalSparse(flow)
	if err != nil {
		return nil, nil, err
	}
	request := &templatev1.CheckRequest{Templates: []*templatev1.Template{{Value: exactjson.Array(sources)}, {Value: whole}}}
	for _, step := range flowtree.Top(flow).All() {
		request.OtherNames = append(request.OtherNames, step.GetName())
	}
	checked, err := templates.Check(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	return checked.GetNeeds()[0].GetInputKeys(), checked.GetNeeds()[1].GetInputKeys(), nil
}
