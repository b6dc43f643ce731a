package analysis_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/services/template/internal/analysis"
)

// checkInLoop checks a value that has the variable "line", and cannot see the step "P&L".
func checkInLoop(value string, mapper bool) *templatev1.CheckResponse {
	return analysis.Check(&templatev1.CheckRequest{InputSchema: inputSchema, Steps: steps, Templates: []*templatev1.Template{{
		Field: "f", Value: value, Mapper: mapper, StepsBefore: 2,
		Hidden:    []*templatev1.Hidden{{From: 1, To: 2, Reason: "is in another branch"}},
		Variables: []*templatev1.StepName{{Name: "line", Schema: `{"properties":{"qty":{}},"additionalProperties":false}`}},
	}}})
}

func TestCheckFindsAMappersProblems(t *testing.T) {
	for mapper, want := range map[string]string{
		`{"MAP()":{"items":{"SORT()":{"items":"input.lines","key":"item.sku"}},"converter":["item.sky"]}}`: `f["MAP()"].converter[0]: unknown reference "item.sky": ` +
			`item has no "sky" in its schema; did you mean "sku"? (at 1:1 of the expression)`,
		`{"MAP()":{"items":[],"converter":"loop.index"}}`:         `did you mean "index0"?`,
		`{"MAP()":{"items":"item","converter":1}}`:                `unknown reference "item"`,
		`{"RENDER()":{"template":"a {{nme}}","args":{"name":1}}}`: `did you mean "name"? (at 1:5 of the template)`,
		`{"a":{"SROT()":1},"b":"1 +"}`:                            `f.a: unknown operator "SROT()"; did you mean "SORT()"?` + "\nf.b: expected a name",
		`{"SORT()":{"items":[],"dsc":true}}`:                      `f["SORT()"].dsc: SORT() has no argument "dsc"; did you mean "desc"?`,
		`"Overdue"`:                                               `text needs quotes of its own`,
		`"input.lines.$FILTER(l => l.sku).$MAP(l => l.sky)"`:      `did you mean "sku"?`,
		`"line.qyt"`:      `did you mean "qty"?`,
		`"P&L.rows ?? 1"`: `reads the step "P&L", which is in another branch`,
	} {
		assert.ErrorContains(t, problem.List(checkInLoop(mapper, true).GetProblems()).Err(), want, mapper)
	}
}

func TestAMappersDepthAndWhetherItIsLiteral(t *testing.T) {
	needs := checkInLoop(`[{"FLATTEN()":[{"MERGE()":[]}]},{"MERGE()":[]}]`, true).GetNeeds()[0]
	assert.EqualValues(t, 2, needs.GetOperatorDepth())
	assert.False(t, needs.GetLiteral())
	assert.False(t, checkInLoop(`["1"]`, true).GetNeeds()[0].GetLiteral())
	assert.True(t, checkInLoop(`{"a":[1,null]}`, true).GetNeeds()[0].GetLiteral())
}

func TestReadsAreNarrow(t *testing.T) {
	for value, want := range map[string]string{
		`"{{Read bill.structured.total * line.qty}} {{inputs.lines[0].sku}}"`:  `input/lines/0/sku steps/Read bill/structured/total steps/line/qty`,
		`"{{input.meta.a.b}} {{input.meta.a}} {{input.meta.c[input.text].d}}"`: `input/meta/a input/meta/c input/text`,
		`"{{steps}}"`: `steps/Read bill steps/line`,
		`"{{#each input.meta}}{{line.qty}}{{P&L}}{{/each}}"`:                     `input/meta steps/line/qty`,
		`{"EVAL()":{"expression":"$MAP(line, v => v)","args":{"line":"input"}}}`: `input`,
	} {
		response := checkInLoop(value, strings.HasPrefix(value, "{"))
		var reads []string
		for _, read := range response.GetNeeds()[0].GetReads() {
			reads = append(reads, strings.Join(read.GetKeys(), "/"))
		}
		assert.Empty(t, response.GetProblems(), value)
		assert.Equal(t, want, strings.Join(reads, " "), value)
	}
	assert.Equal(t, []string{"line"}, checkInLoop(`"{{line}}"`, false).GetNeeds()[0].GetSteps())
}

func TestAVariableNeedsAPlainName(t *testing.T) {
	for _, name := range []string{"input", "NULL", "7", "a.b", "this and that", ""} {
		response := analysis.Check(&templatev1.CheckRequest{Templates: []*templatev1.Template{{Value: `1`, Variables: []*templatev1.StepName{{Field: "for.each", Name: name}}}}})
		assert.ErrorContains(t, problem.List(response.GetProblems()).Err(), "for.each: ", name)
	}
}
