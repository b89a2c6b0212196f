package boundary

import (
	"fmt"
	"strings"
	"time"
)

// Input is what an audit needs.
type Input struct {
	Provisioning []Record
	Config       Record
	// OtherHosts are configured but not audited. A machine named like one of them is left out.
	OtherHosts []string
	// Inventory is nil to use the union of the records.
	Inventory []Item
	Changes   []Change
	// Baked picks the items that an image would carry.
	Baked func(item string) bool
	// Machines is how many machines the configuration's machine items are written to.
	Machines int
	// Interval is the longest wait for the agent's next pass.
	Interval time.Duration
}

// Audit compares the records.
func Audit(in Input) *Report {
	r := &Report{Gap: []Item{}, Unlisted: []Finding{}, Unknown: []Note{}, Remarks: []Note{}}
	c := gather(in, r)
	for _, change := range in.Changes {
		if e := c.byName[change.Item]; e != nil && e.listed {
			e.changes++
		} else {
			r.Remarks = append(r.Remarks, Note{At: change.At, Text: change.Item + " is not in the inventory, so its change is not counted"})
		}
	}
	r.sort(c.entries)
	r.DriftWindow = driftWindow(c.entries, in.Machines, in.Interval)
	r.Boundaries = boundaries(c.entries, in.Baked)
	r.Unknown, r.Remarks = distinct(r.Unknown), distinct(r.Remarks)
	return r
}

// gather puts the inventory and the records together, and passes their notes on to the report.
func gather(in Input, r *Report) *claims {
	c := &claims{
		byName:  make(map[string]*entry, max(len(in.Inventory), len(in.Config.Definitions))),
		cleared: map[string]*Definition{},
	}
	for _, item := range in.Inventory {
		e := c.entry(item.Name)
		e.layer, e.listed = item.Layer, true
	}
	c.configure("", in.Config.Definitions)
	for _, machine := range in.Config.Machines {
		c.configure(machine.Names[0], machine.Definitions)
	}
	hosts := newPairing(in)
	for _, record := range in.Provisioning {
		c.provision("", record.Definitions)
		r.Unknown, r.Remarks = append(r.Unknown, record.Unknown...), append(r.Remarks, record.Remarks...)
		r.Remarks = append(r.Remarks, hosts.pair(record.Machines, c.provision)...)
	}
	r.Unknown, r.Remarks = append(r.Unknown, in.Config.Unknown...), append(r.Remarks, in.Config.Remarks...)
	for _, e := range c.entries {
		if !e.listed {
			e.layer, e.listed = likelyLayer(e), in.Inventory == nil
		}
	}
	return c
}

// likelyLayer stands in for an inventory: what configuration or user-data writes is content.
func likelyLayer(e *entry) Layer {
	if e.configured != nil || e.host != "" || BakedByDefault(e.name) {
		return Content
	}
	return Resource
}

// sort puts each item of the inventory in its box.
func (r *Report) sort(entries []*entry) {
	var unlisted []*entry
	overlap := 0
	for _, e := range entries {
		overlap += one(e.provisioned != nil && e.configured != nil)
	}
	r.Overlap = make([]Finding, 0, overlap)
	for _, e := range entries {
		provisioned, configured := e.provisioned != nil, e.configured != nil
		r.Counts.Provisioning += one(provisioned)
		r.Counts.Config += one(configured)
		r.Counts.Inventory += one(e.listed)
		switch {
		case !e.listed:
			unlisted = append(unlisted, e)
			if provisioned && configured {
				r.Unlisted = append(r.Unlisted, e.finding())
			}
		case provisioned && configured:
			r.Overlap = append(r.Overlap, e.finding())
			r.Counts.Conflicts += one(e.verdict == Conflict)
			r.Counts.Unknown += one(e.verdict == Unknown)
		case provisioned:
			r.Counts.ProvisioningOnly++
		case configured:
			r.Counts.ConfigOnly++
		default:
			r.Gap = append(r.Gap, Item{Name: e.name, Layer: e.layer})
		}
	}
	r.Counts.Overlap, r.Counts.Gap = len(r.Overlap), len(r.Gap)
	for _, e := range unlisted {
		claim := e.configured
		if claim == nil {
			claim = e.provisioned
		}
		r.Remarks = append(r.Remarks, Note{At: claim.At, Text: fmt.Sprintf("%s is not in the inventory", e.name)})
	}
}

func driftWindow(entries []*entry, machines int, interval time.Duration) DriftWindow {
	w := DriftWindow{Machines: machines, WorstMinutes: interval.Minutes(), AverageMinutes: interval.Minutes() / 2}
	for _, e := range entries {
		if e.configured == nil || !strings.HasPrefix(e.name, machinePrefix) {
			continue
		}
		w.MachineItems++
		if e.provisioned == nil {
			// What provisioning does not write comes back as the image's default.
			w.Reverted += one(e.configured.Value != "default")
		} else {
			w.Reverted += one(e.verdict != Agree)
		}
	}
	w.Items = w.Reverted * machines
	w.ItemMinutes = float64(w.Items) * w.AverageMinutes
	return w
}

func boundaries(entries []*entry, baked func(string) bool) []Boundary {
	return []Boundary{
		draw("shell", entries, func(string) bool { return false }),
		draw("image", entries, baked),
		draw("single", entries, func(string) bool { return true }),
	}
}

// draw counts the inventory as if configuration handed the moved items over to provisioning.
func draw(name string, entries []*entry, moved func(item string) bool) Boundary {
	b := Boundary{Name: name}
	for _, e := range entries {
		if !e.listed {
			continue
		}
		provisioned, configured := e.provisioned != nil, e.configured != nil
		if configured && moved(e.name) {
			provisioned, configured = true, false
		}
		b.Provisioning += one(provisioned)
		b.Config += one(configured)
		b.Overlap += one(provisioned && configured)
		b.Gap += one(!provisioned && !configured)
		if provisioned && !configured && e.layer == Content {
			b.HeavyChanges += e.changes
		}
	}
	b.AppliedTwice = b.Overlap
	return b
}

func one(holds bool) int {
	if holds {
		return 1
	}
	return 0
}

// distinct drops the repeats that come from reading one place for many machines.
func distinct(notes []Note) []Note {
	seen := make(map[Note]bool, len(notes))
	kept := notes[:0]
	for _, note := range notes {
		if !seen[note] {
			seen[note] = true
			kept = append(kept, note)
		}
	}
	return kept
}
