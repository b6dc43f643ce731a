// Package workspace is the built-in file tools. A workspace is rows in the database, so no
// path reaches the file system or another workspace.
package workspace

import (
	"bytes"
	"cmp"
	"context"
	"database/sql"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/fileref"
	"github.com/agentstep/agentstep/internal/limits"
	"github.com/agentstep/agentstep/internal/plaintext"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/tools/internal/action"
	"github.com/agentstep/agentstep/services/tools/internal/filestore"
)

const (
	largestText = 1 << 20
	mostFiles   = 10_000
	pathArg     = `"path": {"type": "string", "maxLength": 512, "description": "A path inside the workspace, such as notes.md."}`
	fileIDArg   = `"fileId": {"type": "string", "description": "The id of a stored file."}`
)

type workspaces struct {
	db    *sqldb.DB
	files *filestore.Store
}

// Tools returns the tools by name.
func Tools(db *sqldb.DB, files *filestore.Store) map[string]action.Tool {
	const read, idempotent = toolsv1.Effect_EFFECT_READ, toolsv1.Effect_EFFECT_IDEMPOTENT
	w := workspaces{db, files}
	return map[string]action.Tool{
		"read_file": action.BuiltIn(read, "Read a file of your workspace, which is kept between runs.", pathArg, []string{"path"}, w.read),
		"write_file": action.BuiltIn(idempotent, "Create a text file in your workspace, or replace all of one. To add to a file, read it first.",
			pathArg+`, "content": {"type": "string"}`, []string{"path", "content"}, w.write),
		"list_files": action.BuiltIn(read, "List the files of your workspace.", "", nil, w.list),
		"putFile":    action.BuiltIn(idempotent, "Give a stored file a path in the workspace.", pathArg+", "+fileIDArg, []string{"path", "fileId"}, w.put),
		"getFile": action.BuiltIn(read, "Get a stored file by its id, or a workspace file by its path, as a link that expires or with its content.",
			pathArg+", "+fileIDArg+`, "mode": {"enum": ["url", "content"], "description": "Default url."}`, nil, w.get),
	}
}

