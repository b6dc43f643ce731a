package javascript

import (
	"bytes"
	"strings"

	"github.com/tdewolff/parse/v2"
	"github.com/tdewolff/parse/v2/js"
)

// reads lists the paths into input and steps that code may read. In doubt, that is all of both.
func reads(code string) [][]string {
	everything := [][]string{{"input"}, {"steps"}}
	tree, err := js.Parse(parse.NewInputString(asDeclaration(code)), js.Options{})
	if err != nil {
		return everything
	}
	var found readFinder
	js.Walk(&found, tree)
	for _, variable := range tree.Undeclared {
		// The parser counts uses too, which shows whether the walk passed any by.
		if int(variable.Uses) > found.uses[string(variable.Data)] {
			return everything
		}
	}
	if found.unbounded {
		return everything
	}
	return found.paths
}

// readFinder ignores scopes: a local that is also called input only adds paths.
type readFinder struct {
	paths     [][]string
	uses      map[string]int
	unbounded bool
}

func (f *readFinder) Exit(js.INode) {}

func (f *readFinder) Enter(node js.INode) js.IVisitor {
	switch node := node.(type) {
	case *js.LiteralExpr:
		// A method or getter can read its whole object.
		f.unbounded = f.unbounded || node.TokenType == js.ThisToken
	case *js.TemplateExpr:
		// A tag is a method call too, but too rare to be worth a path.
		f.unbounded = f.unbounded || len(staticPath(node.Tag)) > 1
	case *js.CallExpr:
		if path := staticPath(node.X); len(path) > 1 {
			f.note(path[:len(path)-1])
			js.Walk(f, &node.Args)
			return nil
		}
	case js.IExpr:
		if path := staticPath(node); path != nil {
			f.note(path)
			return nil
		}
	}
	return f
}

func (f *readFinder) note(path []string) {
	if f.uses == nil {
		f.uses = map[string]int{}
	}
	f.uses[path[0]]++
	switch {
	case path[0] == "input" || path[0] == "steps":
		f.paths = append(f.paths, path)
	case path[0] == "eval" || strings.Contains(path[0], `\`): // an escape can spell any name
		f.unbounded = true
	}
}

// staticPath returns a variable's name and the plain keys after it, or nil for any other expression.
func staticPath(expression js.IExpr) []string {
	var object js.IExpr
	var key []byte
	switch e := expression.(type) {
	case *js.Var:
		return []string{string(e.Data)}
	case *js.GroupExpr:
		return staticPath(e.X)
	case *js.DotExpr:
		object, key = e.X, []byte(e.Y.String())
	case *js.IndexExpr:
		literal, ok := e.Y.(*js.LiteralExpr)
		if !ok || literal.TokenType != js.StringToken {
			return nil
		}
		object, key = e.X, literal.Data[1:len(literal.Data)-1]
	default:
		return nil
	}
	if bytes.ContainsRune(key, '\\') {
		return nil
	}
	if path := staticPath(object); path != nil {
		return append(path, string(key))
	}
	return nil
}
