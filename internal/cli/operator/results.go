package operator

import (
	"cmp"
	"encoding/json"
	"fmt"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

const defaultResults = 10

func diffOption() option { return option{flag: "diff", help: "show the diffs too", toggle: true} }

func resultOptions(more ...option) []option {
	return append(append(more, diffOption()), pageOptions(defaultResults)...)
}

// printResults prints passes, newest first, each with the resources that it changed or could not.
func printResults(c *call, path string) error {
	path, err := c.filtered(path, defaultResults)
	if err != nil {
		return err
	}
	results, err := client.Get[[]protocol.ApplyResult](c.ctx, c.api, path)
	if err != nil {
		return err
	}
	defer c.noteRest(len(results), 0, defaultResults)
	return c.result(results, func() {
		if len(results) == 0 {
			c.note(terminal.Plain, "No results found.")
		}
		seen := map[string]bool{}
		for _, result := range results {
			outcome := state(result.Outcome)
			undone := when(result.Undone, when(len(result.NotUndone) > 0, "partly ")+"undone")
			fmt.Fprintf(c.out, "%s  %s  %s  %s\n", c.paint(terminal.Dim, "%s", clock(result.CreatedAt)),
				c.paint(terminal.Bold, "%s %s", result.Hostname, result.Version),
				c.paint(outcome.Style, "%s", commas(outcome.Text, undone, when(result.Observed, "only observed"))),
				c.paint(terminal.Dim, "in %s", milliseconds(float64(result.FinishedAt.Sub(result.StartedAt).Milliseconds()))))
			for _, unit := range result.StateResults {
				printUnit(c, unit)
			}
			printRemains(c, result, !seen[result.MachineUUID])
			seen[result.MachineUUID] = true
		}
	})
}

// printRemains prints what a pass left on the machine. Every pass repeats the leftovers, so only a machine's
// newest one shows them all.
func printRemains(c *call, result protocol.ApplyResult, newest bool) {
	for _, remnant := range result.NotUndone {
		printEntry(c, terminal.Cell{Text: "not undone", Style: terminal.Yellow}, remnant.Ref, remnant.Reason)
	}
	for _, leftover := range result.Leftovers {
		if newest || leftover.New {
			printEntry(c, terminal.Cell{Text: "leftover", Style: terminal.Cyan}, leftover.Ref, leftover.Reason)
		}
	}
}

func printEntry(c *call, verdict terminal.Cell, ref, reason string) {
	fmt.Fprintf(c.out, "  %s %s\n", c.paint(verdict.Style, "%s", verdict.Text), terminal.Line(ref))
	c.block("      ", reason)
}

func printUnit(c *call, unit protocol.StateResult) {
	verdict := state(unit.State)
	if unit.State == protocol.UnitConverged {
		if unit.Action == protocol.ActionNone {
			return
		}
		verdict.Text = string(unit.Action) + "d"
	}
	printEntry(c, verdict, unit.StateID, unit.Comment)
	if c.is("diff") {
		var changes struct{ Action, Diff string }
		_ = json.Unmarshal([]byte(unit.ChangesJSON), &changes) // another engine's account has any shape, and is shown as it is
		foreign := changes.Action == "" && unit.ChangesJSON != "{}"
		terminal.Diff(c.out, c.painter, "      ", cmp.Or(changes.Diff, when(foreign, unit.ChangesJSON)))
	}
}
