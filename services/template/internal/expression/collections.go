package expression

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
)

func length(args []string) (string, error) {
	switch value := args[0]; {
	case exactjson.IsString(value):
		return strconv.Itoa(utf8.RuneCountInString(exactjson.Text(value))), nil
	case exactjson.IsArray(value) || exactjson.IsObject(value):
		return strconv.Itoa((&exactjson.Node{JSON: value}).Len()), nil
	default:
		return "", WrongType("text, a list or an object", value)
	}
}

func concat(args []string) (string, error) {
	separator := exactjson.Text(optional(args, 1))
	return onItems(func(items []string) (string, error) {
		if len(items)*len(separator) > limits.Value {
			return "", ErrTooMuch
		}
		for i, item := range items {
			items[i] = exactjson.Text(item)
		}
		return exactjson.Quote(strings.Join(items, separator)), nil
	})(args)
}

// extreme picks the first of the least values for a direction of -1, or of the greatest for +1.
func extreme(direction int) func([]string) (string, error) {
	pick := func(items []string) (string, error) {
		var best *Rank
		for _, item := range items {
			rank, err := RankOf(item, best)
			if err != nil {
				return "", err
			}
			if best == nil || rank.Compare(*best) == direction {
				best = &rank
			}
		}
		if best == nil {
			return "", errors.New("an empty list has no least or greatest item")
		}
		return best.json, nil
	}
	return func(args []string) (string, error) {
		if len(args) > 1 {
			return pick(args)
		}
		return onItems(pick)(args)
	}
}

func unique(items []string) (string, error) {
	seen := map[string]bool{}
	return exactjson.Array(slices.DeleteFunc(items, func(item string) bool {
		identity := exactjson.Identity(item)
		repeated := seen[identity]
		seen[identity] = true
		return repeated
	})), nil
}

func flatten(items []string) (string, error) {
	var flat []string
	for _, item := range items {
		if !exactjson.IsArray(item) {
			flat = append(flat, item)
		} else if item != "[]" {
			flat = append(flat, item[1:len(item)-1])
		}
	}
	return exactjson.Array(flat), nil
}

// merge skips null, which is what a condition with no other branch gives.
func merge(items []string) (string, error) {
	var keys []string
	latest := map[string]string{}
	for _, item := range items {
		if !exactjson.IsObject(item) && item != "null" {
			return "", WrongType("objects", item)
		}
		for key, value := range exactjson.Members(item) {
			if latest[key] == "" {
				keys = append(keys, key)
			}
			latest[key] = value
		}
	}
	var merged exactjson.Object
	for _, key := range keys {
		merged.Add(key, latest[key])
	}
	return merged.String(), nil
}

func listingMembers(pick func(key, value string) string) function {
	return function{"object", 1, 1, func(args []string) (string, error) {
		if !exactjson.IsObject(args[0]) {
			return "", WrongType("an object", args[0])
		}
		var items []string
		for key, value := range exactjson.Members(args[0]) {
			items = append(items, pick(key, value))
		}
		return exactjson.Array(items), nil
	}}
}
