// Package exactjson works on users' JSON as text, so that numbers keep their digits
// and objects their key order. Only Clean accepts text that may not be JSON.
package exactjson

import (
	"errors"
	"fmt"
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/internal/limits"
)

// Clean checks that text is one JSON value within the limits, with no duplicate
// keys, and returns it without white space or needless escapes.
func Clean[Text ~string | ~[]byte](text Text) (string, error) {
	compact, err := jsontext.AppendFormat(make([]byte, 0, len(text)), text)
	if err != nil {
		return "", Explain(err, text)
	}
	clean := string(compact)
	if err := checkLimits(clean); err != nil {
		return "", err
	}
	return clean, nil
}

// Explain rewords a syntax error of the JSON library for users.
func Explain[Text ~string | ~[]byte](err error, text Text) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok {
		return err
	}
	if errors.Is(err, jsontext.ErrDuplicateName) {
		return fmt.Errorf("the key %q appears twice", syntax.JSONPointer.LastToken())
	}
	const reach = 200
	cause, at := syntax.Err, min(int(syntax.ByteOffset), len(text))
	around := string(text[max(0, at-reach):at]) + "\x00" + string(text[at:min(len(text), at+reach)])
	for _, habit := range habits {
		if habit.pattern.MatchString(around) {
			cause = errors.New(habit.cause)
		}
	}
	return fmt.Errorf("not valid JSON at byte %d: %w", syntax.ByteOffset, cause)
}

// habits are what people type that JSON lacks, with \x00 for the place of the error.
var habits = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile(`(\x00,\s*|,\s*\x00)[]}]`), "a comma must not follow the last item"},
	{regexp.MustCompile(`\x00(//|/\*|#)`), "JSON has no comments"},
	{regexp.MustCompile("\\x00```"), "leave out the code fence"},
	{regexp.MustCompile(`\x00['“”]`), `text needs plain double quotes (")`},
}

// ErrTooDeep reports nesting past the limit.
var ErrTooDeep = fmt.Errorf("nested deeper than the limit of %d levels", limits.Depth)

func checkLimits(text string) error {
	depth := 0
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c == '"':
			i = StringEnd(text, i) - 1
		case c == '{' || c == '[':
			if depth++; depth > limits.Depth {
				return ErrTooDeep
			}
		case c == '}' || c == ']':
			depth--
		case '0' <= c && c <= '9':
			start, exponent := i, ""
			for i < len(text) && text[i] != ',' && text[i] != '}' && text[i] != ']' {
				i++
			}
			if e := strings.IndexAny(text[start:i], "eE"); e >= 0 {
				exponent = strings.TrimLeft(text[start+e+1:i], "+-0")
			}
			if i-start > limits.NumberLength || len(exponent) > limits.ExponentDigits {
				return fmt.Errorf("the number %.20s is past the limit of %d characters and an exponent of %d digits",
					text[start:i], limits.NumberLength, limits.ExponentDigits)
			}
			i--
		}
	}
	return nil
}

// StringEnd returns the offset just past the string whose opening quote is at start,
// or len(text) if it is never closed.
func StringEnd(text string, start int) int {
	for i := start + 1; ; i++ {
		next := strings.IndexByte(text[i:], '"')
		if next < 0 {
			return len(text)
		}
		i += next
		backslashes := 0
		for text[i-1-backslashes] == '\\' {
			backslashes++
		}
		if backslashes%2 == 0 {
			return i + 1
		}
	}
}

// IsObject reports whether value, which has no leading space, is an object.
func IsObject(value string) bool { return strings.HasPrefix(value, "{") }

// IsArray reports whether value is an array.
func IsArray(value string) bool { return strings.HasPrefix(value, "[") }

// IsString reports whether value is a string.
func IsString(value string) bool { return strings.HasPrefix(value, `"`) }

// TypeOf returns a value's type, by its name in JSON Schema.
func TypeOf(value string) string {
	switch value[0] {
	case '{':
		return "object"
	case '[':
		return "array"
	case '"':
		return "string"
	case 't', 'f':
		return "boolean"
	case 'n':
		return "null"
	default:
		return "number"
	}
}

