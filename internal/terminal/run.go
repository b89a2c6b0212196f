package terminal

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The exit codes other than 0, which are a promise to scripts.
const (
	ExitFailed      = 1
	ExitDifferences = 2
	ExitLocked      = 3
)

// Exit ends a command with Code. Err is nil when the command has already said all there is to say.
type Exit struct {
	Code int
	Err  error
}

func (e Exit) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return e.Err.Error()
}

// Run executes a program's root command and returns its exit code. A stop signal cancels its context.
func Run(root *cobra.Command) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	root.SilenceErrors, root.SilenceUsage = true, true
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := Exit{Code: ExitFailed, Err: err}
	errors.As(err, &exit)
	if exit.Err != nil {
		fmt.Fprintf(root.ErrOrStderr(), "%s: %s\n", root.Name(), Text(err.Error()))
	}
	return exit.Code
}

// Group is a command that only holds others. Cobra would answer a misspelt one with help and exit code 0.
func Group(use, short string, commands ...*cobra.Command) *cobra.Command {
	group := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	group.AddCommand(commands...)
	return group
}
