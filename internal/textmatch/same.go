package textmatch

import (
	"bytes"
	"regexp"
	"strings"
	"unicode"

	"github.com/agentstep/agentstep/internal/exactjson"
)

func textOf(value string) (text string, isText bool) {
	return exactjson.Text(value), exactjson.IsString(value)
}

func isTextOrNumber(value string) bool { return strings.IndexAny(value, `"-0123456789`) == 0 }

// Same reports whether two JSON values say the same. Objects and lists must be equal as text.
func Same(a, b string) bool {
	textA, isTextA := textOf(a)
	textB, isTextB := textOf(b)
	if a == b || !isTextOrNumber(a) || !isTextOrNumber(b) {
		return a == b
	}
	if x, ok := parseAmount(textA, isTextA); ok {
		if y, ok := parseAmount(textB, isTextB); ok {
			return x.digits == y.digits && x.negative == y.negative && (x.currency == y.currency || x.currency == "" || y.currency == "")
		}
	}
	x, y := split(textA), split(textB)
	if daysA, daysB := parseDate(x), parseDate(y); len(daysA) == 1 && len(daysB) == 1 {
		return daysA[0].Equal(daysB[0])
	}
	return len(x.words) > 0 && bytes.Equal(x.folded, y.folded) && symbols(textA) == symbols(textB) && signed.MatchString(textA) == signed.MatchString(textB) &&
		sameFigures(x.figures(0, len(x.words)), y.figures(0, len(y.words)), textA, textB)
}

// signed is a short value with a minus that is not a hyphen: EUR -100, or A-.
var signed = regexp.MustCompile(`^(\S+ )?[-−]\d\S*( \S+)?$|^\S+[-−]$`)

// symbols keeps what tells A+ from A.
func symbols(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSymbol(r) || r == '%' {
			return r
		}
		return -1
	}, text)
}
