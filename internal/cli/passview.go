package cli

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

// passView prints a pass for people: its changes in their order, then what needs attention, then the total.
type passView struct{ plan, diffs bool }

// verdict is how some units are shown and counted.
type verdict struct {
	applies       func(protocol.Unit) bool
	heading, mark string
	style         terminal.Style
	planned, done string
}

// verdicts are in the order in which they are shown. The first that applies to a unit is its own.
func verdicts() []verdict {
	does := func(action protocol.Action) func(protocol.Unit) bool {
		return func(unit protocol.Unit) bool { return unit.Action == action && unit.State != protocol.UnitFailed }
	}
	is := func(state protocol.UnitState) func(protocol.Unit) bool {
		return func(unit protocol.Unit) bool { return unit.State == state }
	}
	return []verdict{
		{does(protocol.ActionCreate), "Changes", "+", terminal.Green, "to create", "created"},
		{does(protocol.ActionUpdate), "Changes", "~", terminal.Yellow, "to update", "updated"},
		{does(protocol.ActionRemove), "Changes", "-", terminal.Red, "to remove", "removed"},
		{is(protocol.UnitDrifted), "Drift that stays", "*", terminal.Yellow, "drifted", "drifted"},
		{is(protocol.UnitSkipped), "Skipped", "?", terminal.Cyan, "skipped", "skipped"},
		{is(protocol.UnitBlocked), "Blocked", "!", terminal.Yellow, "blocked", "blocked"},
		{is(protocol.UnitFailed), "Failed", "x", terminal.Red, "would fail", "failed"},
		{func(protocol.Unit) bool { return true }, "", "", terminal.Plain, "unchanged", "unchanged"},
	}
}

func (v passView) print(w io.Writer, pass protocol.Pass) error {
	out, painter, all := bufio.NewWriter(w), terminal.PainterFor(w), verdicts()
	verdictOf := func(unit protocol.Unit) int {
		return slices.IndexFunc(all, func(kind verdict) bool { return kind.applies(unit) })
	}
	counts, groups := make([]int, len(all)), map[string][]protocol.Unit{}
	for _, unit := range pass.Resources {
		i := verdictOf(unit)
		if counts[i]++; all[i].heading != "" {
			groups[all[i].heading] = append(groups[all[i].heading], unit)
		}
	}
	var totals []string
	for i, kind := range all {
		if units := groups[kind.heading]; units != nil {
			fmt.Fprintln(out, painter.Paint(terminal.Bold, kind.heading))
			for _, unit := range units {
				v.printUnit(out, painter, unit, all[verdictOf(unit)])
			}
			fmt.Fprintln(out)
			delete(groups, kind.heading)
		}
		if v.plan {
			kind.done = kind.planned
		}
		if counts[i] > 0 {
			totals = append(totals, painter.Paint(kind.style, fmt.Sprint(counts[i], " ", kind.done)))
		}
	}
	printAfterwards(out, painter, pass)
	if totals == nil {
		totals = []string{"no resources"}
	}
	subject := terminal.Line(pass.Host) + " is " + string(pass.HostState)
	switch {
	case v.plan:
		subject = "Plan for " + terminal.Line(pass.Host)
	case pass.Undone && len(pass.NotUndone) == 0:
		subject = terminal.Line(pass.Host) + " failed, and the pass was undone"
	case pass.Undone:
		subject = terminal.Line(pass.Host) + " failed, and the pass was partly undone"
	case protocol.OnlyFailedBefore(pass.Resources):
		subject = terminal.Line(pass.Host) + " failed as it did before the pass, so nothing was undone"
	case pass.HostState == protocol.HostFailed:
		subject = terminal.Line(pass.Host) + " failed"
	}
	fmt.Fprintf(out, "%s: %s.\n", painter.Paint(terminal.Bold, subject), strings.Join(totals, ", "))
	return out.Flush()
}

func (v passView) printUnit(out io.Writer, painter terminal.Painter, unit protocol.Unit, kind verdict) {
	const indent = "      "
	reason := strings.ReplaceAll(terminal.Text(unit.Reason), "\n", "\n"+indent)
	fmt.Fprintf(out, "  %s  %s\n", painter.Paint(kind.style, kind.mark+" "+terminal.Line(unit.Ref)), reason)
	if len(unit.Triggers) > 0 {
		fmt.Fprintln(out, indent+painter.Paint(terminal.Dim, "triggers "+terminal.Line(strings.Join(unit.Triggers, ", "))))
	}
	if unit.Kept != "" {
		fmt.Fprintln(out, indent+painter.Paint(terminal.Dim, "kept as "+terminal.Line(unit.Kept)))
	}
	if v.diffs {
		terminal.Diff(out, painter, indent, unit.Diff)
	}
}

// printAfterwards lists what stays on the machine although nothing asks for it.
func printAfterwards(out io.Writer, painter terminal.Painter, pass protocol.Pass) {
	leftovers := make([]protocol.Remnant, len(pass.Leftovers))
	for i, left := range pass.Leftovers {
		leftovers[i] = protocol.Remnant{Ref: left.Ref, Reason: left.Reason}
	}
	for i, list := range [][]protocol.Remnant{leftovers, pass.NotUndone} {
		if len(list) == 0 {
			continue
		}
		fmt.Fprintln(out, painter.Paint(terminal.Bold, []string{"Leftovers", "Not undone"}[i]))
		for _, stays := range list {
			passView{}.printUnit(out, painter, protocol.Unit{Ref: stays.Ref, Reason: stays.Reason}, verdict{mark: "*", style: terminal.Yellow})
		}
		fmt.Fprintln(out)
	}
}
