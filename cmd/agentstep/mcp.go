package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/mcpserver"
)

func mcpCommand() *cobra.Command {
	var t target
	command := t.configured(nil, "mcp", "Offer the stored flows as MCP tools, over standard input and output", cobra.NoArgs,
		func(ctx context.Context, conn connection, _ []string) error {
			if err := mcpserver.New(conn).ServeStdio(ctx); ctx.Err() == nil {
				return err
			}
			return nil
		})
	t.dataFlag(command)
	t.serverFlag(command)
	t.addressFlag(command)
	return command
}
