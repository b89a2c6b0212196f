package cli

import (
	"context"
	"errors"
	"fmt"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/terminal"
)

func applyCommand() *cobra.Command {
	var flags passFlags
	var view passView
	var atomic bool
	cmd := &cobra.Command{
		Use:   "apply",
		Short: "Make this machine match a fleet repository",
		Long: `Make one pass: bring this machine to the state that the repository describes for it.

It exits with 0 when that is done, 1 when a resource failed or after an error,
and 3 when another pass holds the lock.`,
		Example: "  kedge apply --repo /srv/fleet --atomic\n  kedge apply --host web-001 --root /mnt/image --diff",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			local, err := flags.load(cmd.Context())
			if err != nil {
				return err
			}
			unlock, err := local.state.Lock()
			if errors.Is(err, host.ErrLocked) {
				return terminal.Exit{Code: terminal.ExitLocked, Err: fmt.Errorf("cannot apply: %w", err)}
			}
			if err != nil {
				return err
			}
			defer unlock()
			started := time.Now()
			options := engine.Options{OmitDiffs: !view.diffs && !flags.fleet.json}
			if atomic {
				options.Journal = engine.ApplyJournal
			}
			ctx, stop := untilHangup(cmd.Context())
			defer stop()
			pass, err := local.run(ctx, options)
			if err != nil {
				return err
			}
			last := state.LastPass{Pass: pass, StartedAt: started, FinishedAt: time.Now()}
			if err := state.In(local.state).SaveLastPass(last); err != nil {
				cmd.PrintErrln("kedge: the pass is done, but kedge status will not show it:", terminal.Line(err.Error()))
			}
			if state.In(local.state).Claimed() {
				cmd.PrintErrln("kedge: an agent is running here; unless it only observes, it will undo what differs from its own release")
			}
			return flags.print(cmd, pass, view)
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&view.diffs, "diff", false, "show the diff of each change")
	cmd.Flags().BoolVar(&atomic, "atomic", false, "undo the pass if it fails")
	return cmd
}

// untilHangup makes a lost terminal a stop signal, so that the pass ends in order and can be undone.
// Under nohup it goes on.
func untilHangup(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return context.WithCancel(ctx)
	}
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}
