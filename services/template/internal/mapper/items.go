package mapper

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/template/internal/expression"
)

// The names that an operator binds for each of its items, and the JSON Schema of the second.
const (
	ItemName   = "item"
	LoopName   = "loop"
	LoopSchema = `{"type":"object","properties":{"index0":{"type":"integer"},"index1":{"type":"integer"}},"additionalProperties":false}`
)

// errEnough ends a pass over items early.
var errEnough = errors.New("enough items")

// eachItem binds an operator's items in turn, and reports whether they were all known. Where
// the list is written out, from is the node that an item came from, and an item may be missing,
// so that a condition can pass over it.
func (e *evaluation) eachItem(n *Node, visit func(item value, from *Node) error) (known bool, err error) {
	items, index := n.argument("items"), 0
	bound := func(item value, from *Node) error {
		defer e.Bound.Bind(ItemName, item)()
		defer e.Bound.Bind(LoopName, &exactjson.Node{JSON: `{"index0":` + strconv.Itoa(index) + `,"index1":` + strconv.Itoa(index+1) + `}`})()
		err := cmp.Or(e.Evaluator.Spend(0), visit(item, from))
		if fault, ok := errors.AsType[*Fault](err); ok {
			fault.Err = fmt.Errorf("%w, for the item at index %d", fault.Err, index)
		}
		index++
		return err
	}
	if items.Kind == List {
		for _, from := range items.Children {
			item, err := e.try(from)
			if err == nil && expression.Undecided(item) {
				return false, e.miss(from)
			}
			if err == nil {
				err = bound(item, from)
			}
			if err != nil {
				return true, err
			}
		}
		return true, nil
	}
	list, err := e.need(items)
	if err != nil || list == expression.Unknown {
		return false, err
	} else if !exactjson.IsArray(list.JSON) {
		return false, at(items, expression.WrongType("a list", list.JSON))
	}
	for _, item := range list.Children() {
		if err := bound(item, items); err != nil {
			return true, err
		}
	}
	return true, nil
}

// keep readies an item to land in the result.
func (e *evaluation) keep(item value, from *Node) (value, error) {
	if item == nil {
		return expression.Unknown, e.miss(from)
	}
	return item, nil
}

func (e *evaluation) listOf(items []value, known bool, err error) (value, error) {
	if err != nil || !known {
		return expression.Unknown, err
	}
	return e.Evaluator.List(items)
}

func convertItems(e *evaluation, n *Node) (value, error) {
	var results []value
	converter := n.argument("converter")
	known, err := e.eachItem(n, func(value, *Node) error {
		result, err := e.need(converter)
		results = append(results, result)
		return err
	})
	return e.listOf(results, known, err)
}

// matches returns up to most of the items that meet the condition, with Unknown for one that might.
func (e *evaluation) matches(n *Node, most int) (found []value, known bool, err error) {
	condition := n.argument("condition")
	known, err = e.eachItem(n, func(item value, from *Node) (err error) {
		verdict := item
		if condition != nil {
			verdict, err = e.test(condition)
		}
		switch {
		case err != nil:
			return err
		case verdict == expression.Unknown:
			found = append(found, verdict)
		case expression.Truthy(verdict):
			item, err = e.keep(item, from)
			found = append(found, item)
		}
		if err == nil && len(found) == most {
			return errEnough
		}
		return err
	})
	if errors.Is(err, errEnough) {
		err = nil
	}
	return found, known, err
}

func filterItems(e *evaluation, n *Node) (value, error) { return e.listOf(e.matches(n, -1)) }

func firstItem(e *evaluation, n *Node) (value, error) {
	found, known, err := e.matches(n, 1)
	if err != nil || !known {
		return expression.Unknown, err
	}
	return append(found, null)[0], nil
}