func pathOf(call *action.Call) (string, error) {
	given := strings.ReplaceAll(call.Text("path"), `\`, "/")
	clean := path.Clean(given)
	if !fs.ValidPath(clean) || clean == "." || strings.ContainsFunc(clean, unicode.IsControl) || slices.Contains(strings.Split(given, "/"), "..") {
		return "", fmt.Errorf("%.100q is not a path inside the workspace; write one such as notes/today.md", call.Text("path"))
	}
	return clean, nil
}

// load returns a stored file's id, or else a text.
func (w workspaces) load(ctx context.Context, call *action.Call) (name, file, content string, err error) {
	if name, err = pathOf(call); err != nil {
		return "", "", "", err
	}
	err = w.db.Row(ctx, `SELECT file, content FROM workspace_files WHERE tenant = ? AND workspace = ? AND path = ?`,
		call.Tenant, call.Workspace, name).Scan(&file, &content)
	if errors.Is(err, sql.ErrNoRows) {
		err = fmt.Errorf("the file %s does not exist", name)
	}
	return name, file, content, err
}

func (w workspaces) read(ctx context.Context, call *action.Call) (string, error) {
	name, id, content, err := w.load(ctx, call)
	if err != nil || id == "" {
		return exactjson.Quote(content), err
	}
	file, err := w.files.Get(ctx, call.Tenant, id)
	if err != nil {
		return "", err
	}
	if fileref.IsNative(file.GetMimeType()) {
		call.Files = append(call.Files, file)
		return exactjson.Quote(fmt.Sprintf("(%s, %s, stored as %s)", name, file.GetMimeType(), id)), nil
	}
	whole, err := w.files.ReadAll(ctx, call.Tenant, file)
	if err == nil {
		whole, err = plaintext.Read(bytes.NewReader(whole))
	}
	return exactjson.Quote(string(whole)), err
}

func (w workspaces) write(ctx context.Context, call *action.Call) (string, error) {
	content := call.Text("content")
	if len(content) > largestText {
		return "", fmt.Errorf("the content is larger than the limit of %d MiB", largestText>>20)
	}
	if strings.Contains(content, "\x00") {
		return "", errors.New("the content holds a NUL character, so it is not text")
	}
	return w.save(ctx, call, "", content, len(content))
}

func (w workspaces) put(ctx context.Context, call *action.Call) (string, error) {
	file, err := w.files.Get(ctx, call.Tenant, call.Text("fileId"))
	if err != nil {
		return "", err
	}
	return w.save(ctx, call, file.GetId(), "", int(file.GetSize()))
}

func (w workspaces) save(ctx context.Context, call *action.Call, file, content string, size int) (string, error) {
	name, err := pathOf(call)
	if err != nil {
		return "", err
	}
	return entry(name, size), action.Commit(ctx, w.db, func(tx *sqldb.Tx) error {
		var others int
		err := tx.Row(ctx, `SELECT count(*) FROM workspace_files WHERE tenant = ? AND workspace = ? AND path <> ?`, call.Tenant, call.Workspace, name).Scan(&others)
		if err != nil || others >= mostFiles {
			return cmp.Or(err, fmt.Errorf("the workspace has its limit of %d files", mostFiles))
		}
		_, err = tx.Exec(ctx, `INSERT INTO workspace_files (tenant, workspace, path, size, file, content) VALUES (?, ?, ?, ?, ?, ?)
			ON CONFLICT (tenant, workspace, path) DO UPDATE SET size = excluded.size, file = excluded.file, content = excluded.content`,
			call.Tenant, call.Workspace, name, size, file, content)
		return err
	})
}

func entry(name string, size int) string {
	return new(exactjson.Object).AddText("path", name).Add("size", strconv.Itoa(size)).String()
}

func (w workspaces) list(ctx context.Context, call *action.Call) (string, error) {
	var entries []string
	err := w.db.Each(ctx, func(rows *sql.Rows) (bool, error) {
		var name string
		var size int
		err := rows.Scan(&name, &size)
		entries = append(entries, entry(name, size))
		return true, err
	}, `SELECT path, size FROM workspace_files WHERE tenant = ? AND workspace = ? ORDER BY path`, call.Tenant, call.Workspace)
	return exactjson.Array(entries), err
}

func (w workspaces) find(ctx context.Context, call *action.Call) (*toolsv1.File, error) {
	if (call.Arg("path") == "") == (call.Arg("fileId") == "") {
		return nil, errors.New("give a fileId or a path, but not both")
	}
	id := call.Text("fileId")
	if id == "" {
		name, file, content, err := w.load(ctx, call)
		if id = file; err != nil {
			return nil, err
		} else if id == "" {
			return w.files.Put(ctx, call.Tenant, name, "", strings.NewReader(content))
		}
	}
	return w.files.Get(ctx, call.Tenant, id)
}

func (w workspaces) get(ctx context.Context, call *action.Call) (string, error) {
	file, err := w.find(ctx, call)
	if err != nil {
		return "", err
	}
	result := new(exactjson.Object).AddText("id", file.GetId()).AddText("name", file.GetName()).
		AddText("mimeType", file.GetMimeType()).Add("size", strconv.Itoa(int(file.GetSize())))
	if call.Text("mode") != "content" {
		return result.AddText("url", w.files.Sign(call.Tenant, file.GetId(), time.Now().Add(filestore.LinkLife))).String(), nil
	}
	if file.GetSize() > limits.Value/4 {
		return "", fmt.Errorf("only a file of up to %d MiB can be given as content; use the mode url", limits.Value>>22)
	}
	whole, err := w.files.ReadAll(ctx, call.Tenant, file)
	if text, err := plaintext.Read(bytes.NewReader(whole)); err == nil && !fileref.IsNative(file.GetMimeType()) {
		result.AddText("text", string(text))
	}
	return result.AddText("content", base64.StdEncoding.EncodeToString(whole)).String(), err
}
