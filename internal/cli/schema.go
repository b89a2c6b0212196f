package cli

import (
	"github.com/spf13/cobra"

	"kedge/internal/cli/input"
	"kedge/internal/fleet"
	"kedge/internal/terminal"
)

func schemaCommand() *cobra.Command {
	var repo input.Repo
	command := &cobra.Command{
		Use:   "schema",
		Short: "Print a JSON Schema of the documents, for editors",
		Long:  "Print a JSON Schema of the documents, for editors. In a fleet, it has the types of that fleet's modules too.",
		Example: `  kedge schema > kedge.schema.json
  # then, at the top of a YAML file:
  # yaml-language-server: $schema=kedge.schema.json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			var modules []fleet.Module
			tree, err := repo.Open()
			if err == nil {
				modules, err = fleet.ModulesOfFleet(tree)
				err = repo.Explain(err)
			}
			if err != nil && command.Flags().Changed("repo") {
				return err
			}
			return terminal.JSON(command.OutOrStdout(), fleet.JSONSchema(modules...))
		},
	}
	addRepoFlag(command, &repo)
	command.Flags().Bool("json", true, "print JSON, as it always does")
	return command
}
