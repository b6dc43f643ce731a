package datatable

import (
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agentstep/agentstep/internal/exactjson"
)

type querier interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// table is one table for the length of one call. Its id is 0 until it has had a row.
type table struct {
	ctx          context.Context
	q            querier
	tenant, name string
	id, rows     int64
}

func open(ctx context.Context, q querier, tenant, name string) (*table, error) {
	t := &table{ctx: ctx, q: q, tenant: tenant, name: name}
	err := q.QueryRowContext(ctx, `SELECT id, rows FROM data_tables WHERE tenant = ? AND name = ?`, tenant, name).Scan(&t.id, &t.rows)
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
		for i, cell := range cells[1:] {
			fmt.Fprintf(&joins, ` CROSS JOIN data_cells c%d ON c%[1]d.data_table = ?1 AND c%[1]d.hash = %d AND c%[1]d.row = c.row`, i, cell)
		}
		query = fmt.Sprintf(`SELECT %s FROM data_cells c%s CROSS JOIN data_rows r ON r.id = c.row
			WHERE c.data_table = ?1 AND c.hash = %d AND c.row < ?2 ORDER BY c.row DESC`, rowColumns, &joins, cells[0])
	}
	rows, err := t.q.QueryContext(t.ctx, query, t.id, before)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var r row
		if err := rows.Scan(r.fields()...); err != nil || contains(r.data, filter) && !visit(r) {
			return err
		}
	}
	return rows.Err()
}

// rarestFirst judges a cell by how far back its thousandth row lies.
func (t *table) rarestFirst(cells []int64) ([]int64, error) {
	if cells = cells[:min(len(cells), mostCells)]; len(cells) < 2 {
		return cells, nil
	}
	density := map[int64][2]int64{}
	for _, cell := range cells {
		var count, oldest int64
		if err := t.q.QueryRowContext(t.ctx, `SELECT count(*), coalesce(min(row), 0) FROM
			(SELECT row FROM data_cells WHERE data_table = ? AND hash = ? ORDER BY row DESC LIMIT 1000)`, t.id, cell).Scan(&count, &oldest); err != nil {
			return nil, err
		}
		density[cell] = [2]int64{count, oldest}
	}
	slices.SortFunc(cells, func(a, b int64) int {
		return cmp.Or(cmp.Compare(density[a][0], density[b][0]), cmp.Compare(density[a][1], density[b][1]))
	})
	return cells, nil
}

func (t *table) get(id string) (r row, err error) {
	err = t.q.QueryRowContext(t.ctx, `SELECT `+rowColumns+` FROM data_rows r WHERE r.id = ? AND r.data_table = ?`, id, t.id).Scan(r.fields()...)
	return r, err
}

func now() string { return time.Now().UTC().Format("2006-01-02T15:04:05.000Z") }

func (t *table) count(change int64) error {
	if t.rows += change; t.rows > mostRows {
		return fmt.Errorf("the table %q has its limit of %d rows", t.name, mostRows)
	}
	return t.q.QueryRowContext(t.ctx, `INSERT INTO data_tables (tenant, name, rows) VALUES (?1, ?2, ?3)
		ON CONFLICT (tenant, name) DO UPDATE SET rows = ?3 RETURNING id`, t.tenant, t.name, t.rows).Scan(&t.id)
}

// index moves a row's cells from one version of its data to the next.
func (t *table) index(id int64, before, after string) error {
	if len(after) > largestRow {
		return fmt.Errorf("a row is larger than the limit of %d KiB", largestRow>>10)
	}
	for _, step := range [][2]string{
		{before, `DELETE FROM data_cells WHERE data_table = ?1 AND row = ?2 AND hash IN (SELECT value FROM json_each(?3))`},
		{after, `INSERT INTO data_cells (data_table, row, hash) SELECT ?1, ?2, value FROM json_each(?3)`},
	} {
		if cells := cellsOf(step[0]); cells != nil {
			list, _ := json.Marshal(cells) // numbers always encode
			if _, err := t.q.ExecContext(t.ctx, step[1], t.id, id, string(list)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *table) add(data string) (row, error) {
	r := row{created: now(), data: data}
	r.updated = r.created
	if err := t.count(1); err != nil {
		return r, err
	}
	if err := t.q.QueryRowContext(t.ctx, `INSERT INTO data_rows (tenant, data_table, create_time, update_time, data) VALUES (?1, ?2, ?3, ?3, ?4) RETURNING id`,
		t.tenant, t.id, r.created, data).Scan(&r.id); err != nil {
		return r, err
	}
	return r, t.index(r.id, "{}", data)
}

func (t *table) replace(old row, data string) (row, error) {
	r := row{old.id, old.created, now(), data}
	if _, err := t.q.ExecContext(t.ctx, `UPDATE data_rows SET update_time = ?, data = ? WHERE id = ?`, r.updated, data, r.id); err != nil {
		return r, err
	}
	return r, t.index(r.id, old.data, data)
}

func (t *table) remove(r row) error {
	if _, err := t.q.ExecContext(t.ctx, `DELETE FROM data_rows WHERE id = ?`, r.id); err != nil {
		return err
	}
	return cmp.Or(t.index(r.id, r.data, "{}"), t.count(-1))
}
