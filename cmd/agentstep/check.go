package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/files"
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
	bundle, err := t.loadConfig()
	switch {
	case err != nil:
		return err
	case bundle == nil && len(flows) == 0:
		return invalid(errors.New("nothing to check: give a flow file or --config"))
	case bundle == nil:
		bundle = files.NewBundle()
	}
	for _, flow := range flows {
		err = errors.Join(err, bundle.AddFlow(flow))
	}
	if err != nil {
		return invalid(err)
	}
	// A folder of its own, so that the result depends on the files alone.
	if t.data, err = os.MkdirTemp("", "agentstep-check"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.data)) }()
	conn, err := t.connect(ctx, host.All...)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, conn.Close()) }()
	bundle.Request.ValidateOnly = true
	if err := apply(ctx, conn, bundle); err != nil {
		return err
	}
	for _, place := range bundle.Places {
		fmt.Println("ok", place.Document.Name)
	}
	return nil
}
