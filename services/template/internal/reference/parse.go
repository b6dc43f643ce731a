// Package reference parses and resolves {{references}} in one pass over the author's
// text. What a reference inserts is never read as a template.
package reference

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Template is literal texts with a reference between each two.
type Template struct {
	texts      []string
	References []Reference
}

// Reference is one {{...}}.
type Reference struct {
	// Source is the text as written, braces included.
	Source string
	// Choices are the operands of ??, in order.
	Choices []Choice
}

// Expression is the reference without its braces.
func (r Reference) Expression() string { return strings.TrimSpace(r.Source[2 : len(r.Source)-2]) }

// Choice is a literal, or a path into the input or the steps.
type Choice struct {
	// Literal is JSON, or empty for a path.
	Literal string
	// InSteps says that Path starts at the steps, with a step's name, not at the input.
	InSteps bool
	Path    []string
}

// Parse parses a template.
func Parse(text string) (*Template, error) {
	template := &Template{}
	var literal strings.Builder
	for at := 0; ; {
		open := strings.Index(text[at:], "{{")
		if open < 0 {
			literal.WriteString(text[at:])
			template.texts = append(template.texts, literal.String())
			return template, nil
		}
		open += at
		// Right before {{, two backslashes are one, and one left over makes the braces text.
		before := strings.TrimRight(text[at:open], `\`)
		backslashes := open - at - len(before)
		literal.WriteString(before + strings.Repeat(`\`, backslashes/2))
		if at = open; backslashes%2 == 1 {
			literal.WriteString("{{")
			at += 2
			continue
		}
		// In {{{x}}} the outer braces are text, as in JSON around a reference.
		for strings.HasPrefix(text[open+2:], "{") {
			open++
		}
		p := parser{rest: text[open+2:]}
		choices, err := p.choices()
		if err != nil {
			excerpt, _, _ := strings.Cut(problem.Shorten(text[open:], 40), "\n")
			return nil, fmt.Errorf(`%w in %q; write \{{ for two braces that are only text`, err, excerpt)
		}
		literal.WriteString(text[at:open])
		at = len(text) - len(p.rest)
		template.texts = append(template.texts, literal.String())
		template.References = append(template.References, Reference{text[open:at], choices})
		literal.Reset()
	}
}

type parser struct{ rest string }

// take skips white space and then token, if that comes next.
func (p *parser) take(token string) (found bool) {
	p.rest, found = strings.CutPrefix(strings.TrimLeft(p.rest, " \t\r\n"), token)
	return found
}

func (p *parser) choices() ([]Choice, error) {
	var choices []Choice
	for {
		choice, err := p.choice()
		if err != nil {
			return nil, err
		}
		choices = append(choices, choice)
		if p.take("}}") {
			return choices, nil
		}
		if !p.take("??") {
			return nil, errors.New("expected }} or ??")
		}
	}
}

var bareLiteral = regexp.MustCompile(`^(true|false|null|\[\]|\{\}|-?(?:0|[1-9]\d*)(?:\.\d+)?)\s*(?:\?\?|\}\})`)

func (p *parser) choice() (Choice, error) {
	if text, quoted, err := p.quoted(); quoted {
		return Choice{Literal: exactjson.Quote(text)}, err
	}
	if match := bareLiteral.FindStringSubmatch(p.rest); match != nil {
		p.rest = p.rest[len(match[1]):]
		return Choice{Literal: match[1]}, nil
	}
	var path []string
	for {
		var key string
		var err error
		switch {
		case path == nil || p.take("."):
			key, err = p.name()
		case p.take("["):
			key, err = p.subscript()
		case path[0] == "input" || path[0] == "inputs":
			return Choice{Path: path[1:]}, nil
		case path[0] == "steps":
			return Choice{InSteps: true, Path: path[1:]}, nil
		default:
			return Choice{InSteps: true, Path: path}, nil
		}
		if err != nil {
			return Choice{}, err
		}
		path = append(path, key)
	}
}

// name reads a bare key, which may hold spaces and apostrophes.
func (p *parser) name() (string, error) {
	end := 0
	for end < len(p.rest) && !strings.ContainsRune(".[]{}|\"\n", rune(p.rest[end])) && !strings.HasPrefix(p.rest[end:], "??") {
		end++
	}
	name := strings.TrimSpace(p.rest[:end])
	if name == "" {
		return "", errors.New("expected a name")
	}
	p.rest = p.rest[end:]
	return name, nil
}

func (p *parser) subscript() (string, error) {
	key, quoted, err := p.quoted()
	if !quoted {
		after := strings.TrimLeft(p.rest, "0123456789")
		key, p.rest = p.rest[:len(p.rest)-len(after)], after
	}
	if err == nil && (!quoted && key == "" || !p.take("]")) {
		err = errors.New("expected a number or a quoted key between [ and ]")
	}
	return key, err
}

// quoted reads a JSON string, or one in single quotes, which has no escapes.
func (p *parser) quoted() (text string, found bool, err error) {
	if p.take("'") {
		text, rest, closed := strings.Cut(p.rest, "'")
		if !closed {
			return "", true, errors.New("a quote is never closed")
		}
		p.rest = rest
		return text, true, nil
	}
	if !exactjson.IsString(p.rest) {
		return "", false, nil
	}
	end := exactjson.StringEnd(p.rest, 0)
	clean, err := exactjson.Clean(p.rest[:end])
	if err != nil {
		return "", true, errors.New("a quote is never closed, or has a bad escape")
	}
	p.rest = p.rest[end:]
	return exactjson.Text(clean), true, nil
}
