package expression

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

type function struct {
	parameters  string
	least, most int
	// apply takes and gives JSON. A function that takes a lambda has none.
	apply func(args []string) (string, error)
}

func (f function) takesLambda() bool { return f.apply == nil }

// functions are written $NAME(x, y) or x.$NAME(y). Adding one is a line here.
var functions = map[string]function{
	"$UPPERCASE":   changingText(strings.ToUpper),
	"$LOWERCASE":   changingText(strings.ToLower),
	"$TITLECASE":   changingText(titleCase),
	"$TRIM":        changingText(strings.TrimSpace),
	"$STRIP_HTML":  changingText(stripHTML),
	"$STARTS_WITH": testingText(strings.HasPrefix),
	"$ENDS_WITH":   testingText(strings.HasSuffix),
	"$SPLIT":       {"text, separator?", 1, 2, onTexts(split)},
	"$REPLACE":     {"text, old, new", 3, 3, onTexts(replace)},

	"$TEXT":           {"value", 1, 1, func(args []string) (string, error) { return exactjson.Quote(exactjson.Text(args[0])), nil }},
	"$STRINGIFY_JSON": {"value", 1, 1, func(args []string) (string, error) { return exactjson.Quote(args[0]), nil }},
	"$ESCAPE_JSON":    {"value", 1, 1, escapeJSON},
	"$PARSE_JSON":     {"text", 1, 1, onTexts(func(texts []string) (string, error) { return exactjson.Clean(texts[0]) })},

	"$DECIMAL": {"text or number", 1, 1, toDecimal},
	"$INTEGER": {"text or number", 1, 1, toInteger},
	"$ROUND":   {"number, places?", 1, 2, round},
	"$ABS":     {"number", 1, 1, absolute},
	"$SUM":     {"list", 1, 1, onItems(sum)},
	"$MIN":     {"list, or several values", 1, limits.ExpressionParts, extreme(-1)},
	"$MAX":     {"list, or several values", 1, limits.ExpressionParts, extreme(+1)},

	"$LENGTH":  {"value", 1, 1, length},
	"$CONCAT":  {"list, separator?", 1, 2, concat},
	"$UNIQUE":  {"list", 1, 1, onItems(unique)},
	"$FLATTEN": {"list", 1, 1, onItems(flatten)},
	"$MERGE":   {"list", 1, 1, onItems(merge)},
	"$KEYS":    listingMembers(func(key, _ string) string { return exactjson.Quote(key) }),
	"$VALUES":  listingMembers(func(_, value string) string { return value }),

	"$MAP":    {"list, item => value", 2, 2, nil},
	"$FILTER": {"list, item => condition", 1, 2, nil},
	"$ANY":    {"list, item => condition", 1, 2, nil},
	"$ALL":    {"list, item => condition", 1, 2, nil},

	"$TIME":        {"", 0, 0, now},
	"$PARSE_TIME":  {"text, format?, zone?", 1, 3, onTexts(parseTime)},
	"$FORMAT_TIME": {"seconds, format?, zone?", 1, 3, formatTime},
}

// WrongType reports a value that is not what an operation takes.
func WrongType(wanted, value string) error {
	return fmt.Errorf("expected %s, found %s", wanted, Describe(value))
}

// optional returns an argument, or "" if it was left out.
func optional(args []string, position int) string {
	if position < len(args) {
		return args[position]
	}
	return ""
}

// onTexts gives a function the content of its arguments, which must all be text.
func onTexts(apply func(texts []string) (string, error)) func([]string) (string, error) {
	return func(args []string) (string, error) {
		for i, arg := range args {
			if !exactjson.IsString(arg) {
				return "", WrongType("text", arg)
			}
			args[i] = exactjson.Text(arg)
		}
		return apply(args)
	}
}

// onItems gives a function the items of its first argument, which must be a list.
func onItems(apply func(items []string) (string, error)) func([]string) (string, error) {
	return func(args []string) (string, error) {
		if !exactjson.IsArray(args[0]) {
			return "", WrongType("a list", args[0])
		}
		return apply(exactjson.Items(args[0]))
	}
}

func changingText(change func(string) string) function {
	return function{"text", 1, 1, onTexts(func(texts []string) (string, error) { return exactjson.Quote(change(texts[0])), nil })}
}

func testingText(test func(text, part string) bool) function {
	return function{"text, part", 2, 2, onTexts(func(texts []string) (string, error) { return strconv.FormatBool(test(texts[0], texts[1])), nil })}
}
