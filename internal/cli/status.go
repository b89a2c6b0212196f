package cli

import (
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/node/agent/state"
	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func statusCommand() *cobra.Command {
	var f storeFlags
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show this machine's release, pauses and last pass",
		Example: `  kedge status
  kedge status --json | jq -r .host_state`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			store, _, err := f.openStore()
			if err != nil {
				return err
			}
			status, err := store.Status(time.Now())
			if err != nil {
				return err
			}
			if f.json {
				return terminal.JSON(cmd.OutOrStdout(), status)
			}
			return printStatus(cmd.OutOrStdout(), status)
		},
	}
	f.register(cmd)
	return cmd
}

// statusTable is the rows of kedge status.
type statusTable [][]terminal.Cell

func (t *statusTable) add(name string, style terminal.Style, format string, args ...any) {
	for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
		*t = append(*t, []terminal.Cell{{Text: name, Style: terminal.Dim}, {Text: line, Style: style}})
		name = ""
	}
}

func printStatus(w io.Writer, status state.Status) error {
	var rows statusTable
	add := rows.add
	style := map[protocol.HostState]terminal.Style{protocol.HostConverged: terminal.Green, protocol.HostFailed: terminal.Red}[status.HostState]
	if status.OnTrial && status.HostState == protocol.HostConverged {
		add("State", terminal.Yellow, "on trial")
	} else {
		add("State", style, "%s", status.HostState)
	}
	switch {
	case !status.AgentRunning:
		add("Agent", terminal.Yellow, "not running")
	case status.Observing:
		add("Agent", terminal.Plain, "running, only observing")
	default:
		add("Agent", terminal.Plain, "running")
	}
	if enrollment := status.Enrollment; enrollment != nil {
		add("Enrolled", terminal.Plain, "with %s as %s", enrollment.Server, enrollment.Hostname)
	}
	rows.addWork(status)
	for _, line := range describePauses(status) {
		add("Pause", terminal.Yellow, "%s", line)
	}
	if status.SourceProblem != "" {
		add("Source", terminal.Yellow, "%s", status.SourceProblem)
	}
	if status.QueuedReports > 0 {
		add("Unsent", terminal.Plain, "%s", phrase.Count(status.QueuedReports, "report"))
	}
	if last := status.LastPass; last == nil {
		add("Last pass", terminal.Plain, "none yet")
	} else {
		add("Last pass", terminal.Plain, "%s at %s, %s in %v", last.Outcome, last.FinishedAt.Local().Format(time.DateTime),
			phrase.Count(len(last.Resources), "resource"), last.FinishedAt.Sub(last.StartedAt).Round(time.Millisecond))
		for _, unit := range last.Resources {
			if unit.State != protocol.UnitConverged {
				add("", terminal.Plain, "%s %s: %s", unit.State, unit.Ref, unit.Reason)
			}
		}
	}
	for _, leftover := range status.Leftovers {
		add("Leftover", terminal.Plain, "%s: %s", leftover.Ref, leftover.Reason)
	}
	return terminal.Table(w, terminal.PainterFor(w), nil, rows)
}

func (t *statusTable) addWork(status state.Status) {
	if release := status.Release; release != nil {
		name := fmt.Sprintf("%s (%s, commit %.12s)", release.Version, release.Engine, release.GitSHA)
		switch {
		case status.Restoring:
			t.add("Restoring", terminal.Yellow, "%s; no pass of it has succeeded yet", name)
		case status.OnTrial:
			t.add("Release", terminal.Plain, "%s, on trial", name)
		default:
			t.add("Release", terminal.Plain, "%s", name)
		}
	}
	if failing := status.Failing; failing != nil {
		what := failing.Release.Version
		if failing.OnlyValues {
			what += " with new values"
		}
		t.add("Failing", terminal.Red, "%s: %s", what, failing.Error)
		if failing.Latched {
			t.add("", terminal.Plain, "given up after %s; kedge unpause tries again", phrase.Count(failing.Failures, "attempt"))
		}
	}
	if deferred := status.Deferred; deferred != nil {
		t.add("Deferred", terminal.Yellow, "%s: the source stopped answering after it, so it waits until that is back", deferred.Version)
	}
	if waiting := status.Waiting; waiting != nil {
		t.add("Waiting", terminal.Yellow, "%s", waiting)
	}
	for _, remnant := range status.NotUndone {
		t.add("Not undone", terminal.Yellow, "%s of %s: %s", remnant.Ref, remnant.Release, remnant.Reason)
	}
}
