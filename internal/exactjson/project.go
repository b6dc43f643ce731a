package exactjson

import (
	"maps"
	"slices"
)

// Project returns a value with its objects pruned to some paths of keys, in their own order.
// What a path ends at stays whole, and so does anything that is not an object. Once the
// objects on the paths have been entered, it takes time only for the paths and the result.
func Project(root *Node, paths [][]string) string { return string(appendProjection(nil, root, paths)) }

func appendProjection(dst []byte, n *Node, paths [][]string) []byte {
	if !IsObject(n.JSON) || slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }) {
		return append(dst, n.JSON...)
	}
	byPosition := map[int][][]string{}
	for _, path := range paths {
		if child, position := n.Child(path[0]); child != nil {
			byPosition[position] = append(byPosition[position], path[1:])
		}
	}
	dst = append(dst, '{')
	for i, position := range slices.Sorted(maps.Keys(byPosition)) {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(AppendQuote(dst, n.inside.keys[position]), ':')
		dst = appendProjection(dst, &n.inside.children[position], byPosition[position])
	}
	return append(dst, '}')
}
