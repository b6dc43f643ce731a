package main

import (
	"cmp"
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	templatev1 "github.com/agentstep/agentstep/gen/agentstep/template/v1"
	"github.com/agentstep/agentstep/internal/apijson"
	"github.com/agentstep/agentstep/internal/exactjson"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/problem"
)

// templates is the template service in this process, since it stores nothing.
func templates(ctx context.Context) (templatev1.TemplateServiceClient, error) {
	h, err := host.Start(ctx, host.Config{Services: []string{host.Template}, Log: newLog()})
	return templatev1.NewTemplateServiceClient(h), err
}

func schemaCommand() *cobra.Command {
	group := newGroup("schema", "Write an output schema from an example or a field list, or read one as fields")
	type convert func(ctx context.Context, client templatev1.TemplateServiceClient, value string, from files.Places) (string, error)
	add := func(use, short string, field problem.Path, do convert) {
		group.AddCommand(&cobra.Command{
			Use: use, Short: short, Long: short + ".\nGive a JSON or YAML file, inline JSON, or - for standard input.", Args: cobra.ExactArgs(1),
			RunE: func(command *cobra.Command, args []string) error {
				source := args[0]
				if !strings.ContainsAny(source[:min(1, len(source))], "@{[") {
					source = "@" + source
				}
				document, err := readJSON("the argument", source)
				if err != nil {
					return invalid(err)
				}
				client, err := templates(command.Context())
				if err != nil {
					return err
				}
				from := files.Places{{At: field, Document: document}}
				result, err := do(command.Context(), client, document.JSON, from)
				if err != nil {
					return from.Explain(err)
				}
				return printText(indented(result))
			},
		})
	}
	add("infer EXAMPLE", "Print a JSON Schema that an example matches", "example", inferSchema)
	add("from-fields FIELDS", "Print the JSON Schema of a list of {name, type, description}", "fields", fieldsToSchema)
	add("to-fields SCHEMA", "Print a JSON Schema as a field list, or say why it is beyond one", "schema", schemaToFields)
	return group
}

func inferSchema(ctx context.Context, client templatev1.TemplateServiceClient, example string, from files.Places) (string, error) {
	response, err := client.InferSchema(ctx, &templatev1.InferSchemaRequest{Example: example})
	warn(from.Describe(problem.List(response.GetWarnings()).Under("example")))
	return response.GetSchema(), err
}

func fieldsToSchema(ctx context.Context, client templatev1.TemplateServiceClient, fields string, _ files.Places) (string, error) {
	request := &templatev1.FieldsToSchemaRequest{}
	if err := apijson.UnmarshalLoose([]byte(`{"fields":`+fields+`}`), request); err != nil {
		return "", err
	}
	response, err := client.FieldsToSchema(ctx, request)
	return response.GetSchema(), err
}

func schemaToFields(ctx context.Context, client templatev1.TemplateServiceClient, text string, from files.Places) (string, error) {
	response, err := client.SchemaToFields(ctx, &templatev1.SchemaToFieldsRequest{Schema: text})
	if beyond := problem.List(response.GetBeyond()).Under("schema"); beyond != nil || err != nil {
		return "", cmp.Or[error](err, exit{exitFailed, errors.New("this schema is beyond a field list:\n" + strings.Join(from.Describe(beyond), "\n"))})
	}
	whole, err := apijson.MarshalSparse(response)
	return exactjson.Member(whole, "fields"), err
}

func resolveCommand() *cobra.Command {
	var input, steps string
	command := &cobra.Command{
		Use: "resolve TEMPLATE", Short: "Try a template on some data", Args: cobra.ExactArgs(1),
		Example: `  agentstep resolve '{{input.lines.length}} lines' --input @order.json`,
		RunE: func(command *cobra.Command, args []string) error {
			inputs, inputErr := readJSON("--input", input)
			outputs, stepsErr := readJSON("--steps", steps)
			client, err := templates(command.Context())
			if err := errors.Join(inputErr, stepsErr, err); err != nil {
				return invalid(err)
			}
			response, err := client.Resolve(command.Context(), &templatev1.ResolveRequest{Template: args[0], Input: inputs.JSON, Steps: outputs.JSON})
			if err == nil {
				err = printText(strings.TrimSuffix(response.GetText(), "\n"))
			}
			if err == nil && len(response.GetUnresolved()) > 0 {
				err = errors.New("no value for " + strings.Join(response.GetUnresolved(), ", "))
			}
			return err
		},
	}
	command.Flags().StringVar(&input, "input", "{}", "the input, as `JSON` or @FILE")
	command.Flags().StringVar(&steps, "steps", "{}", "earlier steps' outputs by name, as `JSON` or @FILE")
	return command
}
