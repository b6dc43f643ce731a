package expression

import (
	"errors"
	"strings"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

func titleCase(text string) string { return cases.Title(language.Und).String(text) }

func split(texts []string) (string, error) {
	pieces := strings.FieldsSeq(texts[0])
	if len(texts) > 1 {
		pieces = strings.SplitSeq(texts[0], texts[1])
	}
	var list []byte
	for piece := range pieces {
		if list = append(exactjson.AppendQuote(list, piece), ','); len(list) > limits.Value {
			return "", ErrTooMuch
		}
	}
	return "[" + strings.TrimSuffix(string(list), ",") + "]", nil
}

func replace(texts []string) (string, error) {
	switch text, old, with := texts[0], texts[1], texts[2]; {
	case old == "":
		return "", errors.New("the text to replace is empty")
	case strings.Count(text, old)*len(with) > limits.Value:
		return "", ErrTooMuch
	default:
		return exactjson.Quote(strings.ReplaceAll(text, old, with)), nil
	}
}

func escapeJSON(args []string) (string, error) {
	if value := args[0]; exactjson.IsString(value) {
		return exactjson.Quote(value[1 : len(value)-1]), nil
	}
	return exactjson.Quote(args[0]), nil
}
