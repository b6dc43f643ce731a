package template_test

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/template/internal/analysis"
	"github.com/agentstep/agentstep/services/template/internal/mapper"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line can still give another
	_ = flag.Set("rapid.checks", "2000")
	os.Exit(m.Run())
}

// requireSound holds any mapper to this: it gives an error, what was unresolved or clean JSON,
// and gives the same on what Check says that it reads.
func requireSound(t require.TestingT, text string) {
	value, unresolved, fault := mapper.Evaluate(text, depot, earlier)
	if fault == nil && unresolved == nil {
		clean, err := exactjson.Clean(value)
		require.NoError(t, err, text)
		require.Equal(t, clean, value, text)
	}
	needs := analysis.Check(&templatev1.CheckRequest{
		Steps:     []*templatev1.StepName{{Name: "Weigh and sort"}},
		Templates: []*templatev1.Template{{Value: text, Mapper: true, StepsBefore: 1, Variables: []*templatev1.StepName{{Name: "item"}}}},
	}).GetNeeds()[0]
	if needs.GetLiteral() && fault == nil {
		require.Equal(t, text, value)
	}
	if mapper.Parse(text, []string{"Weigh and sort"}).Faults != nil || strings.Contains(strings.ToUpper(text), "TIME(") {
		return
	}
	paths := map[string][][]string{}
	for _, read := range needs.GetReads() {
		paths[read.GetKeys()[0]] = append(paths[read.GetKeys()[0]], read.GetKeys()[1:])
	}
	projected := fmt.Sprint(mapper.Evaluate(text,
		exactjson.Project(&exactjson.Node{JSON: depot}, paths["input"]), exactjson.Project(&exactjson.Node{JSON: earlier}, paths["steps"])))
	require.Equal(t, fmt.Sprint(value, unresolved, fault), projected, text)
}

// fill replaces each § of a form.
func fill(t *rapid.T, forms []string, with func() string) string {
	pieces := strings.Split(rapid.SampledFrom(forms).Draw(t, "form"), "§")
	for i := range len(pieces) - 1 {
		pieces[i] += with()
	}
	return strings.Join(pieces, "")
}

func anyExpression(t *rapid.T, depth int) string {
	forms := []string{
		"input.crates", "item", "x", "item.kg", "input.gone", "Weigh and sort.tare", "steps.item.length", "input.crates[-1].marks", "input.order", "inputs.id",
		"loop.index1", "x.unit", "steps", "Weigh and sort", "input.order.gone", "'unit'", "0",
	}
	if depth > 0 {
		forms = append(forms, "(§ ?? §)", "(§ OR §)", "(§)[§]", "(§).tare", "[§, §]", "(IF § THEN § ELSE §)", "$MAP([§], x => §)", "$FILTER(input.crates, item => §)", "(§ == null)")
	}
	return fill(t, forms, func() string { return anyExpression(t, depth-1) })
}

func anyMapper(t *rapid.T, depth int) string {
	if depth == 0 || rapid.IntRange(0, 3).Draw(t, "leaf") == 3 {
		return exactjson.Quote(anyExpression(t, 2))
	}
	return fill(t, []string{
		`{"MAP()":{"items":"input.crates","converter":§,"context":{"x":§}}}`, `{"FILTER()":{"items":[§,§],"condition":§}}`, `{"COALESCE()":{"items":[§,§]}}`,
		`{"SORT()":{"items":"input.crates","key":§,"desc":§}}`, `{"CONDITIONAL()":{"condition":§,"on_pass":§,"on_fail":§}}`, `{"a":§,"b":[§,1.50]}`,
		`{"LOOKUP()":{"key":§,"mapping":{"0":§},"default":§}}`, `{"MERGE()":[{"k":§},§]}`, `{"FLATTEN()":[§]}`, `{"CONCAT()":{"items":§}}`, `{"STRIP_HTML()":§}`,
		`{"EVAL()":{"expression":§,"args":{"x":§,"item":§}}}`, `{"RENDER()":{"template":"{{#each x}}{{item}}{{kg ?? Weigh and sort.unit}}{{/each}}","args":{"x":§}}}`,
	}, func() string { return anyMapper(t, depth-1) })
}

func TestAnyMapperIsSound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { requireSound(t, anyMapper(t, 2)) })
}

func FuzzMapper(f *testing.F) {
	for text := range mappers {
		f.Add(text)
	}
	f.Add(`"$FORMAT_TIME($PARSE_TIME('3 May 2031', '%-d %b %Y', 'Asia/Tokyo') + $DECIMAL('0.5'), '%c')"`)
	f.Fuzz(func(t *testing.T, text string) {
		if clean, err := exactjson.Clean(text); err == nil {
			requireSound(t, clean)
		}
	})
}
