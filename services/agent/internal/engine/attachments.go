package engine

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/runstate"
	"github.com/agentstep/agentstep/services/agent/internal/model"
	"github.com/agentstep/agentstep/services/agent/internal/plan"
)

// load gives a message the content of its attachments, as one provider takes it. A document
// that the provider cannot be given is an error. For a tool's file, the model is told.
func (a *agentStep) load(message model.Message, route *plan.Route) (_ model.Message, warnings []string, err error) {
	references, texts := message.Attachments, []string{}
	message.Attachments = nil
	for _, attachment := range references {
		reading, err := route.Reads([]*runsv1.Attachment{attachment.Attachment})
		var text *toolsv1.FileText
		if err == nil && reading == model.AsText {
			if text, err = a.run.engine.files.GetFileText(a.run.ctx, &toolsv1.GetFileTextRequest{Id: attachment.GetFile()}); err != nil {
				err = fmt.Errorf("%s takes only a PDF's text: %s", route.Provider.GetModel(), status.Convert(err).Message())
			}
		} else if err == nil && attachment.GetFile() != "" {
			attachment.Data, err = a.run.download(attachment.GetFile())
		}
		switch {
		case err != nil && (message.Results == nil || a.run.ctx.Err() != nil):
			return message, nil, &model.Error{Reason: runstate.DocumentError, Message: status.Convert(err).Message()}
		case err != nil:
			texts = append(texts, "You cannot be shown "+attachment.GetName()+".")
			warnings = append(warnings, "the model was not shown a tool's file: "+status.Convert(err).Message())
		case text != nil:
			texts = append(texts, documentNote(attachment.GetName(), text.GetText()))
			warnings = append(warnings, fmt.Sprintf("%s was given only the text layer of %q: %s", route.Provider.GetModel(), attachment.GetName(), text.GetWarning()))
		default:
			message.Attachments = append(message.Attachments, attachment)
		}
	}
	message.Text = strings.Join(append(texts, message.Text), "\n\n")
	return message, warnings, nil
}

func (r *run) download(id string) ([]byte, error) {
	var data bytes.Buffer
	request := &toolsv1.DownloadFileRequest{By: &toolsv1.DownloadFileRequest_Id{Id: id}}
	err := patiently(r.ctx, toolsv1.FilesService_DownloadFile_FullMethodName, func() error {
		return fileref.Download(r.ctx, r.engine.files, request, func(file *toolsv1.File) io.Writer {
			data.Reset()
			data.Grow(int(file.GetSize()))
			return &data
		})
	})
	return data.Bytes(), err
}
