// Package datatable is the built-in tables of JSON rows. Every value in a row is indexed, and
// keeps its digits. A table exists from its first row on.
package datatable

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"strconv"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/tools/internal/action"
)

const (
	mostRows    = 100_000
	largestRow  = 64 << 10
	defaultPage = 100

	tableArg = `"table": {"type": "string", "minLength": 1, "maxLength": 128}`
	dataArg  = `"data": {"type": "object"}`
	matchArg = `"matchKey": {"type": "string", "description": "A key of the rows' data."}, "matchValue": {"description": "The value that it must have."}`
)

// Tools returns the tools by name.
func Tools(db *sqldb.DB) map[string]action.Tool {
	const read, idempotent, write = toolsv1.Effect_EFFECT_READ, toolsv1.Effect_EFFECT_IDEMPOTENT, toolsv1.Effect_EFFECT_WRITE
	tool := func(effect toolsv1.Effect, description, more string, required []string, run func(*table, *action.Call) (string, error)) action.Tool {
		return action.BuiltIn(effect, description, tableArg+", "+more, append([]string{"table"}, required...), func(ctx context.Context, call *action.Call) (result string, err error) {
			use := func(q sqldb.Queries, tx *sqldb.Tx) error {
				t, err := open(ctx, q, tx, call.Tenant, call.Text("table"))
				if err == nil {
					result, err = run(t, call)
				}
				return err
			}
			if effect == read {
				err = use(db.Queries, nil)
			} else {
				err = action.Commit(ctx, db, func(tx *sqldb.Tx) error {
					if err := tx.Lock(ctx, "table "+call.Tenant+" "+call.Text("table")); err != nil {
						return err
					}
					return use(tx.Queries, tx)
				})
			}
			return result, err
		})
	}
	return map[string]action.Tool{
		"data_table.insert": tool(write, "Add a row to a table, or a list of rows.",
			`"data": {"type": ["object", "array"], "items": {"type": "object"}, "maxItems": 10000}`, []string{"data"}, insert),
		"data_table.update": tool(idempotent, "Set keys in every row that matches.", matchArg+", "+dataArg, []string{"matchKey", "matchValue", "data"}, update),
		"data_table.upsert": tool(idempotent, "Set keys in every row that matches, or add a row if none does. matchValue defaults to that in data.",
			matchArg+", "+dataArg, []string{"matchKey", "data"}, upsert),
		"data_table.delete": tool(idempotent, "Remove every row that matches.", matchArg, []string{"matchKey", "matchValue"}, remove),
		"data_table.find": tool(read, "Find the rows whose data contains the filter, newest first.", `"filter": {"type": "object"},
			"limit": {"type": "integer", "minimum": 1, "maximum": 1000, "description": "Default 100."},
			"before": {"type": "integer", "minimum": 1, "maximum": 1e15, "description": "For more rows, the value of next in the last result."}`, nil, find),
		"data_table.getById": tool(read, "Get one row.", `"id": {"type": ["integer", "string"]}`, []string{"id"}, getByID),
	}
}

func insert(t *table, call *action.Call) (string, error) {
	if data := call.Arg("data"); exactjson.IsObject(data) {
		added, err := t.add(data)
		return added.String(), err
	}
	var ids []string
	for _, data := range exactjson.Items(call.Arg("data")) {
		added, err := t.add(data)
		if err != nil {
			return "", err
		}
		ids = append(ids, strconv.FormatInt(added.id, 10))
	}
	return fmt.Sprintf(`{"count":%d,"ids":%s}`, len(ids), exactjson.Array(ids)), nil
}

func matching(t *table, key, value string) (rows []row, err error) {
	err = t.scan(new(exactjson.Object).Add(key, value).String(), math.MaxInt64, func(r row) bool {
		if own := exactjson.Member(r.data, key); exactjson.Identity(own) == exactjson.Identity(value) {
			rows = append(rows, r)
		}
		return true
	})
	return rows, err
}

func counted(rows []row) string {
	shown := make([]string, min(len(rows), defaultPage))
	for i := range shown {
		shown[i] = rows[i].String()
	}
	return fmt.Sprintf(`{"count":%d,"rows":%s}`, len(rows), exactjson.Array(shown))
}

func change(t *table, key, value, data string) ([]row, error) {
	rows, err := matching(t, key, value)
	for i := 0; i < len(rows) && err == nil; i++ {
		rows[i], err = t.replace(rows[i], merge(rows[i].data, data))
	}
	return rows, err
}

// merge sets an object's members, each in its place.
func merge(old, changes string) string {
	var merged exactjson.Object
	before, after := &exactjson.Node{JSON: old}, &exactjson.Node{JSON: changes}
	for key, value := range before.Children() {
		merged.Add(key, cmp.Or(after.At(key), value).JSON)
	}
	for key, value := range after.Children() {
		if before.At(key) == nil {
			merged.Add(key, value.JSON)
		}
	}
	return merged.String()
}

func update(t *table, call *action.Call) (string, error) {
	rows, err := change(t, call.Text("matchKey"), exactjson.Member(call.Arguments, "matchValue"), call.Arg("data"))
	return counted(rows), err
}

func upsert(t *table, call *action.Call) (string, error) {
	key, data := call.Text("matchKey"), call.Arg("data")
	inData := exactjson.Member(data, key)
	value := cmp.Or(exactjson.Member(call.Arguments, "matchValue"), inData)
	switch {
	case value == "":
		return "", fmt.Errorf("give matchValue, or the key %q in data", key)
	case inData != "" && exactjson.Identity(inData) != exactjson.Identity(value):
		return "", fmt.Errorf("matchValue differs from %q in data, so a repeat would add another row; use update to change it", key)
	}
	rows, err := change(t, key, value, data)
	if err == nil && rows == nil {
		rows = make([]row, 1)
		rows[0], err = t.add(merge(new(exactjson.Object).Add(key, value).String(), data))
	}
	return counted(rows), err
}

func remove(t *table, call *action.Call) (string, error) {
	rows, err := matching(t, call.Text("matchKey"), exactjson.Member(call.Arguments, "matchValue"))
	for i := 0; i < len(rows) && err == nil; i++ {
		err = t.remove(rows[i])
	}
	return fmt.Sprintf(`{"count":%d}`, len(rows)), err
}

func find(t *table, call *action.Call) (string, error) {
	var rows []string
	var last int64
	limit, size, next := call.Int("limit", defaultPage), 0, ""
	err := t.scan(cmp.Or(call.Arg("filter"), "{}"), int64(call.Int("before", math.MaxInt)), func(r row) bool {
		if size += len(r.data); len(rows) == limit || size > limits.Page {
			next = fmt.Sprintf(`,"next":%d`, last)
			return false
		}
		rows, last = append(rows, r.String()), r.id
		return true
	})
	return fmt.Sprintf(`{"count":%d,"rows":%s%s}`, len(rows), exactjson.Array(rows), next), err
}

func getByID(t *table, call *action.Call) (string, error) {
	id, _ := strconv.ParseInt(call.Text("id"), 10, 64) // no row has the id 0
	found, err := t.get(id)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("the table %q has no row %.40s", call.Text("table"), call.Text("id"))
	}
	return found.String(), err
}
