// Package mustache translates Mustache templates, which three of the systems write some part of.
package mustache

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/limits"
)

// Dialect is one system's use of Mustache.
type Dialect struct {
	Flow *native.Flow
	// Resolve translates a path from the top. It returns false if the first key means nothing there.
	// In a section, an item's field hides a bare name.
	Resolve func(at *source.Node, path []string, inSection bool) (value native.Expr, known bool)
	// Unknown says what becomes of a reference that means nothing. It may fail or add a note;
	// the reference stays as text.
	Unknown func(at *source.Node, reference string)
	// NoSections refuses {{#x}} and {{^x}}.
	NoSections bool
	// MissingIsEmpty inserts nothing for a missing value, where we would fail.
	MissingIsEmpty bool
}

const key = `[\pL\pN_$-]+`

var (
	tagPattern  = regexp.MustCompile(`^\{\{(\{?)\s*([#^/&]?)\s*(\.|@index|@first|@last|` + key + `(?:\.` + key + `|\[\d+\])*)\s*\}\}`)
	nearlyATag  = regexp.MustCompile(`^\{\{\s*([#^/>=]|@\w|` + key + `[.\[]|` + key + `\s*\|)`)
	indexToKeys = strings.NewReplacer("[", ".", "]", "")
)

type section struct {
	name string
	// item is empty where the section is only a condition.
	item string
}

type translation struct {
	Dialect
	native.Template
	at    *source.Node
	open  []section
	items []string // of the open sections that have one
}

// Read translates one string.
func (d Dialect) Read(n *source.Node) *native.Template {
	t := &translation{Dialect: d, at: n}
	for rest := n.Text(); rest != ""; {
		before, _, found := strings.Cut(rest, "{{")
		t.Write(before)
		if rest = rest[len(before):]; found {
			rest = rest[t.tag(rest):]
		}
	}
	if len(t.open) > 0 {
		n.Fail("the section %.60q is never closed", t.open[0].name)
	}
	return &t.Template
}

// tag translates what starts with {{, and returns its length.
func (t *translation) tag(text string) int {
	match := tagPattern.FindStringSubmatch(text)
	switch {
	case strings.HasPrefix(text, "{{!") && !t.NoSections:
		comment, _, closed := strings.Cut(text, "}}")
		if !closed {
			t.at.Fail("a comment is never closed")
			return len(text)
		}
		t.Block("!", strings.TrimSpace(comment[len("{{!"):]), "")
		return len(comment) + len("}}")
	case match == nil && nearlyATag.MatchString(text):
		excerpt, _, _ := strings.Cut(text[:min(len(text), 60)], "}}")
		t.at.Fail("%q cannot be translated: a tag holds a path such as a.b.0, and nothing else", excerpt)
		return len(text)
	case match == nil, match[1] != "" && !strings.HasPrefix(text[len(match[0]):], "}"):
		t.Write("{")
		return 1
	}
	length := len(match[0]) + len(match[1])
	switch sigil, name := match[2], match[3]; {
	case sigil == "" || sigil == "&":
		t.insert(name, text[:length])
	case t.NoSections:
		t.at.Fail("%.60q cannot be translated: this system's templates have no sections", match[0])
	case sigil == "/":
		t.close(name)
	case len(t.open) == limits.StepDepth:
		t.at.Fail("sections nest deeper than the limit of %d", limits.StepDepth)
	default:
		t.begin(name, sigil == "^")
	}
	return length
}

func (t *translation) insert(name, written string) {
	switch value, known := t.value(name); {
	case !known:
		t.Write(written)
	case t.MissingIsEmpty:
		t.Insert(value.Or(native.Empty))
	default:
		t.Insert(value)
	}
}

func (t *translation) begin(name string, inverted bool) {
	value, known := t.value(name)
	if !known {
		t.at.Fail("the section %.60q reads nothing that is known here", name)
	}
	opened := section{name: name}
	switch {
	case inverted:
		t.Block("#if", native.Not(value).String())
	case name[0] == '@':
		t.Block("#if", value.String())
	default:
		// Only the data says whether a section is a loop. This goes through a list, and once
		// through any other true value.
		opened.item = t.Flow.Variable("row" + strconv.Itoa(len(t.items)+1))
		t.items = append(t.items, opened.item)
		t.Block("#each", native.Call("$FLATTEN", native.List(native.Join("or", value, native.List()))).String(), "as", opened.item)
	}
	t.open = append(t.open, opened)
}

func (t *translation) close(name string) {
	last := len(t.open) - 1
	if last < 0 || t.open[last].name != name {
		t.at.Fail("{{/%.60s}} closes no open section of that name", name)
		return
	}
	if t.open[last].item == "" {
		t.Block("/if")
	} else {
		t.Block("/each")
		t.items = t.items[:len(t.items)-1]
	}
	t.open = t.open[:last]
}

// value looks a name up in the open sections' items from the innermost, and then at the top.
func (t *translation) value(name string) (_ native.Expr, known bool) {
	if name == "." || name[0] == '@' {
		switch {
		case len(t.items) == 0:
			t.Unknown(t.at, name)
			return native.Null, false
		case name == ".":
			return native.Ref(t.items[len(t.items)-1]), true
		case len(t.items) > 1:
			t.at.Note("%s is that of the innermost section, even where that is not a list", name)
		}
		return native.Ref(name), true
	}
	path := strings.Split(indexToKeys.Replace(name), ".")
	found, known := t.Resolve(t.at, path, len(t.items) > 0)
	for _, item := range t.items {
		switch inItem := native.Ref(item).At(path...); {
		case !known:
			found, known = inItem, true
		case len(path) == 1:
			found = native.First(inItem, found)
		default: // the first key alone decides where to look
			found = native.First(native.Choose(native.Join("!=", native.Ref(item).At(path[0]), native.Null), inItem, found))
		}
	}
	if !known {
		t.Unknown(t.at, name)
	}
	return found, known
}
