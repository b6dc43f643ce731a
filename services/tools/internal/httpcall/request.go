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
	// places has the arguments that do not go where the method sends the rest.
	places map[string]Place
	body   Body
}

// In is a part of a request.
type In int

// The parts that an argument can go to.
const (
	InQuery In = iota
	InHeader
	InBody    // as one member
	WholeBody // as all of it
	InPath
)

// Place says where one argument goes, and under what name.
type Place struct {
	In   In
	Name string
	Style
}

// Body is how a request's body is written. With no ContentType, there is none.
type Body struct {
	ContentType string
	// Styles are those of a form's members, by name.
	Styles map[string]Style
}

// NewOperation returns the route of an operation whose arguments each have their place.
func NewOperation(method toolsv1.Http_Method, path string, body Body, places map[string]Place) (*Route, error) {
	route, err := NewRoute(&toolsv1.Http{Method: method, Path: path})
	if err == nil {
		route.places, route.body = places, body
	}
	return route, err
}

var placeholder = regexp.MustCompile(`\{[^{}/]+\}`)

// NewRoute checks a tool's HTTP settings.
func NewRoute(settings *toolsv1.Http) (*Route, error) {
	route := &Route{method: strings.TrimPrefix(settings.GetMethod().String(), "METHOD_")}
	if route.method != http.MethodGet && route.method != http.MethodDelete {
		route.body.ContentType = "application/json"
	}
	route.path, route.query, _ = strings.Cut(settings.GetPath(), "?")
	fixed := placeholder.ReplaceAllStringFunc(settings.GetPath(), func(match string) string {
		route.Placeholders = append(route.Placeholders, match[1:len(match)-1])
		return "x"
	})
	parsed, err := url.ParseRequestURI(fixed)
	if err == nil {
		_, err = url.ParseQuery(parsed.RawQuery)
	}
	if err != nil || fixed[0] != '/' || strings.ContainsAny(fixed, "{}# ") {
		return nil, fmt.Errorf("%q is not a path such as /vendors/{id}; the host belongs in the connection's baseUrl", settings.GetPath())
	}
	return route, nil
}

// parts is a request before it has an account's credentials.
type parts struct {
	query   *form
	header  http.Header
	members exactjson.Object
	body    string
}

// newRequest places each argument, encoded for its place.
func (r *Route) newRequest(ctx context.Context, account *Account, arguments string) (*http.Request, error) {
	path, query, err := r.fill(arguments)
	p := parts{query: newForm(query), header: http.Header{}}
	for key := range account.query {
		p.query.claim(key)
	}
	for name, value := range exactjson.Members(arguments) {
		if err == nil && !slices.Contains(r.Placeholders, name) {
			err = r.place(&p, name, value)
		}
	}
	if err != nil {
		return nil, err
	}
	target := account.baseURL + path
	if query := p.query.String(); query != "" {
		target += "?" + query
	}
	body, err := r.body.write(cmp.Or(p.body, p.members.String()))
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, r.method, target, body)
	if err != nil {
		return nil, err
	}
	if request.Header = p.header; body != nil {
		request.Header.Set("Content-Type", r.body.ContentType)
	}
	return request, nil
}

func (b Body) write(value string) (io.Reader, error) {
	if b.ContentType == "" {
		return nil, nil
	}
	if !strings.Contains(b.ContentType, "urlencoded") {
		return strings.NewReader(value), nil
	}
	if !exactjson.IsObject(value) && value != "null" {
		return strings.NewReader(exactjson.Text(value)), nil // a form that is already written
	}
	members := newForm("")
	for name, member := range exactjson.Members(value) {
		if err := members.add(name, member, b.Styles[name]); err != nil {
			return nil, err
		}
	}
	return strings.NewReader(members.String()), nil
}

func (r *Route) place(p *parts, name, value string) error {
	place, listed := r.places[name]
	if !listed && r.body.ContentType != "" {
		place = Place{In: InBody, Name: name}
	} else if !listed {
		place = Place{Name: name}
	}
	switch {
	case place.In == InBody:
		p.members.Add(place.Name, value)
	case place.In == WholeBody:
		p.body = value
	case place.In == InQuery:
		return p.query.add(place.Name, value, place.Style)
	case value != "null":
		return setHeader(p.header, place.Name, strings.Join(place.texts(value), place.Separator))
	}
	return nil
}

// setHeader sets each header once, so that no argument undoes a pinned one.
func setHeader(header http.Header, name, value string) error {
	if header.Values(name) != nil {
		return fmt.Errorf("the header %q cannot be set twice", name)
	}
	if !httpguts.ValidHeaderFieldValue(value) {
		return fmt.Errorf("the header %q cannot hold a line break or another control character", name)
	}
	header.Set(name, value)
	return nil
}

