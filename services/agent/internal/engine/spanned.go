package engine

import (
	"strings"

	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	"github.com/agentstep/agentstep/internal/calibration"
)

// spanned is a text that is put together from an author's words and from data.
type spanned struct {
	text  string
	spans []*commonv1.Span
}

func dataOf(name, text string) spanned {
	return spanned{text, []*commonv1.Span{{Name: name, End: calibration.Count(len(text))}}}
}

// after returns the text behind some that is not data. It takes over the spans.
func (s spanned) after(before string) spanned {
	s.shift(len(before))
	return spanned{before + s.text, s.spans}
}

func (s spanned) shift(by int) {
	for _, span := range s.spans {
		span.Start, span.End = span.GetStart()+calibration.Count(by), span.GetEnd()+calibration.Count(by)
	}
}

func joinParagraphs(paragraphs []spanned) (whole spanned) {
	texts, at := make([]string, len(paragraphs)), 0
	for i, paragraph := range paragraphs {
		paragraph.shift(at)
		texts[i], whole.spans, at = paragraph.text, append(whole.spans, paragraph.spans...), at+len(paragraph.text)+len("\n\n")
	}
	whole.text = strings.Join(texts, "\n\n")
	return whole
}
