// Package language parses and renders templates, in one pass over the author's text.
// What a reference inserts is never read as a template.
package language

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/expression"
)

// Template is a parsed text. It never changes, so goroutines can share it.
type Template struct {
	Source string
	Parts  []*Part
}

// Kind is what a Part does.
type Kind uint8

// The kinds of Part.
const (
	Text Kind = iota
	Insert
	If
	Each
)

// Part is a piece of text, a {{reference}} or a block.
type Part struct {
	Kind Kind
	// Text is the text itself or, for the other kinds, their source.
	Text  string
	Value *expression.Node
	// Alias names the item of an Each, and may be empty.
	Alias      string
	Body, Else []*Part
	HasElse    bool
}

// Written is an expression as its author wrote it.
func (t *Template) Written(n *expression.Node) string { return t.Source[n.Start:n.End] }

// Position is the line and the column of an offset, both from 1.
func Position(text string, offset int) (line, column int) {
	before := text[:offset]
	return 1 + strings.Count(before, "\n"), 1 + utf8.RuneCountInString(before[strings.LastIndexByte(before, '\n')+1:])
}

// Locate ends a message with the place that it is about. noun says what the text is.
func Locate(noun, text string, offset int, message string) string {
	line, column := Position(text, offset)
	return fmt.Sprintf("%s (at %d:%d of the %s)", message, line, column, noun)
}

type cacheKey struct{ text, awkward string }

const (
	largestCached = 64 << 10
	// mostAwkward covers every step and step input of a flow.
	mostAwkward = 1100
)

var cache, _ = lru.New[cacheKey, *Template](1024)

// Awkward picks out the names that Parse must be told of.
func Awkward(names []string) (awkward []string) {
	for _, name := range names {
		if len(awkward) < mostAwkward && expression.IsAwkward(name) {
			awkward = append(awkward, name)
		}
	}
	slices.SortStableFunc(awkward, func(a, b string) int { return len(b) - len(a) })
	return awkward
}

// Parse parses a template, or finds it already parsed. A fault is an *expression.Error.
func Parse(text string, awkward []string) (*Template, error) {
	key := cacheKey{text, exactjson.Quote(strings.Join(awkward, "\x00"))}
	if len(key.text)+len(key.awkward) > largestCached || !strings.Contains(text, "{{") {
		return parse(text, awkward, false)
	}
	if template, ok := cache.Get(key); ok {
		return template, nil
	}
	key.text = strings.Clone(text) // it may be a slice of a large request
	template, err := parse(key.text, awkward, false)
	if err == nil {
		cache.Add(key, template)
	}
	return template, err
}

// ParseStart parses the start of a template, whose blocks need not be closed.
func ParseStart(text string, awkward []string) (*Template, error) { return parse(text, awkward, true) }

func parse(text string, awkward []string, unfinished bool) (*Template, error) {
	p := parser{Parser: expression.Parser{Text: text, Awkward: awkward}, unfinished: unfinished}
	parts, end := p.parts(0)
	if end.word != "" {
		p.Fail(end.start, "{{%s}} is not inside a block", end.word)
	}
	return &Template{text, parts}, p.Err
}

type parser struct {
	expression.Parser
	unfinished bool
}

// tag is one {{...}}. Its word is #if, #each, else, /if, /each or !, a comment; or empty for a reference.
type tag struct {
	word, alias string
	value       *expression.Node
	start, end  int
}

// parts reads up to the tag that ends a block or a branch, or to the end of the text.
func (p *parser) parts(depth int) (parts []*Part, end tag) {
	for p.Err == nil {
		text, found := p.text()
		var next tag
		if found {
			next = p.tag()
			text = p.withoutOwnLine(text, next)
		}
		if text != "" {
			parts = append(parts, &Part{Text: text})
		}
		switch {
		case !found || p.Err != nil:
			return parts, tag{}
		case next.word == "!":
		case next.word == "":
			parts = append(parts, &Part{Kind: Insert, Text: p.Text[next.start:next.end], Value: next.value})
		case next.word[0] == '#':
			block, _ := p.block(next, next.word[1:], depth+1)
			parts = append(parts, block)
		default:
			return parts, next
		}
	}
	return parts, tag{}
}

