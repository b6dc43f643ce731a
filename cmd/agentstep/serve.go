package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/problem"
	"github.com/agentstep/agentstep/internal/telemetry"
	"github.com/agentstep/agentstep/services/agent"
)

const defaultHTTP = "127.0.0.1:8080"

type serveOptions struct {
	target
	operations
	http, grpc                 string
	services                   []string
	addresses                  map[string]*string
	drain, takeover, heartbeat time.Duration
	limits                     agent.Config
}

func serveCommand() *cobra.Command {
	o := serveOptions{addresses: map[string]*string{}}
	command := &cobra.Command{
		Use:   "serve",
		Short: "Serve gRPC, REST and the console",
		Long:  "Apply the config and its flows, serve gRPC, REST and the console, and finish any runs that were cut short.",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return o.serve(command.Context()) },
	}
	o.configFlag(command)
	o.dataFlag(command)
	o.addressFlag(command)
	flags := command.Flags()
	o.addFlags(flags)
	flags.DurationVar(&o.heartbeat, "heartbeat", 15*time.Second, "how long a watch may be silent; keep it under a proxy's idle timeout")
	flags.StringVar(&o.http, "http", "", "the `address` of REST and the console (default "+defaultHTTP+" with the agent service, otherwise none)")
	flags.StringVar(&o.grpc, "grpc", "127.0.0.1:9090", "the gRPC `address`")
	flags.StringSliceVar(&o.services, "services", host.All, "the `list` of services to host")
	flags.DurationVar(&o.drain, "drain", 5*time.Second, "how long runs may go on after SIGTERM; the rest resume at the next start")
	flags.DurationVar(&o.takeover, "takeover", 5*time.Second, "how long an agent process may be silent before its runs move to another")
	flags.IntVar(&o.limits.MostRuns, "max-runs", 10_000, "the most runs under way in this process; one tenant gets at most 80%")
	flags.Var(span{&o.limits.Retain}, "retain", "delete runs this long after their end, such as 90d (default: never)")
	for _, name := range []string{host.Runs, host.Tools, host.Template} {
		o.addresses[name] = flags.String(name+"-addr", "", "the gRPC `address` of the "+name+" service, or several with commas, if it is not hosted here")
	}
	return command
}

func (o *serveOptions) hostConfig() (host.Config, error) {
	config := host.Config{Services: o.services, Addresses: map[string]string{}, Drain: o.drain, TakeoverAfter: o.takeover, Agent: o.limits, Heartbeat: o.heartbeat}
	var err error
	config.Log, err = o.newLog()
	errs := []error{err, o.secure(&config, slices.ContainsFunc(host.All, func(name string) bool { return !slices.Contains(o.services, name) }))}
	if min(o.takeover, o.heartbeat) < 250*time.Millisecond || o.limits.MostRuns < 1 || o.limits.Retain != 0 && o.limits.Retain < time.Second {
		errs = append(errs, errors.New("--takeover and --heartbeat must be at least 250ms, --max-runs 1, and --retain 1s"))
	}
	if len(o.services) == 0 {
		errs = append(errs, errors.New("--services is empty"))
	}
	for _, name := range o.services {
		if !slices.Contains(host.All, name) {
			errs = append(errs, fmt.Errorf("--services: unknown service %q%s", name, problem.Hint(name, host.All)))
		}
	}
	for name, address := range o.addresses {
		switch hosted := slices.Contains(o.services, name); {
		case hosted && *address != "":
			errs = append(errs, fmt.Errorf("--%s-addr is given, but --services hosts %s here", name, name))
		case !hosted && *address == "" && slices.Contains(o.services, host.Agent):
			errs = append(errs, fmt.Errorf("the agent service needs --%s-addr, or %s in --services", name, name))
		}
		config.Addresses[name] = *address
	}
	return config, invalid(errors.Join(errs...))
}

func (o *serveOptions) serve(ctx context.Context) (err error) {
	config, err := o.hostConfig()
	if err != nil {
		return err
	}
	log := config.Log
	stopExporting, err := exportSpans(ctx, o.services, log)
	if err != nil {
		return invalid(err)
	}
	defer stopExporting()
	var bundle *files.Bundle
	if slices.Contains(o.services, host.Agent) {
		if bundle, err = o.loadConfig(); err != nil {
			return err
		}
		if o.http == "" {
			o.http = defaultHTTP
		}
	} else if o.config != "" && !slices.Contains(o.services, host.Tools) {
		log.Warn("--config is not read here: the process that hosts the agent service applies it")
	}

	grpcListener, err := host.Listen(ctx, o.grpc, config.Access.Required)
	if err != nil {
		return listenError("--grpc", err)
	}
	addresses := []any{"services", o.services, "grpc", grpcListener.Addr().String()}
	var httpListener net.Listener
	if o.http != "" {
		if httpListener, err = host.Listen(ctx, o.http, config.Access.Required); err != nil {
			return listenError("--http", err)
		}
		addresses = append(addresses, "http", httpListener.Addr().String())
	}
	if o.metrics != "" {
		listener, err := host.Listen(ctx, o.metrics, config.Access.Required)
		if err != nil {
			return listenError("--metrics", err)
		}
		defer telemetry.ServeMetrics(listener).Close()
		log.Info("metrics", "address", listener.Addr().String())
	}
	h, err := o.host(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()

	logWarnings := func(warnings []string) {
		for _, warning := range warnings {
			log.Warn("the config has a warning", "warning", warning)
		}
	}
	// The other services may still be starting.
	for tries := 0; ; tries++ {
		if _, err = apply(ctx, h, bundle, logWarnings); status.Code(err) != codes.Unavailable {
			break
		}
		if tries%100 == 10 {
			log.Warn("waiting for the other services", "error", err)
		}
		time.Sleep(100 * time.Millisecond)
	}
	if err != nil {
		return err
	}
	if os.Getenv("GOGC") == "" {
		paceCollector()
	}
	log.Info("serving", addresses...)
	return h.Serve(ctx, grpcListener, httpListener)
}

func listenError(flag string, err error) error {
	if err = fmt.Errorf("%s: %w", flag, err); errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	return invalid(err)
}
