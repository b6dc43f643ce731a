package exactjson

import (
	"maps"
	"slices"
	"strconv"
)

// Project returns a value with its objects pruned to some paths of keys, in their own order.
// What a path ends at stays whole, and so does anything that is not an object. Once the
// objects on the paths have been entered, it takes time only for the paths and the result.
func Project(root *Node, paths [][]string) string {
	return string(appendProjection(nil, root, paths, false))
}

// ProjectSparse prunes lists too, each to an object with the indexes that are read, and its length
// if that is. A template's paths find the same in it.
func ProjectSparse(root *Node, paths [][]string) string {
	return string(appendProjection(nil, root, paths, true))
}

func appendSparse(dst []byte, list *Node, paths [][]string) []byte {
	byKey := map[string][][]string{}
	for _, path := range paths {
		byKey[path[0]] = append(byKey[path[0]], path[1:])
	}
	var picked Object
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		item := list.At(key)
		if index, err := strconv.Atoi(key); err == nil && key[0] == '-' {
			item = list.At(strconv.Itoa(list.Len() + index))
		} else if key == "length" {
			item = &Node{JSON: strconv.Itoa(list.Len())}
		}
		if item != nil {
			picked.Add(key, ProjectSparse(item, byKey[key]))
		}
	}
	return append(dst, picked.String()...)
}

func appendProjection(dst []byte, n *Node, paths [][]string, sparse bool) []byte {
	if !IsObject(n.JSON) && (!sparse || !IsArray(n.JSON)) || slices.ContainsFunc(paths, func(path []string) bool { return len(path) == 0 }) {
		return append(dst, n.JSON...)
	}
	if IsArray(n.JSON) {
		return appendSparse(dst, n, paths)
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
		dst = appendProjection(dst, &n.inside.children[position], byPosition[position], sparse)
	}
	return append(dst, '}')
}
