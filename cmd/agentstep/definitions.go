package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/host"
)

// definitionCalls is the methods for one kind of definition.
type definitionCalls[D definition] struct {
	kind   string
	get    func(agentv1.DefinitionsServiceClient, context.Context, *agentv1.GetDefinitionRequest, ...grpc.CallOption) (D, error)
	remove func(agentv1.DefinitionsServiceClient, context.Context, *agentv1.DeleteDefinitionRequest, ...grpc.CallOption) (*agentv1.DeleteDefinitionResponse, error)
	list   func(context.Context, agentv1.DefinitionsServiceClient, *agentv1.ListDefinitionsRequest) (page []D, next string, err error)
	// heading and summary are the last columns of a list.
	heading string
	summary func(D) string
}

type definition interface {
	proto.Message
	GetName() string
	GetVersion() int32
	GetCreateTime() *timestamppb.Timestamp
}

func flowsCommand() *cobra.Command {
	var t target
	var request agentv1.SuggestReferencesRequest
	group := definitionCalls[*agentv1.Flow]{
		kind: "flow", heading: "DESCRIPTION", summary: (*agentv1.Flow).GetDescription,
		get: agentv1.DefinitionsServiceClient.GetFlow, remove: agentv1.DefinitionsServiceClient.DeleteFlow,
		list: func(ctx context.Context, c agentv1.DefinitionsServiceClient, request *agentv1.ListDefinitionsRequest) ([]*agentv1.Flow, string, error) {
			page, err := c.ListFlows(ctx, request)
			return page.GetFlows(), page.GetNextPageToken(), err
		},
	}.command(&t)
	t.subcommand(group, "suggest NAME [TEXT]", "Complete a reference, from the flow's schemas and its latest run", cobra.RangeArgs(1, 2), host.All,
		func(ctx context.Context, conn connection, args []string) error {
			request.Name, request.Text = args[0], strings.Join(args[1:], "")
			response, err := agentv1.NewAgentServiceClient(conn).SuggestReferences(ctx, &request)
			var rows []string
			for _, s := range response.GetSuggestions() {
				rows = append(rows, s.GetPath()+"\t"+s.GetType()+"\t"+s.GetExample())
			}
			return t.print(response, table("PATH\tTYPE\tEXAMPLE", rows), err)
		}).Flags().StringVar(&request.Step, "step", "", "the `name` of the step that the reference is in")
	return group
}

func rolesCommand() *cobra.Command {
	return definitionCalls[*agentv1.Role]{
		kind: "role", heading: "DESCRIPTION", summary: func(r *agentv1.Role) string { return cmp.Or(r.GetDescription(), r.GetInstructions()) },
		get: agentv1.DefinitionsServiceClient.GetRole, remove: agentv1.DefinitionsServiceClient.DeleteRole,
		list: func(ctx context.Context, c agentv1.DefinitionsServiceClient, request *agentv1.ListDefinitionsRequest) ([]*agentv1.Role, string, error) {
			page, err := c.ListRoles(ctx, request)
			return page.GetRoles(), page.GetNextPageToken(), err
		},
	}.command(&target{})
}

func providersCommand() *cobra.Command {
	var t target
	group := definitionCalls[*agentv1.Provider]{
		kind: "provider", heading: "ID, TYPE AND MODEL",
		summary: func(p *agentv1.Provider) string {
			return fmt.Sprint(p.GetId(), " ", apijson.ShortName(p.GetType()), " ", p.GetModel(), strings.Join(p.GetProviders(), ", "))
		},
		get: agentv1.DefinitionsServiceClient.GetProvider, remove: agentv1.DefinitionsServiceClient.DeleteProvider,
		list: func(ctx context.Context, c agentv1.DefinitionsServiceClient, request *agentv1.ListDefinitionsRequest) ([]*agentv1.Provider, string, error) {
			page, err := c.ListProviders(ctx, request)
			return page.GetProviders(), page.GetNextPageToken(), err
		},
	}.command(&t)
	t.subcommand(group, "prices", "List the built-in prices, in US dollars for a million tokens", cobra.NoArgs, host.All,
		func(ctx context.Context, conn connection, _ []string) error {
			response, err := agentv1.NewDefinitionsServiceClient(conn).ListPrices(ctx, &agentv1.ListPricesRequest{})
			var rows []string
			for name, p := range response.GetPrices() {
				rows = append(rows, fmt.Sprintf("%s\t%v\t%v\t%v\t%v\t%s", name, p.GetInput(), p.GetCachedInput(), p.GetCacheWrite(), p.GetOutput(), p.GetAsOf()))
			}
			slices.Sort(rows)
			return t.print(response, table("MODEL\tINPUT\tCACHED\tCACHE WRITE\tOUTPUT\tAS OF", rows), err)
		})
	return group
}

func (calls definitionCalls[D]) command(t *target) *cobra.Command {
	group := t.group(calls.kind+"s", "List, show and delete stored "+calls.kind+"s; 'apply' saves them")
	t.subcommand(group, "list [NAME]", "List the latest versions, or every version of one; with --json, one a line", cobra.MaximumNArgs(1), host.All,
		func(ctx context.Context, conn connection, args []string) error {
			return calls.printAll(ctx, agentv1.NewDefinitionsServiceClient(conn), strings.Join(args, ""), t.json)
		})
	t.subcommand(group, "show NAME[@VERSION]", "Print one version", cobra.ExactArgs(1), host.All, func(ctx context.Context, conn connection, args []string) error {
		found, err := calls.get(agentv1.NewDefinitionsServiceClient(conn), ctx, &agentv1.GetDefinitionRequest{Name: args[0]})
		if err != nil {
			return err
		}
		text, err := apijson.MarshalSparse(found)
		return t.print(found, indented(text), err)
	})
	t.subcommand(group, "delete NAME", "Remove one, unless another definition needs it", cobra.ExactArgs(1), host.All, func(ctx context.Context, conn connection, args []string) error {
		deleted, err := calls.remove(agentv1.NewDefinitionsServiceClient(conn), ctx, &agentv1.DeleteDefinitionRequest{Name: args[0]})
		return t.print(deleted, "deleted "+calls.kind+" "+args[0], err)
	})
	return group
}

func (calls definitionCalls[D]) printAll(ctx context.Context, client agentv1.DefinitionsServiceClient, name string, asJSON bool) error {
	var rows []string
	for request := (&agentv1.ListDefinitionsRequest{Name: name}); ; {
		page, next, err := calls.list(ctx, client, request)
		for _, d := range page {
			rows = append(rows, fmt.Sprintf("%s\t%d\t%s\t%s", d.GetName(), d.GetVersion(), localTime(d.GetCreateTime()), excerpt(calls.summary(d))))
			if asJSON {
				err = cmp.Or(err, printMessage(d))
			}
		}
		if request.PageToken = next; err != nil || next == "" && asJSON {
			return err
		} else if next == "" {
			return printText(table("NAME\tVERSION\tSAVED\t"+calls.heading, rows))
		}
	}
}
