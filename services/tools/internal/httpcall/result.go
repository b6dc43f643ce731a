package httpcall

import (
	"bytes"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/outbound"
)

// readResult returns a response as clean JSON without credentials. Text becomes a JSON string.
func readResult(response *http.Response, account *Account) (string, error) {
	body, err := outbound.ReadBody(response)
	if err != nil {
		return "", err
	}
	mediaType, parameters, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	if charset := parameters["charset"]; charset != "" && !strings.EqualFold(charset, "utf-8") {
		encoding, err := htmlindex.Get(charset)
		if err == nil {
			body, err = encoding.NewDecoder().Bytes(body)
		}
		if err != nil {
			return "", errors.New("the response's character set is not supported")
		}
	}
	if body = bytes.TrimPrefix(body, []byte("\uFEFF")); len(bytes.TrimSpace(body)) == 0 {
		return "null", nil
	}
	result, err := exactjson.Clean(body)
	switch {
	case err == nil:
		return account.Redactor().JSON(result), nil
	case !utf8.Valid(body):
		return "", errors.New("the response is neither JSON nor UTF-8 text")
	// Some servers call a plain OK JSON.
	case strings.HasSuffix(mediaType, "json") && response.StatusCode < http.StatusMultipleChoices && bytes.ContainsAny(body, "{["):
		return "", fmt.Errorf("the response's JSON cannot be read: %w", err)
	default:
		return exactjson.Quote(account.Redactor().Text(string(body))), nil
	}
}
