package cli

import (
	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/phrase"
	"kedge/internal/terminal"
)

func validateCommand() *cobra.Command {
	var flags fleetFlags
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the repository by resolving every host",
		Long: `Check the repository by resolving every host. No machine is touched.

Without --values and --facts, keys that the control plane or a machine would give are named and not failed.
With them, even as empty files, a missing key is an error.`,
		Example: "  kedge validate\n  kedge validate --repo fleet --values staging.yaml",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			tree, err := flags.repo.Open()
			if err != nil {
				return err
			}
			target, err := flags.data()
			if err != nil {
				return err
			}
			report := fleet.Validate(tree, target)
			report.Errors, report.Warnings = flags.repo.FromHere(report.Errors), flags.repo.FromHere(report.Warnings)
			if flags.json {
				err = terminal.JSON(command.OutOrStdout(), report)
			} else {
				err = printReport(newPage(command.OutOrStdout()), report)
			}
			if err == nil && len(report.Errors) > 0 {
				return terminal.Exit{Code: terminal.ExitFailed}
			}
			return err
		},
	}
	flags.registerForAllHosts(command)
	return command
}

func printReport(page *page, report *fleet.Report) error {
	for _, problem := range report.Errors {
		page.line(terminal.Plain, "%s", problem)
	}
	for _, problem := range report.Warnings {
		problem.Message = "warning: " + problem.Message
		page.line(terminal.Yellow, "%s", problem)
	}
	page.unchecked(report.Unchecked)
	if len(report.Errors) > 0 {
		page.line(terminal.Red, "Not valid: %s.", phrase.Count(len(report.Errors), "error"))
	} else {
		page.line(terminal.Green, "Valid: %s, %s, %s.",
			phrase.Count(report.Hosts, "host"), phrase.Count(report.Layers, "layer"), phrase.Count(report.Resources, "resource document"))
	}
	return page.print()
}
