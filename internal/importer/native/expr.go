package native

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// Expr is an expression of our language.
type Expr struct {
	text string
	form form
}

type form uint8

const (
	compound form = iota // needs parentheses inside another
	negation             // so does this
	closed               // a call, a list or an object
	literal
	path // may lead nowhere
)

// Expressions that every importer needs.
var (
	Input = Expr{"input", path}
	Steps = Expr{"steps", path}
	Null  = Literal("null")
	Empty = Text("")
)

var (
	identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	digits     = regexp.MustCompile(`^-?(0|[1-9]\d{0,8})$`)
	keywords   = strings.Fields("and or not in as if then else true false null")
)

func isBare(word string) bool {
	return identifier.MatchString(word) && !slices.Contains(keywords, strings.ToLower(word))
}

// Raw takes text that is already an expression.
func Raw(text string) Expr { return Expr{text, compound} }

// Literal is a clean JSON value.
func Literal(value string) Expr { return Expr{value, literal} }

// Text is a text that stands for itself.
func Text(text string) Expr { return Literal(exactjson.Quote(text)) }

// Ref reads a step or a variable, by a name that a Flow gave.
func Ref(name string) Expr {
	if !isBare(name) && !strings.HasPrefix(name, "@") {
		return Steps.At(name)
	}
	return Expr{name, path}
}

// Call applies a function.
func Call(function string, args ...Expr) Expr {
	return Expr{function + "(" + commas(args) + ")", closed}
}

// List is a list of values.
func List(items ...Expr) Expr { return Expr{"[" + commas(items) + "]", closed} }

func commas(items []Expr) string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = item.text
	}
	return strings.Join(texts, ", ")
}

// Field is a member of a Record.
func Field(key string, value Expr) Expr {
	if !isBare(key) {
		key = exactjson.Quote(key)
	}
	return Raw(key + ": " + value.text)
}

// Record is an object of fields.
func Record(fields ...Expr) Expr { return Expr{"{" + commas(fields) + "}", closed} }

// Lambda is an argument of a function such as $MAP.
func Lambda(item string, body Expr) Expr { return Raw(item + " => " + body.text) }

// Join puts an operator between operands.
func Join(operator string, operands ...Expr) Expr {
	if len(operands) == 1 {
		return operands[0]
	}
	texts := make([]string, len(operands))
	for i, operand := range operands {
		texts[i] = operand.Operand()
	}
	return Raw(strings.Join(texts, " "+operator+" "))
}

// Not is the opposite of a condition.
func Not(condition Expr) Expr { return Expr{"not " + condition.Operand(), negation} }

// Choose is one of two values.
func Choose(condition, yes, no Expr) Expr {
	return Raw(condition.Operand() + " ? " + yes.Operand() + " : " + no.Operand())
}

// IsBlank tests for what is missing, null, "", [] or {}. Unlike Not, it takes 0 and false for values.
func IsBlank(value Expr) Expr { return Join("in", value.Or(Empty), Literal(`["", [], {}]`)) }

// Comparisons has our operator for the word that most systems use.
var Comparisons = map[string]string{"eq": "==", "ne": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}

func (e Expr) String() string { return e.text }

// Mapper returns it as a leaf of a mapper.
func (e Expr) Mapper() JSON { return Quote(e.text) }

// Value returns it as a template that keeps its type.
func (e Expr) Value() JSON {
	if exactjson.IsString(e.Constant()) {
		return Quote(Escape(exactjson.Text(e.text)))
	} else if e.form == literal && !strings.Contains(e.text, "{{") {
		return JSON(e.text)
	}
	var t Template
	t.Insert(e)
	return Quote(t.String())
}

// Operand returns it in a form that can stand beside an operator.
func (e Expr) Operand() string {
	if e.form == compound || e.form == negation {
		return "(" + e.text + ")"
	}
	return e.text
}

// Constant returns the JSON of a literal, or "".
func (e Expr) Constant() string {
	if e.form != literal {
		return ""
	}
	return e.text
}

// At reads keys or indexes inside it.
func (e Expr) At(keys ...string) Expr {
	if len(keys) == 0 || e == Null {
		return e
	}
	var text strings.Builder
	text.WriteString(e.Operand())
	for _, key := range keys {
		switch {
		case isBare(key):
			text.WriteString("." + key)
		case digits.MatchString(key):
			text.WriteString("[" + key + "]")
		default:
			text.WriteString("[" + exactjson.Quote(key) + "]")
		}
	}
	return Expr{text.String(), path}
}

// Or gives a path a default. Any other expression has a value already.
func (e Expr) Or(fallback Expr) Expr {
	switch {
	case e == Null:
		return fallback
	case e.form != path:
		return e
	default:
		return Join("??", e, fallback)
	}
}

// First is the first of some paths that has a value. It may have none itself.
func First(paths ...Expr) Expr { return Expr{Join("??", paths...).Operand(), path} }

// RefFrom is Ref, in a form that no item's field hides if it stands inside a template's loop.
func RefFrom(inLoop bool, name string) Expr {
	if inLoop {
		return Steps.At(name)
	}
	return Ref(name)
}

// Index reads a key that is computed.
func (e Expr) Index(key Expr) Expr { return Expr{e.Operand() + "[" + key.text + "]", path} }
