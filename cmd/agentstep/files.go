package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/atomicfile"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/runstate"
)

func filesCommand() *cobra.Command {
	var t target
	var out string
	ttl := 15 * time.Minute
	group := t.group("files", "Store files for runs to read, and get them back")
	add := func(use, short string, action func(ctx context.Context, conn connection, arg string) error) *cobra.Command {
		return t.subcommand(group, use, short, cobra.ExactArgs(1), []string{host.Tools}, func(ctx context.Context, conn connection, args []string) error {
			return action(ctx, conn, args[0])
		})
	}
	add("put PATH", "Store a file, and print its id", func(ctx context.Context, conn connection, path string) error {
		file, err := storeFile(ctx, conn, path)
		return t.print(file, file.GetId(), err)
	})
	t.subcommand(group, "list", "List the stored files", cobra.NoArgs, []string{host.Tools}, func(ctx context.Context, conn connection, _ []string) error {
		all, rows := &toolsv1.ListFilesResponse{}, []string{}
		for request := (&toolsv1.ListFilesRequest{}); ; {
			page, err := toolsv1.NewFilesServiceClient(conn).ListFiles(ctx, request)
			for _, file := range page.GetFiles() {
				all.Files = append(all.Files, file)
				rows = append(rows, fmt.Sprintf("%s\t%s\t%d\t%s", file.GetId(), localTime(file.GetCreateTime()), file.GetSize(), file.GetName()))
			}
			if request.PageToken = page.GetNextPageToken(); request.GetPageToken() == "" {
				return t.print(all, table("ID\tSTORED\tBYTES\tNAME", rows), err)
			}
		}
	})
	get := add("get ID --out PATH", "Save a stored file", func(ctx context.Context, conn connection, id string) error {
		if out == "" {
			return invalid(errors.New("say where with --out"))
		}
		return atomicfile.Write(out, func(to io.Writer) error {
			request := &toolsv1.DownloadFileRequest{By: &toolsv1.DownloadFileRequest_Id{Id: id}}
			return fileref.Download(ctx, toolsv1.NewFilesServiceClient(conn), request, func(*toolsv1.File) io.Writer { return to })
		})
	})
	get.Flags().StringVar(&out, "out", "", "the `path` to save it at")
	add("text ID", "Print a file as a model that takes only text gets it", func(ctx context.Context, conn connection, id string) error {
		text, err := toolsv1.NewFilesServiceClient(conn).GetFileText(ctx, &toolsv1.GetFileTextRequest{Id: id})
		return t.print(text, text.GetText(), err)
	})
	add("link ID", "Print a signed link, as a path on the REST server", func(ctx context.Context, conn connection, id string) error {
		link, err := toolsv1.NewFilesServiceClient(conn).SignFile(ctx, &toolsv1.SignFileRequest{Id: id, TtlSeconds: new(runstate.Milliseconds(ttl) / 1000)})
		return t.print(link, link.GetUrl(), err)
	}).Flags().Var(span{&ttl}, "ttl", "how long the link works, up to 7d (default 15m)")
	add("delete ID", "Remove a stored file", func(ctx context.Context, conn connection, id string) error {
		deleted, err := toolsv1.NewFilesServiceClient(conn).DeleteFile(ctx, &toolsv1.DeleteFileRequest{Id: id})
		return t.print(deleted, "deleted "+id, err)
	})
	return group
}

func storeFile(ctx context.Context, conn connection, path string) (*toolsv1.File, error) {
	file, err := files.Identify(path)
	if err != nil {
		return nil, invalid(err)
	}
	return file.Store(ctx, toolsv1.NewFilesServiceClient(conn))
}
