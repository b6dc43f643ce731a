package batch

import (
	"cmp"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"
	"google.golang.org/grpc/status"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/atomicfile"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/runstate"
)

// EarlierFile is where the results go of items that have changed or are no longer there.
func EarlierFile(out string) string {
	return strings.TrimSuffix(out, filepath.Ext(out)) + ".earlier" + filepath.Ext(out)
}

// write replaces the output with every result so far, in the order of the items. It returns
// how many others it has set aside.
func (b *Batch) write() (gone int, err error) {
	var earlier, rows []string
	current := map[string]bool{}
	for i, item := range b.items {
		if current[item.key] = true; b.results[i].Row != nil {
			rows = append(rows, named(item.Name, b.results[i]))
		}
	}
	for _, key := range b.ledger.keys {
		if result := b.ledger.entries[key]; !current[key] {
			earlier = append(earlier, named(result.Item, result))
		}
	}
	if earlier != nil {
		err = writeRows(EarlierFile(b.Out), earlier)
	}
	return len(earlier), cmp.Or(err, writeRows(b.Out, rows))
}

func writeRows(path string, rows []string) error {
	return atomicfile.Write(path, func(to io.Writer) error {
		if strings.EqualFold(filepath.Ext(path), ".csv") {
			return WriteCSV(to, rows)
		}
		_, err := io.WriteString(to, strings.Join(append(rows, ""), "\n"))
		return err
	})
}

// refused is the result of an item that started no run. It has no key, so it is tried again next time.
func refused(cause error) entry {
	return entry{Row: rowOf(&runsv1.Run{State: runsv1.State_STATE_FAILED, Error: runstate.Failure(runstate.InputError, "%s", status.Convert(cause).Message())})}
}

// rowOf is a Run with its steps' warnings in place of their outputs.
func rowOf(run *runsv1.Run) jsontext.Value {
	var warnings []string
	for _, warning := range runstate.Warnings(run) {
		warnings = append(warnings, exactjson.Quote(warning))
	}
	run.Steps = ""
	whole, _ := apijson.Marshal(run) // only a time that is out of range fails
	row := new(exactjson.Object)
	for key, value := range exactjson.Members(string(whole)) {
		if slices.Contains([]string{"id", "state", "output", "error", "usage", "cost"}, key) || key == "pending" && value != "[]" {
			row.Add(key, value)
		}
	}
	return jsontext.Value(row.Add("warnings", exactjson.Array(warnings)).String())
}

func named(item string, result entry) string {
	return new(exactjson.Object).AddText("item", item).AddAll(string(result.Row)).String()
}

func problemOf(row string) string {
	if failure := gjson.Get(row, "error"); failure.Exists() {
		return failure.Get("reason").Str + ": " + failure.Get("message").Str
	}
	return gjson.Get(row, "pending.0.message").Str
}
