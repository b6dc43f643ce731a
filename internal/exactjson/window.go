package exactjson

import (
	"strings"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// Window returns about room bytes of a clean value, from an offset that is 0 or that it gave
// as next, which is 0 at the end. The part is valid JSON with the value's own structure around
// it. It ends between two items where it can, and else inside a string.
func Window(value string, from, room int) (part string, next int) {
	w := window{from: from, room: room, full: room}
	return w.take(value, 0), w.next
}

type window struct {
	from, room, full, next int
	begun                  bool
}

// take returns "" for a value, at this offset, that has nothing in the window.
func (w *window) take(value string, at int) string {
	const leastWorthCutting = 64
	switch untouched := at >= w.from; {
	case w.next != 0 || at+len(value) <= w.from:
		return ""
	case untouched && len(value) > w.room && w.begun && (len(value) <= w.full || w.room < leastWorthCutting):
		w.next = at
		return ""
	case untouched && len(value) <= max(w.room, len("{}")):
	case IsString(value):
		value = w.cut(value, at)
	case IsObject(value) || IsArray(value):
		return w.inside(value, at)
	}
	w.room, w.begun = w.room-len(value)-len(","), true
	return value
}

func (w *window) cut(text string, at int) string {
	start := max(w.from-at, 1)
	end := start
	for end < len(text)-1 && (end == start || end-start < w.room-len(`""`)) {
		_, size := utf8.DecodeRuneInString(text[end:])
		if strings.HasPrefix(text[end:], `\u`) {
			size = len(`\u0000`)
		} else if text[end] == '\\' {
			size = len(`\n`)
		}
		end += size
	}
	if end < len(text)-1 {
		w.next = at + end
	}
	return `"` + text[start:end] + `"`
}

func (w *window) inside(value string, at int) string {
	var parts []string
	offset := len("[")
	gjson.Parse(value).ForEach(func(key, member gjson.Result) bool {
		label := ""
		if IsObject(value) {
			label = key.Raw + ":"
		}
		w.room -= len(label)
		if part := w.take(member.Raw, at+offset+len(label)); part != "" {
			parts = append(parts, label+part)
		} else {
			w.room += len(label)
		}
		offset += len(label) + len(member.Raw) + len(",")
		return w.next == 0
	})
	if parts == nil {
		return ""
	}
	return value[:1] + strings.Join(parts, ",") + value[len(value)-1:]
}
