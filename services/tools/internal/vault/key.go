package vault

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentstep/agentstep/internal/atomicfile"
	"github.com/agentstep/agentstep/internal/sqldb"
)

const (
	keyFile = "secret.key"
	// nextSuffix marks the key of a rotation until that has been committed.
	nextSuffix = ".next"
	keyBytes   = 32
	keyAdvice  = "restore secret.key, or set AGENTSTEP_SECRET_KEY to the key that every replica uses"
)

// ParseKey reads a key written as hex digits.
func ParseKey(text string) ([]byte, error) {
	key, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("a secret key must be %d hex digits", 2*keyBytes)
	}
	return key, nil
}

func readKey(path string) ([]byte, error) {
	text, err := os.ReadFile(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

func (v *Vault) keyFromFile(ctx context.Context, path string) ([]byte, error) {
	// A rotation that a crash cut short is finished if its commit went through.
	if next, err := readKey(path + nextSuffix); err == nil && v.use(next) == nil {
		if v.checkKey(ctx) == nil {
			return next, os.Rename(path+nextSuffix, path)
		}
	}
	key, err := readKey(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	var inUse bool
	if err := v.db.Row(ctx, `SELECT EXISTS (SELECT 1 FROM entries) OR proof IS NOT NULL FROM vault`).Scan(&inUse); err != nil {
		return nil, err
	} else if inUse {
		return nil, fmt.Errorf("the stored credentials are encrypted, and %s is missing; %s", path, keyAdvice)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	return createKeyFile(path)
}

func createKeyFile(path string) ([]byte, error) {
	key := make([]byte, keyBytes)
	if _, err := rand.Read(key); err != nil {
		return nil, err
	}
	return key, atomicfile.WriteBytes(path, fmt.Appendf(nil, "%x\n", key))
}

// Rotate encrypts every entry with another key, all or none. Given none, it makes a new key
// file in dir; given one, it removes that file.
func (v *Vault) Rotate(ctx context.Context, dir string, key []byte) error {
	path, given := filepath.Join(dir, keyFile), key != nil
	tenants, err := v.db.Texts(ctx, `SELECT DISTINCT tenant FROM entries`)
	entries := make([]map[Key]Entry, len(tenants))
	for i := 0; i < len(tenants) && err == nil; i++ {
		entries[i], err = v.Load(ctx, tenants[i])
	}
	if err == nil && !given {
		key, err = createKeyFile(path + nextSuffix)
	}
	if err != nil {
		return err
	}
	if err := v.use(key); err != nil {
		return err
	}
	if err := v.db.Write(ctx, func(tx *sqldb.Tx) error {
		_, err := tx.Exec(ctx, `UPDATE vault SET revision = revision + 1, proof = CASE WHEN proof IS NULL THEN proof ELSE ? END`, v.seal(nil, nil))
		for i := 0; i < len(tenants) && err == nil; i++ {
			err = v.save(ctx, tx, tenants[i], nil, entries[i])
		}
		return err
	}); err != nil {
		return err
	}
	if given {
		err = os.RemoveAll(path)
	} else {
		err = os.Rename(path+nextSuffix, path)
	}
	// Free pages would still hold what the old key opens.
	_, vacuumErr := v.db.Writer.ExecContext(ctx, v.db.Pick(`VACUUM; PRAGMA wal_checkpoint(TRUNCATE)`, `VACUUM FULL entries`))
	return errors.Join(err, vacuumErr)
}
