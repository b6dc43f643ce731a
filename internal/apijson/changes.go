package apijson

import (
	"google.golang.org/protobuf/proto"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

const mostDifferences = 20

// Differences returns the paths of the first fields in which two messages differ.
func Differences(before, after proto.Message) (paths []string) {
	var visit func(at problem.Path, a, b *exactjson.Node)
	visit = func(at problem.Path, a, b *exactjson.Node) {
		if a != nil && b != nil && a.JSON == b.JSON || len(paths) == mostDifferences {
			return
		}
		found := len(paths)
		if a != nil && b != nil && a.JSON[0] == b.JSON[0] {
			for key, child := range b.Children() {
				visit(at.Join(problem.PathIn(b, []string{key})), a.At(key), child)
			}
			for key, child := range a.Children() {
				if b.At(key) == nil {
					visit(at.Join(problem.PathIn(a, []string{key})), child, nil)
				}
			}
		}
		if len(paths) == found {
			paths = append(paths, string(at))
		}
	}
	// What cannot be written has no fields to name.
	a, _ := MarshalSparse(before)
	b, _ := MarshalSparse(after)
	visit("", &exactjson.Node{JSON: a}, &exactjson.Node{JSON: b})
	return paths
}
