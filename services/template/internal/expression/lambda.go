package expression

import (
	"cmp"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// iterate evaluates $MAP, $FILTER, $ANY or $ALL. The last two stop at the item that decides.
func (e *Evaluator) iterate(n *Node) (Value, error) {
	list, err := e.Evaluate(n.Args[0])
	switch {
	case err != nil || Missing(list):
		return cmp.Or(list, Unknown), err
	case !exactjson.IsArray(list.JSON):
		return nil, Errorf(n.Start, "%v", WrongType("a list", list.JSON))
	}
	var kept []Value
	for _, item := range list.Children() {
		switch result, err := e.onItem(n, item); {
		case err != nil || Undecided(result):
			return result, err
		case n.Text == "$MAP":
			kept = append(kept, result)
		case n.Text == "$FILTER" && Truthy(result):
			kept = append(kept, item)
		case n.Text == "$ANY" && Truthy(result):
			return yes, nil
		case n.Text == "$ALL" && !Truthy(result):
			return no, nil
		}
	}
	if n.Text == "$ANY" || n.Text == "$ALL" {
		return Bool(n.Text == "$ALL"), nil
	}
	return e.List(kept)
}

// onItem applies a call's lambda. Without one, an item stands for itself.
func (e *Evaluator) onItem(call *Node, item Value) (Value, error) {
	if len(call.Args) == 1 {
		return item, e.Spend(0)
	}
	lambda := call.Args[1]
	defer e.items.Bind(lambda.Text, item)()
	return e.Evaluate(lambda.Args[0])
}
