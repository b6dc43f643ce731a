package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/atomicfile"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/runs"
	"github.com/agentstep/agentstep/services/tools"
)

func backupCommand() *cobra.Command {
	var t target
	command := &cobra.Command{
		Use: "backup FOLDER", Short: "Copy the data folder to a new one, while a server may be using it", Args: cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error { return t.backUp(command.Context(), args[0]) },
	}
	t.dataFlag(command)
	return command
}

func (t *target) backUp(ctx context.Context, to string) error {
	if t.database != "" {
		return invalid(errors.New("back PostgreSQL up with its own tools, such as pg_dump"))
	}
	if !t.has(host.Runs) {
		return invalid(fmt.Errorf("no runs are stored in %s; give --data", t.data))
	}
	if _, err := os.Lstat(to); err == nil {
		return invalid(fmt.Errorf("%s exists; give a new folder", to))
	}
	// Under another name until it is whole.
	partial, err := os.MkdirTemp(filepath.Dir(filepath.Clean(to)), ".backup-")
	if err != nil {
		return invalid(err)
	}
	defer os.RemoveAll(partial)
	// In this order, the copy knows of every write and file that its runs do.
	for _, name := range []string{"runs.db", "tools.db"} {
		if err := sqldb.Backup(ctx, filepath.Join(t.data, name), filepath.Join(partial, name)); err != nil {
			return err
		}
	}
	names, err := fs.Glob(os.DirFS(t.data), "files/*/file_"+strings.Repeat("?", 32))
	for _, name := range append(names, "secret.key") {
		err = cmp.Or(err, copyIfThere(filepath.Join(t.data, name), filepath.Join(partial, name)))
	}
	if err == nil {
		err = os.Rename(partial, to)
	}
	return t.print(nil, "done; use it with --data "+to, err)
}

func copyIfThere(from, to string) error {
	content, err := os.ReadFile(filepath.Clean(from))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(to), 0o700)); err != nil {
		return err
	}
	return atomicfile.WriteBytes(to, content)
}

func moveCommand() *cobra.Command {
	var t target
	command := &cobra.Command{
		Use: "move --database URL", Short: "Move the data folder's runs, credentials and files into an empty PostgreSQL database", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if t.database == "" {
				return invalid(errors.New("give --database"))
			}
			// Runs first, so that none can go on in the folder without its ledger.
			if err := runs.Move(command.Context(), t.location()); err != nil {
				return err
			}
			if err := tools.Move(command.Context(), tools.Config{Location: t.location(), Blobs: t.blobs}); err != nil {
				return fmt.Errorf("%w; repeat the command before you start a server", err)
			}
			return printText("done; start the servers with --database and the same secret key")
		},
	}
	t.dataFlag(command)
	return command
}
