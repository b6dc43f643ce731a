package source

import (
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// Node is a place in a file, which may hold nothing. A value of the wrong type is a problem,
// and reads as empty.
type Node struct {
	// Key is its key or position in its parent.
	Key string

	file   *File
	parent *Node
	value  *exactjson.Node // nil if there is none
	inside []*Node
	asked  []string
	// allRead says that no key is left over, and hinted that a word in it was unknown.
	allRead, hinted bool
}

// Path says where it is.
func (n *Node) Path() problem.Path {
	if n.parent == nil {
		return ""
	}
	if exactjson.IsArray(n.parent.JSON()) {
		position, _ := strconv.Atoi(n.Key)
		return n.parent.Path().Index(position)
	}
	return n.parent.Path().Key(problem.Shorten(n.Key, 200))
}

// Fail records why this place cannot be translated.
func (n *Node) Fail(format string, args ...any) {
	if !n.file.Problems.Full() {
		n.file.Problems.Add(n.Path(), format, args...)
	}
}

// FailUnknown says that a word is not among some choices, which are read only if that gets reported.
func (n *Node) FailUnknown(message, word string, choices iter.Seq[string]) {
	if !n.hinted && !n.file.Problems.Full() {
		n.hinted = true
		n.Fail("%s %.60q%s", message, word, problem.Hint(word, slices.Collect(choices)))
	}
}

// Note records how the flow differs from its source here.
func (n *Node) Note(format string, args ...any) {
	f, message := n.file, problem.Shorten(fmt.Sprintf(format, args...), 400)
	if f.noteFor == nil {
		f.noteFor = map[string]*note{}
	}
	if earlier := f.noteFor[message]; earlier == nil {
		f.noteFor[message] = &note{at: n.Path(), message: message}
		f.notes = append(f.notes, f.noteFor[message])
	} else if earlier.at != n.Path() {
		earlier.others++
	}
}

// Omit notes that a value is left out, if there is one.
func (n *Node) Omit(why string) {
	if !n.IsEmpty() {
		n.Note("left out: %s", why)
	}
}

// Refuse fails if there is a value.
func (n *Node) Refuse(why string) {
	if !n.IsEmpty() {
		n.Fail("%s", why)
	}
}

// JSON is its value, or "" if the file does not have it.
func (n *Node) JSON() string {
	if n.value == nil {
		return ""
	}
	return n.value.JSON
}

// Exists reports a value other than null.
func (n *Node) Exists() bool { return n.JSON() != "" && n.JSON() != "null" }

// IsEmpty reports a value that says nothing.
func (n *Node) IsEmpty() bool {
	return slices.Contains([]string{"", "null", `""`, "[]", "{}"}, n.JSON())
}

// IsText reports a string.
func (n *Node) IsText() bool { return exactjson.IsString(n.JSON()) }

// IsObject reports an object.
func (n *Node) IsObject() bool { return exactjson.IsObject(n.JSON()) }

// IsList reports an array.
func (n *Node) IsList() bool { return exactjson.IsArray(n.JSON()) }

func (n *Node) expect(fits bool, wanted string) bool {
	if !fits && n.Exists() {
		n.Fail("expected %s, found %s", wanted, problem.Shorten(n.JSON(), 40))
	}
	return fits
}

func (n *Node) children() []*Node {
	if n.inside == nil {
		for key, value := range n.value.Children() {
			n.inside = append(n.inside, &Node{Key: key, file: n.file, parent: n, value: value})
		}
	}
	return n.inside
}

// Get returns the member under the first of a key's spellings that the object has.
func (n *Node) Get(spellings ...string) *Node {
	if n.expect(n.IsObject(), "an object") {
		if n.asked == nil {
			n.file.objects = append(n.file.objects, n)
		}
		for _, key := range spellings {
			if !slices.Contains(n.asked, key) {
				n.asked = append(n.asked, key)
			}
			if found, position := n.value.Child(key); found != nil {
				return n.children()[position]
			}
		}
	}
	return &Node{Key: spellings[0], file: n.file, parent: n}
}

// Need is Get for a member that must be there.
func (n *Node) Need(spellings ...string) *Node {
	member := n.Get(spellings...)
	if member.Exists() && member.JSON() != `""` || n.Exists() && !n.IsObject() {
		return member
	}
	others := slices.DeleteFunc(slices.Clone(n.value.Keys()), func(key string) bool { return slices.Contains(n.asked, key) })
	if nearest := problem.Nearest(member.Key, others); nearest != "" {
		n.Fail("needs %s; is %q a misspelling of it?", member.Key, nearest)
	} else {
		n.Fail("needs %s", member.Key)
	}
	return member
}

// Members returns all of an object's members, which then count as read.
func (n *Node) Members() []*Node {
	if !n.expect(n.IsObject(), "an object") {
		return nil
	}
	n.allRead = true
	return n.children()
}

// Items returns a list's items.
func (n *Node) Items() []*Node {
	if !n.expect(n.IsList(), "a list") {
		return nil
	}
	return n.children()
}

// Text returns a string, or the digits of a number.
func (n *Node) Text() string {
	if !n.Exists() || !n.expect(!n.IsObject() && !n.IsList(), "text") {
		return ""
	}
	return exactjson.Text(n.JSON())
}

// Texts returns a list of texts.
func (n *Node) Texts() (texts []string) {
	for _, item := range n.Items() {
		texts = append(texts, item.Text())
	}
	return texts
}

// Bool returns false if there is no value.
func (n *Node) Bool() bool {
	return n.expect(n.JSON() == "true" || n.JSON() == "false", "true or false") && n.JSON() == "true"
}

// Int returns a whole number within bounds, or else usual.
func (n *Node) Int(least, most, usual int) int {
	number, err := strconv.Atoi(n.Text())
	if !n.expect(err == nil && least <= number && number <= most, fmt.Sprintf("a whole number from %d to %d", least, most)) {
		return usual
	}
	return number
}

// Number returns the digits of a number within bounds, or "".
func (n *Node) Number(least, most float64) string {
	digits, _ := exactjson.Clean(n.Text())
	number, err := strconv.ParseFloat(digits, 64)
	if !n.expect(err == nil && least <= number && number <= most, fmt.Sprintf("a number from %v to %v", least, most)) {
		return ""
	}
	return digits
}

// OneOf returns a text that is among some choices, or "".
func (n *Node) OneOf(choices ...string) string {
	text := n.Text()
	if text != "" && !slices.Contains(choices, text) {
		n.Fail("%.60q is unknown here, or has no equivalent%s", text, problem.Hint(text, choices))
		return ""
	}
	return text
}

// Decoded returns the object or list that a string holds as JSON, or else the node itself.
func (n *Node) Decoded() *Node {
	if !n.IsText() {
		return n
	}
	clean, _ := exactjson.Clean(n.Text())
	if !exactjson.IsObject(clean) && !exactjson.IsArray(clean) {
		return n
	}
	return &Node{Key: n.Key, file: n.file, parent: n.parent, value: &exactjson.Node{JSON: clean}}
}
