package batch

import (
	"cmp"
	"encoding/csv"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

var runColumns = []string{"run.state", "run.error", "run.warnings", "run.id", "run.tokens", "run.usd"}

// WriteCSV writes a column for each field of the rows' outputs. No cell is a formula.
func WriteCSV(to io.Writer, rows []string) error {
	columns, position := []string{"item"}, map[string]int{}
	fields := make([]map[int]string, len(rows))
	for i, row := range rows {
		fields[i] = map[int]string{}
		flatten("", runstate.Answer(exactjson.Member(row, "output")), func(column, value string) {
			if column = cmp.Or(column, "output"); column == "item" || slices.Contains(runColumns, column) {
				column = "output." + column
			}
			if position[column] == 0 {
				position[column], columns = len(columns), append(columns, column)
			}
			fields[i][position[column]] = cell(value)
		})
	}
	// Without the mark, Excel reads UTF-8 as the local code page.
	if _, err := io.WriteString(to, "\uFEFF"); err != nil {
		return err
	}
	table := csv.NewWriter(to)
	var record []string
	for _, column := range slices.Concat(columns, runColumns) {
		record = append(record, inert(column))
	}
	_ = table.Write(record) // Error reports it
	for i, row := range rows {
		record = append(record[:0], cell(exactjson.Member(row, "item")))
		for column := 1; column < len(columns); column++ {
			record = append(record, fields[i][column])
		}
		var warnings []string
		for _, warning := range gjson.Get(row, "warnings").Array() {
			warnings = append(warnings, warning.Str)
		}
		run := gjson.GetMany(row, "state", "id", "usage.totalTokens", "cost.usd", "cost.complete")
		if !run[4].Bool() {
			run[3].Raw = ""
		}
		state := strings.ToLower(strings.TrimPrefix(run[0].Str, "STATE_"))
		_ = table.Write(append(record, state, inert(problemOf(row)), inert(strings.Join(warnings, "\n")), run[1].Str, run[2].Raw, run[3].Raw))
	}
	table.Flush()
	return table.Error()
}

func flatten(column, value string, visit func(column, value string)) {
	if !exactjson.IsObject(value) && value != "" {
		visit(column, value)
	}
	for key, member := range exactjson.Members(value) {
		if key == "" || strings.Contains(key, ".") {
			key = exactjson.Quote(key)
		}
		flatten(strings.TrimPrefix(column+"."+key, "."), member, visit)
	}
}

func cell(value string) string {
	switch exactjson.TypeOf(value) {
	case "null":
		return ""
	case "number":
		return value
	default:
		return inert(exactjson.Text(value))
	}
}

// A spreadsheet that splits at semicolons or tabs finds the start of a cell after those too.
var formulaStart = regexp.MustCompile(`(^|[;\t])([\s\p{Z}"]*[=+\-@＝＋－＠])|(\n|\r)(\s*=)`)

// inert puts an apostrophe before whatever a spreadsheet would take for a formula.
func inert(text string) string { return formulaStart.ReplaceAllString(text, "$1$3'$2$4") }
