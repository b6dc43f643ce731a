// Package textmatch finds a value in a text, and compares values, as a careful reader would: case,
// spacing, punctuation and the formats of numbers and dates do not count, and digits always do.
package textmatch

import (
	"hash/maphash"
	"iter"
	"time"
)

// Match is a span of a text, in bytes.
type Match struct {
	Start, End int
	// Distance is 0 for an exact match, and for a near one the share of the value that differs.
	Distance float64
}

// Index searches one text. It reads the text once each for words, numbers and dates, when first needed.
type Index struct {
	text            string
	phrase          *phrase
	byWord, figures *postings
	spans           []Match // of the figures' entries
	triples         *postings
	tripleStarts    []int  // in the phrase
	letters         []byte // the phrase's folded text, until there is a phrase
	glances         int
}

// New returns the index of a text.
func New(text string) *Index { return &Index{text: text} }

// mostMatches bounds the work on a value that is everywhere.
const mostMatches = 32

// Value is something to look for, in any number of texts.
type Value struct {
	amount *amount
	// needle is nil for what can only be a number.
	needle *phrase
	days   []time.Time
	// Exact leaves out near matches of text.
	Exact bool
}

// Parse reads a JSON string or number.
func Parse(value string) (v Value) {
	text, isText := textOf(value)
	if amount, ok := parseAmount(text, isText); ok {
		// Bare digits may be an account number, which people print in groups.
		if v.amount = &amount; !isText || !allDigits(text) {
			return v
		}
	}
	v.needle = split(text)
	v.days = parseDate(v.needle)
	return v
}

// Find returns where a value is, last first. It gives a near match only if there is no exact one.
func (x *Index) Find(v Value) (matches []Match) {
	if v.amount != nil {
		matches = x.findNumber(*v.amount)
	}
	if matches != nil || v.needle == nil {
		return matches
	}
	near := !v.Exact && shortestNear <= len(v.needle.folded) && len(v.needle.folded) <= longestNear
	if x.phrase == nil {
		if v.days == nil && !near && x.glance() && !x.hasLetters(v.needle) {
			return nil
		}
		x.phrase, x.letters = split(x.text), nil
	}
	if v.days != nil {
		return x.findDate(v.needle, v.days)
	}
	if x.byWord == nil {
		x.readWords()
	}
	if matches = x.findExact(v.needle); matches == nil && near {
		return x.findNear(v.needle)
	}
	return matches
}

// glance reports whether it still pays to scan for a value before indexing. Most texts lack most
// values, and a scan is some fifty times quicker.
func (x *Index) glance() bool {
	x.glances++
	return x.glances <= 32
}

// postings lists the entries that have each key. Entries count from 0 in the order that they are added.
type postings struct {
	lists    map[uint64]list
	previous []int32
}

type list struct{ last, length int32 }

var seed = maphash.MakeSeed()

func newPostings(size int) *postings {
	return &postings{lists: make(map[uint64]list, size/4), previous: make([]int32, 0, size)}
}

func (p *postings) add(key []byte) {
	hash := maphash.Bytes(seed, key)
	before := p.lists[hash]
	p.lists[hash] = list{offset(len(p.previous)), before.length + 1}
	p.previous = append(p.previous, before.last)
}

func (p *postings) of(key []byte) list { return p.lists[maphash.Bytes(seed, key)] }

func (p *postings) entries(l list) iter.Seq[int] {
	return func(yield func(int) bool) {
		for ; l.length > 0 && yield(int(l.last)); l.length-- {
			l.last = p.previous[l.last]
		}
	}
}

func offset(i int) int32 { return int32(i) } //nolint:gosec // texts are far below 2 GiB
