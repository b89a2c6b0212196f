package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func planCommand() *cobra.Command {
	var flags passFlags
	options := engine.Options{Plan: true}
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Show what apply would change on this machine",
		Long: `Show what apply would change on this machine, with unified diffs, and change nothing.

It runs each Exec's guards, each Script's get and, when nothing is to change, the Checks.
It exits with 0 when the machine is as it should be, 2 when it differs, and 1 after an error.`,
		Example: "  kedge plan --repo /srv/fleet\n  kedge plan --host web-001 --root /mnt/image --json",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			local, err := flags.load(cmd.Context())
			if err != nil {
				return err
			}
			pass, err := local.run(cmd.Context(), options)
			if err != nil {
				return err
			}
			if err := flags.print(cmd, pass, passView{plan: true, diffs: true}); err != nil {
				return err
			}
			if slices.ContainsFunc(pass.Resources, func(unit protocol.Unit) bool { return unit.State == protocol.UnitDrifted }) {
				return terminal.Exit{Code: terminal.ExitDifferences}
			}
			return nil
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&options.NoExecution, "no-exec", false, "run no guard and no Check, as for a repository that nobody has reviewed")
	return cmd
}
