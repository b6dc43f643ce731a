// Package expression parses and evaluates what stands between {{ and }}. Values stay JSON
// text, so those that pass through keep their digits, and arithmetic is decimal.
package expression

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

// Kind is what a Node does.
type Kind uint8

// The kinds of Node.
const (
	Literal  Kind = iota // Text is JSON
	Name                 // Text is looked up in the scope
	Member               // the key or index Text of Args[0]
	Index                // the key or index Args[1] of Args[0]
	Operator             // Text, applied to Args
	Call                 // the function Text, applied to Args
	List                 // of Args
	Object               // of Args, which are keys and values in turn
	Lambda               // Args[0], in which Text names an item
)

// Node is a parsed expression. It never changes, so goroutines can share it.
type Node struct {
	Kind Kind
	Text string
	Args []*Node
	// Start and End are its place in the parsed text.
	Start, End int
}

// Error is a fault at a place in the parsed text.
type Error struct {
	Offset  int
	Message string
}

func (e *Error) Error() string { return e.Message }

// Errorf returns an Error.
func Errorf(offset int, format string, args ...any) error {
	return &Error{offset, fmt.Sprintf(format, args...)}
}

// Parser reads expressions from a text, starting At an offset. After a fault it reads no further.
type Parser struct {
	Text string
	At   int
	// Awkward is the names in scope that would not be read as one, longest first. They win
	// over any other reading, so that a step can be called "Review and approve".
	Awkward []string
	// Parts counts what has been parsed so far.
	Parts int
	Err   error

	ceiling int
}

// Expression reads one expression. The result is usable only while Err is nil.
func (p *Parser) Expression() *Node {
	p.ceiling = p.Parts + limits.ExpressionParts
	return p.conditional()
}

// Fail records the first fault.
func (p *Parser) Fail(offset int, format string, args ...any) {
	if p.Err == nil {
		p.Err = Errorf(offset, format, args...)
	}
	p.At = len(p.Text)
}

// ExpectEnd fails unless the whole text has been read.
func (p *Parser) ExpectEnd() {
	if p.skipSpace() < len(p.Text) {
		p.unexpected("an operator or the end")
	}
}

// Expect skips a token that must come next.
func (p *Parser) Expect(token string) {
	if !p.Take(token) {
		p.unexpected(token)
	}
}

func (p *Parser) unexpected(wanted string) {
	p.skipSpace()
	switch found, size := utf8.DecodeRuneInString(p.rest()); {
	case size == 0:
		p.Fail(p.At, "expected %s before the end", wanted)
	case strings.ContainsRune(curlyQuotes, found):
		p.Fail(p.At, "write a straight quote in place of %c", found)
	default:
		p.Fail(p.At, "expected %s, found %q", wanted, string(found))
	}
}

func (p *Parser) count() {
	if p.Parts++; p.Parts > p.ceiling {
		p.Fail(p.At, "an expression has more than the limit of %d parts", limits.ExpressionParts)
	}
}

func (p *Parser) node(kind Kind, text string, start int, args ...*Node) *Node {
	p.count()
	return &Node{Kind: kind, Text: text, Args: args, Start: start, End: p.At}
}

func (p *Parser) conditional() *Node {
	test := p.binary(0)
	if !p.Take("?") {
		return test
	}
	return p.branches(test.Start, test, ":")
}

func (p *Parser) branches(start int, test *Node, separator string) *Node {
	yes := p.conditional()
	p.Expect(separator)
	return p.node(Operator, "?", start, test, yes, p.conditional())
}

// precedence lists the binary operators from the loosest. A longer one precedes its own start.
var precedence = [][]string{
	{"||", "or", "OR"}, {"&&", "and", "AND"}, {"==", "!=", "<=", ">=", "<", ">", "in", "not in", "IN", "NOT IN"}, {"??"}, {"+", "-"}, {"*", "/", "%"},
}

const comparisons = 2

var symbolFor = map[string]string{"or": "||", "and": "&&"}

func (p *Parser) binary(level int) *Node {
	if level == len(precedence) {
		return p.unary()
	}
	// The word not covers a whole comparison, as in speech; ! covers only what follows it.
	if start := p.skipSpace(); level == comparisons && p.takeLeading("not", "NOT") {
		p.count()
		return p.node(Operator, "!", start, p.binary(level))
	}
	left := p.binary(level + 1)
	for chained := false; ; chained = true {
		i := slices.IndexFunc(precedence[level], p.Take)
		if i < 0 {
			return left
		}
		if chained && level == comparisons {
			p.Fail(left.End, "comparisons cannot be chained; join them with and")
		}
		operator := strings.ToLower(precedence[level][i])
		left = p.node(Operator, cmp.Or(symbolFor[operator], operator), left.Start, left, p.binary(level+1))
	}
}

