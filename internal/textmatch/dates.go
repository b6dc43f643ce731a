package textmatch

import (
	"slices"
	"strings"
	"time"
)

// Layouts have spaces where a text may have any punctuation.
var layouts = func() (all []string) {
	for _, year := range []string{"2006", "06"} {
		for _, dayAndMonth := range []string{"2 1", "02 01", "2 01", "1 2", "01 02", "2 Jan", "02 Jan", "2 January", "02 January", "Jan 2", "Jan 02", "January 2", "January 02"} {
			all = append(all, dayAndMonth+" "+year)
		}
	}
	return append(all, "2006 01 02", "2006 1 2", "2006 Jan 02", "20060102")
}()

var ordinals = []string{"st", "nd", "rd", "th"}

// parseDate returns the days that a value may stand for: 01/02/2026 is two.
func parseDate(value *phrase) (days []time.Time) {
	const fewestWords, mostWords = 3, 4
	if len(value.words) < fewestWords || len(value.words) > mostWords || value.figures(0, len(value.words)) == nil {
		return nil
	}
	var words []string
	for i := range value.words {
		if w := string(value.word(i)); !slices.Contains(ordinals, w) {
			words = append(words, w)
		}
	}
	for _, layout := range layouts {
		if day, err := time.Parse(layout, strings.Join(words, " ")); err == nil && !slices.Contains(days, day) {
			days = append(days, day)
		}
	}
	return days
}

// findDate tries each way to write a day. Its words are common, so they are looked up three at a time.
func (x *Index) findDate(asWritten *phrase, days []time.Time) []Match {
	p := x.phrase
	if x.triples == nil {
		x.triples = newPostings(len(p.words) / 8)
		for i := range p.words {
			if words := dateWords(p, i); words > 0 {
				x.triples.add(p.folded[p.at(i):p.at(i+words)])
				x.tripleStarts = append(x.tripleStarts, p.at(i))
			}
		}
	}
	matches := x.findByTriple(asWritten)
	for _, day := range days {
		for _, form := range formsOf(day) {
			if matches != nil {
				return matches
			}
			matches = x.findByTriple(split(form))
		}
	}
	return matches
}

func (x *Index) findByTriple(needle *phrase) (matches []Match) {
	list := x.triples.of(needle.folded[:needle.at(min(3, len(needle.words)))])
	for i := range x.triples.entries(list) {
		if matches = x.appendIfAt(matches, needle, x.tripleStarts[i]); len(matches) == mostMatches {
			break
		}
	}
	return matches
}

// dateWords returns how many words to index from one that may start a date, and otherwise 0.
func dateWords(p *phrase, i int) int {
	isNumber := func(i, longest int) bool { return isDigit(p.folded[p.at(i)]) && len(p.word(i)) <= longest }
	switch {
	case isNumber(i, 8) && len(p.word(i)) == 8:
		return 1
	case i+2 < len(p.words) && (isNumber(i, 4) || isNumber(i+1, 2)):
		return 3
	default:
		return 0
	}
}

func formsOf(day time.Time) []string {
	nth := day.Format("2") + "th"
	if last := day.Day() % 10; 1 <= last && last <= 3 && day.Day()/10 != 1 {
		nth = day.Format("2") + ordinals[last-1]
	}
	forms := make([]string, 0, len(layouts)+5)
	for _, layout := range layouts {
		forms = append(forms, day.Format(layout))
	}
	return append(forms, nth+day.Format(" January 2006"), nth+day.Format(" of January 2006"), nth+day.Format(" Jan 2006"),
		day.Format("January ")+nth+day.Format(" 2006"), day.Format("Jan ")+nth+day.Format(" 2006"))
}
