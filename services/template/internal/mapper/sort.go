package mapper

import (
	"cmp"
	"slices"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/template/internal/expression"
)

type ranked struct {
	item     value
	position int
	key      []expression.Rank
}

// sortItems keeps items with equal keys in their order, in either direction.
func sortItems(e *evaluation, n *Node) (value, error) {
	var rows []ranked
	var columns ranker
	keyNode := n.argument("key")
	known, err := e.eachItem(n, func(item value, from *Node) error {
		item, err := e.keep(item, from)
		key := item
		if err == nil && keyNode != nil {
			key, err = e.need(keyNode)
		}
		if err != nil || key == expression.Unknown {
			rows = append(rows, ranked{item: expression.Unknown})
			return err
		}
		ranks, err := columns.rank(key.JSON)
		rows = append(rows, ranked{item, len(rows), ranks})
		return at(cmp.Or(keyNode, from), cmp.Or(err, e.Evaluator.Spend(len(key.JSON))))
	})
	direction := 1
	if desc := n.argument("desc"); err == nil && desc != nil {
		var descending value
		descending, err = e.test(desc)
		if known = known && descending != expression.Unknown; expression.Truthy(descending) {
			direction = -1
		}
	}
	if err != nil {
		return nil, err
	}
	slices.SortFunc(rows, func(a, b ranked) int {
		return cmp.Or(direction*slices.CompareFunc(a.key, b.key, expression.Rank.Compare), a.position-b.position)
	})
	items := make([]value, len(rows))
	for i, row := range rows {
		items[i] = row.item
	}
	return e.listOf(items, known, nil)
}

// ranker holds the first rank at each position of a key, whose type the later ones must have.
type ranker []*expression.Rank

func (r *ranker) rank(key string) (ranks []expression.Rank, err error) {
	parts := []string{key}
	if exactjson.IsArray(key) {
		parts = exactjson.Items(key)
	}
	ranks = make([]expression.Rank, len(parts))
	for i, part := range parts {
		if i == len(*r) {
			*r = append(*r, nil)
		}
		if ranks[i], err = expression.RankOf(part, (*r)[i]); err != nil {
			return nil, err
		}
		(*r)[i] = cmp.Or((*r)[i], &ranks[i])
	}
	return ranks, nil
}
