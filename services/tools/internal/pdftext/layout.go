package pdftext

import (
	"math"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/klippa-app/go-pdfium/requests"
)

// In points.
const (
	columnWidth = 6
	// leastGap is wider than a space between words.
	leastGap = 12
)

const widestLine = 300

// PDFium marks a hyphen at the end of a line with a character of its own.
var plainText = strings.NewReplacer("\r\n", "\n", "\uFFFE", "-", "\x02", "-", "\x00", "")

// text returns a page's text in PDFium's order, with spaces that keep a table's columns apart.
func (d *document) text(at requests.Page) (string, error) {
	loaded, err := d.FPDFText_LoadPage(&requests.FPDFText_LoadPage{Page: at})
	if err != nil {
		return "", err
	}
	defer d.FPDFText_ClosePage(&requests.FPDFText_ClosePage{TextPage: loaded.TextPage}) //nolint:errcheck // the instance is discarded
	count, err := d.FPDFText_CountChars(&requests.FPDFText_CountChars{TextPage: loaded.TextPage})
	if err != nil || count.Count <= 0 {
		return "", err
	}
	all, err := d.FPDFText_GetText(&requests.FPDFText_GetText{TextPage: loaded.TextPage, Count: count.Count})
	if err != nil {
		return "", err
	}
	text := strings.ToValidUTF8(all.Text, "\uFFFD")
	// Otherwise the characters cannot be told by their position in the text.
	if len(utf16.Encode([]rune(text))) == count.Count {
		text = inColumns(text, func(index int) (left, right float64) {
			if box, err := d.FPDFText_GetCharBox(&requests.FPDFText_GetCharBox{TextPage: loaded.TextPage, Index: index}); err == nil {
				return box.Left, box.Right
			}
			return 0, 0
		})
	}
	if text = plainText.Replace(text); strings.TrimSpace(text) == "" {
		return "", nil
	}
	return strings.TrimRight(text, " \n"), nil
}

// inColumns moves each word that starts a line, or follows a gap, to its place on the page.
func inColumns(text string, edges func(index int) (left, right float64)) string {
	lines := strings.SplitAfter(text, "\n")
	margin, starts, index := math.Inf(1), make([]int, len(lines)), 0
	for i, line := range lines {
		if starts[i] = index; strings.TrimSpace(line) != "" {
			left, _ := edges(index + len(line) - len(strings.TrimLeft(line, " ")))
			margin = min(margin, left)
		}
		index += len(utf16.Encode([]rune(line)))
	}
	var out strings.Builder
	for i, line := range lines {
		index, column, end := starts[i], 0, margin
		for word := range strings.SplitAfterSeq(line, " ") {
			if length := len(utf16.Encode([]rune(strings.TrimSpace(word)))); length > 0 {
				left, _ := edges(index)
				if left-end > leastGap {
					padding := max(1, min(int((left-margin)/columnWidth), widestLine)-column)
					out.WriteString(strings.Repeat(" ", padding))
					column += padding
				}
				_, end = edges(index + length - 1)
			}
			out.WriteString(word)
			index, column = index+len(utf16.Encode([]rune(word))), column+utf8.RuneCountInString(word)
		}
	}
	return out.String()
}
