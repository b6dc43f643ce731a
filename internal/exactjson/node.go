package exactjson

import (
	"iter"
	"strconv"
)

// Node gives repeated access to the inside of a value. Each object or array is read
// once, when it is first entered. A Node is not safe for concurrent use.
type Node struct {
	// JSON is the value's text.
	JSON string

	keys     []string
	children []*Node
	byKey    map[string]int
	entered  bool
}

func (n *Node) enter() {
	if n.entered {
		return
	}
	n.entered = true
	for _, item := range Items(n.JSON) {
		n.children = append(n.children, &Node{JSON: item})
	}
	if IsObject(n.JSON) {
		n.byKey = map[string]int{}
		for key, value := range Members(n.JSON) {
			n.byKey[key] = len(n.children)
			n.keys = append(n.keys, key)
			n.children = append(n.children, &Node{JSON: value})
		}
	}
}

// Child returns an object's member by key, or an array's item by its index in
// decimal, with its position among its siblings. It returns nil if there is none.
func (n *Node) Child(key string) (child *Node, position int) {
	if n == nil {
		return nil, 0
	}
	n.enter()
	position, found := n.byKey[key]
	if IsArray(n.JSON) {
		var err error
		position, err = strconv.Atoi(key)
		found = err == nil && position >= 0 && position < len(n.children)
	}
	if !found {
		return nil, 0
	}
	return n.children[position], position
}

// At follows a path of keys and indexes. It returns nil if there is nothing there.
func (n *Node) At(path ...string) *Node {
	for _, key := range path {
		n, _ = n.Child(key)
	}
	return n
}

// Len is the number of members or items.
func (n *Node) Len() int {
	n.enter()
	return len(n.children)
}

// Set replaces the value. Setting "" removes an object's member.
func (n *Node) Set(value string) { *n = Node{JSON: value} }

// String returns the value with the changes made to it and to nodes inside it.
func (n *Node) String() string {
	if len(n.children) == 0 {
		return n.JSON
	}
	if IsArray(n.JSON) {
		items := make([]string, len(n.children))
		for i, child := range n.children {
			items[i] = child.String()
		}
		return Array(items)
	}
	var object Object
	for i, child := range n.children {
		if child.JSON != "" {
			object.Add(n.keys[i], child.String())
		}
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
		n.enter()
		for i, child := range n.children {
			key := strconv.Itoa(i)
			if n.keys != nil {
				key = n.keys[i]
			}
			if !yield(key, child) {
				return
			}
		}
	}
}
