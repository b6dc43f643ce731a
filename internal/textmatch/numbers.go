package textmatch

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/cockroachdb/apd/v3"
)

// amount is a number without sign or needless zeros, as in 1234.5.
type amount struct {
	digits, currency string
	negative         bool
}

var amountPattern = regexp.MustCompile(`^([-−(]?) ?(\p{Sc}|[A-Za-z]{1,3}[.$]?)? ?([-−]?)(\d[\d.,'’ \x{a0}\x{202f}]*?) ?(\p{Sc}|[A-Z]{2,3})?([-)]?)$`)

func parseAmount(text string, isText bool) (_ amount, ok bool) {
	if !isText {
		number, _, err := apd.NewFromString(text)
		if err != nil {
			return amount{}, false
		}
		number.Reduce(number)
		return amount{digits: strings.TrimPrefix(number.Text('f'), "-"), negative: number.Sign() < 0}, true
	}
	const longest = 48
	if text = strings.TrimSpace(text); len(text) > longest || !strings.ContainsAny(text, "0123456789") {
		return amount{}, false
	}
	parts := amountPattern.FindStringSubmatch(text)
	if parts == nil {
		return amount{}, false
	}
	figure, currency := parts[4], parts[2]+parts[5]
	sign := parts[1] + parts[3] + parts[6]
	if parts[5] == "CR" {
		sign, currency = "-", parts[2]
	}
	// INV 1042 and 00123 are codes.
	if !strings.ContainsAny(figure, ".,") && len(split(currency).words) > 0 || len(figure) > 1 && figure[0] == '0' && isDigit(figure[1]) {
		return amount{}, false
	}
	for _, point := range []byte(".,") {
		if digits, valid := readNumber(nil, figure, point); valid {
			return amount{string(digits), strings.ToUpper(currency), sign != "" && string(digits) != "0"}, true
		}
	}
	return amount{}, false
}

// readNumber appends a figure as an amount's digits, if it is well formed with that decimal point.
func readNumber(to []byte, figure string, point byte) (_ []byte, valid bool) {
	whole, fraction, hasPoint := strings.Cut(figure, string(rune(point)))
	if hasPoint && !allDigits(fraction) {
		return to, false
	}
	group, grouped := 0, false
	for _, r := range whole {
		switch {
		case '0' <= r && r <= '9':
			to, group = append(to, byte(r)), group+1
		case group == 0 || group > 3 || grouped && group < 2 || to[0] == '0': // India groups by two
			return to, false
		default:
			group, grouped = 0, true
		}
	}
	if group == 0 || grouped && group != 3 {
		return to, false
	}
	to = to[min(len(to)-1, len(to)-len(bytes.TrimLeft(to, "0"))):]
	if fraction = strings.TrimRight(fraction, "0"); fraction != "" {
		to = append(append(to, '.'), fraction...)
	}
	return to, true
}

// marks stand between a figure's digits. The first does so only before a group of three.
var marks = [...]string{" ", ".", ",", "'", "’", "\u00a0", "\u202f"}

// figureEnd returns the end of the digits and separators that start at a place. With spaces, it also
// takes a space before a group of three.
func figureEnd(text string, at int, spaces bool) int {
	digitAt := func(i int) bool { return i < len(text) && isDigit(text[i]) }
	for {
		for digitAt(at) {
			at++
		}
		next := at
		for _, mark := range marks[1:] {
			if strings.HasPrefix(text[at:], mark) {
				next += len(mark)
			}
		}
		if spaces && strings.HasPrefix(text[at:], " ") && digitAt(at+2) && digitAt(at+3) && !digitAt(at+4) {
			next++
		}
		if next == at || !digitAt(next) {
			return at
		}
		at = next
	}
}

// Figures returns the numbers in a text, as they are written.
func Figures(text string) (figures []string) {
	for at := 0; at < len(text); at++ {
		if start := at; isDigit(text[at]) {
			at = figureEnd(text, at, false)
			figures = append(figures, text[start:at])
		}
	}
	return figures
}

