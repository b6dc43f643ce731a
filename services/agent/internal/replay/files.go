package replay

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/problem"
)

// SourceKey names where a document came from, without repeating its content or a signed URL.
func SourceKey(request *toolsv1.ImportFileRequest) string {
	hash := sha256.New()
	for _, part := range []string{request.GetName(), request.GetMimeType(), request.GetUrl(), request.GetContent()} {
		_, _ = io.WriteString(hash, part) // a hash takes everything
		hash.Write([]byte{0})
	}
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// Import returns the file that the recorded step got from the same source.
func (t *Tape) Import(at Place, request *toolsv1.ImportFileRequest) (*toolsv1.File, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if recorded := t.recording.files[t.recorded.at(at).prompt.GetFiles()[SourceKey(request)]]; recorded != nil {
		return proto.CloneOf(recorded.GetFile()), nil
	}
	return nil, t.lack(at, "documents", text(problem.Shorten(request.GetUrl(), 200)), "this document")
}

// Files answers from the recording, and else reads the store, whose files never change. Every
// other method goes to refusing.
func (s *Session) Files(store, refusing toolsv1.FilesServiceClient) toolsv1.FilesServiceClient {
	return files{refusing, store, s.recording}
}

type files struct {
	toolsv1.FilesServiceClient
	store     toolsv1.FilesServiceClient
	recording *Recording
}

func (f files) GetFile(ctx context.Context, request *toolsv1.GetFileRequest, options ...grpc.CallOption) (*toolsv1.File, error) {
	if recorded := f.recording.files[request.GetId()]; recorded != nil {
		return proto.CloneOf(recorded.GetFile()), nil
	}
	return f.store.GetFile(ctx, request, options...)
}

func (f files) GetFileText(ctx context.Context, request *toolsv1.GetFileTextRequest, options ...grpc.CallOption) (*toolsv1.FileText, error) {
	if recorded := f.recording.files[request.GetId()]; recorded != nil && recorded.Text != nil {
		return &toolsv1.FileText{Text: recorded.GetText()}, nil
	}
	return f.store.GetFileText(ctx, request, options...)
}

func (f files) DownloadFile(ctx context.Context, request *toolsv1.DownloadFileRequest, options ...grpc.CallOption) (toolsv1.FilesService_DownloadFileClient, error) {
	return f.store.DownloadFile(ctx, request, options...)
}
