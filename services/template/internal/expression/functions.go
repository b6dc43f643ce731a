package expression

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

type function struct {
	parameters  string
	least, most int
	apply       func(args []string) (string, error)
}

// functions are written $NAME(x, y) or x.$NAME(y). Adding one is a line here.
var functions = map[string]function{
	"$LENGTH":    {"value", 1, 1, length},
	"$UPPERCASE": onText(strings.ToUpper),
	"$LOWERCASE": onText(strings.ToLower),
	"$TRIM":      onText(strings.TrimSpace),
	"$CONCAT":    {"list, separator?", 1, 2, concat},
	"$ROUND":     {"number, places?", 1, 2, round},
}

func wrongType(wanted, value string) error {
	return fmt.Errorf("expected %s, found %s", wanted, Describe(value))
}

func onText(change func(string) string) function {
	return function{"text", 1, 1, func(args []string) (string, error) {
		if !exactjson.IsString(args[0]) {
			return "", wrongType("text", args[0])
		}
		return exactjson.Quote(change(exactjson.Text(args[0]))), nil
	}}
}

func length(args []string) (string, error) {
	switch value := args[0]; {
	case exactjson.IsString(value):
		return strconv.Itoa(utf8.RuneCountInString(exactjson.Text(value))), nil
	case exactjson.IsArray(value) || exactjson.IsObject(value):
		return strconv.Itoa((&exactjson.Node{JSON: value}).Len()), nil
	default:
		return "", wrongType("text, a list or an object", value)
	}
}

func concat(args []string) (string, error) {
	if !exactjson.IsArray(args[0]) {
		return "", wrongType("a list", args[0])
	}
	items, separator := exactjson.Items(args[0]), exactjson.Text(append(args, `""`)[1])
	if len(items)*len(separator) > limits.Value {
		return "", ErrTooMuch
	}
	for i, item := range items {
		items[i] = exactjson.Text(item)
	}
	return exactjson.Quote(strings.Join(items, separator)), nil
}

// round takes a half away from zero, as bookkeepers do.
func round(args []string) (string, error) {
	value, digits := decimal(args[0]), append(args, "0")[1]
	places, err := strconv.ParseUint(digits, 10, 7)
	switch {
	case value == nil:
		return "", wrongType("a number", args[0])
	case err != nil:
		return "", wrongType("0 to 127 places", digits)
	}
	_, err = rounding.Quantize(value, value, -int32(places))
	return number(value, err)
}
