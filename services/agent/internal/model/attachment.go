package model

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/fileref"
)

// Attachment is a PDF or an image, with its bytes unless the provider fetches its URL.
type Attachment struct {
	*runsv1.Attachment
	Data []byte
}

func (a Attachment) isPDF() bool { return a.GetMimeType() == fileref.PDF }

// label goes before an image, which has no name of its own on any wire.
func (a Attachment) label() string { return "Image: " + a.GetName() }

// filename ends in .pdf, since OpenAI goes by that.
func (a Attachment) filename() string {
	if strings.EqualFold(path.Ext(a.GetName()), ".pdf") {
		return a.GetName()
	}
	return a.GetName() + ".pdf"
}

func (a Attachment) appendBase64(body []byte, then string) []byte {
	// With room for a prompt, so that the bytes are not copied again.
	body = slices.Grow(body, base64.StdEncoding.EncodedLen(len(a.Data))+16<<10)
	return append(base64.StdEncoding.AppendEncode(body, a.Data), then...)
}

// appendURL adds the quoted URL, or else a data URL.
func (a Attachment) appendURL(body []byte, then string) []byte {
	if a.GetUrl() != "" {
		return appendText(body, a.GetUrl(), then)
	}
	return a.appendBase64(append(body, `"data:`+a.GetMimeType()+`;base64,`...), `"`+then)
}

// Anthropic's limits count base64.
const (
	anthropicImageBytes   = 10 << 20 * 3 / 4
	anthropicRequestBytes = 31_000_000 * 3 / 4
)

// Reading is how a model can be given an attachment.
type Reading int

// The ways, from the best.
const (
	Natively Reading = iota
	AsText
)

// Fetches reports whether the provider takes a document of this type by its URL.
func (t *Task) Fetches(mimeType string) bool {
	accepts := t.Provider.GetCapabilities()
	if mimeType == fileref.PDF {
		return accepts.GetUrls() && accepts.GetPdfs() && !speaksChat(t.Provider.GetType())
	}
	return accepts.GetUrls() && accepts.GetImages() && fileref.IsImage(mimeType)
}

// Reads tells how the model can be given all of some attachments, or why it cannot.
func (t *Task) Reads(attachments []*runsv1.Attachment) (Reading, error) {
	accepts, reading, total := t.Provider.GetCapabilities(), Natively, int32(0)
	limited := t.Provider.GetType() == agentv1.Provider_TYPE_ANTHROPIC
	for _, a := range attachments {
		switch isPDF := a.GetMimeType() == fileref.PDF; {
		case a.GetUrl() != "" && !t.Fetches(a.GetMimeType()):
			return 0, fmt.Errorf("%s cannot fetch %q by its URL", t.Provider.GetModel(), a.GetName())
		case !isPDF && !accepts.GetImages():
			return 0, fmt.Errorf("%s cannot read the image %q; if it can, give its provider capabilities: {images: true}", t.Provider.GetModel(), a.GetName())
		case isPDF && !accepts.GetPdfs():
			reading = AsText
		case limited && !isPDF && a.GetSize() > anthropicImageBytes:
			return 0, fmt.Errorf("the image %q is larger than Anthropic's limit of 7.5 MiB", a.GetName())
		default:
			total += a.GetSize()
		}
	}
	if limited && total > anthropicRequestBytes {
		return 0, errors.New("the documents are larger than the 23 MB that fit in one request to Anthropic")
	}
	return reading, nil
}
