package exactjson_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/internal/exactjson"
)

// leaves joins every scalar of a value, in order.
func leaves(value string) string {
	var all strings.Builder
	for _, member := range exactjson.Members(value) {
		all.WriteString(leaves(member))
	}
	for _, item := range exactjson.Items(value) {
		all.WriteString(leaves(item))
	}
	if !exactjson.IsObject(value) && !exactjson.IsArray(value) {
		return exactjson.Text(value)
	}
	return all.String()
}

func FuzzWindowsAreValidAndShowEverythingOnce(f *testing.F) {
	for _, room := range []uint8{0, 7, 40, 200} {
		f.Add(`{"rows":[`+strings.Repeat(`{"id":9007199254740993,"tags":[[],{},""],"a":null},`, 20)+`1.50],"end":true}`, room)
		f.Add(`["`+strings.Repeat(`é\n\u0001😀\\`, 50)+`",{"`+strings.Repeat("k", 300)+`":"v"}]`, room)
	}
	f.Fuzz(func(t *testing.T, text string, room uint8) {
		value, err := exactjson.Clean(text)
		if err != nil {
			return
		}
		seen := ""
		for from := 0; ; {
			part, next := exactjson.Window(value, from, int(room))
			require.True(t, json.Valid([]byte(part)) && utf8.ValidString(part), part)
			if seen += leaves(part); next == 0 {
				break
			}
			require.Greater(t, next, from)
			from = next
		}
		require.Equal(t, leaves(value), seen)
	})
}
