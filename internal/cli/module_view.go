package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/fleet/suggest"
	"kedge/internal/git"
	"kedge/internal/module"
	"kedge/internal/terminal"
)

// offered is a folder at its source.
type offered struct {
	Source  string         `json:"source"`
	Modules []fleet.Module `json:"modules"`
}

// installed lists nothing outside a fleet.
func (f *moduleFlags) installed() ([]module.Installed, error) {
	store, err := f.store()
	if errors.Is(err, fleet.ErrNoFleet) {
		return []module.Installed{}, nil
	} else if err != nil {
		return nil, err
	}
	return store.List()
}

func standardLibrary(ctx context.Context) (library []offered, err error) {
	for _, source := range module.Standard() {
		fetched, err := source.Fetch(ctx)
		if err != nil {
			return nil, err
		}
		library = append(library, offered{source.String(), fetched.Modules})
	}
	return library, nil
}

func moduleListCommand() *cobra.Command {
	var flags moduleFlags
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the fleet's modules, and those of the standard library",
		Example: "  kedge module list",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			installed, err := flags.installed()
			if err != nil {
				return err
			}
			library, err := standardLibrary(command.Context())
			if err != nil {
				return err
			}
			if flags.json {
				return terminal.JSON(command.OutOrStdout(), map[string]any{"fleet": installed, "library": library})
			}
			return printModules(newPage(command.OutOrStdout()), installed, library)
		},
	}
	flags.register(command, false)
	return command
}

func printModules(page *page, installed []module.Installed, library []offered) error {
	var rows [][]terminal.Cell
	for _, folder := range installed {
		rows = append(rows, append(terminal.Cells(folder.Dir, typesOf(folder.Modules), cmp.Or(folder.Origin, "-"), cmp.Or(shortRevision(folder.Revision), "-")), stateOf(folder)))
	}
	if rows != nil {
		page.table([]string{"FOLDER", "TYPES", "ORIGIN", "REVISION", "STATE"}, rows)
		for _, folder := range installed {
			if folder.Edits != nil {
				page.line(terminal.Yellow, "In %s, %s.", folder.Dir, strings.Join(folder.Edits, ", "))
			}
			noteConverted(page, folder.Dir, folder.Converted)
			for line := range strings.Lines(folder.Problem) {
				page.line(terminal.Red, "In %s: %s", folder.Dir, strings.TrimSpace(line))
			}
		}
	} else {
		page.line(terminal.Plain, "There is no fleet with modules here; --repo names another place.")
	}
	page.blank()
	rows = nil
	for _, folder := range library {
		summary, _, _ := strings.Cut(oneLine(folder.Modules[0].Description), ". ")
		rows = append(rows, terminal.Cells(folder.Source, typesOf(folder.Modules), strings.TrimSuffix(summary, ".")))
	}
	page.table([]string{"LIBRARY", "TYPES", "DESCRIPTION"}, rows)
	return page.print()
}

func stateOf(folder module.Installed) terminal.Cell {
	switch {
	case folder.Edits != nil:
		return terminal.Cell{Text: "edited", Style: terminal.Yellow}
	case folder.Problem != "":
		return terminal.Cell{Text: "broken", Style: terminal.Red}
	case folder.Origin == "":
		return terminal.Cell{Text: "own"}
	}
	return terminal.Cell{Text: "unedited"}
}

func noteConverted(page *page, dir string, files []string) {
	if files != nil {
		page.line(terminal.Dim, "In %s, the line ends of %s were converted, as git's core.autocrlf does. That is no edit.", dir, strings.Join(files, ", "))
	}
}

func typesOf(modules []fleet.Module) string {
	names := make([]string, len(modules))
	for i, m := range modules {
		names[i] = m.Name
	}
	return cmp.Or(strings.Join(names, ", "), "-")
}

