package model

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/runstate"
)

// longestWait is the longest Retry-After that is worth holding a run for.
const longestWait = 2 * time.Minute

// Error is one failed attempt at a call.
type Error struct {
	// Reason is what the step fails with, if it does.
	Reason  string
	Message string
	// Retryable says that another attempt may succeed. The next Ask waits out RetryAfter.
	Retryable  bool
	RetryAfter time.Duration
	// Unusable says that the fault lies with the provider or its account, not with this request.
	Unusable bool
	// AboutSchema says that the provider seems to object to the output format.
	AboutSchema bool
	// Usage and Cost are set if the provider charged for the attempt.
	Usage *runsv1.Usage
	Cost  *runsv1.Cost
}

func (e *Error) Error() string { return e.Message }

var (
	overflowWords = regexp.MustCompile(`(?i)context_length_exceeded|exceed_context_size|prompt is too long|maximum context length|` +
		`context (size|window|length) (has been |is )?exceeded|exceeds? the (available |model's )?(maximum )?context|input token count.*exceeds`)
	quotaWords  = regexp.MustCompile(`insufficient_quota|credit_balance_exhausted|_(spend|usage)_limit_(exceeded|reached)|billing_`)
	schemaWords = regexp.MustCompile(`(?i)schema|grammar|structured output`)
	formatWords = regexp.MustCompile(`response_format|output_config|output_format|text\.format`)
	toolWords   = regexp.MustCompile(`tools[.[]\d|schema for function`)
	fatalWords  = regexp.MustCompile(`invalid_|authentication|permission|not_found|too_large`)
)

func httpError(response *http.Response, body []byte) *Error {
	parsed, err := parse(body)
	details := parsed.Get("error")
	switch {
	case err != nil:
		details = gjson.Result{Type: gjson.String, Str: strings.TrimSpace(string(body))}
	case parsed.IsArray():
		details = parsed.Get("0.error")
	case !details.Exists():
		details = parsed
	}
	failure := reportedError(response.StatusCode, details)
	failure.Message = fmt.Sprintf("HTTP %d: %s", response.StatusCode, cmp.Or(failure.Message, http.StatusText(response.StatusCode)))
	if response.StatusCode == http.StatusNotFound {
		failure.Message += fmt.Sprintf(" (at %s; check the provider's model and baseUrl)", response.Request.URL.Path)
	}
	failure.Unusable = failure.Unusable || failure.Retryable
	if response.Header.Get("X-Should-Retry") == "false" {
		failure.Retryable = false
	}
	if failure.RetryAfter = retryAfter(response.Header); failure.Retryable && failure.RetryAfter > longestWait {
		failure.Retryable = false
		failure.Message += fmt.Sprintf(" (it asks for a wait of %v; the longest is %v)", failure.RetryAfter.Round(time.Second), longestWait)
	}
	return failure
}

// errorIn returns the error that a body or an event with status 200 holds, if any.
func errorIn(body gjson.Result) error {
	details := body.Get("error")
	if details.Type == gjson.Null {
		return nil
	}
	return reportedError(int(cmp.Or(details.Get("status_code").Int(), details.Get("code").Int())), details)
}

// reportedError classifies a provider's error object. status is 0 if none was given.
func reportedError(status int, details gjson.Result) *Error {
	failure := &Error{Reason: runstate.ProviderError, Message: cmp.Or(details.Get("message").Str, details.String())}
	codes := strings.Join([]string{details.Get("type").Str, details.Get("code").Str, details.Get("details.error_code").Str}, " ")
	if upstream := details.Get("metadata.raw").Str; upstream != "" {
		failure.Message += ": " + upstream
	}
	switch {
	case quotaWords.MatchString(codes), status >= http.StatusUnauthorized && status <= http.StatusNotFound:
		failure.Unusable = true
	case overflowWords.MatchString(codes + " " + failure.Message):
		failure.Reason = runstate.ContextOverflow
	case strings.Contains(codes, "tool_use_failed"):
		failure.Retryable = true // Groq's word for a model's malformed call
	case status == 0:
		failure.Retryable = !fatalWords.MatchString(codes)
	default:
		failure.Retryable = status >= http.StatusInternalServerError ||
			status == http.StatusTooManyRequests || status == http.StatusRequestTimeout || status == http.StatusConflict
		// llama.cpp answers 500 to a schema that it cannot turn into a grammar.
		rejected := status == http.StatusBadRequest || status == http.StatusUnprocessableEntity || status == http.StatusInternalServerError
		about := details.Get("param").Str + " " + failure.Message
		failure.AboutSchema = rejected && (formatWords.MatchString(about) || schemaWords.MatchString(about) && !toolWords.MatchString(about))
	}
	return failure
}

func retryAfter(header http.Header) time.Duration {
	const year = 365 * 24 * 60 * 60
	if ms, err := strconv.ParseFloat(header.Get("Retry-After-Ms"), 64); err == nil {
		return time.Duration(min(ms, 1000*year) * float64(time.Millisecond))
	}
	if seconds, err := strconv.ParseFloat(header.Get("Retry-After"), 64); err == nil {
		return time.Duration(min(seconds, year) * float64(time.Second))
	}
	if date, err := http.ParseTime(header.Get("Retry-After")); err == nil {
		return time.Until(date)
	}
	return 0
}
