package sqldb

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/agentstep/agentstep/internal/limits"
)

// Move copies a service's tables from its file to PostgreSQL, all or none, and then retires the
// file, so that no run goes on in both. more copies what is not a table. It does nothing a second time.
func Move(ctx context.Context, at Location, schema Schema, tables []string, more func(from *DB, to *Tx) error) error {
	path := filepath.Join(at.Dir, schema.Name+".db")
	if _, err := os.Stat(path + movedSuffix); err == nil {
		return nil
	} else if _, err := os.Stat(path); err != nil {
		return err
	}
	from, err := Open(ctx, Location{Dir: at.Dir}, schema)
	if err != nil {
		return err
	}
	to, err := Open(ctx, at, schema)
	if err == nil {
		err = errors.Join(to.Write(ctx, func(tx *Tx) error {
			_, err := tx.Exec(ctx, `SET LOCAL idle_in_transaction_session_timeout = 0`)
			for i := 0; i < len(tables) && err == nil; i++ {
				err = copyTable(ctx, from, tx, tables[i])
			}
			if err != nil {
				return err
			}
			return more(from, tx)
		}), to.Close())
	}
	if err := errors.Join(err, from.Close()); err != nil {
		return err
	}
	return os.Rename(path, path+movedSuffix)
}

func copyTable(ctx context.Context, from *DB, to *Tx, name string) error {
	var used bool
	if err := to.Row(ctx, `SELECT EXISTS (SELECT 1 FROM `+name+`)`).Scan(&used); err != nil || used {
		return cmp.Or(err, fmt.Errorf("the database already has rows in %s; move into one that is empty", name))
	}
	table, batch, size := Table{Name: name}, [][]any{}, 0
	err := from.Each(ctx, func(rows *sql.Rows) (_ bool, err error) {
		if table.Columns, err = rows.Columns(); err != nil {
			return false, err
		}
		row, into := make([]any, len(table.Columns)), make([]any, len(table.Columns))
		for i := range row {
			into[i] = &row[i]
		}
		err = rows.Scan(into...)
		for _, value := range row {
			bytes, _ := value.([]byte)
			text, _ := value.(string)
			size += 100 + len(bytes) + len(text)
		}
		if batch = append(batch, row); err == nil && size > limits.Value {
			err, batch, size = to.Insert(ctx, table, batch), nil, 0
		}
		return true, err
	}, `SELECT * FROM `+name)
	if err != nil || len(batch) == 0 {
		return err
	}
	return to.Insert(ctx, table, batch)
}
