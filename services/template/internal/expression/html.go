package expression

import (
	"slices"
	"strings"

	"golang.org/x/net/html"
)

var (
	// The tokenizer gives the content of each of these as one text.
	unseenTags = strings.Fields("script style title noscript iframe noembed noframes")
	lineTags   = strings.Fields("address article aside blockquote br dd div dl dt figcaption figure footer form h1 h2 h3 h4 h5 h6 " +
		"header hr li main nav ol p pre section table tr ul")
)

// stripHTML returns the text that a reader would see, with a line for each block. It builds
// no tree, so badly nested markup costs no more than any other.
func stripHTML(markup string) string {
	var lines []string
	var line strings.Builder
	endLine := func() {
		if words := strings.Fields(line.String()); len(words) > 0 {
			lines = append(lines, strings.Join(words, " "))
		}
		line.Reset()
	}
	for tokens, unseen := html.NewTokenizer(strings.NewReader(markup)), false; ; {
		switch kind := tokens.Next(); kind {
		case html.ErrorToken:
			endLine()
			return strings.Join(lines, "\n")
		case html.TextToken:
			if !unseen {
				line.Write(tokens.Text())
			}
		case html.StartTagToken, html.SelfClosingTagToken, html.EndTagToken:
			name, _ := tokens.TagName()
			tag := string(name)
			if unseen = kind != html.EndTagToken && slices.Contains(unseenTags, tag); slices.Contains(lineTags, tag) {
				endLine()
			} else if tag == "td" || tag == "th" {
				line.WriteByte(' ')
			}
		}
	}
}
