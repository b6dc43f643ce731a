package expression

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cockroachdb/apd/v3"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
)

var (
	// Sums and products are exact, or an error.
	exact = &apd.Context{
		Precision: limits.NumberLength, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent, Traps: apd.DefaultTraps | apd.Inexact,
	}
	// A quotient has the 34 digits of IEEE 754's decimal128.
	dividing = apd.BaseContext.WithPrecision(34)
	rounding = apd.BaseContext.WithPrecision(limits.NumberLength)

	arithmetic = map[string]func(result, x, y *apd.Decimal) (apd.Condition, error){
		"+": exact.Add, "-": exact.Sub, "*": exact.Mul, "/": dividing.Quo, "%": exact.Rem,
	}
)

func operate(operator, left, right string) (string, error) {
	bothText := exactjson.IsString(left) && exactjson.IsString(right)
	switch {
	case (operator == "==" || operator == "!=") && exactjson.TypeOf(left) == exactjson.TypeOf(right):
		return strconv.FormatBool(equal(left, right) == (operator == "==")), nil
	case operator == "in" || operator == "not in":
		found, err := contains(right, left)
		return strconv.FormatBool(found == (operator == "in")), err
	case operator == "+" && bothText:
		return left[:len(left)-1] + right[1:], nil
	case arithmetic[operator] == nil && bothText:
		return inOrder(operator, strings.Compare(exactjson.Text(left), exactjson.Text(right))), nil
	}
	x, y := decimal(left), decimal(right)
	switch {
	case x == nil || y == nil:
		return "", fmt.Errorf("%s cannot take %s and %s", operator, Describe(left), Describe(right))
	case arithmetic[operator] == nil:
		return inOrder(operator, x.Cmp(y)), nil
	case y.IsZero() && (operator == "/" || operator == "%"):
		return "", errors.New("division by zero")
	}
	var result apd.Decimal
	_, err := arithmetic[operator](&result, x, y)
	if operator == "/" {
		result.Reduce(&result)
	}
	return number(&result, err)
}

func equal(left, right string) bool {
	hasOneSpelling := func(value string) bool { return exactjson.IsString(value) || value == "[]" || value == "{}" }
	return left == right || !hasOneSpelling(left) && !hasOneSpelling(right) && exactjson.Identity(left) == exactjson.Identity(right)
}

func contains(whole, part string) (bool, error) {
	switch {
	case exactjson.IsArray(whole):
		wanted := exactjson.Identity(part)
		return slices.ContainsFunc(exactjson.Items(whole), func(item string) bool { return exactjson.Identity(item) == wanted }), nil
	case exactjson.IsObject(whole):
		return exactjson.Member(whole, exactjson.Text(part)) != "", nil
	case exactjson.IsString(whole) && exactjson.IsString(part):
		return strings.Contains(exactjson.Text(whole), exactjson.Text(part)), nil
	default:
		return false, fmt.Errorf("cannot look for %s in %s", Describe(part), Describe(whole))
	}
}

func inOrder(operator string, order int) string {
	return strconv.FormatBool(order < 0 && operator[0] == '<' || order > 0 && operator[0] == '>' || order == 0 && len(operator) == 2)
}

// decimal returns nil for a value that is not a number.
func decimal(value string) *apd.Decimal {
	if exactjson.TypeOf(value) != "number" {
		return nil
	}
	parsed, _, _ := apd.NewFromString(value) // a clean number always parses
	return parsed
}

func number(result *apd.Decimal, err error) (string, error) {
	result.Negative = result.Negative && !result.IsZero()
	if result.IsZero() {
		result.Exponent = min(result.Exponent, 0)
	}
	text := result.Text('f')
	if err != nil || len(text) > limits.NumberLength {
		return "", fmt.Errorf("the result is longer than the limit of %d digits", limits.NumberLength)
	}
	return text, nil
}

// Describe names a value in a message.
func Describe(value string) string {
	switch kind := exactjson.TypeOf(value); kind {
	case "string":
		return "the text " + problem.Shorten(value, 40)
	case "number":
		return "the number " + problem.Shorten(value, 40)
	case "array":
		return "a list"
	case "object":
		return "an object"
	default:
		return value
	}
}