func shortRevision(revision string) string {
	if git.IsWholeID(revision) {
		return revision[:12]
	}
	return revision
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

func moduleShowCommand() *cobra.Command {
	var flags moduleFlags
	command := &cobra.Command{
		Use:     "show NAME|SOURCE",
		Short:   "Show a module's parameters, and an example",
		Long:    "Show a module of the fleet, by its type or its folder, or one at its source, which needs no fleet.",
		Example: "  kedge module show std/nginx\n  kedge module show NginxSite",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			found, err := flags.find(command, args[0])
			if err != nil {
				return err
			}
			if flags.json {
				return terminal.JSON(command.OutOrStdout(), found)
			}
			page := newPage(command.OutOrStdout())
			for i, m := range found.Modules {
				if i > 0 {
					page.blank()
				}
				printModule(page, m, found.Source)
			}
			return page.print()
		},
	}
	flags.register(command, true)
	return command
}

func (f *moduleFlags) find(command *cobra.Command, name string) (offered, error) {
	if module.IsSource(name) {
		fetched, err := f.fetch(command, name)
		if err != nil {
			return offered{}, err
		}
		return offered{fetched.Record.Origin, fetched.Modules}, nil
	}
	installed, err := f.installed()
	if err != nil {
		return offered{}, err
	}
	var known []string
	for _, folder := range installed {
		if folder.Name() == folderName(name) && len(folder.Modules) == 0 {
			return offered{}, fmt.Errorf("cannot read %s:\n%s", folder.Dir, cmp.Or(folder.Problem, "it has no Module document"))
		} else if folder.Name() == folderName(name) {
			return offered{folder.Dir, folder.Modules}, nil
		}
		for _, m := range folder.Modules {
			if known = append(known, m.Name); strings.EqualFold(m.Name, name) {
				return offered{folder.Dir, []fleet.Module{m}}, nil
			}
		}
	}
	library, err := standardLibrary(command.Context())
	for _, folder := range library {
		if strings.HasSuffix(folder.Source, "/"+name) || slices.ContainsFunc(folder.Modules, func(m fleet.Module) bool { return strings.EqualFold(m.Name, name) }) {
			return offered{}, fmt.Errorf("the fleet has no module %q; the standard library's is %s", name, folder.Source)
		}
	}
	return offered{}, cmp.Or(err, fmt.Errorf("the fleet has no module %q%s", name, suggest.Hint(name, slices.Values(known))))
}

// widestDefault keeps one default from pushing every description off the screen.
const widestDefault = 32

func printModule(page *page, m fleet.Module, source string) {
	page.add(terminal.Bold, "%s", m.Name)
	page.line(terminal.Dim, "  %s", source)
	if m.Description != "" {
		page.line(terminal.Plain, "%s", oneLine(m.Description))
	}
	if len(m.Distributions) > 0 {
		page.line(terminal.Plain, "For %s.", strings.Join(m.Distributions, ", "))
	}
	var rows [][]terminal.Cell
	var long []fleet.Param
	for _, p := range m.Params {
		fallback, description := "(required)", oneLine(p.Description)
		if !p.Required {
			fallback = compactJSON(p.Default)
		}
		if len(fallback) > widestDefault {
			fallback, long = "(below)", append(long, p)
		}
		if len(p.OneOf) > 0 {
			description = strings.TrimSpace(description + " One of " + compactJSON(p.OneOf) + ".")
		}
		rows = append(rows, terminal.Cells(p.Name, p.Type, fallback, description))
	}
	if rows != nil {
		page.blank()
		page.table([]string{"PARAMETER", "TYPE", "DEFAULT", "DESCRIPTION"}, rows)
	}
	for _, p := range long {
		page.blank()
		if entries, isMap := p.Default.(map[string]any); isMap {
			page.line(terminal.Plain, "default of %s:", p.Name)
			for _, key := range slices.Sorted(maps.Keys(entries)) {
				page.field("  ", terminal.Plain, key, entries[key], "")
			}
		} else {
			page.field("", terminal.Plain, "default of "+p.Name, p.Default, "")
		}
	}
	if m.Example != "" {
		page.blank()
		page.field("", terminal.Plain, "example", strings.TrimSuffix(m.Example, "\n")+"\n", "")
	}
}
