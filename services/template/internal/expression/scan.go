package expression

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agentstep/agentstep/internal/exactjson"
)

const curlyQuotes = "“”„‘"

// keywords end a bare name. Only these spellings do, so "Opt In form" and "Wait then send" are names.
var keywords = []string{"and", "or", "not", "in", "as", "AND", "OR", "NOT", "IN", "THEN", "ELSE"}

var constants = map[string]string{"true": "true", "false": "false", "null": "null", "TRUE": "true", "FALSE": "false", "NULL": "null"}

func (p *Parser) rest() string { return p.Text[p.At:] }

func (p *Parser) skipSpace() int {
	p.At = len(p.Text) - len(strings.TrimLeftFunc(p.rest(), unicode.IsSpace))
	return p.At
}

// Take skips white space and a token, if that comes next. A word must be whole.
func (p *Parser) Take(token string) bool {
	after, found := strings.CutPrefix(strings.TrimLeftFunc(p.rest(), unicode.IsSpace), token)
	if found = found && (!startsWord(token[len(token)-1:]) || !startsWord(after)); found {
		p.At = len(p.Text) - len(after)
	}
	return found
}

// Name reads a bare name or key.
func (p *Parser) Name() string {
	start := p.skipSpace()
	p.At += nameLength(p.rest())
	name := p.Text[start:p.At]
	if name == "" {
		p.unexpected("a name")
	}
	return name
}

func inWord(r rune) bool {
	if r >= utf8.RuneSelf {
		return !unicode.IsSpace(r) && !strings.ContainsRune(curlyQuotes, r)
	}
	return 'a' <= r|0x20 && r|0x20 <= 'z' || '0' <= r && r <= '9' || r == '_' || r == '$' || r == '@' || r == '#'
}

func startsWord(text string) bool {
	r, size := utf8.DecodeRuneInString(text)
	return size > 0 && inWord(r)
}

// wordLength takes in apostrophes, and hyphens with no space around them.
func wordLength(text string) int {
	for i, r := range text {
		if !inWord(r) && (i == 0 || r != '\'' && (r != '-' || !startsWord(text[i+1:]))) {
			return i
		}
	}
	return len(text)
}

// nameLength takes in words and the spaces between them, up to a keyword.
func nameLength(text string) int {
	end := wordLength(text)
	for end > 0 {
		next := strings.TrimLeft(text[end:], " ")
		if !startsWord(next) || startsWithKeyword(next) {
			break
		}
		end = len(text) - len(next) + wordLength(next)
	}
	return end
}

func startsWithKeyword(text string) bool { return startsWithOneOf(text, keywords...) }

// startsWithOneOf counts only a word that an operand follows, so "Checked in" is a name.
func startsWithOneOf(text string, words ...string) bool {
	end := wordLength(text)
	if !slices.Contains(words, text[:end]) {
		return false
	}
	after := strings.TrimLeftFunc(text[end:], unicode.IsSpace)
	if next := after[:wordLength(after)]; next != "" {
		return next != "THEN" && next != "ELSE"
	}
	return after != "" && strings.IndexByte(`("'[{-|`, after[0]) >= 0 || strings.HasPrefix(after, "!") && !strings.HasPrefix(after, "!=")
}

// takeLeading skips a keyword that opens an operand, unless a name starts with it.
func (p *Parser) takeLeading(words ...string) bool {
	p.skipSpace()
	return startsWithOneOf(p.rest(), words...) && p.awkwardName() == "" && slices.ContainsFunc(words, p.Take)
}

var jsonNumber = regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?`)

// numberLength is 0 for a name that starts with digits, such as "2nd pass".
func numberLength(text string) int {
	unsigned := strings.TrimPrefix(text, "-")
	if unsigned == "" || unsigned[0] < '0' || unsigned[0] > '9' {
		return 0
	}
	end := len(jsonNumber.FindString(text))
	if nameLength(text) > end && text[end] != '-' {
		return 0
	}
	return end
}

func (p *Parser) number(length int) string {
	number, err := exactjson.Clean(p.rest()[:length])
	if p.At += length; err != nil {
		p.Fail(p.At-length, "%v", err)
	}
	return number
}

func (p *Parser) atQuote() bool {
	return exactjson.IsString(p.rest()) || strings.HasPrefix(p.rest(), "'")
}

// quoted reads a JSON string, or one in single quotes, which has no escapes.
func (p *Parser) quoted() string {
	start, rest := p.At, p.rest()
	if rest[0] == '\'' {
		text, _, closed := strings.Cut(rest[1:], "'")
		if p.At += len(text) + 2; !closed {
			p.Fail(start, "this quote is never closed")
		}
		return exactjson.Quote(text)
	}
	p.At += exactjson.StringEnd(rest, 0)
	clean, err := exactjson.Clean(p.Text[start:p.At])
	if err != nil {
		p.Fail(start, "this quote is never closed on its line, or has a bad escape")
	}
	return clean
}

func (p *Parser) awkwardName() string {
	for _, name := range p.Awkward {
		if after, found := strings.CutPrefix(p.rest(), name); found && !startsWord(after) && !strings.HasPrefix(after, "'") {
			return name
		}
	}
	return ""
}

// IsBare reports whether a key can follow a dot as it is.
func IsBare(key string) bool { return key != "" && nameLength(key) == len(key) }

// IsLiteral reports whether a name would be read as a value.
func IsLiteral(name string) bool {
	return constants[name] != "" || name != "" && numberLength(name) == len(name)
}

// IsAwkward reports whether a name can be written bare only where the parser knows of it.
func IsAwkward(name string) bool {
	return startsWord(name) && !IsLiteral(name) && (!IsBare(name) || numberLength(name) > 0 || startsWithKeyword(name) || startsWithOneOf(name, "IF"))
}
