// Package repository reads a fleet repository as a configuration record.
package repository

import (
	"kedge/internal/boundary"
	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

// Read returns what the repository in dir sets on each of some hosts. target supplies all but the host's name.
func Read(repository *fleet.Repository, dir string, target fleet.Target, hosts []string) (boundary.Record, error) {
	var record boundary.Record
	for _, host := range hosts {
		target.Host = host
		inspection, err := repository.Inspect(target)
		if err == nil {
			err = addHost(&record, inspection, dir)
		}
		if err != nil {
			return boundary.Record{}, err
		}
	}
	return record, nil
}

func addHost(record *boundary.Record, inspection *fleet.Inspection, dir string) error {
	for _, key := range inspection.Unchecked {
		text := "templates read " + key + ", which --values or --facts could give"
		record.Unknown = append(record.Unknown, boundary.Note{At: boundary.Position{File: dir}, Text: text})
	}
	var definitions []*boundary.Definition
	var lines []*translator
	for _, resource := range inspection.Manifest.Resources {
		t := &translator{resource: resource, inspection: inspection, dir: dir}
		t.Sensitive = resource.Sensitive
		if resource.Ref.Type == manifest.TypeLine {
			lines = append(lines, t)
		} else if err := t.translate(); err != nil {
			return err
		}
		definitions, record.Unknown = append(definitions, t.Definitions...), append(record.Unknown, t.Unknown...)
	}
	// A File says more about a path than its Lines do, so it comes later and counts.
	edits := translateLines(lines)
	machine := boundary.Machine{Names: []string{inspection.Manifest.Host}, Definitions: append(edits.Definitions, definitions...)}
	record.Machines, record.Unknown = append(record.Machines, machine), append(record.Unknown, edits.Unknown...)
	return nil
}