// Style is how a list or an object is written outside JSON. By default a list repeats its
// name, and an object is JSON text.
type Style struct {
	// Separator joins a list's items, or an object's keys and values.
	Separator string
	// Brackets writes name[key][0]=value.
	Brackets bool
	// Spread writes an object's members under their own keys.
	Spread bool
	// JSON writes any value as JSON text.
	JSON bool
}

func (s Style) texts(value string) (texts []string) {
	switch {
	case s.JSON:
		return []string{value}
	case exactjson.IsArray(value):
		for _, item := range exactjson.Items(value) {
			texts = append(texts, exactjson.Text(item))
		}
	case exactjson.IsObject(value) && s.Separator != "":
		for key, member := range exactjson.Members(value) {
			texts = append(texts, key, exactjson.Text(member))
		}
	default:
		return []string{exactjson.Text(value)}
	}
	return texts
}

// form is a query or a form body. Each key is set once, so that no argument undoes a pinned one.
type form struct {
	pairs []string
	// keys is true for each key that is set, and false for the a of a[b].
	keys map[string]bool
}

// newForm starts from a query that is already encoded.
func newForm(encoded string) *form {
	f := &form{keys: map[string]bool{}}
	if encoded != "" {
		f.pairs = []string{encoded}
	}
	// url.ParseQuery would drop pairs that some servers read.
	for pair := range strings.FieldsFuncSeq(encoded, func(r rune) bool { return r == '&' || r == ';' }) {
		escaped, _, _ := strings.Cut(pair, "=")
		key, _ := url.QueryUnescape(escaped)
		f.claim(cmp.Or(key, escaped))
	}
	return f
}

// claim reports whether a key was free. Many servers ignore case, and let a[b] replace a.
func (f *form) claim(key string) bool {
	key = strings.ToLower(key)
	_, taken := f.keys[key]
	for i, r := range key {
		if r == '[' {
			outerIsSet := f.keys[key[:i]]
			f.keys[key[:i]], taken = outerIsSet, taken || outerIsSet
		}
	}
	f.keys[key] = true
	return !taken
}

func (f *form) add(name, value string, style Style) error {
	if value == "null" {
		return nil
	}
	if isObject := exactjson.IsObject(value); isObject && style.Spread || style.Brackets && (isObject || exactjson.IsArray(value)) {
		for key, child := range (&exactjson.Node{JSON: value}).Children() {
			if style.Brackets {
				key = name + "[" + key + "]"
			}
			if err := f.add(key, child.JSON, Style{Brackets: true}); err != nil {
				return err
			}
		}
		return nil
	}
	if !f.claim(name) {
		return fmt.Errorf("the argument %q cannot be set twice", name)
	}
	texts := style.texts(value)
	if style.Separator != "" {
		texts = []string{strings.Join(texts, style.Separator)}
	}
	for _, text := range texts {
		f.pairs = append(f.pairs, queryPair(name, text))
	}
	return nil
}

func (f *form) String() string { return strings.Join(f.pairs, "&") }

func queryPair(name, value string) string {
	return url.QueryEscape(name) + "=" + url.QueryEscape(value)
}

func (r *Route) fill(arguments string) (path, query string, err error) {
	replace := func(text string, inPath bool) string {
		if len(r.Placeholders) == 0 {
			return text
		}
		return placeholder.ReplaceAllStringFunc(text, func(match string) string {
			name := match[1 : len(match)-1]
			value := exactjson.Member(arguments, name)
			place, listed := r.places[name]
			texts, escape := place.texts(value), url.PathEscape
			switch {
			case value == "" || value == "null" || !listed && (exactjson.IsObject(value) || exactjson.IsArray(value)):
				err = fmt.Errorf("the argument %q must be text or a number", name)
			case !inPath:
				escape = url.QueryEscape
			case len(texts) == 0 || slices.ContainsFunc(texts, leavesSegment):
				err = fmt.Errorf("the argument %q cannot be %s, since it goes in a URL path", name, problem.Shorten(value, 80))
			}
			for i, text := range texts {
				texts[i] = escape(text)
			}
			// Only a comma may stand bare in a URL.
			return strings.Join(texts, strings.ReplaceAll(escape(place.Separator), "%2C", ","))
		})
	}
	path, query = replace(r.path, true), replace(r.query, false)
	return path, query, err
}

// leavesSegment reports a value that would name another resource even when encoded,
// since many servers decode a path before they resolve its dots.
func leavesSegment(text string) bool {
	parts := strings.FieldsFunc(text, func(r rune) bool { return r == '/' || r == '\\' })
	return len(parts) == 0 || slices.Contains(parts, ".") || slices.Contains(parts, "..")
}
