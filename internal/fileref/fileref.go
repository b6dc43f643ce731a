// Package fileref is what every holder of a stored file's id shares: how the id is made,
// which media types models read natively, and how the bytes travel.
package fileref

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/runstate"
)

// PDF is that media type.
const PDF = "application/pdf"

// IsImage reports whether a media type is one of the four that providers take.
func IsImage(mimeType string) bool {
	return slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, mimeType)
}

// IsNative reports whether a media type goes to a model as a part of its own, not as text.
func IsNative(mimeType string) bool { return mimeType == PDF || IsImage(mimeType) }

// TypeOf returns a declared media type without its parameters, or else that of a name's
// extension, or "".
func TypeOf(declared, name string) string {
	mimeType, _, _ := mime.ParseMediaType(declared)
	// Clients send these when they do not know, and curl sends the last by default.
	if slices.Contains([]string{"", "application/octet-stream", "binary/octet-stream", "application/x-www-form-urlencoded"}, mimeType) {
		mimeType, _, _ = mime.ParseMediaType(mime.TypeByExtension(path.Ext(name)))
	}
	return strings.Replace(mimeType, "image/jpg", "image/jpeg", 1)
}

// ID returns the id of a file with this name, declared media type and SHA-256.
func ID(name, declaredType string, sum []byte) string {
	hash := sha256.Sum256(fmt.Appendf(nil, "%q%q%x", name, declaredType, sum))
	return "file_" + hex.EncodeToString(hash[:16])
}

var anyID = regexp.MustCompile(`file_[0-9a-f]{32}`)

// IsID reports whether a text is a file's id.
func IsID(text string) bool { return len(text) == len("file_")+32 && anyID.MatchString(text) }

// Find returns the first ids in a text.
func Find(text string) []string { return anyID.FindAllString(text, 200) }

// FindAll returns every id in some bytes, once each.
func FindAll(data []byte) (ids []string) {
	for _, id := range anyID.FindAll(data, -1) {
		ids = append(ids, string(id))
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

var link = regexp.MustCompile(`^(?:https?://[^/]+)?/v1/files/(file_[0-9a-f]{32})/content\?(.*)$`)

// Link returns the path that serves a file's bytes.
func Link(id string, query url.Values) string {
	return "/v1/files/" + id + "/content?" + query.Encode()
}

// ParseLink reads what Link wrote, with or without a host. The id is "" for any other URL.
func ParseLink(text string) (id string, query url.Values) {
	match := link.FindStringSubmatch(text)
	if match == nil {
		return "", nil
	}
	query, _ = url.ParseQuery(match[2]) // what cannot be read fails the signature
	return match[1], query
}

var urlStart = regexp.MustCompile(`^(?i:https?://|data:|/v1/files/)`)

// IsURL reports whether a text is an http, https or data URL, or a link to a stored file.
func IsURL(text string) bool { return urlStart.MatchString(text) }

// ErrTooLarge reports a file past the limit.
var ErrTooLarge = problem.Status(codes.InvalidArgument, runstate.LimitExceeded, "the file is larger than the limit of %d MiB", limits.File>>20)

// Upload stores what a reader gives. If reading fails, nothing is stored.
func Upload(ctx context.Context, files toolsv1.FilesServiceClient, name, mimeType string, from io.Reader) (*toolsv1.File, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := files.UploadFile(ctx)
	if err != nil {
		return nil, err
	}
	for request := (&toolsv1.UploadFileRequest{Name: name, MimeType: mimeType}); ; request = (&toolsv1.UploadFileRequest{}) {
		if request.Chunk, err = io.ReadAll(io.LimitReader(from, limits.Chunk)); err != nil {
			return nil, err
		}
		// CloseAndRecv reports why a send failed.
		if stream.Send(request) != nil || len(request.GetChunk()) < limits.Chunk {
			return stream.CloseAndRecv()
		}
	}
}

// Download writes a file's bytes to the writer that open returns for it.
func Download(ctx context.Context, files toolsv1.FilesServiceClient, request *toolsv1.DownloadFileRequest, open func(*toolsv1.File) io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := files.DownloadFile(ctx, request)
	for to := io.Discard; err == nil; {
		var piece *toolsv1.DownloadFileResponse
		if piece, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if piece.GetFile() != nil {
			to = open(piece.GetFile())
		}
		_, err = to.Write(piece.GetChunk())
	}
	return err
}
