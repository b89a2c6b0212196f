package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/git"
	"kedge/internal/phrase"
	"kedge/internal/release"
	"kedge/internal/terminal"
)

type affectedOptions struct {
	fleetFlags
	from, to string
	diff     bool
}

func affectedCommand() *cobra.Command {
	var options affectedOptions
	command := &cobra.Command{
		Use:     "affected --from REF",
		Short:   "Show the hosts and resources that a git change touches",
		Long:    "Resolve every host at two revisions, and group the hosts by the resources that differ. No machine is touched.",
		Example: "  kedge affected --from origin/main\n  kedge affected --from v1.4.0 --to v1.5.0 --diff",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			comparison, err := options.compare(command)
			if err != nil {
				return err
			}
			if options.json {
				return terminal.JSON(command.OutOrStdout(), comparison)
			}
			return printComparison(newPage(command.OutOrStdout()), comparison)
		},
	}
	options.registerForAllHosts(command)
	command.Flags().StringVar(&options.from, "from", "", "the older git `REF`")
	command.Flags().StringVar(&options.to, "to", "", "the newer git `REF` (default: the working tree)")
	command.Flags().BoolVar(&options.diff, "diff", false, "show each change, as the first host of its group has it")
	_ = command.MarkFlagRequired("from") // the flag exists
	return command
}

func (o *affectedOptions) compare(command *cobra.Command) (*fleet.Comparison, error) {
	target, err := o.data()
	if err != nil {
		return nil, err
	}
	older, err := o.tree(command.Context(), o.from)
	if err != nil {
		return nil, err
	}
	newer, err := o.tree(command.Context(), o.to)
	if err != nil {
		return nil, err
	}
	after, err := fleet.Load(newer)
	if err != nil {
		return nil, o.repo.Explain(err)
	}
	before, err := fleet.Load(older)
	if err != nil && !errors.Is(err, fleet.ErrNoFleet) {
		command.PrintErrln(terminal.Text(fmt.Sprintf("Every host counts as new, because %s does not load:\n%v", o.from, err)))
	}
	comparison, err := fleet.Compare(before, after, target, o.diff)
	return comparison, o.repo.Explain(err)
}

// tree reads the repository at a revision, or the working tree for "".
func (o *affectedOptions) tree(ctx context.Context, revision string) (fs.FS, error) {
	if revision == "" {
		return o.repo.Open()
	}
	checkout, err := git.OpenCheckout(ctx, string(o.repo))
	if err != nil {
		return nil, err
	}
	found, err := checkout.Commit(ctx, revision)
	if err != nil {
		return nil, err
	}
	tree, _, err := release.ReadCommit(ctx, checkout, found.Commit)
	return tree, err
}

func printComparison(page *page, c *fleet.Comparison) error {
	marks := map[fleet.Action]terminal.Cell{
		fleet.Added: {Text: "+", Style: terminal.Green}, fleet.Changed: {Text: "~", Style: terminal.Yellow}, fleet.Unmanaged: {Text: "-", Style: terminal.Red},
	}
	affected := 0
	for _, group := range c.Groups {
		affected += len(group.Hosts)
		page.line(terminal.Bold, "%s", someHosts(group.Hosts))
		for _, change := range group.Changes {
			page.add(marks[change.Action].Style, "  %s %s", marks[change.Action].Text, change.Ref)
			if change.Action == fleet.Unmanaged {
				page.add(terminal.Dim, "  # no longer managed; nothing is removed")
			}
			page.blank()
			terminal.Diff(&page.text, page.painter, "      ", change.Diff)
		}
		page.blank()
	}
	if len(c.NewHosts) > 0 {
		page.line(terminal.Plain, "New: %s", someHosts(c.NewHosts))
	}
	if len(c.RemovedHosts) > 0 {
		page.line(terminal.Plain, "Removed: %s", someHosts(c.RemovedHosts))
	}
	page.unchecked(c.Unchecked)
	page.line(terminal.Plain, "%d of %s affected.", affected, phrase.Count(c.Hosts, "host"))
	return page.print()
}

func someHosts(hosts []string) string {
	const named = 8
	text := phrase.Count(len(hosts), "host") + ": " + strings.Join(hosts[:min(len(hosts), named)], ", ")
	if len(hosts) > named {
		text += ", ..."
	}
	return text
}
