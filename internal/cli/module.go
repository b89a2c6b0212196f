package cli

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/cli/input"
	"kedge/internal/fleet"
	"kedge/internal/git"
	"kedge/internal/module"
	"kedge/internal/terminal"
)

func moduleCommand() *cobra.Command {
	command := terminal.Group("module", "Add, list, show and update a fleet's modules",
		moduleAddCommand(), moduleListCommand(), moduleShowCommand(), moduleUpdateCommand())
	command.Example = "  kedge module list\n  kedge module add std/nginx"
	return command
}

type moduleFlags struct {
	repo      input.Repo
	tokenFile string
	json      bool
}

func (f *moduleFlags) register(command *cobra.Command, fetches bool) {
	addRepoFlag(command, &f.repo)
	command.Flags().BoolVar(&f.json, "json", false, "print JSON")
	if fetches {
		command.Flags().StringVar(&f.tokenFile, "token-file", "", "a `FILE` with the token for a private repository over HTTPS")
	}
}

// store finds the fleet root. Its error wraps fleet.ErrNoFleet if there is none.
func (f *moduleFlags) store() (module.Store, error) {
	tree, err := f.repo.Open()
	if err != nil {
		return module.Store{}, err
	}
	switch found, err := fleet.Find(tree); {
	case err != nil:
		return module.Store{}, err
	case len(found) == 0:
		return module.Store{}, f.repo.Explain(fleet.ErrNoFleet)
	case len(found) > 1:
		return module.Store{}, fmt.Errorf("the repository has several fleets (%s); name one with --repo", strings.Join(found, ", "))
	default:
		return module.Store{Root: filepath.Join(string(f.repo), path.Dir(found[0]))}, nil
	}
}

func (f *moduleFlags) authorize(source *module.Source) error {
	if f.tokenFile == "" || source.IsStandard() {
		return nil
	}
	token, err := os.ReadFile(f.tokenFile)
	if err != nil {
		return fmt.Errorf("cannot read the token: %w", err)
	}
	source.Remote.Token = string(token)
	return nil
}

func (f *moduleFlags) fetch(command *cobra.Command, text string) (*module.Fetched, error) {
	source, err := module.ParseSource(text)
	if err == nil {
		err = f.authorize(&source)
	}
	if err != nil {
		return nil, err
	}
	return source.Fetch(command.Context())
}

func moduleAddCommand() *cobra.Command {
	var flags moduleFlags
	var name string
	command := &cobra.Command{
		Use:   "add SOURCE...",
		Short: "Copy modules into the fleet",
		Long: "Copy modules into modules/ of the fleet root, and record their origin and hash. A source is std/NAME, for the standard library, " +
			"or GIT_URL//PATH@REF. Nothing is overwritten. A module runs as root on the hosts that use it, so read it before you commit it.",
		Example: "  kedge module add std/nginx std/firewall\n  kedge module add https://git.example.com/ops/modules.git//backup@v1.2.0",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			if (name != "" || flags.tokenFile != "") && len(args) > 1 {
				return errors.New("--name and --token-file are for one source at a time")
			}
			store, err := flags.store()
			if err != nil {
				return err
			}
			all := make([]*module.Fetched, len(args))
			for i, source := range args {
				if all[i], err = flags.fetch(command, source); err != nil {
					return err
				}
			}
			if name != "" {
				all[0].Name = name
			}
			added, err := store.Add(all...)
			if err != nil {
				return err
			}
			if flags.json {
				return terminal.JSON(command.OutOrStdout(), map[string]any{"added": added})
			}
			page := newPage(command.OutOrStdout())
			for _, installed := range added {
				page.line(terminal.Plain, "Added %s from %s: %s", filepath.Join(store.Root, installed.Dir), installed.Origin, typesOf(installed.Modules))
			}
			return page.print()
		},
	}
	flags.register(command, true)
	command.Flags().StringVar(&name, "name", "", "the `NAME` of the folder (default: as at its source)")
	return command
}

type moduleUpdateFlags struct {
	moduleFlags
	ref, from string
	dryRun    bool
}

func moduleUpdateCommand() *cobra.Command {
	var flags moduleUpdateFlags
	command := &cobra.Command{
		Use:   "update [NAME...]",
		Short: "Replace modules with what their origins have now",
		Long: "Replace the named folders of modules/, or all that were added, with what their origins have now, and show the diff. " +
			"If one has local edits, none is replaced.",
		Example: "  kedge module update --dry-run\n  kedge module update backup --ref v1.3.0",
		RunE: func(command *cobra.Command, names []string) error {
			updates, err := flags.update(command, names)
			if err != nil {
				return err
			}
			if flags.json {
				return terminal.JSON(command.OutOrStdout(), map[string]any{"updates": updates, "dry_run": flags.dryRun})
			}
			return printUpdates(newPage(command.OutOrStdout()), updates, flags.dryRun)
		},
	}
	flags.register(command, true)
	command.Flags().StringVar(&flags.ref, "ref", "", "another git `REF` of the same repository")
	command.Flags().StringVar(&flags.from, "from", "", "another `SOURCE`")
	command.Flags().BoolVar(&flags.dryRun, "dry-run", false, "only show the diff")
	command.MarkFlagsMutuallyExclusive("ref", "from")
	return command
}

func (f *moduleUpdateFlags) update(command *cobra.Command, names []string) ([]*module.Update, error) {
	if f.ref+f.from+f.tokenFile != "" && len(names) != 1 {
		return nil, errors.New("--ref, --from and --token-file need the name of one module")
	}
	store, err := f.store()
	if err == nil && len(names) == 0 {
		names, err = store.Added()
	}
	if err != nil {
		return nil, err
	}
	updates := make([]*module.Update, len(names))
	for i, name := range names {
		if updates[i], err = store.PlanUpdate(command.Context(), folderName(name), f.adjust); err != nil {
			return nil, err
		}
	}
	for i := 0; i < len(updates) && !f.dryRun && err == nil; i++ {
		err = store.Apply(updates[i])
	}
	return updates, err
}

// folderName also takes a folder as a shell completes it.
func folderName(argument string) string {
	return strings.TrimPrefix(path.Clean(argument), module.Dir+"/")
}

func (f *moduleUpdateFlags) adjust(source *module.Source) (err error) {
	switch {
	case f.from != "":
		*source, err = module.ParseSource(f.from)
	case f.ref != "" && source.IsStandard():
		err = errors.New("the standard library has no refs: it is that of this kedge")
	case f.ref != "":
		source.Ref, err = f.ref, git.CheckRef(f.ref)
	}
	if err != nil {
		return err
	}
	return f.authorize(source)
}

func printUpdates(page *page, updates []*module.Update, dryRun bool) error {
	if len(updates) == 0 {
		page.line(terminal.Plain, "No module has been added to this fleet.")
	}
	for _, update := range updates {
		terminal.Diff(&page.text, page.painter, "", update.Diff)
		switch {
		case !update.Changed:
			page.line(terminal.Plain, "%s is up to date.", update.Dir)
		case dryRun:
			page.line(terminal.Bold, "Would update %s to %s (%s).", update.Dir, update.Origin, shortRevision(update.Revision))
		default:
			page.line(terminal.Bold, "Updated %s to %s (%s).", update.Dir, update.Origin, shortRevision(update.Revision))
		}
		noteConverted(page, update.Dir, update.Converted)
	}
	return page.print()
}
