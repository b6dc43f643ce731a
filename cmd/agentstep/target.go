package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	agentv1 "github.com/agentstep/agentstep/gen/agentstep/agent/v1"
	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/progress"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/internal/sqlitedb"
	"github.com/agentstep/agentstep/services/tools"
)

// target is where a command's services are: in a running server, or in its own process.
type target struct{ server, data, config string }

type connection interface {
	grpc.ClientConnInterface
	io.Closer
}

func (t *target) dataFlag(command *cobra.Command) {
	command.PersistentFlags().StringVar(&t.data, "data", ".agentstep", "the `folder` that holds runs and credentials")
}

func (t *target) serverFlag(command *cobra.Command) {
	command.PersistentFlags().StringVar(&t.server, "server", "", "use the running server at this `address`")
}

func (t *target) configFlag(command *cobra.Command) {
	command.Flags().StringVar(&t.config, "config", "", "the config `file` (default: agentstep.yaml, if there is one)")
}

// connect reaches the server, or hosts the given services.
func (t *target) connect(ctx context.Context, services ...string) (connection, error) {
	if t.server != "" {
		conn, err := rpc.Dial(strings.TrimSuffix(strings.TrimPrefix(t.server, "http://"), "/"))
		return conn, invalid(err)
	}
	h, err := t.host(ctx, host.Config{Services: services})
	if errors.Is(err, sqlitedb.ErrInUse) {
		return nil, fmt.Errorf("%w; if that is a server, add --server with its address, or else use another --data folder", err)
	}
	return h, err
}

func (t *target) host(ctx context.Context, config host.Config) (_ *host.Host, err error) {
	config.DataDir, config.Log = t.data, newLog()
	if text := os.Getenv("AGENTSTEP_SECRET_KEY"); text != "" {
		if config.SecretKey, err = tools.ParseSecretKey(text); err != nil {
			return nil, invalid(fmt.Errorf("AGENTSTEP_SECRET_KEY: %w", err))
		}
	}
	return host.Start(ctx, config)
}

func newLog() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }

// loadConfig returns nil if there is no config to apply. A server has its own.
func (t *target) loadConfig() (*files.Bundle, error) {
	path := t.config
	if t.server != "" && path != "" {
		return nil, invalid(errors.New("--config cannot be used with --server, which has its own config"))
	}
	for _, usual := range []string{"agentstep.yaml", "agentstep.yml", "agentstep.json"} {
		if _, err := os.Stat(usual); err == nil && path == "" && t.server == "" {
			path = usual
		}
	}
	if path == "" {
		return nil, nil
	}
	bundle, err := files.LoadConfig(path, os.Getenv)
	return bundle, invalid(err)
}

// apply applies a bundle, if there is one, and prints its warnings.
func apply(ctx context.Context, conn grpc.ClientConnInterface, bundle *files.Bundle) error {
	if bundle == nil {
		return nil
	}
	response, err := agentv1.NewAgentServiceClient(conn).Apply(ctx, bundle.Request)
	for _, warning := range bundle.Places.Describe(response.GetWarnings()) {
		fmt.Fprintln(os.Stderr, "warning:", progress.Printable(warning))
	}
	return bundle.Places.Explain(err)
}
