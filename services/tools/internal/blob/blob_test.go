package blob_test

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agentstep/agentstep/services/tools/internal/blob"
)

func conforms(t *testing.T, location string) {
	store, err := blob.Open(location)
	require.NoError(t, err)
	ctx, content := t.Context(), bytes.Repeat([]byte("0123456789"), 700_000)
	_, err = store.Get(ctx, "t/a")
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.NoError(t, store.Put(ctx, "t/a", strings.NewReader("old"), 3))
	require.NoError(t, store.Put(ctx, "t/a", bytes.NewReader(content), int64(len(content))))
	body, err := store.Get(ctx, "t/a")
	require.NoError(t, err)
	got, err := io.ReadAll(body)
	require.NoError(t, errors.Join(err, body.Close()))
	assert.True(t, bytes.Equal(content, got))
	require.NoError(t, errors.Join(store.Delete(ctx, "t/a"), store.Delete(ctx, "t/a")))
	_, err = store.Get(ctx, "t/a")
	require.ErrorIs(t, err, fs.ErrNotExist)
}

func TestFolder(t *testing.T) { conforms(t, filepath.Join(t.TempDir(), "new")) }

func TestFakeS3(t *testing.T) {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("bills"))
	server := httptest.NewServer(gofakes3.New(backend).Server())
	defer server.Close()
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "key")
	conforms(t, "s3://bills/in/here?region=us-east-1&endpoint="+server.URL)
}

func TestRealS3(t *testing.T) {
	location := os.Getenv("AGENTSTEP_TEST_S3")
	if location == "" {
		t.Skip("AGENTSTEP_TEST_S3 names no bucket")
	}
	conforms(t, location)
}

func TestBadLocations(t *testing.T) {
	for _, location := range []string{"gs://b", "s3://", "s3://id:hunter2@b", "s3://b?endpont=http://x", "s3://b?endpoint=x"} {
		_, err := blob.Open(location)
		require.Error(t, err, location)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