// addFigure indexes every number that a span may stand for: 1,234 is two.
func (x *Index) addFigure(start, end int) (valid bool) {
	var buffer [40]byte
	figure := x.text[start:end]
	for _, point := range [...]byte{'.', ','} {
		if digits, ok := readNumber(buffer[:0], figure, point); ok && (!valid || strings.ContainsAny(figure, ".,")) {
			x.figures.add(digits)
			x.spans, valid = append(x.spans, Match{Start: start, End: end}), true
		}
	}
	return valid
}

func (x *Index) readFigures() {
	x.figures = newPostings(len(x.text) / 32)
	spacedUntil := 0
	for start := 0; start < len(x.text); start++ {
		if !isDigit(x.text[start]) {
			continue
		}
		end := figureEnd(x.text, start, false)
		// In JSON and CSV, commas part numbers.
		inList := start > 0 && (x.text[start-1] == ',' || x.text[start-1] == '[')
		if valid := x.addFigure(start, end); (!valid || inList) && strings.Contains(x.text[start:end], ",") {
			at := start
			for piece := range strings.SplitSeq(x.text[start:end], ",") {
				x.addFigure(at, at+len(piece))
				at += len(piece) + 1
			}
		}
		if start >= spacedUntil && end-start <= 3 {
			if spacedUntil = figureEnd(x.text, start, true); spacedUntil > end {
				x.addFigure(start, spacedUntil)
			}
		}
		start = end
	}
}

// unsigned is the distance of a negative number from a figure that shows no sign.
const unsigned = 0.2

var (
	signBefore = regexp.MustCompile(`[-−–(] ?(\p{Sc}|[A-Z]{2,3})? ?$`)
	signAfter  = regexp.MustCompile(`^(-| ?CR\b)`)
)

// mayHave is false only if no figure or percentage in a text can have an amount's digits.
func mayHave(text, digits string) bool {
	whole, fraction, _ := strings.Cut(digits, ".")
	if fraction != "" {
		return strings.Contains(text, "."+fraction) || strings.Contains(text, ","+fraction) || whole == "0" && strings.Contains(text, "%")
	}
	// The digits stand whole, or their last group follows a mark.
	head, group := whole[:max(0, len(whole)-3)], whole[max(0, len(whole)-3):]
	for from := 0; ; from++ {
		at := strings.Index(text[from:], group)
		if at < 0 {
			return false
		}
		from += at
		if before := text[:from]; strings.HasSuffix(before, head) || slices.ContainsFunc(marks[:], func(mark string) bool { return strings.HasSuffix(before, mark) }) {
			return true
		}
	}
}

// findNumber ignores a minus that the value lacks, since documents print discounts either way.
func (x *Index) findNumber(a amount) (matches []Match) {
	if x.figures == nil {
		if x.glance() && !mayHave(x.text, a.digits) {
			return nil
		}
		x.readFigures()
	}
	var near []Match
	for i := range x.figures.entries(x.figures.of([]byte(a.digits))) {
		m := x.spans[i]
		if !a.negative || signBefore.MatchString(x.text[max(0, m.Start-8):m.Start]) || signAfter.MatchString(x.text[m.End:min(len(x.text), m.End+4)]) {
			matches = append(matches, m)
		} else {
			near = append(near, Match{m.Start, m.End, unsigned})
		}
		if len(matches)+len(near) == mostMatches {
			break
		}
	}
	if matches == nil && near == nil {
		return x.findPercent(a)
	} else if matches == nil {
		return near[:1]
	}
	return matches
}

// findPercent finds 0.18 as 18%.
func (x *Index) findPercent(a amount) []Match {
	if percent, _ := parseAmount(a.digits+"e2", false); strings.HasPrefix(a.digits, "0.") && !a.negative {
		for i := range x.figures.entries(x.figures.of([]byte(percent.digits))) {
			if m := x.spans[i]; strings.HasPrefix(strings.TrimPrefix(x.text[m.End:], " "), "%") {
				return []Match{m}
			}
		}
	}
	return nil
}
