package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/host"
)

func checkCommand() *cobra.Command {
	var t target
	command := &cobra.Command{
		Use:   "check [FLOW...]",
		Short: "Check a config and flow files without running or storing anything",
		RunE:  func(command *cobra.Command, flows []string) error { return check(command.Context(), t, flows) },
	}
	t.configFlag(command)
	t.serverFlag(command)
	return command
}

func check(ctx context.Context, t target, flows []string) (err error) {
	bundle, _, err := t.loadWith(flows)
	if err != nil {
		return err
	}
	// A folder of its own, so that the result depends on the files alone.
	if t.data, err = os.MkdirTemp("", "agentstep-check"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.data)) }()
	bundle.Request.ValidateOnly, bundle.Request.AssumeVersions = true, t.server == ""
	return t.with(ctx, host.All, func(conn connection) error {
		if _, err := apply(ctx, conn, bundle); err != nil {
			return err
		}
		for _, place := range bundle.Places {
			fmt.Println("ok", place.Document.Name)
		}
		return nil
	})
}
