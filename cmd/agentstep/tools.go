package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/progress"
)

type toolsOptions struct {
	target
	listing agentv1.ListToolsRequest
	call    agentv1.RunToolRequest
}

func toolsCommand() *cobra.Command {
	var o toolsOptions
	group := o.group("tools", "List the tools, and call one")
	list := o.configured(group, "list [PATTERN]", "List tools, with those of MCP servers and OpenAPI documents", cobra.MaximumNArgs(1), o.list)
	list.Flags().StringVar(&o.listing.Connection, "connection", "", "ask the connection with this `name`, not its service's default")
	call := o.configured(group, "call TOOL [ARGS]", "Call a tool, as a run of its own; ARGS is JSON or @FILE", cobra.RangeArgs(1, 2), o.run)
	o.addressFlag(call)
	call.Flags().StringToStringVar(&o.call.Connections, "connection", nil, "use an account, as `SERVICE=NAME`")
	call.Flags().StringVar(&o.call.Workspace, "workspace", "", "the `name` of the workspace of the file tools; a flow's is its name")
	return group
}

func (o *toolsOptions) list(ctx context.Context, conn connection, args []string) error {
	all := &agentv1.ListToolsResponse{}
	for o.listing.Pattern = strings.Join(args, ""); ; {
		page, err := agentv1.NewAgentServiceClient(conn).ListTools(ctx, &o.listing)
		if err != nil {
			return err
		}
		o.listing.PageToken, page.NextPageToken = page.GetNextPageToken(), ""
		if proto.Merge(all, page); o.listing.GetPageToken() == "" {
			break
		}
	}
	var rows []string
	for _, name := range slices.Sorted(maps.Keys(all.GetTools())) {
		tool := all.GetTools()[name]
		rows = append(rows, name+"\t"+apijson.ShortName(tool.GetEffect())+"\t"+excerpt(tool.GetDescription()))
	}
	errs := []error{o.print(all, table("TOOL\tEFFECT\tDESCRIPTION", rows), nil)}
	for _, service := range slices.Sorted(maps.Keys(all.GetErrors())) {
		errs = append(errs, fmt.Errorf("the tools of %s cannot be listed: %s", service, all.GetErrors()[service]))
	}
	return errors.Join(errs...)
}

func (o *toolsOptions) run(ctx context.Context, conn connection, args []string) error {
	arguments, err := readJSON("ARGS", append(args, "{}")[1])
	if err != nil {
		return invalid(err)
	}
	o.call.Name, o.call.Args = args[0], arguments.JSON
	run, err := agentv1.NewAgentServiceClient(conn).RunTool(ctx, &o.call)
	if err != nil {
		return err
	}
	if run.GetError() != nil {
		fmt.Fprintln(os.Stderr, progress.Printable(run.GetError().GetMessage()))
	}
	for _, pending := range run.GetPending() {
		fmt.Fprintln(os.Stderr, progress.Printable(pending.GetMessage()))
	}
	return o.report(run)
}
