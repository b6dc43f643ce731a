package vault

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentstep/agentstep/internal/atomicfile"
)

const (
	keyBytes  = 32
	keyAdvice = "restore secret.key or set AGENTSTEP_SECRET_KEY, or delete tools.db and apply the config again"
)

// ParseKey reads a key written as hex digits.
func ParseKey(text string) ([]byte, error) {
	key, err := hex.DecodeString(strings.TrimSpace(text))
	if err != nil || len(key) != keyBytes {
		return nil, fmt.Errorf("a secret key must be %d hex digits", 2*keyBytes)
	}
	return key, nil
}

func keyFromFile(path string, mayCreate bool) ([]byte, error) {
	text, err := os.ReadFile(filepath.Clean(path))
	switch {
	case errors.Is(err, fs.ErrNotExist) && mayCreate:
		return createKeyFile(path)
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("the stored credentials are encrypted, and %s is missing; %s", path, keyAdvice)
	case err != nil:
		return nil, err
	}
	key, err := ParseKey(string(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return key, nil
}

func createKeyFile(path string) ([]byte, error) {
	key := make([]byte, keyBytes)
	if _, err := rand.Read(key); err != nil {
		return nil, err
	}
	return key, atomicfile.WriteBytes(path, fmt.Appendf(nil, "%x\n", key))
}
