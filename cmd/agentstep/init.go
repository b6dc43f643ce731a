package main

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/starter"
)

func initCommand() *cobra.Command {
	var onlySchemas bool
	command := &cobra.Command{
		Use: "init [FOLDER]", Short: "Write a small project that runs as it is", Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			dir := append(args, ".")[0]
			if onlySchemas {
				return starter.WriteSchemas(dir)
			}
			if err := starter.Write(dir); errors.Is(err, fs.ErrExist) {
				return invalid(fmt.Errorf("%w; give another folder, or --schemas to write only the editors' schemas", err))
			} else if err != nil {
				return err
			}
			return printText("Wrote agentstep.yaml and flows/receipt.yaml. In that folder, try:\n\n" +
				"  agentstep run receipt --input @sample.json\n\nIts answer is scripted until you name a model in agentstep.yaml.")
		},
	}
	command.Flags().BoolVar(&onlySchemas, "schemas", false, "write only the JSON Schemas for editors, replacing older ones")
	return command
}
