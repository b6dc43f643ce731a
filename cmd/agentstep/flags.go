package main

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/runstate"
)

// moment is a flag that takes a time.
type moment struct{ to **timestamppb.Timestamp }

func (moment) String() string { return "" }
func (moment) Type() string   { return "time" }

func (m moment) Set(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.ParseInLocation(layout, text, time.Local); err == nil {
			*m.to = timestamppb.New(at)
			return nil
		}
	}
	age, err := runstate.ParseDuration(text)
	if *m.to = timestamppb.New(time.Now().Add(-age)); err != nil {
		return errors.New("write a date such as 2030-01-31, a time in RFC 3339, or an age such as 3d")
	}
	return nil
}

// span is a flag that takes a duration, days included.
type span struct{ to *time.Duration }

func (span) String() string { return "" }
func (span) Type() string   { return "duration" }

func (s span) Set(text string) (err error) {
	*s.to, err = runstate.ParseDuration(text)
	return err
}

// fromEnvironment gives each flag that was left out its variable's value: AGENTSTEP_RUNS_ADDR for --runs-addr.
func fromEnvironment(flags *pflag.FlagSet) (err error) {
	// Whoever names a data folder or a database must not find their run on a server.
	local := flags.Changed("data") || flags.Changed("database")
	if server, _ := flags.GetString("server"); local && server != "" {
		return errors.New("--data and --database cannot be used with --server, which has its own data")
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		if local && flag.Name == "server" {
			return
		}
		name := "AGENTSTEP_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		if value := os.Getenv(name); value != "" && !flag.Changed && flags.Set(flag.Name, value) != nil {
			err = fmt.Errorf("%s does not hold a value that --%s takes", name, flag.Name)
		}
	})
	return err
}

// readJSON reads a flag that is JSON, @FILE or @-.
func readJSON(flag, value string) (document *files.Document, err error) {
	switch path, isPath := strings.CutPrefix(value, "@"); {
	case !isPath:
		if document, err = files.Parse(flag, strings.NewReader(value), files.JSON); err != nil {
			err = fmt.Errorf("%w; to read a file, write @FILE", err)
		}
	case path == "-":
		document, err = files.Parse("standard input", os.Stdin, files.JSON)
	default:
		document, err = files.Read(path, files.JSON)
	}
	if err == nil && document.JSON == "" {
		err = fmt.Errorf("%s is empty", document.Name)
	}
	return document, err
}

func byFlag(command *cobra.Command, name *string) {
	command.Flags().StringVar(name, "by", os.Getenv("USER"), "decide under this `name`")
}
