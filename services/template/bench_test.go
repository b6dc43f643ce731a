package template_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/services/template"
)

func resolve(b *testing.B, request *templatev1.ResolveRequest) {
	service := template.New()
	b.ReportAllocs()
	for b.Loop() {
		if response, err := service.Resolve(b.Context(), request); err != nil || response.GetUnresolved() != nil {
			b.Fatal(err, response.GetUnresolved())
		}
	}
}

// BenchmarkResolve is a 4 KB template with 20 references of five forms. The data is read anew each time.
func BenchmarkResolve(b *testing.B) {
	var text strings.Builder
	var input, answer exactjson.Object
	for i := range 4 {
		input.AddText(fmt.Sprint("note", i), "Zahlbar innerhalb von 30 Tagen, ohne Abzug.").Add(fmt.Sprint("lines", i), `[{"sku":"A-1","qty":2},{"sku":"B-2","qty":1}]`)
		answer.Add(fmt.Sprint("total", i), "1250.10").Add(fmt.Sprint("vendor", i), `{"id":9007199254740993,"name":"Harbourline"}`)
		for _, form := range []string{"input.note%d", "inputs.lines%d[1].sku", "Read bill.structured.total%d", `steps["Read bill"].structured.vendor%d`, `input.memo%d ?? "none"`} {
			fmt.Fprintf(&text, "%s{{"+form+"}}\n", strings.Repeat("Check this. ", 15), i)
		}
	}
	require.Greater(b, text.Len(), 4096)
	resolve(b, &templatev1.ResolveRequest{Template: text.String(), Input: input.String(), Steps: `{"Read bill":{"content":"","structured":` + answer.String() + `}}`})
}

// BenchmarkResolveBySize shows the same bytes a second at every size, if time is linear.
func BenchmarkResolveBySize(b *testing.B) {
	const line = `{"sku":"A-1042","text":"Größe 42, \"blau\"","qty":3,"price":19.99}`
	for _, test := range [][2]string{{"insert", `{{input.lines}}`}, {"each", "{{#each input.lines}}{{#if qty > 1}}{{sku}} {{text}} {{qty * price}}\n{{/if}}{{/each}}"}} {
		for _, size := range []int{10_000, 100_000, 1_000_000, 10_000_000} {
			b.Run(fmt.Sprintf("%s/%dKB", test[0], size/1000), func(b *testing.B) {
				b.SetBytes(int64(size))
				resolve(b, &templatev1.ResolveRequest{Template: test[1], Input: `{"lines":[` + strings.Repeat(line+",", size/(len(line)+1)) + line + `]}`})
			})
		}
	}
}

// BenchmarkEvaluate filters a list, sorts the half that is left, and maps it.
func BenchmarkEvaluate(b *testing.B) {
	const mapper = `{"MAP()":{"items":{"SORT()":{"items":{"FILTER()":{"items":"input","condition":"item.qty > 1"}},"key":"item.price"}},` +
		`"converter":{"sku":"item.sku.$LOWERCASE()","total":"item.qty * item.price"}}}`
	for _, count := range []int{1000, 100_000} {
		lines := make([]string, count)
		for i := range lines {
			lines[i] = fmt.Sprintf(`{"sku":"A-%d","qty":%d,"price":%d.99}`, i, i%4, i*7919%10007)
		}
		request := &templatev1.EvaluateRequest{Mapper: mapper, Input: exactjson.Array(lines)}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if response, err := template.New().Evaluate(b.Context(), request); err != nil || response.GetUnresolved() != nil {
					b.Fatal(err, response.GetUnresolved())
				}
			}
		})
	}
}
