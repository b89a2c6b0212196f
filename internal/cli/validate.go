package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/phrase"
	"kedge/internal/terminal"
)

func validateCommand() *cobra.Command {
	var flags fleetFlags
	var environment string
	command := &cobra.Command{
		Use:   "validate",
		Short: "Check the repository by resolving every host",
		Long: `Check the repository by resolving every host. No machine is touched.

Without --values and --facts, keys that the control plane or a machine would give are named and not failed.
With them, even as empty files, a missing key is an error.

With --env it resolves each machine of that environment instead, with the labels, facts and values that the server
has stored for it, and checks that every secret exists there. A read token is enough, and no secret is read.`,
		Example: "  kedge validate\n  kedge validate --repo fleet --values staging.yaml\n  kedge validate --env prod",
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
			var report *fleet.Report
			if !command.Flags().Changed("env") {
				report = fleet.Validate(tree, target)
			} else if report, err = validateIn(command.Context(), environment, tree, target.Host, command.ErrOrStderr()); err != nil {
				return err
			}
			report.Errors, report.Warnings = flags.repo.FromHere(report.Errors), flags.repo.FromHere(report.Warnings)
			if flags.json {
				err = terminal.JSON(command.OutOrStdout(), report)
			} else {
				err = printReport(newPage(command.OutOrStdout()), report, environment != "")
			}
			if err == nil && len(report.Errors) > 0 {
				return terminal.Exit{Code: terminal.ExitFailed}
			}
			return err
		},
	}
	flags.registerForAllHosts(command)
	command.Flags().StringVar(&environment, "env", "", "check against the server's values and secret names for the environment of this `SLUG`")
	for _, flag := range []string{"values", "facts", "label"} {
		command.MarkFlagsMutuallyExclusive("env", flag)
	}
	return command
}

func printReport(page *page, report *fleet.Report, withServer bool) error {
	for _, problem := range report.Errors {
		page.line(terminal.Plain, "%s", problem)
	}
	for _, problem := range report.Warnings {
		problem.Message = "warning: " + problem.Message
		page.line(terminal.Yellow, "%s", problem)
	}
	if !withServer {
		page.unchecked(report.Unchecked)
	} else if len(report.Unchecked) > 0 && len(report.Errors) == 0 { // an error may be that one of them is missing
		page.line(terminal.Dim, "Not checked, since only machines get to know them: %s.", strings.Join(report.Unchecked, ", "))
	}
	if len(report.Errors) > 0 {
		page.line(terminal.Red, "Not valid: %s.", phrase.Count(len(report.Errors), "error"))
	} else {
		page.line(terminal.Green, "Valid: %s, %s, %s.",
			phrase.Count(report.Hosts, "host"), phrase.Count(report.Layers, "layer"), phrase.Count(report.Resources, "resource document"))
	}
	return page.print()
}