func (p *Parser) unary() *Node {
	start := p.skipSpace()
	p.count()
	switch {
	case numberLength(p.rest()) > 0:
	case p.takeLeading("IF"):
		test := p.conditional()
		p.Expect("THEN")
		return p.branches(start, test, "ELSE")
	case p.Take("!"):
		return p.node(Operator, "!", start, p.unary())
	case p.Take("-"):
		return p.node(Operator, "-", start, p.node(Literal, "0", start), p.unary())
	}
	value := p.operand()
	for {
		switch {
		case p.Take("."):
			value = p.afterDot(value)
		case p.Take("["):
			key := p.conditional()
			if p.Expect("]"); key.Kind == Literal {
				value = p.node(Member, exactjson.Text(key.Text), start, value)
			} else {
				value = p.node(Index, "", start, value, key)
			}
		default:
			return value
		}
	}
}

func (p *Parser) afterDot(value *Node) *Node {
	at := p.skipSpace()
	if name := p.awkwardName(); name != "" && value.Kind == Name && (value.Text == "steps" || value.Text == "inputs") {
		p.At += len(name)
		return p.node(Member, name, value.Start, value)
	}
	name := p.Name()
	if p.atCall() {
		return p.call(name, at, value.Start, value)
	}
	return p.node(Member, name, value.Start, value)
}

func (p *Parser) operand() *Node {
	start := p.skipSpace()
	switch name, digits := p.awkwardName(), numberLength(p.rest()); {
	case name != "":
		p.At += len(name)
		return p.node(Name, name, start)
	case digits > 0:
		return p.node(Literal, p.number(digits), start)
	case p.atQuote():
		return p.node(Literal, p.quoted(), start)
	case p.Take("("):
		inner := p.conditional()
		p.Expect(")")
		inner.Start, inner.End = start, p.At
		return inner
	case p.Take("["):
		return p.node(List, "", start, p.list("]", func() []*Node { return []*Node{p.conditional()} })...)
	case p.Take("{"):
		return p.node(Object, "", start, p.list("}", p.member)...)
	}
	switch name := p.Name(); {
	case constants[name] != "":
		return p.node(Literal, constants[name], start)
	case helperCall.MatchString(name) && strings.HasSuffix(p.Text[:start], "(") && (strings.Contains(name, " ") || operandNext.MatchString(p.rest())):
		p.Fail(start, "there are no helpers; compare with an operator, as in input.n == 5")
		fallthrough
	case p.atCall():
		return p.call(name, start, start)
	default:
		return p.node(Name, name, start)
	}
}

var helperCall = regexp.MustCompile(`^(eq|ne|neq|gt|gte|lt|lte|and|or|contains|lookup)( |$)`)

// operandNext tells a helper from a step that has a helper's name.
var operandNext = regexp.MustCompile(`^ +["'(]`)

func (p *Parser) atCall() bool { return strings.HasPrefix(p.rest(), "(") && p.Take("(") }

func (p *Parser) member() []*Node {
	start := p.skipSpace()
	var key *Node
	if p.atQuote() {
		key = p.node(Literal, p.quoted(), start)
	} else {
		key = p.node(Literal, exactjson.Quote(p.Name()), start)
	}
	p.Expect(":")
	return []*Node{key, p.conditional()}
}

func (p *Parser) list(closing string, item func() []*Node) (items []*Node) {
	for p.Err == nil && !p.Take(closing) {
		if items = append(items, item()...); !p.Take(",") {
			p.Expect(closing)
			break
		}
	}
	return items
}

func (p *Parser) call(written string, at, start int, args ...*Node) *Node {
	name := "$" + strings.ToUpper(strings.TrimPrefix(written, "$"))
	f, known := functions[name]
	if !known {
		p.Fail(at, "unknown function %q%s", written, problem.Hint(name, slices.Collect(maps.Keys(functions))))
	}
	misused := func() { p.Fail(at, "write %s(%s)", name, f.parameters) }
	position := len(args)
	args = append(args, p.list(")", func() []*Node {
		arg := p.argument()
		if position++; (arg.Kind == Lambda) != (f.takesLambda() && position == 2) {
			misused()
		}
		return []*Node{arg}
	})...)
	if len(args) < f.least || len(args) > f.most {
		misused()
	}
	return p.node(Call, name, start, args...)
}

func (p *Parser) argument() *Node {
	start := p.skipSpace()
	name := p.rest()[:nameLength(p.rest())]
	if p.At += len(name); name == "" || !p.Take("=>") {
		p.At = start
		return p.conditional()
	}
	if err := CheckBindable(name); err != nil {
		p.Fail(start, "%v", err)
	}
	return p.node(Lambda, name, start, p.conditional())
}
