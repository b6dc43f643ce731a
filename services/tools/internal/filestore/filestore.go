// Package filestore keeps users' files: a row that describes each, and its bytes in a blob
// store. A file has a row only once all its bytes are durable.
package filestore

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync"
	"unicode"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/tools/internal/blob"
)

// Config configures a Store.
type Config struct {
	DB    *sqldb.DB
	Blobs blob.Store
	// Spool is the folder that holds uploads while they are under way.
	Spool   string
	LinkKey []byte
	Guard   outbound.Guard
}

// Store is the files of every tenant.
type Store struct {
	Config
	fetcher *http.Client
	// changing orders a put and a delete of one file.
	changing [256]sync.Mutex
}

// New returns a store.
func New(config Config) *Store {
	return &Store{Config: config, fetcher: &http.Client{Transport: config.Guard.Transport(), CheckRedirect: outbound.Anonymously}}
}

// Close closes idle connections.
func (s *Store) Close() { s.fetcher.CloseIdleConnections() }

func (s *Store) lock(id string) (unlock func()) {
	mu := &s.changing[id[len(id)-1]^id[len(id)-2]<<4]
	mu.Lock()
	return mu.Unlock
}

func blobError(err error) error {
	if errors.Is(err, context.Canceled) || sqldb.IsOutage(err) {
		return err
	}
	return problem.Status(codes.Internal, "BLOB_STORE_FAILED", "the blob store failed: %v", err)
}

// Put stores what a reader gives.
func (s *Store) Put(ctx context.Context, tenant, name, declaredType string, from io.Reader) (*toolsv1.File, error) {
	spool, err := os.CreateTemp(s.Spool, ".upload-*")
	if err != nil {
		return nil, err
	}
	// With no name, it leaves nothing behind after a crash. Windows allows that only once it is closed.
	if os.Remove(spool.Name()) != nil {
		defer os.Remove(spool.Name())
	}
	defer spool.Close()
	hash := sha256.New()
	size, err := io.Copy(io.MultiWriter(spool, hash), io.LimitReader(from, limits.File+1))
	if err != nil {
		return nil, err
	} else if size > limits.File {
		return nil, fileref.ErrTooLarge
	}
	file := &toolsv1.File{
		Id: fileref.ID(name, declaredType, hash.Sum(nil)), Name: plainName(name),
		Size: int32(size), Sha256: hex.EncodeToString(hash.Sum(nil)), CreateTime: timestamppb.Now(), //nolint:gosec // bounded above
	}
	if file.MimeType, err = typeOf(spool, file.GetName(), declaredType); err != nil {
		return nil, err
	}
	body, err := proto.Marshal(file)
	if err != nil {
		return nil, err
	}
	defer s.lock(file.GetId())()
	// Even a file that has a row is put again, which mends a blob that was lost.
	if err := s.Blobs.Put(ctx, tenant+"/"+file.GetId(), io.NewSectionReader(spool, 0, size), size); err != nil {
		return nil, blobError(err)
	}
	if _, err := s.DB.Change(ctx, `INSERT INTO files (tenant, id, body) VALUES (?, ?, ?) ON CONFLICT DO NOTHING`, tenant, file.GetId(), body); err != nil {
		return nil, err
	}
	return s.Get(ctx, tenant, file.GetId())
}

