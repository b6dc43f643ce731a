package httpcall

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/redact"
)

// Account is where a connection's calls go, and with what credentials.
type Account struct {
	baseURL  string
	headers  http.Header
	query    map[string]string
	redactor *redact.Redactor
}

// NewAccount checks a connection.
func NewAccount(connection *toolsv1.Connection) (*Account, problem.List) {
	problems := outbound.CheckHeaders(connection.GetHeaders())
	base, err := outbound.ParseBaseURL(connection.GetBaseUrl())
	if err != nil {
		problems.Add("baseUrl", "%v", err)
	}
	if problems != nil {
		return nil, problems
	}
	account := &Account{
		baseURL:  strings.TrimRight(base.String(), "/"),
		headers:  http.Header{"Accept": {"application/json, */*;q=0.5"}, "User-Agent": {"agentstep"}},
		query:    connection.GetQuery(),
		redactor: redact.New(connection.GetBaseUrl(), connection.GetHeaders(), connection.GetQuery()),
	}
	for name, value := range connection.GetHeaders() {
		account.headers.Set(name, value)
	}
	return account, nil
}

// Route is a tool's method and path.
type Route struct {
	// Placeholders are the names of the arguments that the path takes.
	Placeholders []string

	method      string
	path, query string
	fixedQuery  url.Values
}

var placeholder = regexp.MustCompile(`\{[^{}/]+\}`)

// NewRoute checks a tool's HTTP settings.
func NewRoute(settings *toolsv1.Http) (*Route, error) {
	route := &Route{method: strings.TrimPrefix(settings.GetMethod().String(), "METHOD_")}
	route.path, route.query, _ = strings.Cut(settings.GetPath(), "?")
	fixed := placeholder.ReplaceAllStringFunc(settings.GetPath(), func(match string) string {
		route.Placeholders = append(route.Placeholders, match[1:len(match)-1])
		return "x"
	})
	parsed, err := url.ParseRequestURI(fixed)
	if err == nil {
		route.fixedQuery, err = url.ParseQuery(parsed.RawQuery)
	}
	if err != nil || fixed[0] != '/' || strings.ContainsAny(fixed, "{}# ") {
		return nil, fmt.Errorf("%q is not a path such as /vendors/{id}; the host belongs in the connection's baseUrl", settings.GetPath())
	}
	return route, nil
}

// newRequest places each argument, encoded for its place.
func newRequest(ctx context.Context, route *Route, account *Account, arguments string) (*http.Request, error) {
	path, query, err := route.fill(arguments)
	if err != nil {
		return nil, err
	}
	inQuery := route.method == http.MethodGet || route.method == http.MethodDelete
	var members exactjson.Object
	for name, value := range exactjson.Members(arguments) {
		_, ofAccount := account.query[name]
		switch {
		case slices.Contains(route.Placeholders, name):
		case !inQuery:
			members.Add(name, value)
		case ofAccount || route.fixedQuery.Has(name):
			return nil, fmt.Errorf("the argument %q cannot be set", name)
		case exactjson.IsArray(value):
			for _, item := range exactjson.Items(value) {
				query = append(query, queryPair(name, exactjson.Text(item)))
			}
		case value != "null":
			query = append(query, queryPair(name, exactjson.Text(value)))
		}
	}
	for name, value := range account.query {
		query = append(query, queryPair(name, value))
	}
	target := account.baseURL + path
	if len(query) > 0 {
		target += "?" + strings.Join(query, "&")
	}
	var body io.Reader
	if !inQuery {
		body = strings.NewReader(members.String())
	}
	request, err := http.NewRequestWithContext(ctx, route.method, target, body)
	if err != nil {
		return nil, err
	}
	request.Header = account.headers.Clone()
	if host := request.Header.Get("Host"); host != "" {
		request.Host = host
	}
	if body != nil && request.Header.Get("Content-Type") == "" {
		request.Header.Set("Content-Type", "application/json")
	}
	return request, nil
}

func queryPair(name, value string) string {
	return url.QueryEscape(name) + "=" + url.QueryEscape(value)
}

func (r *Route) fill(arguments string) (path string, query []string, err error) {
	replace := func(text string, inPath bool) string {
		if len(r.Placeholders) == 0 {
			return text
		}
		return placeholder.ReplaceAllStringFunc(text, func(match string) string {
			name := match[1 : len(match)-1]
			value := exactjson.Member(arguments, name)
			text := exactjson.Text(value)
			switch {
			case value == "" || value == "null" || exactjson.IsObject(value) || exactjson.IsArray(value):
				err = fmt.Errorf("the argument %q must be text or a number", name)
			case !inPath:
				return url.QueryEscape(text)
			case leavesSegment(text):
				err = fmt.Errorf("the argument %q cannot be %s, since it goes in a URL path", name, problem.Shorten(value, 80))
			}
			return url.PathEscape(text)
		})
	}
	path = replace(r.path, true)
	if r.query != "" {
		query = []string{replace(r.query, false)}
	}
	return path, query, err
}

// leavesSegment reports a value that would name another resource even when encoded,
// since many servers decode a path before they resolve its dots.
func leavesSegment(text string) bool {
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '\\' })
	return len(parts) == 0 || slices.Contains(parts, ".") || slices.Contains(parts, "..")
}
