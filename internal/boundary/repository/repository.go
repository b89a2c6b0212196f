// Package repository reads a fleet repository as a configuration record.
package repository

import (
	"path/filepath"

	"kedge/internal/boundary"
	"kedge/internal/boundary/setting"
	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

// Read returns what the repository in dir sets on each of some hosts. target supplies all but the host's name.
func Read(repository *fleet.Repository, dir string, target fleet.Target, hosts []string) (boundary.Record, error) {
	var record boundary.Record
	// Hosts share most of their resources, and so they share the definitions.
	translated := map[*manifest.Resource][]*boundary.Definition{}
	for _, host := range hosts {
		target.Host = host
		inspection, err := repository.Inspect(target)
		if err != nil {
			return boundary.Record{}, err
		}
		for _, key := range inspection.Unchecked {
			text := "templates read " + key + ", which --values or --facts could give"
			record.Unknown = append(record.Unknown, boundary.Note{At: boundary.Position{File: dir}, Text: text})
		}
		machine := boundary.Machine{Names: []string{host}}
		var lines []*translator
		for _, resource := range inspection.Manifest.Resources {
			definitions, done := translated[resource]
			if !done {
				t := &translator{List: setting.List{Sensitive: resource.Sensitive}, resource: resource}
				t.position = func(field string) (boundary.Position, bool) {
					at := inspection.Position(resource.Ref, field)
					return boundary.Position{File: filepath.Join(dir, at.File), Line: at.Line}, at != inspection.Position(resource.Ref, "")
				}
				if resource.Ref.Type == manifest.TypeLine {
					lines = append(lines, t)
					continue
				}
				if err := t.translate(); err != nil {
					return boundary.Record{}, err
				}
				definitions, translated[resource] = t.Definitions, t.Definitions
				record.Unknown = append(record.Unknown, t.Unknown...)
			}
			machine.Definitions = append(machine.Definitions, definitions...)
		}
		// A File says more about a path than its Lines do, so it comes later and counts.
		edits := translateLines(lines)
		machine.Definitions = append(edits.Definitions, machine.Definitions...)
		record.Unknown = append(record.Unknown, edits.Unknown...)
		record.Machines = append(record.Machines, machine)
	}
	return record, nil
}
