package moveworks

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
	"github.com/agentstep/agentstep/internal/limits"
)

// The DSL has our grammar but for its words, so it is translated token by token, and the template
// service checks the result.

const word = `[\pL_][\pL\pN_]*`

var (
	tokenPattern = regexp.MustCompile(`^(?s)(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|\$?` + word + `|=>|[=!<>]=|[-+*/%<>()\[\]{},.:])`)
	isWord       = regexp.MustCompile(`^` + word + `$`).MatchString
	unescape     = strings.NewReplacer(`\\`, `\`, `\'`, `'`, `\"`, `"`, `\n`, "\n", `\t`, "\t", `\r`, "\r").Replace
	operators    = strings.Fields("AND OR NOT IN IF THEN ELSE == != <= >= < > + - * / % =>")
)

func isNumber(token string) bool { return '0' <= token[0] && token[0] <= '9' }

func tokens(at *source.Node) (found []string) {
	for rest := strings.TrimSpace(at.Text()); rest != ""; {
		token := tokenPattern.FindString(rest)
		switch {
		case len(found) > limits.ExpressionParts:
			at.Fail("an expression has more than the limit of %d parts", limits.ExpressionParts)
			return nil
		case token == "" && strings.ContainsAny(rest[:1], `"'`):
			at.Fail("a quote is never closed in %.60q", at.Text())
			return nil
		case token == "":
			at.Fail(`the DSL has no %.1q, in %.60q; text needs straight quotes of its own: "'like this'"`, rest, at.Text())
			return nil
		}
		found, rest = append(found, token), strings.TrimSpace(rest[len(token):])
	}
	return found
}

// expression is one string of the DSL under translation.
type expression struct {
	*plugin
	at   *source.Node
	rest []string
	out  strings.Builder
	// previous is the last token that was written, in upper case, or "" after an operand.
	previous string
	brackets []bracket
}

type bracket struct {
	isCall, inConcat bool
	// unbind ends the lambdas that started inside it.
	unbind []func()
}

func (p *plugin) dsl(n *source.Node) native.Expr {
	if n.JSON() == `""` {
		return native.Empty
	}
	e := &expression{plugin: p, at: n, rest: tokens(n), previous: "(", brackets: []bracket{{}}}
	defer func() {
		for range e.brackets {
			e.close()
		}
	}()
	for first := true; len(e.rest) > 0; first = false {
		token := e.take()
		operand, isOperand := e.operand(token)
		switch {
		case !isOperand:
			e.symbol(token)
		case e.previous == "":
			n.Fail(`expected an operator before %.40q; text needs quotes of its own: "'like this'"`, token)
			return native.Null
		case first && len(e.rest) == 0:
			return operand
		default:
			if e.isWhole() {
				operand = operand.Or(native.Null)
			}
			e.out.WriteString(operand.Operand())
			e.previous = ""
		}
	}
	return native.Raw(strings.TrimSpace(e.out.String()))
}

func (e *expression) take() (token string) {
	token, e.rest = e.rest[0], e.rest[1:]
	return token
}

func (e *expression) peek(ahead int) string {
	if ahead < len(e.rest) {
		return e.rest[ahead]
	}
	return ""
}

// isWhole reports that the operand just read is not calculated with, where a missing one must be null.
func (e *expression) isWhole() bool {
	innermost := e.brackets[len(e.brackets)-1]
	isArgument := innermost.isCall && (e.previous == "(" || e.previous == ",") && (e.peek(0) == ")" || e.peek(0) == ",")
	return !isArgument && !innermost.inConcat && slices.Contains(strings.Fields("( [ , : == != AND OR THEN ELSE =>"), e.previous) &&
		slices.Contains([]string{"", ")", "]", "}", ",", "==", "!=", "AND", "OR", "ELSE", "IN"}, strings.ToUpper(e.peek(0)))
}

