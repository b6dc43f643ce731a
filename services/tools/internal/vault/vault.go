// Package vault keeps tools, connections and provider credentials in SQLite.
// Nothing reaches the disk unencrypted but their names.
package vault

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/agentstep/agentstep/internal/sqlitedb"
)

//go:embed migrations
var migrations embed.FS

// Key names an entry.
type Key struct{ Kind, Name string }

// Entry is an encoded message, and who applied it.
type Entry struct {
	Source string
	Body   []byte
}

// Vault is an open database.
type Vault struct {
	db   *sqlitedb.DB
	path string
	aead cipher.AEAD
}

// Open opens tools.db in a folder. With no key, it uses the key file there, and makes
// one if the database is empty.
func Open(ctx context.Context, dir string, key []byte) (*Vault, error) {
	folder, err := fs.Sub(migrations, "migrations")
	if err != nil {
		return nil, err
	}
	v := &Vault{path: filepath.Join(dir, "tools.db")}
	if v.db, err = sqlitedb.Open(ctx, v.path, folder); err != nil {
		return nil, err
	}
	if err := v.unlock(ctx, dir, key); err != nil {
		return nil, errors.Join(err, v.Close())
	}
	return v, nil
}

func (v *Vault) unlock(ctx context.Context, dir string, key []byte) (err error) {
	if key == nil {
		var inUse bool
		if err := v.db.Reader.QueryRowContext(ctx, `SELECT EXISTS (SELECT 1 FROM entries)`).Scan(&inUse); err != nil {
			return err
		}
		if key, err = keyFromFile(filepath.Join(dir, "secret.key"), !inUse); err != nil {
			return err
		}
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	v.aead, err = cipher.NewGCMWithRandomNonce(block)
	return err
}

// Close closes the database.
func (v *Vault) Close() error { return v.db.Close() }

func binding(tenant string, key Key) []byte {
	return []byte(tenant + "\x00" + key.Kind + "\x00" + key.Name)
}

// Load returns all of a tenant's entries.
func (v *Vault) Load(ctx context.Context, tenant string) (map[Key]Entry, error) {
	entries := map[Key]Entry{}
	err := v.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var key Key
		var source string
		var sealed []byte
		if err := rows.Scan(&key.Kind, &key.Name, &source, &sealed); err != nil {
			return false, err
		}
		body, err := v.aead.Open(nil, nil, sealed, binding(tenant, key))
		if err != nil {
			return false, fmt.Errorf("cannot decrypt %s: it was written with another secret key; %s", v.path, keyAdvice)
		}
		entries[key] = Entry{source, body}
		return true, nil
	}, `SELECT kind, name, source, sealed FROM entries WHERE tenant = ?`, tenant)
	return entries, err
}

// Save stores the difference between a tenant's entries before and after, all or none.
func (v *Vault) Save(ctx context.Context, tenant string, before, after map[Key]Entry) error {
	return v.db.Write(ctx, func(tx *sql.Tx) error {
		for key := range before {
			if _, kept := after[key]; kept {
				continue
			}
			if _, err := tx.ExecContext(ctx, `DELETE FROM entries WHERE tenant = ? AND kind = ? AND name = ?`, tenant, key.Kind, key.Name); err != nil {
				return err
			}
		}
		for key, entry := range after {
			if old, ok := before[key]; ok && old.Source == entry.Source && bytes.Equal(old.Body, entry.Body) {
				continue
			}
			sealed := v.aead.Seal(nil, nil, entry.Body, binding(tenant, key)) //nolint:gosec // this AEAD draws its own nonce
			if _, err := tx.ExecContext(ctx, `INSERT OR REPLACE INTO entries (tenant, kind, name, source, sealed) VALUES (?, ?, ?, ?, ?)`,
				tenant, key.Kind, key.Name, entry.Source, sealed); err != nil {
				return err
			}
		}
		return nil
	})
}
