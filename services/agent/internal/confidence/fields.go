package confidence

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/calibration"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// field is one value of an answer that has none inside it.
type field struct {
	*agentv1.FieldConfidence
	path, value string
	keys        []string
	// name has the words of the nearest key.
	name []string
	kind kind
	// unverified says that it should be in the data, and that not all of the data could be searched.
	unverified bool
	// amongAll says that its object requires no key, so that all of them count.
	amongAll bool
}

type kind uint8

const (
	// copied is a value that should be in the data.
	copied kind = iota
	// decided is an enum, a boolean, null, or what the author calls derived.
	decided
	// written is the model's own wording.
	written
	// worded reads as a sentence, but may have been meant as a fact, so its figures count.
	worded
)

// shape is the schemas that may describe one value.
type shape struct {
	root    *exactjson.Node
	schemas []*exactjson.Node
}

var pointerEscapes = strings.NewReplacer("~1", "/", "~0", "~")

func (s *shape) add(schema *exactjson.Node) {
	if schema == nil || slices.Contains(s.schemas, schema) {
		return
	}
	s.schemas = append(s.schemas, schema)
	if reference := schema.At("$ref"); reference != nil {
		target := s.root
		for _, key := range strings.Split(exactjson.Text(reference.JSON), "/")[1:] {
			target = target.At(pointerEscapes.Replace(key))
		}
		s.add(target)
	}
	for _, keyword := range [...]string{"allOf", "anyOf", "oneOf"} {
		for _, branch := range schema.At(keyword).Children() {
			s.add(branch)
		}
	}
}

func (s shape) inside(path ...string) shape {
	inner := shape{root: s.root}
	for _, schema := range s.schemas {
		inner.add(schema.At(path...))
	}
	return inner
}

// required returns the keys that an object must have. If it names none, all count.
func (s shape) required() map[string]bool {
	keys := map[string]bool{}
	for _, schema := range s.schemas {
		for _, key := range schema.At("required").Children() {
			keys[exactjson.Text(key.JSON)] = true
		}
	}
	return keys
}

func (s shape) isChoice() bool {
	return slices.ContainsFunc(s.schemas, func(schema *exactjson.Node) bool { return schema.At("enum") != nil || schema.At("const") != nil })
}

func fieldsOf(answer, schema string, derived []string) (fields []*field) {
	var walk func(value *exactjson.Node, s shape, path problem.Path, keys []string, key string, required bool)
	walk = func(value *exactjson.Node, s shape, path problem.Path, keys []string, key string, required bool) {
		switch {
		case value.Len() == 0:
			f := &field{FieldConfidence: &agentv1.FieldConfidence{Required: required, Signals: map[string]float64{}}, path: string(path), value: value.JSON, keys: slices.Clone(keys), name: wordsOf(key)}
			if f.kind = kindOf(f, s, derived); path == "" {
				f.path = calibration.FreeText
			}
			fields = append(fields, f)
		case exactjson.IsArray(value.JSON):
			items := s.inside("items")
			for index, item := range value.Children() {
				i, _ := strconv.Atoi(index)
				walk(item, items, path.Index(i), append(keys, index), key, required)
			}
		default:
			needed := s.required()
			for key, member := range value.Children() {
				walk(member, s.inside("properties", key), path.Key(key), append(keys, key), key, required && (len(needed) == 0 || needed[key]))
				if member.Len() == 0 {
					fields[len(fields)-1].amongAll = len(needed) == 0
				}
			}
		}
	}
	top := shape{root: &exactjson.Node{JSON: schema}}
	top.add(top.root)
	walk(&exactjson.Node{JSON: answer}, top, "", nil, "", true)
	return fields
}

var wordOfKey = regexp.MustCompile(`\p{Lu}?\p{Ll}+|\p{L}+`)

func wordsOf(key string) []string {
	words := wordOfKey.FindAllString(key, -1)
	for i, word := range words {
		words[i] = strings.ToLower(word)
	}
	return words
}

var namesOfProse = []string{"summary", "reason", "reasoning", "rationale", "explanation", "justification", "comment", "note", "reply", "message"}

func kindOf(f *field, s shape, derived []string) kind {
	isDerived := slices.ContainsFunc(derived, func(name string) bool {
		_, within := problem.Path(calibration.FieldName(f.path)).Within(problem.Path(name))
		return within
	})
	switch isText := exactjson.IsString(f.value); {
	case s.isChoice() || !isText && strings.IndexByte("-0123456789", f.value[0]) < 0:
		return decided
	case isText && (f.keys == nil || isDerived && readsAsSentence(exactjson.Text(f.value))):
		return written
	case isText && f.name != nil && slices.Contains(namesOfProse, strings.TrimSuffix(f.name[len(f.name)-1], "s")) && !readsAsCode(exactjson.Text(f.value)):
		return written
	case isText && readsAsSentence(exactjson.Text(f.value)):
		return worded
	case isDerived:
		return decided
	default:
		return copied
	}
}

// readsAsCode tells a creditNote's number from a note.
func readsAsCode(text string) bool {
	return strings.ContainsAny(text, "0123456789") && strings.Count(text, " ") < 2
}

// readsAsSentence tells prose from names and addresses, which are short or capitalised.
func readsAsSentence(text string) bool {
	const fewestWords = 8
	words, lower := 0, 0
	for word := range strings.FieldsSeq(text) {
		if words++; strings.IndexFunc(word, unicode.IsLower) == 0 {
			lower++
		}
	}
	return words >= fewestWords && 2*lower >= words
}