func (e *expression) operand(token string) (_ native.Expr, isOperand bool) {
	switch upper := strings.ToUpper(token); {
	case e.previous == ".":
		return native.Null, false
	case token[0] == '"' || token[0] == '\'':
		text := unescape(token[1 : len(token)-1])
		if e.brackets[len(e.brackets)-1].inConcat && token[0] == '"' && len(text) > 1 && text[0] == '\'' && strings.Index(text[1:], "'") == len(text)-2 {
			text = text[1 : len(text)-1]
		}
		return native.Text(text), true
	case isNumber(token):
		digits, err := exactjson.Clean(token)
		if err != nil {
			e.at.Fail("%.40q is not a number; text needs quotes of its own", token)
		}
		return native.Literal(digits), true
	case upper == "NULL" || upper == "TRUE" || upper == "FALSE":
		return native.Literal(strings.ToLower(token)), true
	case !isWord(token) || slices.Contains(operators, upper) || slices.Contains([]string{"=>", ":", "("}, e.peek(0)):
		return native.Null, false
	}
	return e.reference(e.at, e.path(token), false), true
}

// path reads the keys and indexes that are written out after a name.
func (e *expression) path(name string) []string {
	for path := []string{name}; ; {
		switch key := e.peek(1); {
		case e.peek(0) == "." && isWord(key):
			path, e.rest = append(path, key), e.rest[2:]
		case e.peek(0) == "[" && e.peek(2) == "]" && strings.ContainsAny(key[:1], `"'`):
			path, e.rest = append(path, unescape(key[1:len(key)-1])), e.rest[3:]
		case e.peek(0) == "[" && e.peek(2) == "]" && strings.Trim(key, "0123456789") == "":
			path, e.rest = append(path, key), e.rest[3:]
		default:
			return path
		}
	}
}

func (p *plugin) reference(at *source.Node, path []string, inSection bool) native.Expr {
	switch name := path[0]; {
	case p.bound[name] != "":
		return native.Ref(p.bound[name]).At(path[1:]...)
	case name == "data" && len(path) > 1:
		return p.data.read(path[1], inSection).At(path[2:]...)
	case name == "data":
		at.Fail("all of data at once has no equivalent; name a key of it")
	case name == "error_data":
		at.Fail("error_data has no equivalent; in the flow, a catch reads error.reason, error.message and error.code")
	case name == "requestor" || name == "response":
		at.Note("%s is read from the input, which must have it", name)
		return native.Input.At(path...)
	default:
		at.Fail(`%.40q is not data, requestor, response or a variable; text needs quotes of its own: "'like this'"`, name)
	}
	return native.Null
}

// symbol writes a token that is not an operand.
func (e *expression) symbol(token string) {
	upper, innermost := strings.ToUpper(token), &e.brackets[len(e.brackets)-1]
	switch {
	case e.previous == "." && (isWord(token) || isNumber(token)): // a key of a computed value
		upper = ""
	case slices.Contains(operators, upper) && e.previous == "":
		token = " " + upper + " "
	case slices.Contains(operators, upper) && isWord(token):
		token = upper + " "
	case token == "(" || token == "[" || token == "{":
		e.brackets = append(e.brackets, bracket{isCall: strings.HasPrefix(e.previous, "$"), inConcat: e.previous == "$CONCAT" || token == "[" && innermost.inConcat})
	case token == ")" || token == "]" || token == "}":
		if upper = ""; len(e.brackets) > 1 {
			e.close()
		}
	case token == ",":
		e.endLambdas()
		fallthrough
	case token == ":":
		token += " "
	case token == ".":
	case e.previous == "":
		e.at.Fail("expected an operator before %.40q", token)
	case isWord(token) && e.peek(0) == "=>":
		innermost.unbind = append(innermost.unbind, e.bind(token))
		token, upper = e.Variable(token), ""
	case isWord(token) && e.peek(0) == "(":
		e.at.Fail("a function's name starts with $, and %.40q does not", token)
	}
	e.out.WriteString(token)
	e.previous = upper
}

func (e *expression) endLambdas() {
	innermost := &e.brackets[len(e.brackets)-1]
	for _, unbind := range innermost.unbind {
		unbind()
	}
	innermost.unbind = nil
}

func (e *expression) close() {
	e.endLambdas()
	e.brackets = e.brackets[:len(e.brackets)-1]
}
