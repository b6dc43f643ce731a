// Package blob keeps bytes under keys, in a folder or an S3-compatible bucket.
// Put returns only once they are durable, and no reader sees half of them.
package blob

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/agentstep/agentstep/internal/atomicfile"
)

// Store is one place for blobs. A key has one slash, and no dots.
type Store interface {
	// Put stores the first size bytes of a reader, in place of any that the key has.
	Put(ctx context.Context, key string, from io.Reader, size int64) error
	// Get returns an error that is fs.ErrNotExist for a key with no blob.
	Get(ctx context.Context, key string) (io.ReadCloser, error)
	// Delete accepts a key with no blob.
	Delete(ctx context.Context, key string) error
}

// Open takes a folder's path, or a URL such as s3://bucket/prefix?endpoint=…&region=….
func Open(location string) (Store, error) {
	switch scheme, rest, isURL := strings.Cut(location, "://"); {
	case !isURL:
		return folder(location), nil
	case scheme == "file":
		return folder(rest), nil
	case scheme == "s3":
		return openBucket(location)
	default:
		return nil, fmt.Errorf("the blob store is a folder or an s3:// URL, not %s://", scheme)
	}
}

type folder string

func (f folder) path(key string) string { return filepath.Join(string(f), filepath.FromSlash(key)) }

func (f folder) Put(_ context.Context, key string, from io.Reader, size int64) error {
	if err := os.MkdirAll(filepath.Dir(f.path(key)), 0o700); err != nil {
		return err
	}
	return atomicfile.Write(f.path(key), func(to io.Writer) error {
		_, err := io.CopyN(to, from, size)
		return err
	})
}

func (f folder) Get(_ context.Context, key string) (io.ReadCloser, error) {
	return os.Open(f.path(key))
}

func (f folder) Delete(_ context.Context, key string) error { return os.RemoveAll(f.path(key)) }
