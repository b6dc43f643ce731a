package language_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/services/template/internal/expression"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

func TestFunctions(t *testing.T) {
	expectAll(t, map[string]string{
		`{{"o'neil van DAM".$TITLECASE()}} {{$SPLIT(" a  b ")}} {{$SPLIT("a,,b", ",")}} {{$SPLIT("")}} {{$SPLIT("né", "")}}`: `O'neil Van Dam ["a","b"] ["a","","b"] [] ["n","é"]`,
		`{{$REPLACE("a.b.c", ".", '"')}} {{input.code.$STARTS_WITH("G")}} {{$ENDS_WITH(input.code, "G")}}`:                   `a"b"c true false`,
		`{{[$TEXT(input.id), $TEXT("a"), $STRINGIFY_JSON("a"), $PARSE_JSON(' {"z": 1.50, "a": 2} ')]}}`:                      `["9007199254740993","a","\"a\"",{"z":1.50,"a":2}]`,
		`{{$DECIMAL(" +007.50 ")}} {{$DECIMAL(".5")}} {{$DECIMAL("1e3")}} {{$INTEGER("-3.9")}} {{$INTEGER(-0.2)}}`:           `7.50 0.5 1000 -3 0`,
		`{{$INTEGER(input.id)}} {{$INTEGER(1e3)}} {{$ABS(-1.50)}} {{$SUM([0.10, 0.20, input.id])}} {{$SUM([])}}`:             `9007199254740993 1000 1.50 9007199254740993.30 0`,
		`{{$MIN([10, 9.0, 9])}} {{$MAX(1, 2.50)}} {{$MAX(["b", "ab"])}} {{$KEYS(input.rates)}} {{$VALUES(input.rates)}}`:     `9.0 2.50 b ["EUR","GBP"] [1.10,1.3]`,
		`{{$UNIQUE([1, "1", 1.0])}} {{$FLATTEN([[1, [2]], [], 3])}} {{$MERGE([{a: 1, b: 2}, null, {a: 3}])}}`:                `[1,"1"] [1,[2],3] {"a":3,"b":2}`,
		`{{$STRIP_HTML("<style>p{}</style><p>A&amp;<b>B</b>\n c<br>1 < 2<!-- x --><tr><td>d<td>e<script>'<p>'")}}`:           "A&B c\n1 < 2\nd e",
	})
}

func TestLambdas(t *testing.T) {
	expectAll(t, map[string]string{
		`{{input.lines.$FILTER(l => l.n > 0).$MAP(l => l.sku)}} {{$FILTER([0, 1, "", null])}} {{$FILTER(input.lines, l => l.gone)}}`: `["A"] [1] []`,
		`{{$ANY(input.lines, l => "y" in l.tags)}} {{$ALL(input.lines, l => l.n)}} {{$ANY([])}} {{$ALL([])}}`:                        `true false false true`,
		`{{$MAP([1, 2], a => $MAP([10], b => a + b))}} {{$MAP([[1]], a => [$MAP(a, a => a + 1), a])}}`:                               `[[11],[12]] [[[2],[1]]]`,
		`{{#each input.lines}}{{$MAP([1], sku => sku + n)}}{{sku}}{{/each}} {{$ANY([1, "x"], v => v > 0)}}`:                          `[3]A[1]B true`,
	})
	renderer := newRenderer()
	_, err := renderer.Text(`{{$MAP(input.lines, l => l.gone)}} {{$FILTER(input.lines, l => l.gone > 1)}} {{#if $ANY(input.gone)}}{{/if}}`)
	require.NoError(t, err)
	assert.Len(t, renderer.Unresolved, 3)
}

func TestUpperCaseKeywords(t *testing.T) {
	expectAll(t, map[string]string{
		`{{IF Größe > 5 THEN "a" ELSE IF input.Checked in THEN -1 ELSE 3}} {{1 + IF(FALSE) THEN 1 ELSE 2}}`: `-1 3`,
		`{{TRUE AND NOT input.no}} {{NULL OR 2}} {{"x" IN ["x"]}} {{input.code NOT IN input.rates}}`:        `true 2 true false`,
	})
	text, err := language.NewRenderer("", `{"IF needed":1,"Find AND fix":2,"Wait THEN pay":3,"TRUE north":4,"If not":5,"NOT paid":6}`, "").
		Text(`{{IF IF needed THEN Wait THEN pay ELSE 0}} {{Find AND fix + TRUE north + If not + NOT paid}}`)
	require.NoError(t, err)
	assert.Equal(t, "3 17", text)
}

