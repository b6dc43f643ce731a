package textmatch

import (
	"bytes"
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	"golang.org/x/text/unicode/norm"
)

// phrase is a text as words: runs of letters, or of digits.
type phrase struct {
	text string
	// folded has the words end to end, in lower case and without accents.
	folded []byte
	words  []word
}

// word has its place in folded, and its span in the text.
type word struct{ at, start, end int32 }

type class uint8

const (
	separator class = iota
	letter
	digit
	accent
	// ideograph is a word by itself, in a script without spaces.
	ideograph
)

func split(text string) *phrase {
	folded, words := make([]byte, 0, len(text)), make([]word, 0, len(text)/5+1)
	last := separator
	for i, size := 0, 0; i < len(text); i += size {
		first := plain[text[i]]
		r, kind := rune(first.folded), first.class
		if size = 1; r == 0 {
			r, size, kind = fold(text[i:])
		}
		if kind == separator {
			last = kind
			continue
		} else if kind != accent {
			if kind != last || kind == ideograph {
				words = append(words, word{at: offset(len(folded)), start: offset(i)})
			}
			folded, last = utf8.AppendRune(folded, r), kind
			for ; i+size < len(text) && plain[text[i+size]].class == kind; size++ {
				folded = append(folded, plain[text[i+size]].folded)
			}
		}
		if last != separator {
			words[len(words)-1].end = offset(i + size)
		}
	}
	return &phrase{text, folded, words}
}

// hasLetters reports whether the text has a value's letters and digits in a row. Leaving out where
// words end spares it a mispredicted branch for each.
func (x *Index) hasLetters(needle *phrase) bool {
	if x.letters == nil {
		letters := make([]byte, 0, len(x.text)+1)
		for i, size := 0, 0; i < len(x.text); i += size {
			if c := plain[x.text[i]]; c.folded != 0 {
				letters, size = append(letters, c.folded)[:len(letters)+int(min(c.class, 1))], 1
			} else if r, length, kind := fold(x.text[i:]); kind != separator && kind != accent {
				letters, size = utf8.AppendRune(letters, r), length
			} else {
				size = length
			}
		}
		x.letters = letters
	}
	return bytes.Contains(x.letters, needle.folded)
}

type character struct {
	folded byte
	class  class
}

// plain has what fold gives for each byte that is a character whatever follows it.
var plain = func() (table [256]character) {
	for c := range byte(utf8.RuneSelf) {
		if r, _, kind := fold(string(c)); c != '\\' {
			table[c].folded, table[c].class = cmp.Or(byte(r), ' '), kind
		}
	}
	return table
}()

