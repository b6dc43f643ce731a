package moveworks

import (
	"regexp"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/importer/mustache"
	"github.com/agentstep/agentstep/internal/importer/native"
	"github.com/agentstep/agentstep/internal/importer/source"
)

// mapper translates a data mapper to one of ours, which has the same operators.
func (p *plugin) mapper(n *source.Node) native.JSON {
	mapper := p.tree(n)
	p.check(n, mapper)
	return mapper
}

func (p *plugin) check(n *source.Node, mapper native.JSON) {
	if mapper != "" {
		p.Written = append(p.Written, native.Written{At: n, Mapper: mapper})
	}
}

// expression translates a value that cannot be an operator.
func (p *plugin) expression(n *source.Node) native.Expr {
	translated := p.dsl(n)
	p.check(n, translated.Mapper())
	return translated
}

// operatorOf returns the member that makes an object an operator, or nil.
func operatorOf(n *source.Node) *source.Node {
	if n.IsObject() {
		for _, member := range n.Members() {
			if strings.HasSuffix(member.Key, "()") {
				return member
			}
		}
	}
	return nil
}

func (p *plugin) tree(n *source.Node) native.JSON {
	return native.Rewrite(n, func(part *source.Node) native.JSON {
		if part.IsText() {
			return p.dsl(part).Or(native.Null).Mapper()
		}
		if operator := operatorOf(part); operator != nil && len(part.Members()) == 1 && operator.IsObject() && operatorOf(operator) == nil {
			return native.Object(operator.Key, p.operands(operator))
		}
		return ""
	})
}

// perItem has the argument of each operator that sees item and loop.
var perItem = map[string]string{"MAP()": "converter", "FILTER()": "condition", "COALESCE()": "condition", "SORT()": "key"}

func (p *plugin) operands(operator *source.Node) native.JSON {
	bindings := operator.Get("context", "args")
	var prefix string
	if strings.Contains(operator.Get("template").JSON(), "{{#") { // where a field of any item would hide the name
		prefix = "arg_"
	}
	var names []string
	var bound, pairs []any
	for _, binding := range bindings.Members() {
		names, bound = append(names, binding.Key), append(bound, p.Variable(prefix+binding.Key), p.tree(binding))
	}
	defer p.bindWith(prefix, names)()
	for _, argument := range operator.Members() {
		var value native.JSON
		switch argument.Key {
		case bindings.Key:
			value = native.Object(bound...)
		case "separator":
			value = native.JSON(argument.JSON())
		case "template":
			value = native.Quote(mustache.Dialect{Flow: p.Flow, Resolve: p.resolve, Unknown: unknown, MissingIsEmpty: true}.Read(argument).String())
		case perItem[operator.Key]:
			unbind := p.bind("item", "loop")
			value = p.tree(argument)
			unbind()
		default:
			value = p.tree(argument)
		}
		pairs = append(pairs, argument.Key, value)
	}
	if operator.Key == "LOOKUP()" && operator.Get("default").JSON() == "" {
		pairs = append(pairs, "default", native.JSON("null"))
	}
	return native.Object(pairs...)
}

func (p *plugin) resolve(at *source.Node, path []string, inSection bool) (native.Expr, bool) {
	if p.bound[path[0]] == "" && !slices.Contains([]string{"data", "requestor", "response"}, path[0]) {
		return native.Null, false
	}
	return p.reference(at, path, inSection), true
}

func unknown(at *source.Node, reference string) {
	at.Fail("{{%.60s}} is not among the template's args", reference)
}

// value translates a mapper to a value with references. Each operator becomes a step before it.
func (p *plugin) value(n *source.Node) native.JSON {
	return native.Rewrite(n, func(part *source.Node) native.JSON {
		if operatorOf(part) != nil {
			name := p.StepName(part.Key)
			p.before = append(p.before, native.Transform(name, p.mapper(part)))
			return native.Ref(name).Value()
		} else if !part.IsText() {
			return ""
		}
		return p.expression(part).Or(native.Null).Value()
	})
}

// arguments is value, for what must be an object.
func (p *plugin) arguments(n *source.Node) native.JSON {
	if n.IsEmpty() {
		return ""
	} else if !n.IsObject() && !n.IsText() {
		n.Members()
	}
	return p.value(n)
}

// text is value, for what must be one template. A missing value is an error there, and never "null".
func (p *plugin) text(n *source.Node) string {
	if n.IsText() {
		return exactjson.Text(string(p.expression(n).Value()))
	} else if !n.IsObject() && !n.IsList() {
		return n.Text()
	}
	name := p.StepName(n.Key)
	p.before = append(p.before, native.Transform(name, p.mapper(n)))
	return exactjson.Text(string(native.Ref(name).Value()))
}

var (
	startsAsCode = regexp.MustCompile(`^\s*(['"(\[]|\$[A-Za-z_]+\(|IF\s|[\pL_][\pL\pN_]*[.\[][\pL\pN_$'"-])`)
	firstWord    = regexp.MustCompile(`^\s*([\pL_][\pL\pN_]*)\s*($|\+)`)
)

// message is text, where people also write words without the DSL's quotes.
func (p *plugin) message(n *source.Node) string {
	if !n.IsText() || startsAsCode.MatchString(n.Text()) {
		return p.text(n)
	}
	if word := firstWord.FindStringSubmatch(n.Text()); word != nil && p.bound[word[1]] != "" {
		return p.text(n)
	}
	n.Note("this is not an expression, so it is taken as text")
	return native.Escape(n.Text())
}
