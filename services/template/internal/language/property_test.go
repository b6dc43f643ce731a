package language_test

import (
	"encoding/json"
	"flag"
	"math/big"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/template/internal/language"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still give another
	_ = flag.Set("rapid.checks", "500")
	os.Exit(m.Run())
}

// awkwardText is heavy with what means something to the parser.
var awkwardText = rapid.Custom(func(t *rapid.T) string {
	pieces := rapid.SampledFrom([]string{"{{", "}}", "{", "}", `\`, `"`, "'", " ", "\n", ".", "??", "-", "&", "(", "a", "ß", "1", "and", "not", "input", "#if", "else"})
	return strings.Join(rapid.SliceOfN(pieces, 0, 12).Draw(t, "pieces"), "")
})

func render(t *rapid.T, template, input, steps string) string {
	renderer := language.NewRenderer(input, steps, "")
	text, err := renderer.Text(template)
	require.NoError(t, err)
	require.Empty(t, renderer.Unresolved)
	return text
}

func TestEscapedTextIsItself(t *testing.T) {
	braces := regexp.MustCompile(`(\\*)\{\{`)
	rapid.Check(t, func(t *rapid.T) {
		text := awkwardText.Draw(t, "text")
		require.Equal(t, text, render(t, braces.ReplaceAllString(text, `$1$1\{{`), "", ""))
	})
}

func TestDataIsNeverATemplate(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		items := rapid.SliceOf(awkwardText).Draw(t, "items")
		list, _ := json.Marshal(append([]string{}, items...))
		clean, _ := exactjson.Clean(list)
		require.Equal(t, strings.Join(items, ""), render(t, `{{#each input}}{{this}}{{/each}}`, clean, ""))
	})
}

func TestAnyNameAndAnyDefaultCanBeQuoted(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, value := awkwardText.Draw(t, "name"), awkwardText.Draw(t, "value")
		steps := new(exactjson.Object).AddText(name, value).String()
		require.Equal(t, value+value, render(t, `{{steps[`+exactjson.Quote(name)+`]}}{{@none ?? `+exactjson.Quote(value)+`}}`, "", steps))
	})
}

func TestANameThatStartsWithALetterWorksBare(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name := strings.TrimSpace("Q" + awkwardText.Draw(t, "name"))
		steps := new(exactjson.Object).Add(name, `{"k":1}`).String()
		require.Equal(t, "1 2", render(t, "{{"+name+".k}} {{ steps."+name+".k + 1 }}", "", steps))
	})
}

// The oracle is math/big, and the expression has only the brackets that precedence needs.
func TestArithmeticIsExact(t *testing.T) {
	var term func(t *rapid.T, depth int) (text string, value *big.Rat, isSum bool)
	term = func(t *rapid.T, depth int) (string, *big.Rat, bool) {
		operator := rapid.SampledFrom([]string{"", "+", "-", "*"}).Draw(t, "operator")
		if operator == "" || depth == 0 {
			text := rapid.StringMatching(`-?(0|[1-9][0-9]{0,19})(\.[0-9]{1,4})?`).Draw(t, "number")
			value, _ := new(big.Rat).SetString(text)
			return text, value, false
		}
		left, x, leftIsSum := term(t, depth-1)
		right, y, rightIsSum := term(t, depth-1)
		if leftIsSum && operator == "*" {
			left = "(" + left + ")"
		}
		if rightIsSum && operator != "+" {
			right = "(" + right + ")"
		}
		apply := map[string]func(z, x, y *big.Rat) *big.Rat{"+": (*big.Rat).Add, "-": (*big.Rat).Sub, "*": (*big.Rat).Mul}[operator]
		return left + " " + operator + " " + right, apply(new(big.Rat), x, y), operator != "*"
	}
	rapid.Check(t, func(t *rapid.T) {
		text, want, _ := term(t, 4)
		got, _ := new(big.Rat).SetString(render(t, "{{"+text+"}}", "", ""))
		require.Equal(t, want.String(), got.String(), text)
	})
}
