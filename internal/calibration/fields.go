package calibration

import (
	"cmp"
	"regexp"
	"strconv"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/textmatch"
)

// FreeText is the path of an answer that is not an object or a list.
const FreeText = "content"

// Verdict is one value of an answer beside the right one. Either is "" where there is none.
type Verdict struct {
	Path, Expected, Got string
	Right               bool
}

// Compare judges an answer value by value. Members that expected leaves out are not judged, null is
// the same as absent, and lists count in order.
func Compare(expected, got string) (verdicts []Verdict) {
	var walk func(path problem.Path, expected, got *exactjson.Node)
	walk = func(path problem.Path, expected, got *exactjson.Node) {
		want, have := jsonOf(expected), jsonOf(got)
		shape := expected
		if want == "" || want == "null" {
			shape = got
		}
		switch {
		case exactjson.IsObject(jsonOf(shape)) && shape.Len() > 0:
			for _, key := range shape.Keys() {
				walk(path.Key(key), expected.At(key), got.At(key))
			}
		case exactjson.IsArray(jsonOf(shape)) && max(expected.Len(), got.Len()) > 0:
			for i := range max(expected.Len(), got.Len()) {
				walk(path.Index(i), expected.At(strconv.Itoa(i)), got.At(strconv.Itoa(i)))
			}
		default:
			verdicts = append(verdicts, Verdict{cmp.Or(string(path), FreeText), want, have, textmatch.Same(cmp.Or(want, "null"), cmp.Or(have, "null"))})
		}
	}
	walk("", &exactjson.Node{JSON: expected}, &exactjson.Node{JSON: got})
	return verdicts
}

func jsonOf(node *exactjson.Node) string {
	if node == nil {
		return ""
	}
	return node.JSON
}

// AllRight reports whether no value is wrong.
func AllRight(verdicts []Verdict) bool {
	for _, v := range verdicts {
		if !v.Right {
			return false
		}
	}
	return true
}

var position = regexp.MustCompile(`\[\d+\]`)

// FieldName is a path without its positions in lists: lines.amount for lines[2].amount.
func FieldName(path string) string { return position.ReplaceAllString(path, "") }

// Complete returns a right answer with null for each member that only the model's has, so that Compare judges those too.
func Complete(right, answer string) string {
	if !exactjson.IsObject(right) {
		return right
	}
	var whole exactjson.Object
	given, model := &exactjson.Node{JSON: right}, &exactjson.Node{JSON: answer}
	for key, value := range given.Children() {
		whole.Add(key, Complete(value.JSON, jsonOf(model.At(key))))
	}
	for _, key := range model.Keys() {
		if given.At(key) == nil {
			whole.Add(key, "null")
		}
	}
	return whole.String()
}
