package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"

	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/internal/sqldb"
	"github.com/agentstep/agentstep/services/tools"
)

// target is where a command's services are: in a running server, or in its own process.
type target struct {
	server, data, database, config, blobs string
	token, ca                             string
	allowed                               []string
	json                                  bool
}

type connection interface {
	grpc.ClientConnInterface
	io.Closer
}

func (t *target) dataFlag(command *cobra.Command) {
	command.PersistentFlags().StringVar(&t.data, "data", ".agentstep", "the `folder` that holds runs and credentials")
	command.PersistentFlags().StringVar(&t.database, "database", "", "keep them in the PostgreSQL database at this `URL` instead")
	command.PersistentFlags().StringVar(&t.blobs, "blobs", "", "the folder or s3:// `URL` that holds files (default: files/ in the data folder, or the database)")
}

func (t *target) addressFlag(command *cobra.Command) {
	command.Flags().StringSliceVar(&t.allowed, "allow-address", nil, "let http.request and documents reach an address or `CIDR` range that is not public")
}

func (t *target) jsonFlag(command *cobra.Command) {
	command.PersistentFlags().BoolVar(&t.json, "json", false, "print JSON, as REST gives it")
}

func (t *target) serverFlag(command *cobra.Command) {
	command.PersistentFlags().StringVar(&t.server, "server", "", "use the running server at this `address`; with https://, over TLS")
	command.PersistentFlags().StringVar(&t.token, "token", "", "the API `key` or OIDC token to show that server")
	command.PersistentFlags().StringVar(&t.ca, "tls-ca", "", "the `file` of the CA that signs its certificate (default: the system's)")
}

func (t *target) configFlag(command *cobra.Command) {
	command.Flags().StringVar(&t.config, "config", "", "the config `file` (default: agentstep.yaml, if there is one)")
}

func newGroup(use, short string) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, _ []string) error { return command.Help() }}
}

// group returns a command whose subcommands work on a data folder or a server.
func (t *target) group(use, short string) *cobra.Command {
	group := newGroup(use, short)
	t.dataFlag(group)
	t.serverFlag(group)
	t.jsonFlag(group)
	return group
}

func (t *target) subcommand(
	group *cobra.Command, use, short string, args cobra.PositionalArgs, services []string, action func(context.Context, connection, []string) error,
) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: args, RunE: func(command *cobra.Command, args []string) error {
		return t.with(command.Context(), services, func(conn connection) error { return action(command.Context(), conn, args) })
	}}
	group.AddCommand(command)
	return command
}

// configured is a command that first applies the config. group may be nil.
func (t *target) configured(group *cobra.Command, use, short string, args cobra.PositionalArgs, action func(context.Context, connection, []string) error) *cobra.Command {
	command := &cobra.Command{Use: use, Short: short, Args: args, RunE: func(command *cobra.Command, args []string) error {
		return t.withConfig(command.Context(), func(conn connection) error { return action(command.Context(), conn, args) })
	}}
	if t.configFlag(command); group != nil {
		group.AddCommand(command)
	}
	return command
}

// with reaches the server, or hosts the given services, for as long as use takes.
func (t *target) with(ctx context.Context, services []string, use func(connection) error) (err error) {
	var conn connection
	switch {
	case t.server != "" && t.allowed != nil:
		return invalid(errors.New("--allow-address is a setting of the server; give it to 'agentstep serve'"))
	case t.server != "":
		conn, err = t.dial()
		err = invalid(err)
	default:
		conn, err = t.host(ctx, host.Config{Services: services})
	}
	if errors.Is(err, sqldb.ErrInUse) {
		return fmt.Errorf("%w; if that is a server, add --server with its address, or else use another --data folder", err)
	} else if err != nil {
		return err
	}
	err = use(conn)
	if hosted, ok := conn.(*host.Host); ok {
		hosted.AwaitHandlers(ctx)
	}
	return errors.Join(err, conn.Close())
}

func (t *target) dial() (*grpc.ClientConn, error) {
	var identity rpc.Identity
	address, secure := strings.CutPrefix(strings.TrimSuffix(strings.TrimPrefix(t.server, "http://"), "/"), "https://")
	if secure || t.ca != "" {
		identity.TLS = &rpc.Certificates{CA: t.ca}
	} else if !strings.Contains(address, ":") { // gRPC would try port 443, without TLS
		return nil, fmt.Errorf("--server needs a port, as in %s:9090", address)
	}
	if t.token != "" {
		identity.Headers = func(context.Context) map[string]string {
			return map[string]string{"authorization": "Bearer " + strings.TrimSpace(t.token)}
		}
	}
	return rpc.Dial(address, identity)
}

func (t *target) host(ctx context.Context, config host.Config) (_ *host.Host, err error) {
	config.Location, config.Log, config.Tools.Blobs = t.location(), cmp.Or(config.Log, newLog()), t.blobs
	if config.Tools.SecretKey, err = secretKey("AGENTSTEP_SECRET_KEY"); err != nil {
		return nil, err
	}
	if path := t.configPath(); path != "" && slices.Contains(config.Services, host.Tools) {
		find := files.Commands(path, os.Getenv)
		config.Tools.Command = func(connection string) (tools.Command, error) {
			server, err := find(connection)
			return tools.Command{Args: server.GetCommand(), Env: server.GetEnv(), Dir: filepath.Dir(path)}, err
		}
	}
	for _, text := range t.allowed {
		allowed, err := netip.ParsePrefix(text)
		if address, notAddress := netip.ParseAddr(text); notAddress == nil {
			allowed, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return nil, invalid(fmt.Errorf("--allow-address: %q is not an IP address, or a range such as 10.0.0.0/8", text))
		}
		config.Tools.AllowedAddresses = append(config.Tools.AllowedAddresses, allowed)
	}
	return host.Start(ctx, config)
}

func (t *target) location() sqldb.Location { return sqldb.Location{URL: t.database, Dir: t.data} }

// has reports whether there may be anything of a service to work on.
func (t *target) has(service string) bool {
	found, _ := fs.Glob(os.DirFS(t.data), service+".db*")
	return found != nil || t.server+t.database != ""
}

func newLog() *slog.Logger {
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
}

// withScratch is with, on a folder of its own, so that the result depends on the files alone.
func (t *target) withScratch(ctx context.Context, use func(connection) error) (err error) {
	if t.data, err = os.MkdirTemp("", "agentstep"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(t.data)) }()
	return t.with(ctx, host.All, use)
}
