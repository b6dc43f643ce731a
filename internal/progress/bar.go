package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mattn/go-isatty"
)

// IsTerminal reports whether a person sees what is written to a file.
func IsTerminal(file *os.File) bool { return isatty.IsTerminal(file.Fd()) }

// Bar shows how far a batch has come. Away from a terminal it writes a line for each item.
type Bar struct {
	to          io.Writer
	redraws     bool
	done, total int
	began       time.Time
	skipped     int
}

// NewBar returns a bar for a number of items.
func NewBar(to *os.File, total int) *Bar {
	b := &Bar{to: to, redraws: IsTerminal(to), total: total, began: time.Now()}
	b.draw("")
	return b
}

// Skip counts an item that needed no work.
func (b *Bar) Skip() {
	b.done++
	b.skipped++
	b.draw("")
}

// Step counts an item. At a terminal, its line stays on the screen only if it is notable.
func (b *Bar) Step(line string, notable bool, totals string) {
	b.done++
	if line = strings.ReplaceAll(Printable(line), "\n", " "); !b.redraws {
		fmt.Fprintf(b.to, "[%d/%d] %s\n", b.done, b.total, line)
	} else if notable {
		fmt.Fprintf(b.to, clearLine+"%s\n", line)
	}
	left := time.Since(b.began) / time.Duration(b.done-b.skipped) * time.Duration(b.total-b.done)
	b.draw(fmt.Sprintf("%s  %v left", totals, left.Round(time.Second)))
}

func (b *Bar) draw(totals string) {
	const width = 24
	if filled := width * b.done / max(1, b.total); b.redraws {
		fmt.Fprintf(b.to, clearLine+"%s%s %d/%d  %s", strings.Repeat("█", filled), strings.Repeat("░", width-filled), b.done, b.total, totals)
	}
}

// Close clears the bar.
func (b *Bar) Close() {
	if b.redraws {
		fmt.Fprint(b.to, clearLine)
	}
}
