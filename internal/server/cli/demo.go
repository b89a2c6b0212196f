package cli

import (
	"github.com/spf13/cobra"

	"kedge/internal/demo"
)

func demoCommand() *cobra.Command {
	var options demo.Options
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Roll an example out to 24 real agents, in a temporary directory",
		Long: `Roll an example out to 24 real agents, in a temporary directory. It needs only git, and no privileges.

It goes on to show a bad release halting in staging, its hotfix, and a repaired hand edit, and then stays up.`,
		Example: "  kedge-server demo",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			options.Out = cmd.OutOrStdout()
			return demo.Run(cmd.Context(), options)
		},
	}
	cmd.Flags().BoolVar(&options.Exit, "exit", false, "stop when the first rollout completes; exit 0 only if every machine has its files")
	return cmd
}
