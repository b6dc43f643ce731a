package confidence_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/agent/internal/confidence"
)

func grounded(answer, schema, text string, derived ...string) *confidence.Assessment {
	a := confidence.New(answer, schema, derived)
	a.Read([]*confidence.Source{confidence.NewSource(&agentv1.Evidence{}, text)}, false)
	a.Ground()
	return a
}

func result(a *confidence.Assessment) *agentv1.Confidence {
	c, _ := a.Result(nil)
	return c
}

func TestOnlyWhatCanBeCopiedIsGrounded(t *testing.T) {
	const schema = `{"$defs":{"kind":{"enum":["bill"]}},"properties":{"kind":{"anyOf":[{"$ref":"#/$defs/kind"}]}},"required":["kind","paid","due","reason","about","lines"]}`
	c := result(grounded(`{"kind":"bill","paid":true,"due":null,"reason":"Fine","about":"It is a bill for some work that was done in May.","lines":[{"amount":5,"tax":77}],"po":"X9"}`,
		schema, "Amount 5.00", "lines.tax"))
	scores := map[string]float64{}
	for path, field := range c.GetFields() {
		if field.Score != nil {
			scores[path] = field.GetScore()
		}
	}
	assert.Equal(t, map[string]float64{"lines[0].amount": 0.95, "po": 0.1}, scores)
	assert.Equal(t, "HIGH", c.GetLevel(), "po is optional")

	a := grounded(`{"total":5,"po":"X9"}`, `{"required":["total"]}`, "5 X9")
	a.Check([][]string{{"po"}}, "it fails")
	assert.Equal(t, new(0.0), result(a).Score, "a check counts even on an optional field")
}

func TestTheEvidenceIsTheLikeliestOfSeveralPlaces(t *testing.T) {
	const text = "Subtotal 9.00 Total 9.00 Cash 9.00"
	assert.EqualValues(t, strings.Index(text, "Total")+6, result(grounded(`{"total":9}`, "{}", text)).GetFields()["total"].GetEvidence()[0].GetStart())
}

func TestFreeTextIsJudgedByItsFigures(t *testing.T) {
	for answer, level := range map[string]string{`"The 2 items cost $1,118."`: "HIGH", `"They cost 1,181.00."`: "LOW", `"They cost a lot."`: "NOT_SCORED"} {
		assert.Equal(t, level, result(grounded(answer, "", "Total 1118.00")).GetLevel(), answer)
	}
}

func TestAValueGetsTheProbabilityOfItsOwnTokens(t *testing.T) {
	a := confidence.New(`{"a":"7","b":[7,7]}`, "{}", nil)
	half := math.Log(0.5)
	a.Logprobs(`{"a": "7", "b": [7, 7]}`, []int32{7, 1, 2, 7, 1, 2, 1, 2}, []float64{-9, half, half, -9, 0, -9, half, -9})
	for path, want := range map[string]float64{"a": 0.25, "b[0]": 1, "b[1]": 0.5} {
		assert.InDelta(t, want, result(a).GetFields()[path].GetScore(), 1e-9, path)
	}
}

func TestASecondReadingThatFindsAnotherLineDisagrees(t *testing.T) {
	a := confidence.New(`{"vendor":"Acme","lines":[1]}`, "{}", nil)
	a.Agreement("{}").Hear(`{"vendor":"ACME.","lines":[1,2]}`)
	c := result(a)
	assert.Equal(t, []float64{0.95, 0.3}, []float64{c.GetFields()["vendor"].GetScore(), c.GetFields()["lines[0]"].GetScore()})
}

func TestAFactDoesNotPassAsProse(t *testing.T) {
	for _, answer := range []string{`{"creditNote":"CN-99999"}`, `{"terms":"pay 9,999.00 within 90 days to account 5555 at the bank"}`} {
		assert.Equal(t, "LOW", result(grounded(answer, "{}", "CN-1042, net 30")).GetLevel(), answer)
	}
}

func TestASecondReadingThatFindsAnotherFieldDisagreesIfThatCounts(t *testing.T) {
	for schema, level := range map[string]string{"{}": "LOW", `{"required":["vendor"]}`: "HIGH"} {
		a := confidence.New(`{"vendor":"Acme"}`, schema, nil)
		a.Agreement(schema).Hear(`{"vendor":"Acme","total":118}`)
		assert.Equal(t, level, result(a).GetLevel(), schema)
	}
}

// BenchmarkFreeSignals has equal parts of names, amounts, dates in another format, near matches and invented values.
func BenchmarkFreeSignals(b *testing.B) {
	for _, scale := range []int{1, 10} {
		random := rand.New(rand.NewPCG(1, 2))
		word := func() string {
			return fmt.Sprintf("%c%c%cor%c", 'A'+random.IntN(26), 'a'+random.IntN(26), 'a'+random.IntN(5), 'a'+random.IntN(26))
		}
		var text strings.Builder
		var answer exactjson.Object
		for line, fields := 0, 0; text.Len() < scale*100_000; line++ {
			name, amount, day := word()+" "+word()+" Trading Company", fmt.Sprintf("%d.%02d", random.IntN(9000), random.IntN(100)), 1+random.IntN(28)
			if fmt.Fprintf(&text, "%s, invoice of %d Mar 2026, total %s EUR\n", name, day, amount); line%25 == 0 && fields < scale*50 {
				values := []string{`"` + name + `"`, amount, fmt.Sprintf(`"2026-03-%02d"`, day), `"` + strings.Replace(name, "Tra", "Tre", 1) + `"`, `"Invented Trading Company"`}
				answer.Add(fmt.Sprint("field", fields), values[fields%len(values)])
				fields++
			}
		}
		reply := answer.String()
		lengths, logprobs := make([]int32, len(reply)/3+1), make([]float64, len(reply)/3+1)
		for i := range lengths {
			lengths[i] = 3
		}
		b.Run(fmt.Sprintf("%d fields in %d KB", scale*50, scale*100), func(b *testing.B) {
			var c *agentv1.Confidence
			for b.Loop() {
				a := grounded(reply, "{}", text.String())
				a.Check([][]string{{"field1"}}, "")
				a.Process(confidence.Trouble{})
				a.Logprobs(reply, lengths, logprobs)
				c = result(a)
			}
			found := 0
			for _, field := range c.GetFields() {
				found += len(field.GetEvidence())
			}
			require.Equal(b, scale*40, found)
		})
	}
}