func plainName(name string) string {
	name = name[strings.LastIndexAny(name, `/\`)+1:]
	return cmp.Or(strings.Join(strings.FieldsFunc(name, unicode.IsControl), " "), "file")
}

// typeOf believes the bytes of a PDF or an image, since providers do.
func typeOf(content io.ReaderAt, name, declared string) (string, error) {
	head, err := io.ReadAll(io.NewSectionReader(content, 0, 1024))
	sniffed, _, _ := strings.Cut(http.DetectContentType(head), ";")
	switch claimed := fileref.TypeOf(declared, name); {
	case err != nil:
		return "", err
	case len(head) == 0:
		return "", problem.At("", "the file %q is empty", name)
	case fileref.IsNative(sniffed):
		return sniffed, nil
	case claimed == fileref.PDF && bytes.Contains(head, []byte("%PDF-")): // readers allow bytes before the header
		return claimed, nil
	case fileref.IsNative(claimed):
		return "", problem.At("", "the file %q should be %s, but its content is %s", name, claimed, sniffed)
	default:
		return cmp.Or(claimed, sniffed), nil
	}
}

// Get describes a file.
func (s *Store) Get(ctx context.Context, tenant, id string) (*toolsv1.File, error) {
	var body []byte
	err := s.DB.Row(ctx, `SELECT body FROM files WHERE tenant = ? AND id = ?`, tenant, id).Scan(&body)
	switch {
	case errors.Is(err, sql.ErrNoRows) && (id == "" || id == "null"):
		return nil, problem.Status(codes.NotFound, "FILE_NOT_FOUND", "no file is named; for a document that may be absent, add ?? [] to its reference")
	case errors.Is(err, sql.ErrNoRows) && !fileref.IsID(id):
		return nil, problem.Status(codes.NotFound, "FILE_NOT_FOUND", "%.100q is not the id of a stored file; store it with --file or POST /v1/files", id)
	case errors.Is(err, sql.ErrNoRows):
		return nil, problem.Status(codes.NotFound, "FILE_NOT_FOUND", "there is no file %s", id)
	case err != nil:
		return nil, err
	}
	file := &toolsv1.File{}
	return file, proto.Unmarshal(body, file)
}

// List returns at most so many files, after an id.
func (s *Store) List(ctx context.Context, tenant, after string, most int) (files []*toolsv1.File, err error) {
	err = s.DB.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var body []byte
		files = append(files, &toolsv1.File{})
		if err := rows.Scan(&body); err != nil {
			return false, err
		}
		return true, proto.Unmarshal(body, files[len(files)-1])
	}, `SELECT body FROM files WHERE tenant = ? AND id > ? ORDER BY id LIMIT ?`, tenant, after, most)
	return files, err
}

// Read gives a file's bytes in chunks, which the receiver may keep. It holds the last back
// unless they are the bytes that were stored.
func (s *Store) Read(ctx context.Context, tenant string, file *toolsv1.File, receive func([]byte) error) error {
	damaged := problem.Status(codes.DataLoss, "FILE_DAMAGED", "the bytes of %q are missing from the blob store, or damaged; store the file again", file.GetName())
	body, err := s.Blobs.Get(ctx, tenant+"/"+file.GetId())
	if errors.Is(err, fs.ErrNotExist) {
		return damaged
	} else if err != nil {
		return blobError(err)
	}
	defer body.Close()
	hash := sha256.New()
	for left := int(file.GetSize()); left > 0; {
		chunk := make([]byte, min(left, limits.Chunk))
		_, err := io.ReadFull(io.TeeReader(body, hash), chunk)
		left -= len(chunk)
		switch {
		case errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF):
			return damaged
		case err != nil:
			return blobError(err)
		case left == 0 && hex.EncodeToString(hash.Sum(nil)) != file.GetSha256():
			return damaged
		}
		if err := receive(chunk); err != nil {
			return err
		}
	}
	return nil
}

// ReadAll returns a file's bytes.
func (s *Store) ReadAll(ctx context.Context, tenant string, file *toolsv1.File) ([]byte, error) {
	content := make([]byte, 0, file.GetSize())
	err := s.Read(ctx, tenant, file, func(chunk []byte) error {
		content = append(content, chunk...)
		return nil
	})
	return content, err
}

// Discard deletes a file, unless it is gone or a workspace or a data table names it.
func (s *Store) Discard(ctx context.Context, tenant, id string) error {
	var unused bool
	err := s.DB.Row(ctx, `SELECT EXISTS (SELECT 1 FROM files WHERE tenant = ?1 AND id = ?2)
		AND NOT EXISTS (SELECT 1 FROM workspace_files WHERE tenant = ?1 AND (file = ?2 OR content LIKE ?3))
		AND NOT EXISTS (SELECT 1 FROM data_rows WHERE tenant = ?1 AND data LIKE ?3)`, tenant, id, "%"+id+"%").Scan(&unused)
	if err != nil || !unused {
		return err
	}
	return s.Delete(ctx, tenant, id)
}

// Delete removes the bytes first, so that after a failure it can be repeated.
func (s *Store) Delete(ctx context.Context, tenant, id string) error {
	if _, err := s.Get(ctx, tenant, id); err != nil {
		return err
	}
	defer s.lock(id)()
	if err := s.Blobs.Delete(ctx, tenant+"/"+id); err != nil {
		return blobError(err)
	}
	_, err := s.DB.Change(context.WithoutCancel(ctx), `DELETE FROM files WHERE tenant = ? AND id = ?`, tenant, id)
	return err
}