// Quote returns text as a JSON string.
func Quote(text string) string { return string(AppendQuote(make([]byte, 0, len(text)+2), text)) }

// AppendQuote appends text as a JSON string.
func AppendQuote(dst []byte, text string) []byte {
	// The only error is invalid UTF-8, which the library has replaced by then.
	dst, _ = jsontext.AppendQuote(dst, text)
	return dst
}

// Text returns a string's content, and any other value as it is.
func Text(value string) string {
	if IsString(value) {
		return gjson.Parse(value).Str
	}
	return value
}

// Members yields an object's keys and values in order, and nothing for any other value.
func Members(object string) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		if IsObject(object) {
			gjson.Parse(object).ForEach(func(key, value gjson.Result) bool { return yield(key.Str, value.Raw) })
		}
	}
}

// Member returns the value of one key, or "".
func Member(object, key string) string {
	for name, value := range Members(object) {
		if name == key {
			return value
		}
	}
	return ""
}

// Items returns an array's values, and nothing for any other value.
func Items(array string) []string {
	var items []string
	if IsArray(array) {
		gjson.Parse(array).ForEach(func(_, value gjson.Result) bool {
			items = append(items, value.Raw)
			return true
		})
	}
	return items
}

// Array joins values into an array.
func Array(items []string) string { return "[" + strings.Join(items, ",") + "]" }

// Object builds an object in the order that members are added. The zero value is {}.
type Object struct{ members []byte }

// Add appends a member whose value is JSON.
func (o *Object) Add(key, value string) *Object {
	o.members = append(o.key(key), value...)
	return o
}

// AddText appends a member whose value is a string.
func (o *Object) AddText(key, text string) *Object {
	o.members = AppendQuote(o.key(key), text)
	return o
}

// AddAll appends the members of another object.
func (o *Object) AddAll(object string) *Object {
	for key, value := range Members(object) {
		o.Add(key, value)
	}
	return o
}

func (o *Object) key(key string) []byte {
	if len(o.members) > 0 {
		o.members = append(o.members, ',')
	}
	return append(AppendQuote(o.members, key), ':')
}

// Empty reports whether nothing was added.
func (o *Object) Empty() bool { return len(o.members) == 0 }

func (o *Object) String() string { return "{" + string(o.members) + "}" }

// Overlay adds to an object what it lacks of another, at every depth.
func Overlay(own, extra string) string {
	if !IsObject(own) || !IsObject(extra) || extra == "{}" {
		return own
	}
	var merged Object
	for key, value := range Members(own) {
		merged.Add(key, Overlay(value, Member(extra, key)))
	}
	for key, value := range Members(extra) {
		if Member(own, key) == "" {
			merged.Add(key, value)
		}
	}
	return merged.String()
}

// Identity returns a text that two values share exactly when they mean the same,
// whatever their key order and however their numbers are written.
func Identity(value string) string {
	switch {
	case IsObject(value):
		var members []string
		for key, member := range Members(value) {
			members = append(members, Quote(key)+":"+Identity(member))
		}
		slices.Sort(members)
		return "{" + strings.Join(members, ",") + "}"
	case IsArray(value):
		items := Items(value)
		for i, item := range items {
			items[i] = Identity(item)
		}
		return Array(items)
	case strings.IndexAny(value, "-0123456789") == 0:
		return numberIdentity(value)
	}
	return value
}

// numberIdentity writes a number as its significant digits and a power of ten.
func numberIdentity(number string) string {
	unsigned := strings.TrimPrefix(number, "-")
	mantissa, exponent, _ := strings.Cut(strings.ToLower(unsigned), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := strings.TrimLeft(whole+fraction, "0")
	if digits == "" {
		return "0"
	}
	significant := strings.TrimRight(digits, "0")
	power, _ := strconv.Atoi(exponent) // 0 where there is none
	return number[:len(number)-len(unsigned)] + significant + "e" + strconv.Itoa(power-len(fraction)+len(digits)-len(significant))
}
