package textmatch_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/textmatch"
)

func TestFind(t *testing.T) {
	for _, c := range []struct{ value, text, span string }{
		{`118`, "Total 118.00", "118.00"},
		{`18`, "Total 118.00", ""},
		{`118`, "Total 118.50", ""},
		{`181.00`, "Total 118.00", ""},
		{`1234.5`, "USD 1,234.50 due", "1,234.50"},
		{`1234.5`, "1.234,50 €", "1.234,50"},
		{`1234.5`, "Summa 1 234,50", "1 234,50"},
		{`1234.5`, "CHF 1'234.50", "1'234.50"},
		{`123456`, "₹1,23,456", "1,23,456"},
		{`1.5e3`, "RM1500.", "1500"},
		{`1050`, "10,50", ""},
		{`20`, `{"a":[10,20]}`, "20"},
		{`100`, "Widget,5,100.00", "100.00"},
		{`100`, "Widget 5,100.00", ""},
		{`9007199254740993`, "id 9007199254740992", ""},
		{`0.18`, "VAT 18 %", "18"},
		{`0.18`, "18 pens", ""},
		{`-5`, "Refund (5.00)", "5.00"},
		{`-5`, "Fee 5.00", "~5.00"},
		{`"$1,234.50"`, "1234.5", "1234.5"},
		{`"9.00"`, "90.0", ""},
		{`"INV 1042"`, "Order 1042", ""},
		{`"INV-1042"`, "inv1042,", "inv1042"},
		{`"INV-1042"`, "INV-10421", ""},
		{`"00123"`, "123", ""},
		{`"DE89370400440532013000"`, "IBAN DE89 3704 0044 0532 0130 00.", "DE89 3704 0044 0532 0130 00"},
		{`"370400440532"`, "3704 0044 0532", "3704 0044 0532"},
		{`"2018-12-25"`, "on 25/12/2018 8:13", "25/12/2018"},
		{`"2018-12-25"`, "25.12.18", "25.12.18"},
		{`"2018-03-01"`, "March 1st, 2018", "March 1st, 2018"},
		{`"25 December 2018"`, "25-DEC-18", "25-DEC-18"},
		{`"2018-12-25"`, "20181225", "20181225"},
		{`"1 may 2018"`, "1 May 2018", "1 May 2018"},
		{`"2018-12-01"`, "11/2/2018", ""},
		{`"2018-12-26"`, "25/12/2018", ""},
		{`"Acme"`, "Acmeco", ""},
		{`"Müller GmbH"`, "MU\u0308LLER  GMBH.", "MU\u0308LLER  GMBH"},
		{`"Müller & Co"`, `{"name":"x\nM\u00fcller & Co"}`, `M\u00fcller & Co`},
		{`"東京商事"`, "請求元は東京商事です", "東京商事"},
		{`"14 Mill Lane, Oxford"`, "14 MILL LANE\r\nOXFORD\r\n", "14 MILL LANE\r\nOXFORD"},
		{`"15 Mill Lane, Oxford"`, "14 MILL LANE\nOXFORD", ""},
		{`"Northwind Traders Ltd"`, "From: NORTHWLND TRADERS LTD, Leeds", "~NORTHWLND TRADERS LTD"},
		{`"Ron Smith"`, "Jon Smith", ""},
		{`""`, "anything", ""},
	} {
		span := ""
		if matches := textmatch.New(c.text).Find(textmatch.Parse(c.value)); matches != nil {
			if span = c.text[matches[0].Start:matches[0].End]; matches[0].Distance > 0 {
				span = "~" + span
			}
		}
		assert.Equal(t, c.span, span, "%s in %q", c.value, c.text)
	}
}

func TestSame(t *testing.T) {
	for want, pairs := range map[bool][][2]string{
		true: {{`9`, `"RM 9.00"`}, {`1e2`, `100.0`}, {`"Acme, Inc."`, `"ACME INC"`}, {`"2018-12-25"`, `"25 Dec 2018"`}, {`-5`, `"(5.00)"`}, {`true`, `true`}},
		false: {
			{`9007199254740993`, `9007199254740992`}, {`-5`, `5`}, {`"$9"`, `"€9"`}, {`"1.50"`, `"15.0"`}, {`"01/02/2018"`, `"02/01/2018"`}, {`"A+"`, `"A"`},
			{`"v1.11"`, `"v11.1"`}, {`null`, `"null"`}, {`""`, `"-"`}, {`true`, `false`}, {`[]`, `{}`}, {`"007"`, `"7"`}, {`"5 KG"`, `"5 LB"`},
		},
	} {
		for _, pair := range pairs {
			assert.Equal(t, want, textmatch.Same(pair[0], pair[1]), pair)
			assert.Equal(t, want, textmatch.Same(pair[1], pair[0]), pair)
		}
	}
}

func FuzzFind(f *testing.F) {
	f.Add("1 234,50 €", `a\u00fc 25.12.18 [1,234]`)
	f.Add("Müller AG", `x mu\u0308l-ler\nag`)
	f.Add("1234", "1'234")
	f.Add("0.185", "18,5 %")
	f.Fuzz(func(t *testing.T, value, text string) {
		needle, indexed := textmatch.Parse(exactjson.Quote(value)), textmatch.New(text)
		needle.Exact = len(text)%2 == 0
		for range 100 { // more lookups than are answered by scanning
			indexed.Find(needle)
		}
		assert.Equal(t, textmatch.New(text).Find(needle), indexed.Find(needle))
		for _, m := range indexed.Find(needle) {
			assert.True(t, 0 <= m.Start && m.Start < m.End && m.End <= len(text), m)
		}
		assert.Equal(t, textmatch.Same(exactjson.Quote(value), exactjson.Quote(text)), textmatch.Same(exactjson.Quote(text), exactjson.Quote(value)))
	})
}

func TestASignIsPartOfAValue(t *testing.T) {
	for a, b := range map[string]string{`"EUR 100"`: `"EUR -100"`, `"118.00"`: `"118.00 CR"`, `"A"`: `"A-"`} {
		assert.False(t, textmatch.Same(a, b), b)
	}
	assert.True(t, textmatch.Same(`-118`, `"118.00 CR"`))
}
