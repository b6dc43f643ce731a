package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"regexp"
	"slices"

	"github.com/spf13/pflag"

	"github.com/agentstep/agentstep/internal/access"
	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/internal/rpc"
	"github.com/agentstep/agentstep/internal/telemetry"
)

// operations is what a server needs to be run for others.
type operations struct {
	access                       access.Config
	tls                          rpc.Certificates
	metrics, logFormat, logLevel string
}

func (o *operations) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&o.access.Required, "auth", false, "require an API key or a token; needed on any address but loopback")
	flags.StringVar(&o.access.ServiceToken, "service-token", "", "the `secret` that the services show each other; implies --auth")
	flags.StringVar(&o.access.OIDC.Issuer, "oidc-issuer", "", "also accept the tokens of the issuer at this `URL`; implies --auth")
	flags.StringVar(&o.access.OIDC.Audience, "oidc-audience", "", "the `audience` that those tokens must name")
	flags.StringVar(&o.access.OIDC.TenantClaim, "oidc-tenant-claim", "tenant", "the `claim` that names their tenant")
	flags.StringVar(&o.tls.Cert, "tls-cert", "", "serve TLS with this PEM `file`, which is read again when it changes")
	flags.StringVar(&o.tls.Key, "tls-key", "", "the `file` of its key")
	flags.StringVar(&o.tls.CA, "tls-ca", "", "the `file` of the CA that signs the services' certificates, for mTLS between them; implies --auth")
	flags.StringVar(&o.metrics, "metrics", "", "serve Prometheus metrics at this `address`, without authentication")
	flags.StringVar(&o.logFormat, "log-format", "text", "the log's `format`: text or json")
	flags.StringVar(&o.logLevel, "log-level", "info", "the lowest `level` to log: debug, info, warn or error")
}

// secure completes a host's config. apart says that it calls, or is called by, another process.
func (o *operations) secure(config *host.Config, apart bool) error {
	config.Access = o.access
	oidc, betweenServices := o.access.OIDC, o.access.ServiceToken+o.tls.CA != ""
	config.Access.Required = o.access.Required || betweenServices || oidc.Issuer != ""
	switch {
	case (oidc.Issuer == "") != (oidc.Audience == ""):
		return errors.New("--oidc-issuer and --oidc-audience go together")
	case (o.tls.Cert == "") != (o.tls.Key == "") || o.tls.CA != "" && o.tls.Cert == "":
		return errors.New("--tls-cert and --tls-key go together, and --tls-ca needs both")
	case o.access.ServiceToken != "" && !regexp.MustCompile(`^[!-~]{16,}$`).MatchString(o.access.ServiceToken):
		return errors.New("--service-token needs at least 16 ASCII characters, with no space or line break")
	case config.Access.Required && apart && !betweenServices:
		return errors.New("with authentication, calls between the services need --service-token or --tls-ca")
	case o.tls.Cert == "":
		return nil
	}
	config.TLS = &o.tls
	_, err := o.tls.Config()
	return err
}

func (o *operations) newLog() (*slog.Logger, error) {
	var level slog.Level
	if level.UnmarshalText([]byte(o.logLevel)) != nil || o.logFormat != "text" && o.logFormat != "json" {
		return nil, errors.New("--log-level is debug, info, warn or error, and --log-format is text or json")
	}
	if o.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
	}
	return slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}

// exportSpans does nothing unless the standard variables name a collector.
func exportSpans(ctx context.Context, services []string, log *slog.Logger) (stop func(), err error) {
	setting := func(name string) string {
		return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	if setting("ENDPOINT") == "" || os.Getenv("OTEL_SDK_DISABLED") == "true" {
		return func() {}, nil
	}
	name := "agentstep"
	if len(slices.Compact(slices.Clone(services))) == 1 {
		name += "-" + services[0]
	}
	return telemetry.Export(ctx, name, setting("PROTOCOL") == "grpc", log)
}
