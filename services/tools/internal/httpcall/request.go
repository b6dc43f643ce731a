package httpcall

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Route is a tool's method and path.
type Route struct {
	// Placeholders are the names of the arguments that the path takes.
	Placeholders []string

	method      string
	path, query string
	fixedQuery  url.Values
	// places has the arguments that do not go where the method sends the rest.
	places map[string]Place
	// form sends the body as a form, not as JSON.
	form        bool
	contentType string
}

// In is a part of a request.
type In int

// The parts that an argument can go to.
const (
	InQuery In = iota
	InHeader
	InBody    // as one member
	WholeBody // as all of it
)

// Place says where one argument goes, and under what name.
type Place struct {
	In   In
	Name string
	// Separator joins a list in a query. With none, the name is repeated.
	Separator string
	// Brackets writes an object in a query as name[key]=value. Without, each key stands alone.
	Brackets bool
}

// NewOperation returns the route of an operation whose arguments each have their place.
// An empty contentType means that it has no body.
func NewOperation(method toolsv1.Http_Method, path, contentType string, places map[string]Place) (*Route, error) {
	route, err := NewRoute(&toolsv1.Http{Method: method, Path: path})
	if err == nil {
		route.places, route.contentType, route.form = places, contentType, strings.Contains(contentType, "urlencoded")
	}
	return route, err
}

var placeholder = regexp.MustCompile(`\{[^{}/]+\}`)

// NewRoute checks a tool's HTTP settings.
func NewRoute(settings *toolsv1.Http) (*Route, error) {
	route := &Route{method: strings.TrimPrefix(settings.GetMethod().String(), "METHOD_")}
	if route.method != http.MethodGet && route.method != http.MethodDelete {
		route.contentType = "application/json"
	}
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

// parts is a request before it has an account's credentials.
type parts struct {
	query   []string
	header  http.Header
	members exactjson.Object
	body    string
}

// newRequest places each argument, encoded for its place.
func (r *Route) newRequest(ctx context.Context, account *Account, arguments string) (*http.Request, error) {
	path, query, err := r.fill(arguments)
	p := parts{query: query, header: http.Header{}}
	for name, value := range exactjson.Members(arguments) {
		if err == nil && !slices.Contains(r.Placeholders, name) {
			err = r.place(&p, account, name, value)
		}
	}
	if err != nil {
		return nil, err
	}
	target := account.baseURL + path
	if len(p.query) > 0 {
		target += "?" + strings.Join(p.query, "&")
	}
	var body io.Reader
	if text := cmp.Or(p.body, p.members.String()); r.form {
		body = strings.NewReader(strings.Join(bracketed("", text), "&"))
	} else if r.contentType != "" {
		body = strings.NewReader(text)
	}
	request, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	if request.Header = p.header; body != nil {
		request.Header.Set("Content-Type", r.contentType)
	}
	return request, nil
}

func (r *Route) place(p *parts, account *Account, name, value string) error {
	place, listed := r.places[name]
	if !listed && r.contentType != "" {
		place = Place{In: InBody, Name: name}
	} else if !listed {
		place = Place{Name: name}
	}
	values := []string{value}
	if exactjson.IsArray(value) {
		values = exactjson.Items(value)
	}
	for i, item := range values {
		values[i] = exactjson.Text(item)
	}
	before := len(p.query)
	switch {
	case place.In == InBody:
		p.members.Add(place.Name, value)
	case place.In == WholeBody:
		p.body = value
	case value == "null":
	case place.In == InHeader && !httpguts.ValidHeaderFieldValue(strings.Join(values, ",")):
		return fmt.Errorf("the argument %q goes in a header, so it cannot hold a line break or another control character", name)
	case place.In == InHeader:
		p.header.Set(place.Name, strings.Join(values, ","))
	case place.Brackets:
		p.query = append(p.query, bracketed(place.Name, value)...)
	case listed && exactjson.IsObject(value):
		p.query = append(p.query, bracketed("", value)...)
	case place.Separator != "":
		p.query = append(p.query, queryPair(place.Name, strings.Join(values, place.Separator)))
	default:
		for _, item := range values {
			p.query = append(p.query, queryPair(place.Name, item))
		}
	}
	for _, pair := range p.query[before:] {
		escaped, _, _ := strings.Cut(pair, "=")
		key, _ := url.QueryUnescape(escaped)
		if _, ofAccount := account.query[key]; ofAccount || r.fixedQuery.Has(key) {
			return fmt.Errorf("the argument %q cannot be set", name)
		}
	}
	return nil
}

// bracketed writes a value as the pairs of a form: a[b][0]=c.
func bracketed(name, value string) (pairs []string) {
	if !exactjson.IsObject(value) && !exactjson.IsArray(value) && value != "null" {
		return []string{queryPair(name, exactjson.Text(value))}
	}
	for key, child := range (&exactjson.Node{JSON: value}).Children() {
		if name != "" {
			key = name + "[" + key + "]"
		}
		pairs = append(pairs, bracketed(key, child.JSON)...)
	}
	return pairs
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
