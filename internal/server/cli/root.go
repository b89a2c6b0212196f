// Package cli holds the commands of kedge-server. Each one parses, calls and prints.
package cli

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"kedge/internal/server"
	"kedge/internal/server/control"
	"kedge/internal/terminal"
	"kedge/internal/version"
)

// Main runs kedge-server and returns its exit code.
func Main() int { return terminal.Run(Root()) }

// Root builds the command tree.
func Root() *cobra.Command {
	root := &cobra.Command{
		Use:     "kedge-server",
		Short:   "The control plane: stage each release across a fleet",
		Version: version.Get().String(),
	}
	root.AddCommand(
		serveCommand(),
		demoCommand(),
		terminal.VersionCommand(root.Name()),
		accountCommand(),
		tokenCommand(),
		releaseCommand(),
		backupCommand(),
		restoreCommand(),
		moveCommand(),
	)
	return root
}

// installationFlags say which installation a command works on.
type installationFlags struct{ config server.Config }

func (f *installationFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.config.DataDir, "data", "", "the data `directory` (or KEDGE_DATA)")
	cmd.Flags().StringVar(&f.config.Database, "database", "", "a postgres:// `URL` to use instead of SQLite (or KEDGE_DATABASE, which keeps a password out of ps)")
}

// settled returns the configuration with what the environment adds.
func (f *installationFlags) settled(cmd *cobra.Command) (server.Config, error) {
	config := f.config
	config.DataDir = cmp.Or(config.DataDir, os.Getenv("KEDGE_DATA"))
	config.Database = cmp.Or(config.Database, os.Getenv("KEDGE_DATABASE"))
	config.Log = slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	if config.DataDir == "" {
		return config, errors.New("--data is required: the directory that holds the server's keys and database")
	}
	return config, nil
}

// with runs use on the open installation.
func (f *installationFlags) with(cmd *cobra.Command, use func(*server.Installation) error) error {
	config, err := f.settled(cmd)
	if err != nil {
		return err
	}
	installation, err := server.Open(cmd.Context(), config)
	if err != nil {
		return err
	}
	return errors.Join(use(installation), installation.Close())
}

// accountFlags say which account a command works on, and how it prints.
type accountFlags struct {
	installationFlags
	account string
	json    bool
}

func (f *accountFlags) register(cmd *cobra.Command) {
	f.installationFlags.register(cmd)
	cmd.Flags().StringVar(&f.account, "account", server.DefaultAccount, "the account's `name`")
	cmd.Flags().BoolVar(&f.json, "json", false, "print JSON")
}

func (f *accountFlags) asOperator(cmd *cobra.Command, use func(*control.Session) error) error {
	return f.with(cmd, func(installation *server.Installation) error {
		operator, err := installation.Plane.Operator(cmd.Context(), f.account)
		if err != nil {
			return err
		}
		return use(operator)
	})
}

// repoURL makes a local path absolute, since the server may later run from another directory.
func repoURL(location string) (string, error) {
	if _, err := os.Stat(location); err != nil {
		return location, nil
	}
	return filepath.Abs(location)
}
