package datatable

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/sqldb"
)

// table is one table for the length of one call. Its id is 0 until it has had a row.
type table struct {
	ctx          context.Context
	q            sqldb.Queries
	tx           *sqldb.Tx // nil for a read
	tenant, name string
	id, rows     int64
}

func open(ctx context.Context, q sqldb.Queries, tx *sqldb.Tx, tenant, name string) (*table, error) {
	t := &table{ctx: ctx, q: q, tx: tx, tenant: tenant, name: name}
	err := q.Row(ctx, `SELECT id, rows FROM data_tables WHERE tenant = ? AND name = ?`, tenant, name).Scan(&t.id, &t.rows)
	if errors.Is(err, sql.ErrNoRows) {
		return t, nil
	}
	return t, err
}

type row struct {
	id                     int64
	created, updated, data string
}

const rowColumns = `r.id, r.create_time, r.update_time, r.data`

func (r *row) fields() []any { return []any{&r.id, &r.created, &r.updated, &r.data} }

func (r row) String() string {
	return fmt.Sprintf(`{"id":%d,"data":%s,"createTime":%q,"updateTime":%q}`, r.id, r.data, r.created, r.updated)
}

// cellsOf hashes each scalar in a value with its path. The items of a list share one path.
func cellsOf(data string) (cells []int64) {
	var visit func(path [sha256.Size]byte, value string)
	visit = func(path [sha256.Size]byte, value string) {
		for key, member := range exactjson.Members(value) {
			visit(sha256.Sum256(append(path[:], "."+key...)), member)
		}
		for _, item := range exactjson.Items(value) {
			visit(path, item)
		}
		if !exactjson.IsObject(value) && !exactjson.IsArray(value) {
			sum := sha256.Sum256(append(path[:], "="+exactjson.Identity(value)...))
			cells = append(cells, int64(binary.BigEndian.Uint64(sum[:])>>16))
		}
	}
	visit([sha256.Size]byte{}, data)
	slices.Sort(cells)
	return slices.Compact(cells)
}

// contains is PostgreSQL's @>: an object has at least the filter's members, and a list its items.
func contains(value, filter string) bool {
	if value == "" || exactjson.TypeOf(value) != exactjson.TypeOf(filter) {
		return false
	}
	if !exactjson.IsObject(filter) && !exactjson.IsArray(filter) {
		return exactjson.Identity(value) == exactjson.Identity(filter)
	}
	for key, wanted := range exactjson.Members(filter) {
		if !contains(exactjson.Member(value, key), wanted) {
			return false
		}
	}
	items := exactjson.Items(value)
	return !slices.ContainsFunc(exactjson.Items(filter), func(wanted string) bool {
		return !slices.ContainsFunc(items, func(item string) bool { return contains(item, wanted) })
	})
}

// mostCells is how many of a filter's values the index is asked for. Rows are checked for all.
const mostCells = 8

// scan visits the rows before an id that contain a filter, newest first, until visit returns false.
func (t *table) scan(filter string, before int64, visit func(row) bool) error {
	if len(filter) > largestRow {
		return fmt.Errorf("the filter is larger than the limit of %d KiB", largestRow>>10)
	}
	cells, err := t.rarestFirst(cellsOf(filter))
	if err != nil {
		return err
	}
	query := `SELECT ` + rowColumns + ` FROM data_rows r WHERE r.data_table = ?1 AND r.id < ?2 ORDER BY r.id DESC`
	if len(cells) > 0 {
		var joins strings.Builder
		join := t.q.Pick("CROSS JOIN", "JOIN") // which keeps SQLite to this order
		for i, cell := range cells[1:] {
			fmt.Fprintf(&joins, ` %s data_cells c%d ON c%[2]d.data_table = ?1 AND c%[2]d.hash = %d AND c%[2]d.row = c.row`, join, i, cell)
		}
		query = fmt.Sprintf(`SELECT %s FROM data_cells c%s %s data_rows r ON r.id = c.row
			WHERE c.data_table = ?1 AND c.hash = %d AND c.row < ?2 ORDER BY c.row DESC`, rowColumns, &joins, join, cells[0])
	}
	// In pieces, since PostgreSQL sends every row that is asked for.
	const piece = 128
	for seen, more := piece, true; seen == piece && more && err == nil; {
		seen = 0
		err = t.q.Each(t.ctx, func(rows *sql.Rows) (bool, error) {
			var r row
			err := rows.Scan(r.fields()...)
			seen, before, more = seen+1, r.id, err == nil && (!contains(r.data, filter) || visit(r))
			return more, err
		}, query+fmt.Sprint(` LIMIT `, piece), t.id, before)
	}
	return err
}

