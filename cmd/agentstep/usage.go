package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/agentstep/agentstep/internal/problem"
)

// addSection adds commands that the help lists under one title.
func addSection(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, command := range commands {
		command.GroupID = title
		explainArguments(command)
		root.AddCommand(command)
	}
}

// explainArguments makes a command and those under it say what they take, where cobra only counts.
func explainArguments(command *cobra.Command) {
	var names []string
	for _, inner := range command.Commands() {
		names = append(names, inner.Name())
		explainArguments(inner)
	}
	check := command.Args
	command.Args = func(_ *cobra.Command, args []string) error {
		switch {
		case check == nil || check(command, args) == nil:
			return nil
		case names != nil:
			return fmt.Errorf("unknown command %q%s", args[0], problem.Hint(args[0], names))
		default:
			return errors.New("wrong number of arguments; write: " + command.UseLine())
		}
	}
}

func suggestFlag(command *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok || unknown.GetSpecifiedShortnames() != "" {
		return err
	}
	var names []string
	command.Flags().VisitAll(func(flag *pflag.Flag) { names = append(names, flag.Name) })
	if nearest := problem.Nearest(unknown.GetSpecifiedName(), names); nearest != "" {
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	}
	return err
}