func (p *parser) block(open tag, name string, depth int) (*Part, tag) {
	if depth > limits.Depth {
		p.Fail(open.start, "blocks are %v", exactjson.ErrTooDeep)
	}
	part := &Part{Kind: If, Value: open.value, Alias: open.alias}
	if open.word == "#each" {
		part.Kind = Each
	}
	var end tag
	part.Body, end = p.parts(depth)
	if part.HasElse = end.word == "else"; part.HasElse && end.value != nil {
		var chained *Part
		chained, end = p.block(end, name, depth+1)
		part.Else = []*Part{chained}
	} else if part.HasElse {
		part.Else, end = p.parts(depth)
	}
	switch {
	case end.word == "/"+name:
		part.Text = p.Text[open.start:end.end]
	case end.word != "":
		p.Fail(end.start, "expected {{/%s}}, found {{%s}}", name, end.word)
	case !p.unfinished:
		p.Fail(open.start, "this block is never closed with {{/%s}}", name)
	}
	return part, end
}

// text reads up to the next tag, and reports whether there is one.
func (p *parser) text() (text string, found bool) {
	var pieces []string
	for {
		before, after, found := strings.Cut(p.Text[p.At:], "{{")
		if p.At += len(before); !found {
			return strings.Join(append(pieces, before), ""), false
		}
		// Right before {{, two backslashes are one, and one left over makes the braces text.
		backslashes := len(before) - len(strings.TrimRight(before, `\`))
		pieces = append(pieces, before[:len(before)-(backslashes+1)/2])
		if backslashes%2 == 1 {
			pieces, p.At = append(pieces, "{{"), p.At+2
			continue
		}
		// In {{{x}}} the outer braces are text, as in JSON around a reference.
		extra := after[:len(after)-len(strings.TrimLeft(after, "{"))]
		p.At += len(extra)
		return strings.Join(append(pieces, extra), ""), true
	}
}

func (p *parser) tag() tag {
	t := tag{start: p.At}
	p.At += len("{{")
	if p.Parts++; p.Parts > limits.TemplateParts {
		p.Fail(t.start, "the template has more than the limit of %d parts", limits.TemplateParts)
	}
	if strings.HasPrefix(p.Text[p.At:], "!") {
		return p.comment(t)
	}
	words := []string{"#if", "#each", "/if", "/each"}
	if i := slices.IndexFunc(words, p.Take); i >= 0 {
		t.word = words[i]
	} else if at := p.At; p.Take("else") && (p.Take("if") || p.peek("}}")) {
		t.word = "else"
	} else if p.At = at; p.peek("#") || p.peek("/") || p.peek("^") {
		p.Fail(t.start, "the only blocks are {{#if}} and {{#each}}")
	}
	if t.word == "" || t.word[0] == '#' || t.word == "else" && strings.HasSuffix(p.Text[:p.At], "if") {
		t.value = p.Expression()
	}
	if t.word == "#each" && p.Take("as") {
		barred := p.Take("|")
		if t.alias = p.Name(); barred {
			p.Expect("|")
		}
	}
	p.Expect("}}")
	if fault, ok := errors.AsType[*expression.Error](p.Err); ok && strings.HasPrefix(fault.Message, "expected") {
		excerpt, _, _ := strings.Cut(problem.Shorten(p.Text[t.start:], 40), "\n")
		fault.Message += fmt.Sprintf(` in %q; write ["…"] for a key with symbols, or \{{ for two braces that are only text`, excerpt)
	}
	t.end = p.At
	return t
}

func (p *parser) comment(t tag) tag {
	rest, closing := p.Text[p.At+1:], "}}"
	if strings.HasPrefix(rest, "--") {
		closing = "--}}"
	} else if strings.TrimLeftFunc(rest, unicode.IsSpace) == rest {
		p.Fail(t.start, "write {{! text }} for a comment, or {{not x}} for the opposite of x")
	}
	_, after, closed := strings.Cut(rest, closing)
	if !closed {
		p.Fail(t.start, "this comment is never closed with %s", closing)
	}
	p.At = len(p.Text) - len(after)
	return tag{word: "!", start: t.start, end: p.At}
}

func (p *parser) peek(start string) bool {
	return strings.HasPrefix(strings.TrimLeftFunc(p.Text[p.At:], unicode.IsSpace), start)
}

// withoutOwnLine drops the line of a block's tag that stands alone on it. It returns the
// text before the tag.
func (p *parser) withoutOwnLine(before string, t tag) string {
	if t.word == "" || p.Err != nil {
		return before
	}
	left := strings.TrimRight(p.Text[:t.start], " \t")
	right, endsLine := strings.CutPrefix(strings.TrimLeft(p.Text[t.end:], " \t\r"), "\n")
	if left != "" && !strings.HasSuffix(left, "\n") || right != "" && !endsLine {
		return before
	}
	p.At = len(p.Text) - len(right)
	return strings.TrimRight(before, " \t")
}
