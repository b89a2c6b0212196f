package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
	"kedge/internal/phrase"
	"kedge/internal/terminal"
)

type rendered struct {
	Host      string             `json:"host"`
	Digest    string             `json:"digest"`
	Layers    []fleet.Layer      `json:"layers"`
	Resources []renderedResource `json:"resources"`
	Retired   []manifest.Ref     `json:"retired,omitempty"`
	Secrets   []string           `json:"secrets"`
	Unchecked []string           `json:"unchecked"`
}

type renderedResource struct {
	Ref            manifest.Ref   `json:"ref"`
	Aliases        []manifest.Ref `json:"aliases,omitempty"`
	Desired        map[string]any `json:"desired"`
	Layers         []string       `json:"layers"`
	Requires       []manifest.Ref `json:"requires,omitempty"`
	RestartOn      []manifest.Ref `json:"restartOn,omitempty"`
	ReloadOn       []manifest.Ref `json:"reloadOn,omitempty"`
	RebootRequired bool           `json:"rebootRequired,omitempty"`
	Drift          string         `json:"drift,omitempty"`
	Prune          *bool          `json:"prune,omitempty"`

	// order lists the keys of Desired.
	order []string
}

func renderCommand() *cobra.Command {
	var flags fleetFlags
	command := &cobra.Command{
		Use:     "render",
		Short:   "Show a host's layers, manifest and digest",
		Long:    "Show the layers that match a host, the manifest that they make, and its digest. No secret is read or shown.",
		Example: "  kedge render --host web-001\n  kedge render --host web-001 --label site=frankfurt --json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			inspection, err := flags.inspect()
			if err != nil {
				return err
			}
			result, err := renderManifest(inspection)
			if err != nil {
				return err
			}
			if flags.json {
				return terminal.JSON(command.OutOrStdout(), result)
			}
			return result.print(newPage(command.OutOrStdout()))
		},
	}
	flags.register(command)
	return command
}

func renderManifest(inspection *fleet.Inspection) (*rendered, error) {
	m := inspection.Manifest
	result := &rendered{
		Host: m.Host, Digest: m.Digest, Layers: inspection.Layers(), Resources: []renderedResource{}, Retired: m.Retired,
		Secrets: append([]string{}, m.Secrets...), Unchecked: append([]string{}, inspection.Unchecked...),
	}
	for _, r := range m.Resources {
		explanation, err := inspection.Explain(r.Ref)
		if err != nil {
			return nil, err
		}
		resource := renderedResource{
			Ref: r.Ref, Aliases: r.Aliases, Desired: map[string]any{}, Layers: explanation.Layers,
			Requires: r.Requires, RestartOn: r.RestartOn, ReloadOn: r.ReloadOn, RebootRequired: r.RebootRequired, Prune: cmp.Or(r.Prune.Own, r.Prune.OfUse),
		}
		if r.ReportDrift {
			resource.Drift = "report"
		}
		for _, field := range explanation.Fields {
			if !field.Outer {
				resource.set(field.Name, field.Value)
			}
		}
		if text, known := inspection.Text(r.Ref); known && resource.Desired["template"] != nil {
			resource.set("content", text)
		}
		result.Resources = append(result.Resources, resource)
	}
	return result, nil
}

func (r *renderedResource) set(name string, value any) {
	r.Desired[name], r.order = value, append(r.order, name)
}

func (r *rendered) print(page *page) error {
	page.add(terminal.Bold, "%s", r.Host)
	page.line(terminal.Dim, "  %s", r.Digest)
	printLayers(page, r.Layers)
	for _, resource := range r.Resources {
		page.blank()
		page.add(terminal.Bold, "%s", resource.Ref)
		page.line(terminal.Dim, "  # %s", strings.Join(resource.Layers, ", "))
		for _, name := range resource.order {
			page.field("  ", terminal.Plain, name, resource.Desired[name], "")
		}
		for i, refs := range [][]manifest.Ref{resource.Aliases, resource.Requires, resource.RestartOn, resource.ReloadOn} {
			if len(refs) > 0 {
				page.field("  ", terminal.Cyan, []string{"also", "requires", "restartOn", "reloadOn"}[i], refs, "")
			}
		}
		if resource.RebootRequired {
			page.field("  ", terminal.Cyan, "rebootRequired", true, "")
		}
		if resource.Drift != "" {
			page.field("  ", terminal.Cyan, "drift", resource.Drift, "")
		}
		if resource.Prune != nil {
			page.field("  ", terminal.Cyan, "prune", *resource.Prune, "")
		}
	}
	page.blank()
	for _, use := range r.Retired {
		page.line(terminal.Plain, "%s is absent, so what it declared is pruned.", use)
	}
	if len(r.Secrets) > 0 {
		page.line(terminal.Plain, "Secrets: %s.", strings.Join(r.Secrets, ", "))
	}
	page.unchecked(r.Unchecked)
	page.line(terminal.Plain, "%s from %s.", phrase.Count(len(r.Resources), "resource"), phrase.Count(len(r.Layers), "layer"))
	return page.print()
}

func printLayers(page *page, layers []fleet.Layer) {
	var rows [][]terminal.Cell
	for _, layer := range layers {
		because := strings.Join(layer.Because, "; ")
		if because == "" {
			because = "it matches every host"
		}
		rows = append(rows, terminal.Cells(layer.Name, fmt.Sprint(layer.Precedence), layer.Dir, because))
	}
	page.blank()
	_ = terminal.Table(&page.text, page.painter, []string{"LAYER", "PRECEDENCE", "DIRECTORY", "BECAUSE"}, rows) // a builder cannot fail
}
