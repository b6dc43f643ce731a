package filestore

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/outbound"
	"github.com/agentstep/agentstep/internal/problem"
)

const fetchTimeout = 2 * time.Minute

// Import stores a file from a URL or from base64.
func (s *Store) Import(ctx context.Context, tenant string, request *toolsv1.ImportFileRequest) (*toolsv1.File, error) {
	source := strings.TrimSpace(request.GetUrl() + request.GetContent())
	if id, _ := fileref.ParseLink(source); id != "" {
		return s.Follow(ctx, tenant, source)
	}
	if request.GetUrl() != "" && !strings.HasPrefix(source, "data:") {
		return s.fetch(ctx, tenant, source, request)
	}
	mimeType := request.GetMimeType()
	if header, data, found := strings.Cut(source, ";base64,"); found && strings.HasPrefix(header, "data:") {
		mimeType, source = cmp.Or(mimeType, strings.TrimPrefix(header, "data:")), data
	}
	content, err := base64.RawStdEncoding.DecodeString(anyBase64.Replace(source))
	if err != nil {
		return nil, problem.At("", "the content is not base64: %v", err)
	}
	return s.Put(ctx, tenant, request.GetName(), mimeType, bytes.NewReader(content))
}

// anyBase64 takes either alphabet, padded or not, and lines that YAML has folded.
var anyBase64 = strings.NewReplacer("-", "+", "_", "/", "=", "", " ", "")

func (s *Store) fetch(ctx context.Context, tenant, address string, wanted *toolsv1.ImportFileRequest) (*toolsv1.File, error) {
	attempt, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(attempt, http.MethodGet, address, nil)
	if err != nil || request.URL.Scheme != "http" && request.URL.Scheme != "https" {
		return nil, problem.At("", "%.40q is not an http or https URL; store a local file with --file or POST /v1/files", address)
	}
	// The rest of a URL may be a credential.
	failed := func(cause error) error {
		if wrapped, ok := errors.AsType[*url.Error](cause); ok {
			cause = wrapped.Err
		}
		if errors.Is(cause, outbound.ErrNotPublic) {
			cause = outbound.ErrNotPublic
		}
		return cmp.Or(ctx.Err(), problem.Status(codes.FailedPrecondition, "FETCH_FAILED", "cannot fetch from %s: %v", request.URL.Host, cause))
	}
	request.Header.Set("User-Agent", "agentstep")
	response, err := s.fetcher.Do(request)
	if err != nil {
		return nil, failed(err)
	}
	defer response.Body.Close()
	switch {
	case response.StatusCode != http.StatusOK:
		return nil, failed(fmt.Errorf("HTTP %d", response.StatusCode))
	case response.ContentLength > limits.File:
		return nil, fileref.ErrTooLarge
	}
	name := cmp.Or(wanted.GetName(), problem.Shorten(path.Base("/"+request.URL.Path), 200))
	// What the URL promises comes first, so that a login page is not taken for the PDF.
	mimeType := fileref.TypeOf(wanted.GetMimeType(), name)
	if !fileref.IsNative(mimeType) {
		mimeType = cmp.Or(wanted.GetMimeType(), response.Header.Get("Content-Type"))
	}
	file, err := s.Put(attempt, tenant, name, mimeType, response.Body)
	if _, explained := status.FromError(err); !explained {
		return nil, failed(err)
	}
	return file, err
}
