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
		for _, result := range results {
			outcome := state(result.Outcome)
			fmt.Fprintf(c.out, "%s  %s  %s  %s\n", c.paint(terminal.Dim, "%s", clock(result.CreatedAt)),
				c.paint(terminal.Bold, "%s %s", result.Hostname, result.Version),
				c.paint(outcome.Style, "%s", commas(outcome.Text, when(result.Observed, "only observed"))),
				c.paint(terminal.Dim, "in %s", milliseconds(float64(result.FinishedAt.Sub(result.StartedAt).Milliseconds()))))
			for _, unit := range result.StateResults {
				printUnit(c, unit)
			}
		}
	})
}

func printUnit(c *call, unit protocol.StateResult) {
	verdict := state(unit.State)
	if unit.State == protocol.UnitConverged {
		if unit.Action == protocol.ActionNone {
			return
		}
		verdict.Text = string(unit.Action) + "d"
	}
	fmt.Fprintf(c.out, "  %s %s\n", c.paint(verdict.Style, "%s", verdict.Text), terminal.Line(unit.StateID))
	c.block("      ", unit.Comment)
	if c.is("diff") {
		var changes struct{ Action, Diff string }
		_ = json.Unmarshal([]byte(unit.ChangesJSON), &changes) // another engine's account has any shape, and is shown as it is
		foreign := changes.Action == "" && unit.ChangesJSON != "{}"
		terminal.Diff(c.out, c.painter, "      ", cmp.Or(changes.Diff, when(foreign, unit.ChangesJSON)))
	}
}
