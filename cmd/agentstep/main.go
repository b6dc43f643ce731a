// Command agentstep runs the AI step of a business workflow. It is the only place that
// reads flags and the environment.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/progress"
)

// Exit statuses.
const (
	exitFailed  = 1
	exitInvalid = 2
	exitWaiting = 3
)

// exit ends the command with a status. With no error, there is nothing more to say.
type exit struct {
	status int
	err    error
}

func (e exit) Error() string { return fmt.Sprint(e.err) }

func invalid(err error) error {
	if err == nil {
		return nil
	}
	return exit{exitInvalid, err}
}

// asInvalid is invalid for any error but a service's, which has its own status.
func asInvalid(err error) error {
	if _, remote := errors.AsType[statusError](err); remote {
		return err
	}
	return invalid(err)
}

func main() { os.Exit(execute()) }

func execute() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	understood := false
	root := &cobra.Command{
		Use:           "agentstep",
		Short:         "Run the AI step of a business workflow: tools, a checked answer, and a record of every round",
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(command *cobra.Command, _ []string) error {
			if understood = !slices.ContainsFunc(os.Args, func(arg string) bool { return !utf8.ValidString(arg) }); !understood {
				return errors.New("an argument is not UTF-8 text")
			}
			return invalid(fromEnvironment(command.Flags()))
		},
	}
	root.SetFlagErrorFunc(suggestFlag)
	addSection(root, "Write flows", initCommand(), checkCommand(), resolveCommand(), schemaCommand(), importCommand())
	addSection(root, "Run them", runCommand(), chatCommand(), batchCommand(), runsCommand(), serveCommand(), mcpCommand())
	addSection(root, "Test and measure them", replayCommand(), testCommand(), evalCommand(), labelCommand(), calibrateCommand())
	addSection(root, "Manage what is stored", applyCommand(), flowsCommand(), rolesCommand(), providersCommand(), connectionsCommand(), toolsCommand(), filesCommand())
	addSection(root, "Look after a server", keysCommand(), rotateKeyCommand(), backupCommand(), moveCommand())
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if !understood {
		err = invalid(fmt.Errorf("%w\nsee '%s --help'", err, command.CommandPath()))
	}
	result := classify(err)
	if result.err != nil {
		fmt.Fprintln(os.Stderr, progress.Printable(result.Error()))
	}
	return result.status
}

type statusError interface {
	error
	GRPCStatus() *status.Status
}

func classify(err error) exit {
	if result, ok := errors.AsType[exit](err); ok {
		return result
	}
	if _, ok := errors.AsType[files.InvalidError](err); ok {
		return exit{exitInvalid, err}
	}
	remote, ok := errors.AsType[statusError](err)
	if !ok {
		return exit{exitFailed, err}
	}
	s := remote.GRPCStatus()
	switch s.Code() {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition:
		return exit{exitInvalid, errors.New(s.Message())}
	case codes.Unavailable:
		return exit{exitFailed, errors.New("the server is not available: " + s.Message())}
	case codes.Unauthenticated:
		return exit{exitFailed, errors.New(s.Message() + "\nthis command takes the key as --token or AGENTSTEP_TOKEN")}
	default:
		return exit{exitFailed, errors.New(s.Message())}
	}
}
