package engine

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
	"github.com/agentstep/agentstep/services/agent/internal/replay"
)

// document attaches what one entry of a step's documents stands for.
func (b *briefing) document(template *plan.Template) error {
	entry, err := b.resolveValue(template, b.inputs)
	if err != nil {
		return err
	}
	source := cmp.Or(exactjson.Member(entry, "file"), exactjson.Member(entry, "url"), exactjson.Member(entry, "content"))
	sources := []string{source}
	if exactjson.IsArray(source) {
		sources = exactjson.Items(source)
	}
	for _, source := range sources {
		if err := b.attach(newSource(source, entry)); err != nil {
			return documentError(template.Field, err)
		}
	}
	return nil
}

// source is where a document's bytes are.
type source struct {
	value, name, mimeType string
	isContent             bool
}

// newSource takes a text, or an object that describes a file, as POST /v1/files answers.
func newSource(value, entry string) source {
	text := func(object, key string) string {
		if member := exactjson.Member(object, key); member != "null" {
			return strings.TrimSpace(exactjson.Text(member))
		}
		return ""
	}
	s := source{
		name: cmp.Or(text(entry, "name"), text(value, "name")), mimeType: cmp.Or(text(entry, "mimeType"), text(value, "mimeType")),
		value: cmp.Or(text(value, "file"), text(value, "url"), text(value, "content")), isContent: exactjson.Member(entry, "content") != "" || text(value, "content") != "",
	}
	if id := text(value, "id"); fileref.IsID(id) {
		s.value = id
	} else if exactjson.IsString(value) {
		s.value = strings.TrimSpace(exactjson.Text(value))
	} else if s.value == "" {
		s.value, s.isContent = value, false // for the error to show
	}
	return s
}

// documentError fails the step with what the tools service said of a file.
func documentError(field problem.Path, err error) error {
	if _, isFailure := errors.AsType[*failure](err); isFailure || err == nil {
		return err
	}
	reason := problem.Reason(err)
	if reason != runstate.LimitExceeded {
		reason = runstate.DocumentError
	}
	return fail(reason, "%s: %s", field, status.Convert(err).Message())
}

func (b *briefing) attach(s source) error {
	if len(b.attachments)+len(b.texts) == limits.Documents {
		return fail(runstate.LimitExceeded, "the step has more than the limit of %d documents", limits.Documents)
	}
	linked, fetchers := b.asLink(s)
	var file *toolsv1.File
	var err error
	if fetchers < len(b.Agent.Routes) {
		file, err = b.load(s)
	}
	switch {
	case file == nil && fetchers > 0 && (err == nil || problem.Reason(err) == "FETCH_FAILED"):
		b.attachments = append(b.attachments, linked)
		return nil
	case err != nil:
		return err
	case fileref.IsNative(file.GetMimeType()):
		b.attachFile(file)
		return nil
	}
	if linked != nil && s.mimeType == "" && file.GetMimeType() == "text/html" {
		b.warnings = append(b.warnings, fmt.Sprintf("the URL of %q gave a web page, which may be a sign-in page; if that is meant, set mimeType: text/html", file.GetName()))
	}
	text, err := b.run.engine.files.GetFileText(b.run.ctx, &toolsv1.GetFileTextRequest{Id: file.GetId()})
	b.texts = append(b.texts, dataOf(file.GetName(), documentNote(file.GetName(), text.GetText())))
	return err
}

func (b *briefing) attachFile(file *toolsv1.File) {
	b.attachments = append(b.attachments, attachmentOf(file))
}

func attachmentOf(file *toolsv1.File) *runsv1.Attachment {
	return &runsv1.Attachment{Name: file.GetName(), MimeType: file.GetMimeType(), File: file.GetId(), Size: file.GetSize()}
}

// asLink returns a URL as an attachment, and how many of the step's providers would fetch it.
func (b *briefing) asLink(s source) (linked *runsv1.Attachment, fetchers int) {
	if id, _ := fileref.ParseLink(s.value); id != "" || s.isContent {
		return nil, 0
	}
	parsed, err := url.Parse(s.value)
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" {
		return nil, 0
	}
	name := strings.ToValidUTF8(path.Base("/"+parsed.Path), "")
	linked = &runsv1.Attachment{Name: cmp.Or(s.name, name), Url: s.value, MimeType: cmp.Or(fileref.TypeOf(s.mimeType, s.name), fileref.TypeOf("", name))}
	for _, route := range b.Agent.Routes {
		if route.Fetches(linked.GetMimeType()) {
			fetchers++
		}
	}
	return linked, fetchers
}

// load finds a stored file, or stores one, so that the run holds only its id.
func (b *briefing) load(s source) (file *toolsv1.File, err error) {
	files, ctx := b.run.engine.files, b.run.ctx
	b.run.flush()
	request := &toolsv1.ImportFileRequest{Name: s.name, MimeType: s.mimeType, Source: &toolsv1.ImportFileRequest_Url{Url: s.value}}
	switch isURL := fileref.IsURL(s.value); {
	case fileref.IsID(s.value) || !isURL && !s.isContent:
		file, err = files.GetFile(ctx, &toolsv1.GetFileRequest{Id: s.value})
	case !isURL:
		request.Source = &toolsv1.ImportFileRequest_Content{Content: s.value}
		fallthrough
	default:
		file, err = b.importFile(request)
	}
	if err != nil {
		return nil, err
	}
	file.Name, b.files[replay.SourceKey(request)] = cmp.Or(s.name, file.GetName()), file.GetId()
	if b.bytes += int(file.GetSize()); b.bytes > limits.File {
		return nil, fail(runstate.LimitExceeded, "the step's files are larger than the limit of %d MiB together", limits.File>>20)
	}
	return file, nil
}

// fileInput returns the value of a step input that is a file.
func (b *briefing) fileInput(input *plan.Input) (string, error) {
	value, err := b.resolveValue(input.File, nil)
	if err != nil {
		return "", err
	}
	file, err := b.load(newSource(value, ""))
	switch {
	case err != nil:
		return "", documentError(input.File.Field, err)
	case fileref.IsNative(file.GetMimeType()) && input.Filter != nil:
		return "", fail(runstate.InputError, "the input %q: outputFilter needs JSON, and %q is %s", input.Name, file.GetName(), file.GetMimeType())
	case fileref.IsNative(file.GetMimeType()):
		b.attachFile(file)
		return exactjson.Quote(attachedNote(file.GetName())), nil
	}
	text, err := b.run.engine.files.GetFileText(b.run.ctx, &toolsv1.GetFileTextRequest{Id: file.GetId()})
	if err != nil || input.Filter == nil && !strings.HasSuffix(file.GetMimeType(), "json") {
		return exactjson.Quote(text.GetText()), documentError(input.File.Field, err)
	}
	if value, err = exactjson.Clean(text.GetText()); err != nil {
		return "", fail(runstate.InputError, "the input %q: %s: %v", input.Name, file.GetName(), err)
	}
	return value, nil
}
