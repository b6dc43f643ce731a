package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"github.com/agentstep/agentstep/internal/host"
	"github.com/agentstep/agentstep/services/tools"
)

func rotateKeyCommand() *cobra.Command {
	var t target
	command := &cobra.Command{
		Use: "rotate-key", Short: "Encrypt the stored credentials with a new key", Args: cobra.NoArgs,
		Long: `Encrypt the stored credentials with a new key, while no server uses them.
The new key is AGENTSTEP_NEW_SECRET_KEY, or else a new secret.key. Signed links stop working.`,
		RunE: func(command *cobra.Command, _ []string) error { return t.rotateKey(command.Context()) },
	}
	t.dataFlag(command)
	return command
}

func (t *target) rotateKey(ctx context.Context) error {
	oldKey, oldErr := secretKey("AGENTSTEP_SECRET_KEY")
	newKey, newErr := secretKey("AGENTSTEP_NEW_SECRET_KEY")
	switch {
	case oldErr != nil || newErr != nil:
		return cmp.Or(oldErr, newErr)
	case !t.has(host.Tools):
		return invalid(fmt.Errorf("no credentials are stored in %s", t.data))
	case oldKey != nil && newKey == nil:
		return invalid(errors.New("the key is in AGENTSTEP_SECRET_KEY, so give the new one in AGENTSTEP_NEW_SECRET_KEY"))
	}
	if err := tools.RotateKey(ctx, tools.Config{Location: t.location(), SecretKey: oldKey}, newKey); err != nil {
		return err
	}
	if newKey != nil {
		return printText("done; from now on, set AGENTSTEP_SECRET_KEY to the new key")
	}
	return printText("done; the new key is in " + filepath.Join(t.data, "secret.key"))
}

// secretKey returns nil if the variable is not set.
func secretKey(variable string) ([]byte, error) {
	if os.Getenv(variable) == "" {
		return nil, nil
	}
	key, err := tools.ParseSecretKey(os.Getenv(variable))
	if err != nil {
		return nil, invalid(fmt.Errorf("%s: %w", variable, err))
	}
	return key, nil
}