// fold reads one character. Data is often JSON, so an escape counts as what it stands for.
func fold(text string) (r rune, size int, kind class) {
	switch c := text[0]; {
	case 'a' <= c|0x20 && c|0x20 <= 'z':
		return rune(c | 0x20), 1, letter
	case isDigit(c):
		return rune(c), 1, digit
	case c == '\\' && len(text) > 1 && strings.IndexByte(`nrt\`, text[1]) >= 0:
		return 0, 2, separator
	case c == '\\' && len(text) > 5 && text[1] == 'u':
		if code, err := strconv.ParseUint(text[2:6], 16, 16); err == nil {
			r, _, kind = fold(string(rune(code)))
			return r, 6, kind
		}
		return 0, 1, separator
	case c < utf8.RuneSelf:
		return 0, 1, separator
	}
	r, size = utf8.DecodeRuneInString(text)
	if parts := norm.NFD.PropertiesString(text).Decomposition(); parts != nil && r < 0x2000 {
		r, _ = utf8.DecodeRune(parts)
	}
	switch {
	case 0x300 <= r && r <= 0x36f:
		kind = accent
	case r >= 0xe00 && unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai):
		kind = ideograph
	case unicode.In(r, unicode.L, unicode.M, unicode.N):
		kind = letter
	}
	return unicode.ToLower(r), size, kind
}

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func allDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// at is where a word starts in folded, which for the one after the last is the end.
func (p *phrase) at(i int) int {
	if i == len(p.words) {
		return len(p.folded)
	}
	return int(p.words[i].at)
}

func (p *phrase) word(i int) []byte { return p.folded[p.at(i):p.at(i+1)] }

// nearestWord returns the word that starts closest to a place in folded.
func (p *phrase) nearestWord(at int) int {
	i, _ := slices.BinarySearchFunc(p.words, at, func(w word, at int) int { return int(w.at) - at })
	if i > 0 && at-p.at(i-1) < p.at(i)-at {
		return i - 1
	}
	return i
}

// figures returns the runs of digits among some words, each followed by a space.
func (p *phrase) figures(from, to int) (runs []byte) {
	for i := from; i < to; i++ {
		if w := p.word(i); isDigit(w[0]) {
			runs = append(append(runs, w...), ' ')
		}
	}
	return runs
}

// sameFigures tells 1.50 from 15.0. Only a long number, such as an account's, may be grouped differently.
func sameFigures(a, b []byte, texts ...string) bool {
	const shortestGrouped = 9
	if bytes.Equal(a, b) {
		return true
	}
	a, b = bytes.ReplaceAll(a, []byte(" "), nil), bytes.ReplaceAll(b, []byte(" "), nil)
	return len(a) >= shortestGrouped && bytes.Equal(a, b) && !strings.ContainsAny(strings.Join(texts, ""), ".,/:")
}

func (x *Index) readWords() {
	x.byWord = newPostings(len(x.phrase.words))
	for i := range x.phrase.words {
		x.byWord.add(x.phrase.word(i))
	}
}

// anchor is a word of a value, by its place there, and where the text has it.
type anchor struct {
	at int
	list
}

// anchors returns the words of a value that the text has, rarest first.
func (x *Index) anchors(needle *phrase) (found []anchor) {
	for i := range needle.words {
		if l := x.byWord.of(needle.word(i)); l.length > 0 {
			found = append(found, anchor{needle.at(i), l})
		}
	}
	// The text may have in several words what the value has in one.
	for size := 2; len(needle.words) == 1 && size < min(len(needle.folded), 9); size++ {
		if l := x.byWord.of(needle.folded[:size]); l.length > 0 {
			found = append(found, anchor{0, l})
		}
	}
	slices.SortStableFunc(found, func(a, b anchor) int { return cmp.Compare(a.length, b.length) })
	return found
}

// A value that the text splits into other words is looked for in only so many places.
const mostAnchors, placesIfSplit = 3, 64

func (x *Index) findExact(needle *phrase) (matches []Match) {
	anchors := x.anchors(needle)
	for rank, a := range anchors[:min(len(anchors), mostAnchors)] {
		if rank > 0 || len(anchors) < len(needle.words) {
			a.length = min(a.length, placesIfSplit)
		}
		for i := range x.byWord.entries(a.list) {
			if matches = x.appendIfAt(matches, needle, x.phrase.at(i)-a.at); len(matches) == mostMatches {
				break
			}
		}
		if matches != nil {
			break
		}
	}
	return matches
}

func (x *Index) appendIfAt(matches []Match, needle *phrase, start int) []Match {
	if start >= 0 && bytes.HasPrefix(x.phrase.folded[start:], needle.folded) {
		if match, folded, ok := x.window(needle, start); ok && bytes.Equal(folded, needle.folded) {
			return append(matches, match)
		}
	}
	return matches
}

// window returns the whole words that best cover a value at a place, if they have its figures.
func (x *Index) window(needle *phrase, start int) (_ Match, folded []byte, ok bool) {
	p := x.phrase
	from, to := p.nearestWord(start), p.nearestWord(start+len(needle.folded))
	if from >= to {
		return Match{}, nil, false
	}
	m := Match{Start: int(p.words[from].start), End: int(p.words[to-1].end)}
	insideNumber := isDecimalPoint(x.text, m.Start-1) || isDecimalPoint(x.text, m.End)
	return m, p.folded[p.at(from):p.at(to)], !insideNumber && sameFigures(needle.figures(0, len(needle.words)), p.figures(from, to), needle.text, x.text[m.Start:m.End])
}

func isDecimalPoint(text string, i int) bool {
	return i > 0 && i+1 < len(text) && text[i] == '.' && isDigit(text[i-1]) && isDigit(text[i+1])
}

// In a short value, one letter makes another name.
const (
	shortestNear, longestNear = 12, 400
	farthest                  = 0.15
	placesPerAnchor           = 4
)

func (x *Index) findNear(needle *phrase) (best []Match) {
	anchors, limit, tried := x.anchors(needle), farthest, map[int]bool{}
	for _, a := range anchors[:min(len(anchors), mostAnchors)] {
		a.length = min(a.length, placesPerAnchor)
		for i := range x.byWord.entries(a.list) {
			match, folded, ok := x.window(needle, x.phrase.at(i)-a.at)
			if !ok || tried[match.Start] || len(folded) > 2*len(needle.folded) {
				continue
			}
			tried[match.Start] = true
			match.Distance = float64(levenshtein.ComputeDistance(string(folded), string(needle.folded))) / float64(utf8.RuneCount(needle.folded))
			if match.Distance <= limit {
				best, limit = []Match{match}, match.Distance
			}
		}
	}
	return best
}
