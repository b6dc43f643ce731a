// Package starter writes a project that runs as it is. It never replaces a file of the user's.
package starter

import (
	"embed"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentstep/agentstep/gen"
)

//go:embed project
var embedded embed.FS

// Write writes the project into a folder, or nothing if the folder has one of its files.
func Write(dir string) error {
	for _, name := range []string{"agentstep.yaml", "agentstep.yml", "agentstep.json", "flows/receipt.yaml", "sample.json"} {
		if _, err := os.Lstat(filepath.Join(dir, name)); err == nil {
			return fmt.Errorf("%s: %w", filepath.Join(dir, name), fs.ErrExist)
		}
	}
	project, err := fs.Sub(embedded, "project")
	if err != nil {
		return err
	}
	if err := os.CopyFS(dir, project); err != nil {
		return err
	}
	if err := WriteSchemas(dir); err != nil {
		return err
	}
	return ignoreData(filepath.Join(dir, ".gitignore"))
}

// WriteSchemas writes the JSON Schemas of this version into the folder's .schemas.
func WriteSchemas(dir string) error {
	names, err := fs.Glob(gen.Schemas, "*")
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := os.Remove(filepath.Join(dir, ".schemas", name)); err != nil && !os.IsNotExist(err) {
			return err
		}
	}
	return os.CopyFS(filepath.Join(dir, ".schemas"), gen.Schemas)
}

// ignoreData keeps the data folder, which holds the secret key, out of version control.
func ignoreData(gitignore string) error {
	const entry = ".agentstep/"
	known, err := os.ReadFile(filepath.Clean(gitignore))
	if err != nil && !os.IsNotExist(err) {
		return err
	}
	text := string(known)
	if slices.Contains(strings.Fields(text), entry) {
		return nil
	}
	if text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	return os.WriteFile(gitignore, []byte(text+entry+"\n"), 0o644) //nolint:gosec // an ordinary source file
}
