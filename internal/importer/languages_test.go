package importer_test

import (
	"encoding/json"
	"strings"
	"testing"
	gotemplate "text/template"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/importer"
	"github.com/agentstep/agentstep/internal/importer/native"
)

const data = `{"name":"Ada","n":3,"price":1.50,"zero":0,"no":false,"user":{"id":7},"none":[],"a-b":"dash",
"rows":[{"name":"x","tags":["p","q"]},{"tags":[],"user":{}}]}`

func translateJSON(t testing.TB, system string, source native.JSON) (gjson.Result, error) {
	result, err := importer.Import(t.Context(), checker{}, importer.Request{System: system, Path: "in.json", Text: strings.NewReader(string(source))})
	if err != nil {
		return gjson.Result{}, err
	}
	return flowOf(t, result), nil
}

func resolve(t testing.TB, text string) (string, error) {
	input, _ := exactjson.Clean(data)
	response, err := templates.Resolve(t.Context(), &templatev1.ResolveRequest{Template: text, Input: input})
	return response.GetText(), err
}

func evaluate(t testing.TB, mapper native.JSON) (string, error) {
	flow, err := translateJSON(t, "moveworks", native.Object("output_mapper", mapper))
	if err != nil {
		return "", err
	}
	input, _ := exactjson.Clean(data)
	response, err := templates.Evaluate(t.Context(), &templatev1.EvaluateRequest{Mapper: flow.Get("steps.0.transform.mapper").Raw, Input: input})
	return response.GetValue(), err
}

func isPlainText(text string) bool { return utf8.ValidString(text) && !strings.Contains(text, "\x00") }

