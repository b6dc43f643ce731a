package exactjson

import (
	"errors"
	"io"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// ForReading returns a string's content, and any other value indented on several lines.
// fits is false if that would be longer than most bytes.
func ForReading(value string, most int) (text string, fits bool) {
	if !IsObject(value) && !IsArray(value) {
		text = Text(value)
		return text, len(text) <= most
	}
	// Token by token, since indenting a deep value multiplies its size.
	var out strings.Builder
	from, to := jsontext.NewDecoder(strings.NewReader(value)), jsontext.NewEncoder(&out, jsontext.WithIndent("  "))
	for out.Len() <= most {
		token, err := from.ReadToken()
		if err != nil || to.WriteToken(token) != nil {
			return strings.TrimSuffix(out.String(), "\n"), errors.Is(err, io.EOF)
		}
	}
	return "", false
}
