// Package answer finds the answer in a model's text. It never guesses: it does not mend
// JSON, pick between two objects, or take a piece of a broken one.
package answer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/agentstep/agentstep/internal/exactjson"
)

var (
	reasoningOpens  = regexp.MustCompile(`^<(think|thinking|reasoning)>`)
	reasoningCloses = regexp.MustCompile(`</(think|thinking|reasoning)>`)
)

// WithoutReasoning removes the reasoning that local servers leak ahead of an answer, and
// the space around the rest. Some put the opening tag in the prompt, so only the closing
// one comes back.
func WithoutReasoning(text string) string {
	text = strings.TrimSpace(text)
	if !strings.Contains(text, "</") && !reasoningOpens.MatchString(text) {
		return text
	}
	if _, err := exactjson.Clean(text); err == nil {
		return text
	}
	opened := reasoningOpens.FindStringSubmatch(text)
	for _, at := range reasoningCloses.FindAllStringSubmatchIndex(text, 100) {
		before, tag, after := text[:at[0]], text[at[2]:at[3]], text[at[1]:]
		if inJSONString(before, after) {
			continue
		}
		// With no opening tag, one in mid-sentence is part of the answer.
		standsAlone := after == "" || strings.ContainsAny(after[:1], "\r\n{") || strings.HasPrefix(after, "```") || strings.HasPrefix(after, " {")
		if opened != nil && opened[1] == tag || opened == nil && standsAlone && !strings.Contains(before, "<"+tag+">") {
			return strings.TrimSpace(after)
		}
	}
	if opened != nil {
		return ""
	}
	return text
}

// inJSONString reports whether the place between two texts is inside a string that is a
// JSON member's value. Such a string cannot span lines.
func inJSONString(before, after string) bool {
	line := before[strings.LastIndexByte(before, '\n')+1:]
	rest, _, _ := strings.Cut(after, "\n")
	return opensValue.MatchString(line) && closesValue.MatchString(rest)
}

var (
	opensValue  = regexp.MustCompile(`(":|"\s*,|\[)\s*"([^"\\]|\\.)*$`)
	closesValue = regexp.MustCompile(`^([^"\\]|\\.)*"\s*([,}\]]|$)`)
)

var errNoObject = errors.New("the answer is not a JSON object")

// Object returns the one JSON object in a text, clean. The text is parsed whole first, and
// unwrapped from sentences and code fences only if that fails.
func Object(text string) (string, error) {
	found, err := exactjson.Clean(text)
	if err != nil {
		if found, err = unwrap(text); err != nil {
			return "", err
		}
	}
	if !exactjson.IsObject(found) {
		return "", errNoObject
	}
	return found, nil
}

func unwrap(text string) (string, error) {
	var found, identity string
	for at := 0; at < len(text); at++ {
		isList := text[at] == '[' && strings.HasPrefix(strings.TrimLeft(text[at+1:], " \t\r\n"), "{")
		if text[at] != '{' && !isList {
			continue
		}
		span := text[at:balancedEnd(text, at)]
		at += len(span) - 1
		value, err := exactjson.Clean(span)
		switch {
		case err != nil && strings.Contains(span, ":"):
			return "", fmt.Errorf("the answer's JSON cannot be read: %w", err)
		case err != nil: // braces in a sentence
		case found == "":
			found, identity = value, exactjson.Identity(value)
		case exactjson.Identity(value) != identity:
			return "", errors.New("the answer holds more than one JSON object")
		}
	}
	return found, nil
}

// balancedEnd returns the offset past the bracket that closes the one at start, or len(text).
func balancedEnd(text string, start int) int {
	depth := 0
	for at := start; at < len(text); at++ {
		switch text[at] {
		case '"':
			at = exactjson.StringEnd(text, at) - 1
		case '{', '[':
			depth++
		case '}', ']':
			if depth--; depth == 0 {
				return at + 1
			}
		}
	}
	return len(text)
}
