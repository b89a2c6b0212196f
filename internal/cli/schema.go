package cli

import (
	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/terminal"
)

func schemaCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the documents, for editors",
		Example: `  kedge schema > kedge.schema.json
  # then, at the top of a YAML file:
  # yaml-language-server: $schema=kedge.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			return terminal.JSON(command.OutOrStdout(), fleet.JSONSchema())
		},
	}
	command.Flags().Bool("json", true, "print JSON, as it always does")
	return command
}
