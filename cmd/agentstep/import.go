package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/importer"
	"github.com/agentstep/agentstep/internal/progress"
)

func importCommand() *cobra.Command {
	var request importer.Request
	command := &cobra.Command{
		Use: "import --from SYSTEM FILE", Short: "Print another system's workflow as a flow", Args: cobra.ExactArgs(1),
		Long:    "Print another system's workflow as a flow. Give - for standard input.\nWhat the flow needs, and how it differs from its source, goes to standard error.",
		Example: "  agentstep import --from loopfour workflow.json > flow.yaml",
		RunE: func(command *cobra.Command, args []string) error {
			request.Path, request.Text = "standard input", os.Stdin
			if args[0] != "-" {
				file, err := os.Open(filepath.Clean(args[0]))
				if err != nil {
					return invalid(err)
				}
				defer file.Close()
				request.Path, request.Text = args[0], file
			}
			return printImported(command, request)
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.System, "from", "", "the `SYSTEM`: "+strings.Join(importer.Systems(), ", "))
	flags.StringVar(&request.Name, "name", "", "the flow's `NAME`, in place of the source's or the file's")
	flags.StringSliceVar(&request.Subflows, "flow", nil, "an `ACTION` of the source that is a stored flow here, not a tool")
	return command
}

func printImported(command *cobra.Command, request importer.Request) error {
	if request.System == "" {
		return invalid(fmt.Errorf("say which system the file is from, with --from %s", strings.Join(importer.Systems(), "|")))
	}
	client, err := templates(command.Context())
	if err != nil {
		return err
	}
	result, err := importer.Import(command.Context(), client, request)
	if err != nil {
		return asInvalid(err)
	}
	for _, need := range result.Needs {
		fmt.Fprintln(os.Stderr, "needs:", progress.Printable(need))
	}
	for _, note := range result.Notes {
		fmt.Fprintln(os.Stderr, "note:", progress.Printable(note))
	}
	_, err = fmt.Print(result.YAML)
	return err
}
