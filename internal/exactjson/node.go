package exactjson

import (
	"iter"
	"slices"
	"strconv"

	"github.com/tidwall/gjson"
)

// Node gives repeated access to the inside of a value. Each object or array is read
// once, when it is first entered. A Node is not safe for concurrent use.
type Node struct {
	// JSON is the value's text.
	JSON string

	inside *inside // nil until an object or array is entered
}

type inside struct {
	keys     []string
	children []Node
	byKey    map[string]int // only where a search of keys would be slow
}

var nothingInside = &inside{}

// enter changes nothing in a scalar, so goroutines can share one.
func (n *Node) enter() *inside {
	if n == nil || !IsObject(n.JSON) && !IsArray(n.JSON) {
		return nothingInside
	}
	if n.inside != nil {
		return n.inside
	}
	const few = 8
	in := &inside{children: make([]Node, 0, min(few, len(n.JSON)/4))}
	if IsObject(n.JSON) {
		in.keys = make([]string, 0, cap(in.children))
	}
	gjson.Parse(n.JSON).ForEach(func(key, value gjson.Result) bool {
		if in.children = append(in.children, Node{JSON: value.Raw}); in.keys != nil {
			in.keys = append(in.keys, key.Str)
		}
		return true
	})
	if len(in.keys) > 4*few {
		in.byKey = make(map[string]int, len(in.keys))
		for i, key := range in.keys {
			in.byKey[key] = i
		}
	}
	n.inside = in
	return in
}

// Child returns an object's member by key, or an array's item by its index in
// decimal, with its position among its siblings. It returns nil if there is none.
func (n *Node) Child(key string) (child *Node, position int) {
	in := n.enter()
	position, found := in.byKey[key]
	switch {
	case in.keys == nil:
		var err error
		position, err = strconv.Atoi(key)
		found = err == nil && position >= 0 && position < len(in.children)
	case in.byKey == nil:
		position = slices.Index(in.keys, key)
		found = position >= 0
	}
	if !found {
		return nil, 0
	}
	return &in.children[position], position
}

// At follows a path of keys and indexes. It returns nil if there is nothing there.
func (n *Node) At(path ...string) *Node {
	for _, key := range path {
		n, _ = n.Child(key)
	}
	return n
}

// Len is the number of members or items.
func (n *Node) Len() int { return len(n.enter().children) }

// Keys returns an object's keys in order. The caller must not change them.
func (n *Node) Keys() []string { return n.enter().keys }

// Set replaces the value. Setting "" removes an object's member.
func (n *Node) Set(value string) { *n = Node{JSON: value} }

// String returns the value with the changes made to it and to nodes inside it.
func (n *Node) String() string {
	if n.inside == nil {
		return n.JSON
	}
	var object Object
	var items []string
	for key, child := range n.Children() {
		if IsArray(n.JSON) {
			items = append(items, child.String())
		} else if child.JSON != "" {
			object.Add(key, child.String())
		}
	}
	if IsArray(n.JSON) {
		return Array(items)
	}
	return object.String()
}

// Strings yields every string value at or inside the node, with its path from there.
// The path is valid only until the next one.
func (n *Node) Strings() iter.Seq2[[]string, *Node] {
	return func(yield func([]string, *Node) bool) { n.yieldStrings(nil, yield) }
}

func (n *Node) yieldStrings(path []string, yield func([]string, *Node) bool) bool {
	if IsString(n.JSON) {
		return yield(path, n)
	}
	for key, child := range n.Children() {
		if !child.yieldStrings(append(path, key), yield) {
			return false
		}
	}
	return true
}

// Children yields an object's members by key, or an array's items by index.
func (n *Node) Children() iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		in := n.enter()
		for i := range in.children {
			var key string
			if in.keys != nil {
				key = in.keys[i]
			} else {
				key = strconv.Itoa(i)
			}
			if !yield(key, &in.children[i]) {
				return
			}
		}
	}
}
