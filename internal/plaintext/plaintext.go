// Package plaintext reads text as people save it.
package plaintext

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentstep/agentstep/internal/limits"
)

// ErrNotText reports bytes that are not text.
var ErrNotText = errors.New("not UTF-8 text; save it as UTF-8")

// Decode undoes a byte-order mark, and UTF-16 that has one.
func Decode(from io.Reader) io.Reader {
	return transform.NewReader(from, unicode.BOMOverride(transform.Nop))
}

// Read returns a whole text, with line feeds for line breaks.
func Read(from io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(Decode(from), limits.Value+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > limits.Value:
		return nil, fmt.Errorf("larger than the limit of %d MiB", limits.Value>>20)
	case !utf8.Valid(text):
		return nil, ErrNotText
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("it holds a NUL byte, so it is %w without one", ErrNotText)
	default:
		return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
	}
}
