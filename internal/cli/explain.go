package cli

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
	"kedge/internal/terminal"
)

type explained struct {
	Host    string        `json:"host"`
	Subject string        `json:"subject"`
	Fields  []fleet.Field `json:"fields"`
	Layers  []fleet.Layer `json:"layers"`
	Notes   []string      `json:"notes,omitempty"`
}

func explainCommand() *cobra.Command {
	var flags fleetFlags
	command := &cobra.Command{
		Use:     "explain REF | values.KEY",
		Short:   "Show where each field of a resource, or a value, comes from",
		Long:    "Show each field's value, the layer and line that set it, what it overrode, and why those layers matched.",
		Example: "  kedge explain --host web-001 'File[motd]'\n  kedge explain --host web-001 values.nginx\n  kedge explain --host web-001 'Site[shop]'",
		Args:    cobra.ExactArgs(1),
		RunE: func(command *cobra.Command, args []string) error {
			inspection, err := flags.inspect()
			if err != nil {
				return err
			}
			result, err := explainSubject(inspection, args[0])
			if err != nil {
				return fmt.Errorf("cannot explain: %w", err)
			}
			for i := range result.Fields {
				flags.locate(&result.Fields[i].Origin)
				for j := range result.Fields[i].Overrode {
					flags.locate(&result.Fields[i].Overrode[j])
				}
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

func explainSubject(inspection *fleet.Inspection, subject string) (*explained, error) {
	result := &explained{Host: inspection.Manifest.Host, Subject: subject, Fields: []fleet.Field{}}
	var layers []string
	if strings.HasPrefix(subject+".", "values.") {
		fields, err := inspection.ExplainValues(subject)
		if err != nil {
			return nil, err
		}
		for _, field := range fields {
			for _, origin := range append(field.Overrode, field.Origin) {
				layers = append(layers, origin.Layer)
			}
		}
		result.Fields = fields
	} else {
		ref, err := manifest.ParseRef(subject)
		if err != nil {
			return nil, err
		}
		explanation, err := inspection.Explain(ref)
		if err != nil {
			return nil, err
		}
		result.Notes = explanation.Notes
		result.Subject, result.Fields, layers = explanation.Ref.String(), append(result.Fields, explanation.Fields...), explanation.Layers
	}
	result.Layers = slices.DeleteFunc(inspection.Layers(), func(layer fleet.Layer) bool { return !slices.Contains(layers, layer.Name) })
	return result, nil
}

// locate makes an origin's file one that opens from here.
func (f *fleetFlags) locate(origin *fleet.Origin) {
	if origin.Layer == "" {
		origin.File = f.values
	} else {
		origin.File = filepath.Join(string(f.repo), origin.File)
	}
}

func (e *explained) print(page *page) error {
	from := func(origin fleet.Origin) string {
		if origin.Layer == "" {
			return "--values " + origin.File
		}
		return fmt.Sprintf("%s, %s:%d", origin.Layer, origin.File, origin.Line)
	}
	page.line(terminal.Bold, "%s on %s", e.Subject, e.Host)
	for _, note := range e.Notes {
		page.line(terminal.Yellow, "  %s", note)
	}
	for _, field := range e.Fields {
		relation := "overrode "
		if field.Merged {
			relation = "merged over "
		}
		page.field("  ", terminal.Plain, field.Name, field.Value, from(field.Origin))
		for _, lower := range field.Overrode {
			page.field("    ", terminal.Dim, relation+lower.Name, lower.Value, from(lower))
		}
	}
	if len(e.Layers) > 0 {
		printLayers(page, e.Layers)
	}
	return page.print()
}
