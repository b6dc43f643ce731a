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

// tagEnd is a reasoning tag from its name on.
const tagEnd = `(think|thinking|reasoning|THINK)[>\]]`

var (
	reasoningOpens  = regexp.MustCompile(`^[<[]` + tagEnd)
	reasoningCloses = regexp.MustCompile(`[<[]/` + tagEnd)
	// With no opening tag, a closing one is a word of the answer unless this follows.
	answerStarts = regexp.MustCompile("^ ?(\r|\n|$|\\{|```)")
	reasoningTag = regexp.MustCompile(`^[<[](/?)` + tagEnd)
)

// WithoutReasoning removes the reasoning that local servers leak ahead of an answer, and
// the space around the rest. Some put the opening tag in the prompt, so only the closing
// one comes back.
func WithoutReasoning(text string) string {
	text = strings.TrimSpace(text)
	if _, err := exactjson.Clean(text); err == nil {
		return text
	}
	for first := true; first || reasoningOpens.MatchString(text); first = false {
		text = strings.TrimSpace(afterReasoning(text))
	}
	return text
}

func afterReasoning(text string) string {
	opened := reasoningOpens.FindStringSubmatch(text)
	for from, tries := 0, 0; tries < 100; tries++ {
		at := reasoningCloses.FindStringSubmatchIndex(text[from:])
		if at == nil {
			break
		}
		before, tag, after := text[:from+at[0]], text[from+at[2]:from+at[3]], text[from+at[1]:]
		if from += at[1]; inJSONString(before, after) {
			continue
		}
		if opened != nil && opened[1] == tag || opened == nil && answerStarts.MatchString(after) && !strings.Contains(before, "<"+tag+">") {
			return after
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
	return opensValue.MatchString(line) && closesValue.MatchString(after)
}

var (
	opensValue  = regexp.MustCompile(`(^|"\s*[:,]|\[)\s*"([^"\\]|\\.)*$`)
	closesValue = regexp.MustCompile(`^([^"\\\n]|\\.)*"\s*[,}\]]`)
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

// What follows an object that is part of another, or that a sentence only mentions.
var (
	jsonGoesOn     = regexp.MustCompile(`^\s*(,\s*"|[}\]])`)
	sentenceGoesOn = regexp.MustCompile(`^[ \t]*(\p{Ll}|,)`)
)

// search is what has been found since the last reasoning ended.
type search struct {
	found, identity          string
	doubt                    error
	inReasoning, standsAlone bool
}

func unwrap(text string) (string, error) {
	var s search
	for at := 0; at < len(text); at++ {
		var tag []string
		if text[at] == '<' || text[at] == '[' {
			tag = reasoningTag.FindStringSubmatch(text[at:])
		}
		switch {
		case tag != nil && tag[1] == "/":
			s = search{}
		case tag != nil:
			s.inReasoning = true
		case text[at] == '}':
			s.doubt = errors.New("the answer's JSON has a } that closes nothing")
		case text[at] == '{' || text[at] == '[' && strings.HasPrefix(strings.TrimLeft(text[at+1:], " \t\r\n"), "{"):
			end := balancedEnd(text, at)
			s.consider(text[:at], text[at:end], text[end:])
			at = end - 1
		}
	}
	if s.doubt == nil && s.found != "" && !s.standsAlone {
		return "", errors.New("the answer is not a JSON object that stands by itself")
	}
	return s.found, s.doubt
}

func (s *search) consider(before, span, after string) {
	value, err := exactjson.Clean(span)
	switch {
	case s.inReasoning:
	case err != nil && strings.Contains(span, ":"):
		s.doubt = fmt.Errorf("the answer's JSON cannot be read: %w", err)
	case err != nil: // braces in a sentence
	case s.found != "" && exactjson.Identity(value) != s.identity:
		s.doubt = errors.New("the answer holds more than one JSON object")
	default:
		if s.found == "" {
			s.found, s.identity = value, exactjson.Identity(value)
		}
		before = strings.TrimRight(before, " \t")
		introduced := before == "" || strings.ContainsAny(before[len(before)-1:], ":\n")
		s.standsAlone = s.standsAlone || !jsonGoesOn.MatchString(after) && (introduced || !sentenceGoesOn.MatchString(after))
	}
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
