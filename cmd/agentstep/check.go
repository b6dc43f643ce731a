package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/progress"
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

func check(ctx context.Context, t target, flows []string) error {
	bundle, _, err := t.loadWith(flows)
	if err != nil {
		return err
	}
	bundle.Request.ValidateOnly, bundle.Request.Advise, bundle.Request.AssumeVersions = true, true, t.server == ""
	return t.withScratch(ctx, func(conn connection) error {
		response, err := apply(ctx, conn, bundle, warn)
		if err != nil {
			return err
		}
		for _, advice := range bundle.Places.Describe(response.GetAdvice()) {
			fmt.Fprintln(os.Stderr, "advice:", progress.Printable(advice))
		}
		for _, place := range bundle.Places {
			fmt.Println("ok", place.Document.Name)
		}
		return nil
	})
}