// Go's own engine says what a template gives. The fuzzer picks its pieces, so that most are valid.
func FuzzGoTemplate(f *testing.F) {
	pieces := []string{
		"{{ end }}", "{{ else }}", "\n", "  ", "{", "}", `\`, "a", `{{ "{{" }}`, "{{- 1.5 -}}", "{{/* c */}}", "{{ $.name }}", "{{ $.gone }}", "{{ $.user.id }}",
		"{{ if $.no }}", "{{ if and $.name (not $.zero) }}", `{{ else if eq $.name "x" "Ada" }}`, "{{ with $.user }}{{ .id }}", "{{ with $.gone }}",
		"{{ range $.rows }}{{ .name }}", "{{ range $i, $row := $.rows }}{{ $i }}{{ range $row.tags }}{{ . }}{{ $row.name }}", "{{ range $.none }}",
		"{{ range $k, $v := $.user }}{{ $k }}={{ $v }}", `{{ $.gone | or $.zero }}`, `{{ or $.gone "else" }}`, "{{ len $.rows }}", `{{ index $ "a-b" }}`,
		"{{ $x := $.name }}", "{{ $x := $.n }}", "{{ $x }}", "{{ gt $.n 2.5 }}", `{{ (index $.rows 0).name }}`,
	}
	for i := range pieces {
		f.Add([]byte{27, 2, byte(i), 2, 6, 4, 29, 2, 3, 0, 2})
		f.Add([]byte{6, 4, byte(i), 4, 8, 4, 11})
	}
	f.Add([]byte{20, 2, 1, 2, 7, 0, 2, 0})
	f.Add([]byte{14, 7, 16, 2, 0})
	var values any
	require.NoError(f, json.Unmarshal([]byte(data), &values))
	f.Fuzz(func(t *testing.T, picks []byte) {
		text := "."
		for _, pick := range picks[:min(len(picks), 14)] {
			text += pieces[int(pick)%len(pieces)]
		}
		var want strings.Builder
		parsed, err := gotemplate.New("").Parse(text)
		if err != nil || parsed.Execute(&want, values) != nil {
			return
		}
		flow, err := translateJSON(t, "servflow", native.Object("http", native.Object("next", "response.r"), "responses", native.Object("r", native.Object("template", text))))
		require.NoError(t, err, text)
		got, err := resolve(t, flow.Get("steps.0.return").Str)
		require.NoError(t, err, text)
		require.Equal(t, strings.ReplaceAll(want.String(), "<no value>", ""), got, text)
	})
}

func render(t testing.TB, text string) (string, error) {
	value, err := evaluate(t, native.Object("RENDER()", native.Object("template", native.Quote(text),
		"args", native.JSON(`{"name":"data.name","rows":"data.rows","user":"data.user","zero":"data.zero","none":"data.none","price":"data.price"}`))))
	return exactjson.Text(value), err
}

func TestMustache(t *testing.T) {
	for text, want := range map[string]string{
		"{{name}} {{{ name }}} {{&price}} {{user.gone}}|":                                   "Ada Ada 1.50 |",
		"{{rows.0.tags.1}} {{rows[0].name}} {{rows.length}}":                                "q x 2",
		"{{#rows}}{{name}}/{{user.id}};{{/rows}}":                                           "x/7;Ada/;",
		"{{#rows}}{{#tags}}{{.}}{{/tags}}{{^tags}}-{{/tags}}{{/rows}}":                      "pq-",
		"{{#user}}{{id}}{{/user}}{{#name}}!{{/name}}{{#zero}}?{{/zero}}{{#none}}?{{/none}}": "7!",
		"a\n{{#rows}}\n{{#@first}}*{{/@first}}{{@index}}\n{{/rows}}\n{{! c }}\nb":           "a\n*0\n1\nb",
		`{{"a":{{price}}}} \{{name}} {{ two words }} {{{name}}`:                             `{{"a":1.50}} \Ada {{ two words }} {Ada`,
	} {
		got, err := render(t, text)
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func FuzzMustache(f *testing.F) {
	f.Add(`{{#rows}}{{name}}\{{{.}}}{{^@last}},{{/@last}}{{/rows}}{{! c }}{{"a"}}`)
	f.Fuzz(func(t *testing.T, text string) {
		got, err := render(t, text)
		if err != nil {
			require.NotRegexp(t, `template: (expected|this|write|the only)|rpc error`, err.Error())
		} else if !strings.Contains(text, "}}") && isPlainText(text) {
			require.Equal(t, text, got)
		}
	})
}

func TestDSL(t *testing.T) {
	for text, want := range map[string]string{
		"data.n-1":                                       "2",
		"data.price * -2":                                "-3.00",
		"data.gone":                                      "null",
		"data.gone == 'a' Or data.gone != Null":          "false",
		"data.gone or 'else'":                            `"else"`,
		"not data.gone and data.n not in [1, 2]":         "true",
		"If data.zero Then 1 else if TRUE then 2 ELSE 3": "2",
		`data["a-b"] + 'it\'s {{x}}'`:                    `"dashit's {{x}}"`,
		"data.rows[0].tags[-1].$uppercase()":             `"Q"`,
		"data.rows.0.name in 'xy'":                       "true",
		"data.rows.$MAP(data => data.name)":              `["x",null]`,
		"data.rows.$MAP(steps => steps.tags.$MAP(item => item + steps.name))": `[["px","qx"],[]]`,
		`$CONCAT(["'a'", "b", "'c' 'd'", $TEXT("'e'")], "'-'")`:               `"a-b-'c' 'd'-'e'"`,
		`"'kept'"`:                             `"'kept'"`,
		"{n: data.n, 'm': [9007199254740993]}": `{"n":3,"m":[9007199254740993]}`,
	} {
		got, err := evaluate(t, native.Quote(text))
		assert.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

// Space between tokens never changes what an expression gives, as it would in our own language.
func FuzzDSL(f *testing.F) {
	f.Add("if data.n-1>1 then data.rows.$MAP(r=>r.name) else {a:[1.5]}")
	f.Fuzz(func(t *testing.T, text string) {
		tight, err := evaluate(t, native.Quote(text))
		if err != nil || strings.ContainsAny(text, `'"`) || strings.Contains(strings.ToUpper(text), "TIME") || strings.Contains(strings.ToLower(text), "e-") {
			return
		}
		loose, err := evaluate(t, native.Quote(strings.NewReplacer("-", " - ", "(", " ( ", ",", " , ").Replace(text)))
		require.NoError(t, err)
		require.Equal(t, tight, loose)
	})
}

func FuzzTextStaysText(f *testing.F) {
	for _, text := range []string{"{{a}}", `\{{`, `a\`, `\{`, "{", "{{{", "1e5", "nULL", " a\nb", "a\n\n", "a \n\tb", "<<", "a\u2028b", "-", ".5"} {
		f.Add(text, text)
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		if !isPlainText(before) || !isPlainText(after) {
			return
		}
		var template native.Template
		template.Write(before)
		template.Insert(native.Input.At("name"))
		template.Write(after)
		got, err := resolve(t, template.String())
		require.NoError(t, err)
		require.Equal(t, before+"Ada"+after, got)

		value := native.Object("a", native.Object(before, []string{after}), "b", native.Object(after, native.Quote(before)), "c", native.JSON("[1.50,1E+2,null,{}]"))
		text, err := files.FormatYAML(string(value))
		require.NoError(t, err)
		document, err := files.Parse("", strings.NewReader(text), files.YAML)
		require.NoError(t, err, text)
		require.Equal(t, string(value), document.JSON, text)
	})
}
