package mcpcall

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/redact"
)

// rejection is an HTTP response that is not a success, of which the SDK tells little but the status.
type rejection struct {
	status int
	detail string
}

// rejectionOf returns nil for a success. It leaves the body for the SDK to read.
func rejectionOf(response *http.Response, redactor *redact.Redactor) *rejection {
	switch {
	case response.StatusCode < http.StatusMultipleChoices:
		return nil
	case response.StatusCode < http.StatusBadRequest:
		return &rejection{response.StatusCode, redactor.Text(redirectAdvice(response))}
	}
	body, _ := io.ReadAll(response.Body) // a part still helps
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	text, err := exactjson.Clean(body)
	if err != nil {
		text = strings.ToValidUTF8(strings.TrimSpace(string(body)), "")
	}
	return &rejection{response.StatusCode, problem.Shorten(redactor.Text(text), 500)}
}

// redirectAdvice names no path or query, since either may be a credential.
func redirectAdvice(response *http.Response) string {
	const advice = "set mcp.endpoint to the address that it redirects to"
	from := response.Request.URL
	switch to, err := response.Location(); {
	case err != nil:
		return advice
	case to.Scheme != from.Scheme || to.Host != from.Host:
		return advice + ", at " + to.Scheme + "://" + to.Host
	case to.Path == from.Path+"/":
		return advice + ", whose path ends with a slash"
	case to.Path+"/" == from.Path:
		return advice + ", whose path has no slash at the end"
	}
	return advice
}

func (r *rejection) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", r.status, http.StatusText(r.status), r.detail), ": ")
}

// Many servers say 400 of a session that they have forgotten, in these words.
var aboutSession = regexp.MustCompile(`(?i)\bsession(.?id)?\b|not initialized`)

func (r *rejection) endsSession(hasSession bool) bool {
	return r.status == http.StatusNotFound || r.status == http.StatusBadRequest && hasSession && aboutSession.MatchString(r.detail)
}
