package files_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
)

func TestYAMLAsPeopleSaveIt(t *testing.T) {
	const text = "base: &b {z: 1234.50, id: 9007199254740993}\nmore:\n  <<: *b\n  id: 007\n" +
		"text: |\n  Größe\n  二\nplain: [no, +4930, 2026-01-31, .5, ~, True, '1', !!str 2]\n"
	const want = `{"base":{"z":1234.50,"id":9007199254740993},"more":{"id":"007","z":1234.50},` +
		`"text":"Größe\n二\n","plain":["no","+4930","2026-01-31",0.5,null,true,"1","2"]}`
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{text, "\uFEFF" + text, strings.ReplaceAll(text, "\n", "\r\n"), "---\n" + text + "---\n", utf16} {
		document, err := files.Parse("f", strings.NewReader(saved), files.YAML)
		require.NoError(t, err)
		assert.Equal(t, want, document.JSON)
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	bomb := "a0: &a0 " + strings.Repeat("x", 1000) + "\n"
	for i := 1; i < 30; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [*a%d, *a%d]\n", i, i, i-1, i-1)
	}
	for text, want := range map[string]string{
		"a: 1\nb: {{input.x}}\n":     `f:2: .*in quotes`,
		"a: 1\nb: {{input.x}} and\n": `f:2: .*quote a value`,
		"a:\n\tb: 1\n":               `f:2: .*tabs`,
		"a: 1\nb: 2\na: 3\n":         `f:3: the key "a" is already on line 1`,
		"a: 1\n---\na: 2\n":          `f:3: a second document`,
		"a: !urgent now\n":           `f:1: .*tag`,
		"a: caf\xe9\n":               `f: not UTF-8`,
		"a: &a [*a]\n":               `f:1: `,
		bomb:                         `larger than the limit`,
	} {
		_, err := files.Parse("f", strings.NewReader(text), files.YAML)
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
	_, err := files.Parse("f", strings.NewReader("{\n\"a\": 1,\n\"b\": x}"), files.JSON)
	assert.ErrorContains(t, err, "f:3: not valid JSON")
}

func TestVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "agentstep.yaml")
	require.NoError(t, os.WriteFile(path, []byte(`connections:
  c: {headers: {A: "Bearer ${KEY}", B: "${GONE:-usual}", C: "$${KEY} $5", D: 2}}`), 0o600))
	bundle, err := files.LoadConfig(path, func(name string) string { return map[string]string{"KEY": "${k}\n"}[name] })
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"A": "Bearer ${k}", "B": "usual", "C": "${KEY} $5", "D": "2"}, bundle.Request.GetConnections()["c"].GetHeaders())

	_, err = files.LoadConfig(path, func(string) string { return "" })
	assert.EqualError(t, err, path+":2: connections.c.headers.A: the environment variable KEY is not set")
}

func FuzzYAML(f *testing.F) {
	f.Add("a: &x [1.0, {b: 'c'}]\nd: {<<: {e: *x}}\n")
	f.Fuzz(func(t *testing.T, text string) {
		if document, err := files.Parse("f", strings.NewReader(text), files.YAML); err == nil && document.JSON != "" {
			clean, err := exactjson.Clean(document.JSON)
			require.NoError(t, err)
			require.Equal(t, clean, document.JSON)
		}
	})
}
