// Package source reads another system's file. It remembers which keys were asked for, so that
// any other is an error and nothing is dropped silently.
package source

import (
	"fmt"
	"slices"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/problem"
)

// File collects what there is to say about a file.
type File struct {
	Problems problem.List

	objects []*Node // those that were asked for a key
	notes   []*note
	noteFor map[string]*note
}

type note struct {
	at      problem.Path
	message string
	others  int
}

// Root returns the top of a clean JSON value.
func (f *File) Root(value string) *Node { return &Node{file: f, value: &exactjson.Node{JSON: value}} }

// CheckKeys makes a problem of each key that holds something and was never asked for.
func (f *File) CheckKeys() {
	for _, object := range f.objects {
		for _, child := range object.children() {
			if !object.allRead && !f.Problems.Full() && !child.IsEmpty() && !slices.Contains(object.asked, child.Key) {
				child.Fail("this key is unknown here, or has no equivalent%s", problem.Hint(child.Key, object.asked))
			}
		}
	}
}

// Notes returns each note once, with the first place that it is about.
func (f *File) Notes() (lines []string) {
	for _, n := range f.notes {
		place := string(n.at)
		if n.others > 0 {
			place += fmt.Sprintf(" and %d more", n.others)
		}
		if place != "" {
			place += ": "
		}
		lines = append(lines, place+n.message)
	}
	return lines
}
