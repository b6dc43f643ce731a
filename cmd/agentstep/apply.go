package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	commonv1 "github.com/agentstep/agentstep/gen/agentstep/common/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
)

type applyOptions struct {
	target
	dryRun bool
	source string
}

func applyCommand() *cobra.Command {
	var o applyOptions
	command := &cobra.Command{
		Use:   "apply [FLOW...]",
		Short: "Validate a config and flow files, store them, and show what changed",
		Long: `Validate the config, its flows and any others given, and only then store them.
What differs from the stored gets a new version, so repeating the command changes nothing.`,
		RunE: func(command *cobra.Command, flows []string) error { return o.run(command.Context(), flows) },
	}
	o.configFlag(command)
	o.dataFlag(command)
	o.serverFlag(command)
	o.jsonFlag(command)
	command.Flags().BoolVar(&o.dryRun, "dry-run", false, "show what would change, and store nothing")
	command.Flags().StringVar(&o.source, "source", "", "apply under this `name`, and remove what it applied before and now leaves out")
	return command
}

func (o *applyOptions) run(ctx context.Context, flows []string) error {
	bundle, listed, err := o.loadWith(flows)
	if err != nil {
		return err
	}
	request := bundle.Request
	request.Source = cmp.Or(o.source, request.GetSource())
	return o.with(ctx, host.All, func(conn connection) error {
		request.ValidateOnly = true
		response, err := apply(ctx, conn, bundle, warn)
		if err == nil && !o.dryRun {
			err = o.store(ctx, conn, bundle, listed)
		}
		return o.print(response, o.describe(response.GetChanges()), err)
	})
}

// store applies a bundle that is known to be valid.
func (o *applyOptions) store(ctx context.Context, conn connection, bundle *files.Bundle, listed int) error {
	requests := []*agentv1.ApplyRequest{bundle.Request}
	// Applied again with no source, the other flows are no longer the config file's to remove.
	if all := bundle.Request.GetFlows(); bundle.Request.GetSource() == files.ConfigSource && listed < len(all) {
		requests = append(requests, &agentv1.ApplyRequest{Flows: all[listed:]})
	}
	err := bundle.Places.StoreAttached(ctx, toolsv1.NewFilesServiceClient(conn))
	for _, request := range requests {
		if request.ValidateOnly = false; err == nil {
			_, err = agentv1.NewAgentServiceClient(conn).Apply(ctx, request)
		}
	}
	return err
}

func (o *applyOptions) describe(changes []*commonv1.Change) string {
	if len(changes) == 0 {
		return "nothing changes"
	}
	var lines []string
	for _, change := range changes {
		line := fmt.Sprintf("%s %s %s", apijson.ShortName(change.GetAction()), change.GetKind(), change.GetName())
		if change.GetVersion() > 0 && change.GetKind() != "model-role" {
			line += fmt.Sprint("@", change.GetVersion())
		}
		if len(change.GetFields()) > 0 {
			line += ": " + strings.Join(change.GetFields(), ", ")
		}
		lines = append(lines, line)
	}
	if o.dryRun {
		lines = append(lines, "this was a dry run; nothing was stored")
	}
	return strings.Join(lines, "\n")
}

// apply applies a bundle, if there is one, and gives its warnings to tell.
func apply(ctx context.Context, conn grpc.ClientConnInterface, bundle *files.Bundle, tell func([]string)) (*agentv1.ApplyResponse, error) {
	if bundle == nil {
		return nil, nil
	}
	if !bundle.Request.GetValidateOnly() {
		if err := bundle.Places.StoreAttached(ctx, toolsv1.NewFilesServiceClient(conn)); err != nil {
			return nil, err
		}
	}
	response, err := agentv1.NewAgentServiceClient(conn).Apply(ctx, bundle.Request)
	tell(bundle.Places.Describe(response.GetWarnings()))
	return response, bundle.Places.Explain(err)
}
