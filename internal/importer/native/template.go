package native

import (
	"strings"

	"github.com/agentstep/agentstep/internal/importer/source"
)

// Template builds a template of our language, in which text stays text.
type Template struct {
	// KeepLines keeps the line of a block's tag that stands alone on it, which we would drop.
	KeepLines bool

	// texts[i] comes before tags[i], and rest after the last tag.
	texts []string
	tags  []tag
	rest  []byte
}

type tag struct {
	block string // empty for an insert
	value Expr
}

// Write adds text.
func (t *Template) Write(text string) { t.rest = append(t.rest, text...) }

// Insert adds a value.
func (t *Template) Insert(value Expr) { t.add(tag{value: value}) }

// Block adds a tag such as #if x, else or /if.
func (t *Template) Block(words ...string) { t.add(tag{block: strings.Join(words, " ")}) }

func (t *Template) add(next tag) {
	t.texts, t.tags, t.rest = append(t.texts, string(t.rest)), append(t.tags, next), nil
}

// Lone returns the value of a template that is one insert and nothing else.
func (t *Template) Lone() (value Expr, isLone bool) {
	if len(t.tags) != 1 || t.texts[0] != "" || len(t.rest) > 0 || t.tags[0].block != "" {
		return Null, false
	}
	return t.tags[0].value, true
}

// IsText reports a template with no tags.
func (t *Template) IsText() bool { return len(t.tags) == 0 }

// Expr returns an expression with the same value. at is the place to blame for a block.
func (t *Template) Expr(at *source.Node) Expr {
	if value, isLone := t.Lone(); isLone {
		return value
	} else if t.IsText() {
		return Text(string(t.rest))
	}
	var pieces []Expr
	for i, tag := range t.tags {
		if tag.block != "" {
			at.Fail("a block cannot stand here, since this becomes an expression; build the text in an earlier step")
		}
		if t.texts[i] != "" {
			pieces = append(pieces, Text(t.texts[i]))
		}
		pieces = append(pieces, tag.value)
	}
	if len(t.rest) > 0 {
		pieces = append(pieces, Text(string(t.rest)))
	}
	return Call("$CONCAT", List(pieces...))
}

func (t *Template) String() string {
	var out strings.Builder
	for i, tag := range t.tags {
		out.WriteString(beforeTag(t.texts[i]))
		switch value := tag.value.text; {
		case tag.block != "":
			out.WriteString("{{" + tag.block + "}}" + t.lineKeeper(i))
		case strings.HasPrefix(value, "{") || strings.HasSuffix(value, "}"):
			out.WriteString("{{ " + value + " }}")
		default:
			out.WriteString("{{" + value + "}}")
		}
	}
	return out.String() + Escape(string(t.rest))
}

// lineKeeper returns what makes up for the line that a tag alone on it would take away.
func (t *Template) lineKeeper(i int) string {
	isLast, after := i == len(t.tags)-1, ""
	if isLast {
		after = string(t.rest)
	} else {
		after = t.texts[i+1]
	}
	left, right := strings.TrimRight(t.texts[i], " \t"), strings.TrimLeft(after, " \t\r")
	startsLine := strings.HasSuffix(left, "\n") || left == "" && i == 0
	endsLine := strings.HasPrefix(right, "\n") || right == "" && isLast
	switch {
	case !t.KeepLines || !startsLine || !endsLine:
		return ""
	case left != t.texts[i]:
		return `{{""}}`
	case after == "":
		return ""
	default:
		return "\n"
	}
}

// Escape returns a template that gives a text as it is.
func Escape(text string) string {
	pieces := strings.Split(text, "{{")
	for i := range len(pieces) - 1 {
		pieces[i] = doubleLastBackslashes(pieces[i])
	}
	return strings.Join(pieces, `\{{`)
}

// beforeTag is Escape for text that {{ follows.
func beforeTag(text string) string {
	escaped := Escape(text)
	if start, found := strings.CutSuffix(escaped, `\{`); found { // it would escape the tag
		return doubleLastBackslashes(start+`\`) + `{{"{"}}`
	}
	return doubleLastBackslashes(escaped)
}

func doubleLastBackslashes(text string) string {
	return text + text[len(strings.TrimRight(text, `\`)):]
}

// Reader translates the strings of a source.
type Reader func(*source.Node) *Template

// Text translates one string.
func (read Reader) Text(n *source.Node) string { return read(n).String() }

// Value translates every string in a value.
func (read Reader) Value(n *source.Node) JSON {
	return Rewrite(n, func(part *source.Node) JSON {
		if !part.IsText() {
			return ""
		}
		return Quote(read.Text(part))
	})
}

// Expr translates a value to one expression.
func (read Reader) Expr(n *source.Node) Expr {
	var parts []Expr
	switch {
	case n.IsText():
		return read(n).Expr(n)
	case n.IsList():
		for _, item := range n.Items() {
			parts = append(parts, read.Expr(item))
		}
		return List(parts...)
	case n.IsObject():
		for _, member := range n.Members() {
			parts = append(parts, Field(member.Key, read.Expr(member)))
		}
		return Record(parts...)
	case n.Exists():
		return Literal(n.JSON())
	default:
		return Null
	}
}
