package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	runsv1 "github.com/agentstep/agentstep/gen/agentstep/runs/v1"
	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/host"
)

func keysCommand() *cobra.Command {
	var t target
	life := time.Duration(-1)
	request, needed := &runsv1.CreateKeyRequest{}, []string{host.Runs}
	group := t.group("keys", "Make, list and revoke API keys")
	group.PersistentFlags().StringVar(&request.Tenant, "tenant", "", "whose keys, by `name` (default: the caller's own, or default)")
	create := t.subcommand(group, "create NAME", "Make a key and print it, once", cobra.ExactArgs(1), needed, func(ctx context.Context, conn connection, args []string) error {
		if request.GetScopes() == nil {
			return invalid(errors.New("say what the key may do, as in --scope read,run"))
		}
		if request.Name = args[0]; life != -1 {
			request.ExpireTime = timestamppb.New(time.Now().Add(life))
		}
		key, err := runsv1.NewAccessServiceClient(conn).CreateKey(ctx, request)
		return t.print(key, key.GetToken(), err)
	})
	create.Flags().StringSliceVar(&request.Scopes, "scope", nil, "a `list` of "+strings.Join(access.Scopes, ", "))
	create.Flags().Var(span{&life}, "expires", "how long it works, such as 90d (default: for ever)")
	t.subcommand(group, "list", "List keys", cobra.NoArgs, needed, func(ctx context.Context, conn connection, _ []string) error {
		listed, err := runsv1.NewAccessServiceClient(conn).ListKeys(ctx, &runsv1.ListKeysRequest{Tenant: request.GetTenant()})
		var rows []string
		for _, key := range listed.GetKeys() {
			expires := "never"
			if key.GetExpireTime() != nil {
				expires = localTime(key.GetExpireTime())
			}
			rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%s\t%s", key.GetId(), excerpt(key.GetName()), strings.Join(key.GetScopes(), ","), localTime(key.GetCreateTime()), expires))
		}
		return t.print(listed, table("ID\tNAME\tSCOPES\tMADE\tEXPIRES", rows), err)
	})
	t.subcommand(group, "revoke ID", "Revoke a key", cobra.ExactArgs(1), needed, func(ctx context.Context, conn connection, args []string) error {
		revoked, err := runsv1.NewAccessServiceClient(conn).RevokeKey(ctx, &runsv1.RevokeKeyRequest{Id: args[0], Tenant: request.GetTenant()})
		return t.print(revoked, "revoked key "+args[0], err)
	})
	return group
}
