package expression

import (
	"fmt"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// Rank is a value made ready to be put in order.
type Rank struct {
	json, text string
	number     *apd.Decimal
}

// RankOf ranks a number, a text or a boolean. like is a rank that it will be compared with, or nil.
func RankOf(value string, like *Rank) (Rank, error) {
	switch kind := exactjson.TypeOf(value); {
	case kind != "number" && kind != "string" && kind != "boolean":
		return Rank{}, fmt.Errorf("cannot put %s in order", Describe(value))
	case like != nil && kind != exactjson.TypeOf(like.json):
		return Rank{}, fmt.Errorf("cannot put %s and %s in order", Describe(like.json), Describe(value))
	default:
		return Rank{value, exactjson.Text(value), decimal(value)}, nil
	}
}

// Compare orders two ranks of one type.
func (r Rank) Compare(other Rank) int {
	if r.number != nil {
		return r.number.Cmp(other.number)
	}
	return strings.Compare(r.text, other.text)
}
