package expression

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

// plainNumber has no separator of thousands, since 1,250 is two different numbers.
var plainNumber = regexp.MustCompile(fmt.Sprintf(`^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,%d})?$`, limits.ExponentDigits))

func toDecimal(args []string) (string, error) {
	if exactjson.TypeOf(args[0]) == "number" {
		return args[0], nil
	}
	text := strings.TrimSpace(exactjson.Text(args[0]))
	if len(text) > limits.NumberLength || !plainNumber.MatchString(text) {
		return "", WrongType(`a number, or text such as "-1250.75"`, args[0])
	}
	var value apd.Decimal
	_, _, err := value.SetString(text)
	return number(&value, err)
}

// toInteger drops the fraction.
func toInteger(args []string) (string, error) {
	text, err := toDecimal(args)
	if err != nil {
		return "", err
	}
	var whole apd.Decimal
	decimal(text).Modf(&whole, nil)
	return number(&whole, nil)
}

// round takes a half away from zero, as bookkeepers do.
func round(args []string) (string, error) {
	value, digits := decimal(args[0]), append(args, "0")[1]
	places, err := strconv.ParseUint(digits, 10, 7)
	switch {
	case value == nil:
		return "", WrongType("a number", args[0])
	case err != nil:
		return "", WrongType("0 to 127 places", digits)
	}
	_, err = rounding.Quantize(value, value, -int32(places))
	return number(value, err)
}

func absolute(args []string) (string, error) {
	if exactjson.TypeOf(args[0]) != "number" {
		return "", WrongType("a number", args[0])
	}
	return strings.TrimPrefix(args[0], "-"), nil
}

func sum(items []string) (string, error) {
	var total apd.Decimal
	for _, item := range items {
		value := decimal(item)
		if value == nil {
			return "", WrongType("numbers", item)
		}
		if _, err := exact.Add(&total, &total, value); err != nil {
			return number(&total, err)
		}
	}
	return number(&total, nil)
}