// rarestFirst judges a cell by how far back its thousandth row lies.
func (t *table) rarestFirst(cells []int64) ([]int64, error) {
	if cells = cells[:min(len(cells), mostCells)]; len(cells) < 2 {
		return cells, nil
	}
	density := map[int64][2]int64{}
	for _, cell := range cells {
		var count, oldest int64
		if err := t.q.Row(t.ctx, `SELECT count(*), coalesce(min(row), 0) FROM
			(SELECT row FROM data_cells WHERE data_table = ? AND hash = ? ORDER BY row DESC LIMIT 1000) c`, t.id, cell).Scan(&count, &oldest); err != nil {
			return nil, err
		}
		density[cell] = [2]int64{count, oldest}
	}
	slices.SortFunc(cells, func(a, b int64) int {
		return cmp.Or(cmp.Compare(density[a][0], density[b][0]), cmp.Compare(density[a][1], density[b][1]))
	})
	return cells, nil
}

func (t *table) get(id int64) (r row, err error) {
	err = t.q.Row(t.ctx, `SELECT `+rowColumns+` FROM data_rows r WHERE r.id = ? AND r.data_table = ?`, id, t.id).Scan(r.fields()...)
	return r, err
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000Z") }

func (t *table) count(change int64) error {
	if t.rows += change; t.rows > mostRows {
		return fmt.Errorf("the table %q has its limit of %d rows", t.name, mostRows)
	}
	return t.q.Row(t.ctx, `INSERT INTO data_tables (tenant, name, rows) VALUES (?1, ?2, ?3)
		ON CONFLICT (tenant, name) DO UPDATE SET rows = ?3 RETURNING id`, t.tenant, t.name, t.rows).Scan(&t.id)
}

// index moves a row's cells from one version of its data to the next.
func (t *table) index(id int64, before, after string) error {
	if len(after) > largestRow {
		return fmt.Errorf("a row is larger than the limit of %d KiB", largestRow>>10)
	}
	cells := func(data string) (rows [][]any) {
		for _, cell := range cellsOf(data) {
			rows = append(rows, []any{t.id, cell, id})
		}
		return rows
	}
	if _, err := t.tx.Many(t.ctx, `DELETE FROM data_cells WHERE data_table = ? AND hash = ? AND row = ?`, cells(before)); err != nil {
		return err
	}
	return t.tx.Insert(t.ctx, sqldb.Table{Name: "data_cells", Columns: []string{"data_table", "hash", "row"}}, cells(after))
}

func (t *table) add(data string) (row, error) {
	r := row{created: now(), data: data}
	r.updated = r.created
	if err := t.count(1); err != nil {
		return r, err
	}
	if err := t.q.Row(t.ctx, `INSERT INTO data_rows (tenant, data_table, create_time, update_time, data) VALUES (?1, ?2, ?3, ?3, ?4) RETURNING id`,
		t.tenant, t.id, r.created, data).Scan(&r.id); err != nil {
		return r, err
	}
	return r, t.index(r.id, "{}", data)
}

func (t *table) replace(old row, data string) (row, error) {
	r := row{old.id, old.created, now(), data}
	if _, err := t.q.Exec(t.ctx, `UPDATE data_rows SET update_time = ?, data = ? WHERE id = ?`, r.updated, data, r.id); err != nil {
		return r, err
	}
	return r, t.index(r.id, old.data, data)
}

func (t *table) remove(r row) error {
	if _, err := t.q.Exec(t.ctx, `DELETE FROM data_rows WHERE id = ?`, r.id); err != nil {
		return err
	}
	return cmp.Or(t.index(r.id, r.data, "{}"), t.count(-1))
}
