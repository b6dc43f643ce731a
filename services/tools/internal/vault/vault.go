// Package vault keeps tools, connections and provider credentials in SQLite.
// Nothing reaches the disk unencrypted but their names.
package vault

import (
	"bytes"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"path/filepath"

	"github.com/agentstep/agentstep/internal/sqlitedb"
)

// Key names an entry.
type Key struct{ Kind, Name string }

// Entry is an encoded message, and who applied it.
type Entry struct {
	Source string
	Body   []byte
}

// Vault is the entries of an open database.
type Vault struct {
	// LinkKey is derived from the secret key, to sign links with.
	LinkKey []byte

	db   *sqlitedb.DB
	aead cipher.AEAD
}

// Open unlocks the entries. With no key, it uses the key file in dir, and makes one if there
// are no entries.
func Open(ctx context.Context, db *sqlitedb.DB, dir string, key []byte) (_ *Vault, err error) {
	v := &Vault{db: db}
	if key == nil {
		key, err = v.keyFromFile(ctx, filepath.Join(dir, keyFile))
	}
	if err != nil {
		return nil, err
	}
	return v, v.use(key)
}

func (v *Vault) use(key []byte) (err error) {
	if v.LinkKey, err = hkdf.Expand(sha256.New, key, "file links", keyBytes); err != nil {
		return err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return err
	}
	v.aead, err = cipher.NewGCMWithRandomNonce(block)
	return err
}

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
			return false, fmt.Errorf("cannot decrypt tools.db: it was written with another secret key; %s", keyAdvice)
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