func TestTimes(t *testing.T) {
	expectAll(t, map[string]string{
		`{{$PARSE_TIME("1970-01-02")}} {{$PARSE_TIME("1970-01-01T01:00:01.25+01:00")}} {{$PARSE_TIME("1969-12-31T23:59:59.5Z")}}`: `86400 1.25 -0.5`,
		`{{$PARSE_TIME("Fri, 2 Jan 1970 00:00:00 GMT")}} {{$PARSE_TIME("January 2, 1970")}} {{$PARSE_TIME("2 jan 1970")}}`:        `86400 86400 86400`,
		`{{$PARSE_TIME("03/04/2031", "%d/%m/%Y").$FORMAT_TIME("%B %-d")}} {{$FORMAT_TIME(-0.5)}}`:                                 `April 3 1969-12-31T23:59:59.5Z`,
		`{{$PARSE_TIME("2031-07-01 09:00", "", "Europe/Lisbon").$FORMAT_TIME("", "Asia/Kolkata")}}`:                               `2031-07-01T13:30:00+05:30`,
		`{{$PARSE_TIME("2031-03-30 02:00", "", "Europe/Lisbon").$FORMAT_TIME("%R")}}`:                                             `01:00`,
	})
	text, err := newRenderer().Text(`{{$TIME()}}`)
	require.NoError(t, err)
	seconds, _ := strconv.Atoi(text)
	assert.InDelta(t, time.Now().Unix(), seconds, 60)
}

func TestFunctionsRefuseToGuess(t *testing.T) {
	for call, want := range map[string]string{
		`$PARSE_TIME("03/04/2031")`:                            `give its format`,
		`$PARSE_TIME("31/02/2031", "%d/%m/%Y")`:                `day out of range`,
		`$PARSE_TIME("3 May", "%-d %b")`:                       `has no year`,
		`$PARSE_TIME("1", "%U")`:                               `unsupported directive`,
		`$PARSE_TIME("2031-01-05 10:00:00 CST")`:               `several places`,
		`$PARSE_TIME("2031-03-30 01:30", "", "Europe/Lisbon")`: `skipped or repeated`,
		`$PARSE_TIME("2031-10-26 01:30", "", "Europe/Lisbon")`: `skipped or repeated`,
		`$FORMAT_TIME(0, "%F", "Local")`:                       `unknown time zone`,
		`$FORMAT_TIME(1900000000000)`:                          `divide milliseconds`,
		`$FORMAT_TIME("2031-01-05")`:                           `such as $PARSE_TIME gives`,
		`$DECIMAL("1,250")`:                                    `expected a number`,
		`$INTEGER("NaN")`:                                      `expected a number`,
		`$SUM([1, "2"])`:                                       `expected numbers`,
		`$SUM([1e999, 1e-999])`:                                `longer than the limit`,
		`$MAX(1, "2")`:                                         `cannot put the number 1 and the text "2" in order`,
		`$MIN([])`:                                             `an empty list`,
		`$PARSE_JSON("{")`:                                     `not valid JSON`,
		`$MAP(input.rates, r => r)`:                            `expected a list, found an object`,
		`$FILTER(input.lines, n > 1)`:                          `write $FILTER(list, item => condition)`,
		`$TRIM(v => v)`:                                        `write $TRIM(text)`,
		`$MAP([], input => 1)`:                                 `means something else`,
		`IF 1 THEN 2`:                                          `expected ELSE`,
	} {
		_, err := newRenderer().Text("{{" + call + "}}")
		assert.ErrorContains(t, err, want, call)
	}
}

func TestFunctionsCannotRunAway(t *testing.T) {
	long := `"` + strings.Repeat("a", 10_000) + `"`
	for _, call := range []string{`$REPLACE(input, "a", input)`, `$MAP($SPLIT(input, ""), c => input)`, `$ANY($SPLIT(input, ""), c => $ANY($SPLIT(input, ""), d => false))`} {
		_, err := language.NewRenderer(long, "", "").Text("{{" + call + "}}")
		assert.ErrorIs(t, err, expression.ErrTooMuch, call)
	}
}
