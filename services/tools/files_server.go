package tools

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/timestamppb"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/tenant"
	"github.com/agentstep/agentstep/services/tools/internal/filestore"
	"github.com/agentstep/agentstep/services/tools/internal/pdftext"
)

type filesServer struct {
	toolsv1.UnimplementedFilesServiceServer
	*Service
}

// upload reads a stream's chunks as one.
type upload struct {
	stream toolsv1.FilesService_UploadFileServer
	chunk  []byte
}

func (u *upload) Read(into []byte) (int, error) {
	for len(u.chunk) == 0 {
		next, err := u.stream.Recv()
		if err != nil {
			return 0, cmp.Or(u.stream.Context().Err(), err) // a sender that gave up has not finished
		}
		u.chunk = next.GetChunk()
	}
	n := copy(into, u.chunk)
	u.chunk = u.chunk[n:]
	return n, nil
}

func (s *filesServer) UploadFile(stream toolsv1.FilesService_UploadFileServer) error {
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	file, err := s.files.Put(stream.Context(), tenant.Of(stream.Context()), first.GetName(), first.GetMimeType(), &upload{stream, first.GetChunk()})
	if err != nil {
		return err
	}
	return stream.SendAndClose(file)
}

func (s *filesServer) ImportFile(ctx context.Context, request *toolsv1.ImportFileRequest) (*toolsv1.File, error) {
	return s.files.Import(ctx, tenant.Of(ctx), request)
}

func (s *filesServer) GetFile(ctx context.Context, request *toolsv1.GetFileRequest) (*toolsv1.File, error) {
	return s.files.Get(ctx, tenant.Of(ctx), request.GetId())
}

func (s *filesServer) ListFiles(ctx context.Context, request *toolsv1.ListFilesRequest) (*toolsv1.ListFilesResponse, error) {
	const page = 1000
	if token := request.GetPageToken(); token != "" && !fileref.IsID(token) {
		return nil, problem.At("pageToken", "not a token that this method returned")
	}
	files, err := s.files.List(ctx, tenant.Of(ctx), request.GetPageToken(), page+1)
	if len(files) > page {
		return &toolsv1.ListFilesResponse{Files: files[:page], NextPageToken: files[page-1].GetId()}, err
	}
	return &toolsv1.ListFilesResponse{Files: files}, err
}

func (s *filesServer) DownloadFile(request *toolsv1.DownloadFileRequest, stream toolsv1.FilesService_DownloadFileServer) error {
	ctx, find, by := stream.Context(), s.files.Get, request.GetId()
	if request.GetLink() != "" {
		find, by = s.files.Follow, request.GetLink()
	}
	file, err := find(ctx, tenant.Of(ctx), by)
	if err != nil {
		return err
	}
	described := file
	return s.files.Read(ctx, tenant.Of(ctx), file, func(chunk []byte) error {
		err := stream.Send(&toolsv1.DownloadFileResponse{File: described, Chunk: chunk})
		described = nil
		return cmp.Or(ctx.Err(), err)
	})
}

func (s *filesServer) GetFileText(ctx context.Context, request *toolsv1.GetFileTextRequest) (*toolsv1.FileText, error) {
	file, err := s.files.Get(ctx, tenant.Of(ctx), request.GetId())
	if err != nil {
		return nil, err
	}
	content, err := s.files.ReadAll(ctx, tenant.Of(ctx), file)
	if err != nil {
		return nil, err
	}
	noText := func(cause error) error {
		return problem.Status(codes.FailedPrecondition, "NO_TEXT", "%q (%s) cannot be read as text: %v", file.GetName(), file.GetMimeType(), cause)
	}
	if file.GetMimeType() != fileref.PDF {
		text, err := plaintext.Read(bytes.NewReader(content))
		if errors.Is(err, plaintext.ErrNotText) && !strings.HasPrefix(file.GetMimeType(), "text/") {
			return nil, problem.Status(codes.FailedPrecondition, "NO_TEXT",
				"%q is %s; a document is a PDF, a PNG, JPEG, GIF or WebP image, or UTF-8 text", file.GetName(), file.GetMimeType())
		}
		if err != nil {
			return nil, noText(err)
		}
		return &toolsv1.FileText{Text: string(text)}, nil
	}
	layer, err := s.pdfs.Read(ctx, content)
	if errors.As(err, new(pdftext.UnreadableError)) {
		return nil, noText(err)
	}
	text := &toolsv1.FileText{Text: layer.Text, Warning: "its drawings and comments are left out"}
	if layer.WithImages != nil {
		text.Warning += ", and so are the images on pages " + problem.Shorten(fmt.Sprint(layer.WithImages), 100)
	}
	return text, err
}

func (s *filesServer) SignFile(ctx context.Context, request *toolsv1.SignFileRequest) (*toolsv1.FileLink, error) {
	if _, err := s.files.Get(ctx, tenant.Of(ctx), request.GetId()); err != nil {
		return nil, err
	}
	until := time.Unix(time.Now().Unix()+1+int64(cmp.Or(request.GetTtlSeconds(), int32(filestore.LinkLife/time.Second))), 0)
	return &toolsv1.FileLink{Url: s.files.Sign(tenant.Of(ctx), request.GetId(), until), ExpireTime: timestamppb.New(until)}, nil
}

func (s *filesServer) DeleteFile(ctx context.Context, request *toolsv1.DeleteFileRequest) (*toolsv1.DeleteFileResponse, error) {
	return &toolsv1.DeleteFileResponse{}, s.files.Delete(ctx, tenant.Of(ctx), request.GetId())
}
