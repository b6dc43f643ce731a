package main

import (
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
)

func connectionsCommand() *cobra.Command {
	var t target
	group := t.group("connections", "List, save and delete the accounts that tools act on")
	t.subcommand(group, "list", "List the connections, without their addresses or credentials", cobra.NoArgs, host.All, func(ctx context.Context, conn connection, _ []string) error {
		response, err := agentv1.NewDefinitionsServiceClient(conn).ListConnections(ctx, &agentv1.ListConnectionsRequest{})
		var rows []string
		for _, c := range response.GetConnections() {
			rows = append(rows, fmt.Sprintf("%s\t%s\t%v\t%s\t%s", c.GetName(), c.GetService(), c.GetDefault(), c.GetKind(), strings.Join(c.GetCredentials(), ", ")))
		}
		return t.print(response, table("NAME\tSERVICE\tDEFAULT\tKIND\tCREDENTIALS", rows), err)
	})
	t.subcommand(group, "set NAME JSON|@FILE", "Save a connection, written as in the config file, with ${NAME} for secrets", cobra.ExactArgs(2), host.All,
		func(ctx context.Context, conn connection, args []string) error {
			if t.server == "" && files.HasConnection(t.configPath(), args[0]) {
				return invalid(fmt.Errorf("%s has the connection %q, and the next run would put that back; change it there", t.configPath(), args[0]))
			}
			document, err := readJSON("the connection", args[1])
			if err != nil {
				return invalid(err)
			}
			settings, err := document.DecodeConnection(os.Getenv)
			if err != nil {
				return err
			}
			settings.Name = args[0]
			saved, err := agentv1.NewDefinitionsServiceClient(conn).CreateConnection(ctx, settings)
			return t.print(saved, "saved connection "+args[0], files.Places{{Document: document}}.Explain(err))
		})
	t.subcommand(group, "delete NAME", "Remove a connection", cobra.ExactArgs(1), host.All, func(ctx context.Context, conn connection, args []string) error {
		deleted, err := agentv1.NewDefinitionsServiceClient(conn).DeleteConnection(ctx, &agentv1.DeleteDefinitionRequest{Name: args[0]})
		return t.print(deleted, "deleted connection "+args[0], err)
	})
	return group
}
