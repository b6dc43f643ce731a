// Package vault keeps tools, connections and provider credentials.
// Nothing reaches the disk unencrypted but their names.
package vault

import (
	"bytes"
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/sha256"
	"database/sql"
	"errors"
	"path/filepath"

	"github.com/agentstep/agentstep/internal/sqldb"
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

	db   *sqldb.DB
	aead cipher.AEAD
}

// Open unlocks the entries. With no key, it uses the key file in dir, and makes one if there
// are no entries.
func Open(ctx context.Context, db *sqldb.DB, dir string, key []byte) (_ *Vault, err error) {
	v := &Vault{db: db}
	return v, db.Write(ctx, func(tx *sqldb.Tx) (err error) {
		// Replicas that start together must agree on the key.
		if err = tx.Lock(ctx, "key"); err == nil && key == nil {
			key, err = v.keyFromFile(ctx, filepath.Join(dir, keyFile))
		}
		if err != nil {
			return err
		}
		if err = v.use(key); err == nil {
			err = v.checkKey(ctx)
		}
		if err == nil && db.Shared {
			_, err = tx.Exec(ctx, `UPDATE vault SET proof = ? WHERE proof IS NULL`, v.seal(nil, nil))
		}
		return err
	})
}

var errOtherKey = errors.New("cannot decrypt the stored credentials: they were written with another secret key; " + keyAdvice)

// checkKey tries the key on the proof, and on the entries of some tenant.
func (v *Vault) checkKey(ctx context.Context) error {
	var proof []byte
	var some string
	if err := v.db.Row(ctx, `SELECT proof, (SELECT coalesce(min(tenant), '') FROM entries) FROM vault`).Scan(&proof, &some); err != nil {
		return err
	}
	if _, err := v.aead.Open(nil, nil, proof, nil); err != nil && proof != nil {
		return errOtherKey
	}
	_, err := v.Load(ctx, some)
	return err
}

func (v *Vault) seal(body, binding []byte) []byte {
	return v.aead.Seal(nil, nil, body, binding) //nolint:gosec // this AEAD draws its own nonce
}

// Revision returns a number that grows with each change of any tenant's entries.
func (v *Vault) Revision(ctx context.Context) (revision int64, err error) {
	err = v.db.Row(ctx, `SELECT revision FROM vault`).Scan(&revision)
	return revision, err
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
			return false, errOtherKey
		}
		entries[key] = Entry{source, body}
		return true, nil
	}, `SELECT kind, name, source, sealed FROM entries WHERE tenant = ?`, tenant)
	return entries, err
}

// ErrStale means that the entries have changed since a revision.
var ErrStale = errors.New("the entries have changed")

// Save stores the difference between a tenant's entries at a revision and after, all or none.
func (v *Vault) Save(ctx context.Context, tenant string, revision int64, before, after map[Key]Entry) error {
	return v.db.Write(ctx, func(tx *sqldb.Tx) error {
		if current, err := tx.Exec(ctx, `UPDATE vault SET revision = revision + 1 WHERE revision = ?`, revision); !current {
			return cmp.Or(err, ErrStale)
		}
		return v.save(ctx, tx, tenant, before, after)
	})
}

func (v *Vault) save(ctx context.Context, tx *sqldb.Tx, tenant string, before, after map[Key]Entry) error {
	var removed, changed [][]any
	for key := range before {
		if _, kept := after[key]; !kept {
			removed = append(removed, []any{tenant, key.Kind, key.Name})
		}
	}
	for key, entry := range after {
		if old, ok := before[key]; !ok || !old.Equal(entry) {
			changed = append(changed, []any{tenant, key.Kind, key.Name, entry.Source, v.seal(entry.Body, binding(tenant, key))})
		}
	}
	if _, err := tx.Many(ctx, `DELETE FROM entries WHERE tenant = ? AND kind = ? AND name = ?`, removed); err != nil {
		return err
	}
	_, err := tx.Many(ctx, `INSERT INTO entries (tenant, kind, name, source, sealed) VALUES (?, ?, ?, ?, ?)
		ON CONFLICT (tenant, kind, name) DO UPDATE SET source = excluded.source, sealed = excluded.sealed`, changed)
	return err
}

// Equal reports whether two entries are the same.
func (e Entry) Equal(other Entry) bool {
	return e.Source == other.Source && bytes.Equal(e.Body, other.Body)
}
