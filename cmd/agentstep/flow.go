package main

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	toolsv1 "github.com/agentstep/agentstep/gen/agentstep/tools/v1"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
)

// flowOptions is what the commands that run a flow share.
type flowOptions struct {
	target
	input   string
	request agentv1.RunFlowRequest
	places  files.Places
}

func (o *flowOptions) flags(command *cobra.Command, input string) {
	o.configFlag(command)
	o.dataFlag(command)
	o.serverFlag(command)
	o.addressFlag(command)
	flags := command.Flags()
	flags.StringVar(&o.input, "input", "{}", input+", as `JSON`, @FILE, or @- for standard input")
	flags.StringToStringVar(&o.request.Connections, "connection", nil, "use an account, as `SERVICE=NAME`")
	flags.StringToStringVar(&o.request.Labels, "label", nil, "add a label, as `KEY=VALUE`")
}

// prepared fills in the request and applies the config, and then calls run.
func (o *flowOptions) prepared(ctx context.Context, flow string, run func(connection) error) error {
	if err := o.load(flow); err != nil {
		return invalid(err)
	}
	return o.withConfig(ctx, func(conn connection) error {
		if err := o.places.StoreAttached(ctx, toolsv1.NewFilesServiceClient(conn)); err != nil {
			return err
		}
		return run(conn)
	})
}

func (o *flowOptions) load(flow string) error {
	input, err := readJSON("--input", o.input)
	if err != nil {
		return err
	}
	if o.request.Input = input.JSON; strings.HasPrefix(o.input, "@") {
		o.places = append(o.places, files.Place{At: "input", Document: input})
	}
	if !isFile(flow) {
		o.request.Name = flow
		return nil
	}
	var document *files.Document
	o.request.Flow, document, err = files.LoadFlow(flow)
	o.places = append(o.places, files.Place{At: "flow", Document: document})
	return err
}

func (o *flowOptions) flow(ctx context.Context, conn connection) (*agentv1.Flow, error) {
	if o.request.GetFlow() != nil {
		return o.request.GetFlow(), nil
	}
	return agentv1.NewDefinitionsServiceClient(conn).GetFlow(ctx, &agentv1.GetDefinitionRequest{Name: o.request.GetName()})
}

// openKeys returns the keys that the flow reads as files, and all that it reads, but for
// those that --input gives.
func (o *flowOptions) openKeys(ctx context.Context, conn connection) (asFiles, all []string, err error) {
	flow, err := o.flow(ctx, conn)
	if err == nil {
		asFiles, all, err = files.InputKeys(ctx, templatev1.NewTemplateServiceClient(conn), flow)
	}
	given := func(key string) bool { return exactjson.Member(o.request.GetInput(), key) != "" }
	return slices.DeleteFunc(asFiles, given), slices.DeleteFunc(all, given), err
}

func isFile(flow string) bool {
	if info, err := os.Stat(flow); err == nil && !info.IsDir() {
		return true
	}
	return strings.ContainsAny(flow, `/\`) || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(flow)))
}
