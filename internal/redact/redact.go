// Package redact removes credentials from text that another system sent back.
package redact

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// Mark stands where a credential stood.
const Mark = "[redacted]"

// A value is taken for a credential unless its name or its shape says that it is ordinary
// data, which results may rightly repeat. Very short values would match by chance.
var (
	credentialName = regexp.MustCompile(`(?i)auth|key|token|secret|pass|sig|cookie|session|credential|access|pwd|(^|[-_])(pin|pat)$|^code$`)
	// Other such names may match by chance, as GIT_AUTHOR_NAME and --access-mode do.
	certainName  = regexp.MustCompile(`(?i)secret|passw|(auth|authorization|key|token|pass(code|phrase)?|sig|signature|cookie|session|credentials?|pwd|pin|pat|code)[-_\d]*$`)
	ordinaryName = regexp.MustCompile(`(?i)^accept|^content-|^user-agent$|^prefer$|version|account|tenant|org|compan|project|workspace|store|region|environment|locale|lang|currency|format|fields|expand|include|referer|title`)
	shortWords   = regexp.MustCompile(`^(\p{L}?\p{Ll}{1,10}([ ,]\p{L}?\p{Ll}{1,10})*|\p{Lu}{1,11})$`)
	numberOrDate = regexp.MustCompile(`^[\d.:-]{1,15}$`)
	looksLikeKey = regexp.MustCompile(`^[A-Za-z0-9]{32,}$`)
)

const (
	shortestCredential = 6
	shortestUnnamed    = 8
)

// IsCredentialName reports whether a name says that its value is a credential.
func IsCredentialName(name string) bool { return credentialName.MatchString(name) }

func isCertainName(name string) bool { return IsCredentialName(name) && certainName.MatchString(name) }

func isCredential(name, value string) bool {
	switch {
	case isCertainName(name) || looksLikeKey.MatchString(value):
		return len(value) >= shortestCredential
	case shortWords.MatchString(value):
		return false
	case IsCredentialName(name):
		return len(value) >= shortestCredential
	}
	return len(value) >= shortestUnnamed && !ordinaryName.MatchString(name) && !numberOrDate.MatchString(value)
}

func credentialsInURL(address *url.URL) (found []string) {
	if address.User != nil {
		password, _ := address.User.Password()
		found = append(found, "Basic "+base64.StdEncoding.EncodeToString([]byte(address.User.Username()+":"+password)))
	}
	for segment := range strings.SplitSeq(address.Path, "/") {
		// Webhook URLs carry their key in the path.
		if len(segment) >= 20 && strings.ContainsAny(segment, "0123456789") && !anyUUID.MatchString(segment) {
			found = append(found, segment)
		}
	}
	return found
}

// Redactor knows the credentials of one connection or provider.
type Redactor struct{ forms []string }

// New collects the credentials in a base URL and in headers or query parameters.
func New(baseURL string, settings ...map[string]string) *Redactor {
	r := &Redactor{}
	if base, err := url.Parse(baseURL); err == nil {
		for _, value := range credentialsInURL(base) {
			r.add(value)
		}
	}
	for _, values := range settings {
		for name, value := range values {
			if isCredential(name, value) {
				r.add(value)
			}
		}
	}
	slices.SortFunc(r.forms, func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) })
	r.forms = slices.Compact(r.forms)
	return r
}

var (
	anyUUID = regexp.MustCompile(`^[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}$`)
	// The token of "Bearer x", and each value of "a=x; b=y".
	innerSecret = regexp.MustCompile(`^\w+ +(\S+)$|[\w-]+="?([^\s;,"=]{8,}=*)`)
)

func (r *Redactor) add(value string) {
	secrets := []string{value}
	for _, match := range innerSecret.FindAllStringSubmatch(value, -1) {
		secrets = append(secrets, match[1], match[2])
	}
	if encoded, ok := strings.CutPrefix(value, "Basic "); ok {
		if pair, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			user, password, _ := strings.Cut(string(pair), ":")
			// Many APIs take their key as the user, beside a dummy password.
			if secrets = append(secrets, password); len(password) < shortestCredential || len(user) >= 16 && !strings.Contains(user, "@") {
				secrets = append(secrets, user)
			}
		}
	}
	for _, secret := range secrets {
		if len(secret) < shortestCredential {
			continue
		}
		quoted := exactjson.Quote(secret)
		quoted = quoted[1 : len(quoted)-1]
		r.forms = append(r.forms, secret, quoted, strings.ReplaceAll(quoted, "/", `\/`), url.QueryEscape(secret), url.PathEscape(secret))
	}
}

// Text returns text without the credentials, plain or escaped for a URL or for JSON.
func (r *Redactor) Text(text string) string {
	for _, form := range r.forms {
		if strings.Trim(form, "0123456789") != "" {
			text = strings.ReplaceAll(text, form, Mark)
		} else if strings.Contains(text, form) {
			// A numeric credential inside a longer number is chance.
			text = number.ReplaceAllStringFunc(text, func(found string) string {
				if found == form {
					return Mark
				}
				return found
			})
		}
	}
	return text
}

// JSON is Text for clean JSON, in which no escape hides a credential. Its result is clean too.
func (r *Redactor) JSON(value string) string {
	redacted := r.Text(value)
	if redacted == value {
		return value
	}
	if clean, err := exactjson.Clean(redacted); err == nil {
		return clean
	}
	return exactjson.Quote(redacted) // the credential was a bare number
}

var number = regexp.MustCompile(`\d+(\.\d+)?`)

// Error describes a transport error without its URL, whose query may hold a key.
func (r *Redactor) Error(err error) string {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return r.Text(err.Error())
}
