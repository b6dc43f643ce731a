package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/agentstep/agentstep/internal/files"
	"github.com/agentstep/agentstep/internal/host"
)

// withConfig is with, for all the services, once the config has been applied.
func (t *target) withConfig(ctx context.Context, use func(connection) error) error {
	config, err := t.loadConfig()
	if err != nil {
		return err
	}
	return t.with(ctx, host.All, func(conn connection) error {
		if config == nil && t.server == "" {
			fmt.Fprintf(os.Stderr, "no agentstep.yaml here and no --config; using what is stored in %s\n", t.data)
		}
		if _, err := apply(ctx, conn, config, warn); err != nil {
			return err
		}
		return use(conn)
	})
}

// loadConfig returns nil if there is no config to apply. A server has its own.
func (t *target) loadConfig() (*files.Bundle, error) {
	switch {
	case t.server == "":
		return t.findConfig()
	case t.config != "":
		return nil, invalid(errors.New("--config cannot be used with --server, which has its own config; change that with 'agentstep apply'"))
	default:
		return nil, nil
	}
}

func (t *target) configPath() string {
	path := t.config
	for _, usual := range []string{"agentstep.yaml", "agentstep.yml", "agentstep.json"} {
		if _, err := os.Stat(usual); err == nil && path == "" {
			path = usual
		}
	}
	return path
}

func (t *target) findConfig() (*files.Bundle, error) {
	path := t.configPath()
	if path == "" {
		return nil, nil
	}
	bundle, err := files.LoadConfig(path, os.Getenv)
	return bundle, invalid(err)
}

// loadWith returns some flows after the config's own, and how many those are. With --server,
// the config in this folder counts only if there are no flows.
func (t *target) loadWith(flows []string) (bundle *files.Bundle, listed int, err error) {
	if t.server == "" || t.config != "" || len(flows) == 0 {
		bundle, err = t.findConfig()
	}
	switch {
	case err != nil:
		return nil, 0, err
	case bundle == nil && len(flows) == 0:
		return nil, 0, invalid(errors.New("there is no agentstep.yaml here; give a flow file or --config"))
	case bundle == nil:
		bundle = files.NewBundle()
	}
	if listed = len(bundle.Request.GetFlows()); t.server != "" {
		bundle.Request.Source = "" // the server may have a config file of its own, which this one must not prune
	}
	for _, flow := range flows {
		err = errors.Join(err, bundle.AddFlow(flow))
	}
	return bundle, listed, invalid(err)
}
