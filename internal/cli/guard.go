package cli

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/self"
	"kedge/internal/node/agent/state"
)

// guardCommand is for the agent alone. It reads no settings, as those may be what is broken.
func guardCommand() *cobra.Command {
	machine := machineFlags{root: "/"}
	cmd := &cobra.Command{
		Use:     self.GuardCommand,
		Short:   "Undo the work that has restarted the agent, unless the agent comes back",
		Example: "  kedge guard --state /var/lib/kedge",
		Hidden:  true,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return lockedExit(guard(cmd.Context(), machine, slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))))
		},
	}
	cmd.Flags().StringVar(&machine.state, "state", "", "the agent's state `directory`")
	return cmd
}

func guard(ctx context.Context, flags machineFlags, log *slog.Logger) error {
	machine, dir, err := flags.open()
	if err != nil {
		return err
	}
	defer machine.Close()
	store := state.In(dir)
	order, err := store.GuardOrder()
	if order == nil {
		return err
	}
	release, err := store.ClaimGuard()
	if err != nil {
		return err
	}
	defer release()
	for _, variable := range order.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	service := self.Named(machine, dir, *order)
	err = agent.Guard(ctx, agent.Config{
		StateDir: dir.Path(), Service: service, Log: log,
		Timings: agent.Timings{ConfirmTimeout: order.ConfirmTimeout, PassTimeout: order.PassTimeout},
	})
	if err != nil {
		return err
	}
	return service.RemoveGuard(ctx)
}
