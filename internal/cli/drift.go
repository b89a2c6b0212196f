package cli

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

func driftCommand() *cobra.Command {
	var (
		f        storeFlags
		since    time.Duration
		resource string
		details  bool
	)
	cmd := &cobra.Command{
		Use:   "drift",
		Short: "List the drift that this machine's agent has seen",
		Example: `  kedge drift --since 24h
  kedge drift --resource 'File[motd]' --diff`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if cmd.Flags().Changed("since") && since <= 0 {
				return fmt.Errorf("--since must be longer than 0, not %v", since)
			}
			store, _, err := f.openStore()
			if err != nil {
				return err
			}
			records, err := store.Drift()
			if err != nil {
				return err
			}
			nothing := "No drift."
			if len(records) > 0 {
				nothing = fmt.Sprintf("No drift matches; the log has %s.", phrase.Count(len(records), "other record"))
			}
			records = slices.DeleteFunc(records, func(record protocol.DriftRecord) bool {
				return since > 0 && time.Since(record.FoundAt) > since || resource != "" && !strings.HasPrefix(strings.ToLower(record.Ref)+"/", strings.ToLower(resource)+"/")
			})
			switch {
			case f.json || len(records) == 0:
				return f.print(cmd, records, nothing)
			case details:
				return printDriftDetails(cmd.OutOrStdout(), records)
			}
			return printDriftTable(cmd.OutOrStdout(), records)
		},
	}
	f.register(cmd)
	cmd.Flags().DurationVar(&since, "since", 0, "only what was found within this long")
	cmd.Flags().StringVar(&resource, "resource", "", "only this `Type[name]`")
	cmd.Flags().BoolVar(&details, "diff", false, "show each diff, and where the displaced content is kept")
	return cmd
}

func driftOutcome(record protocol.DriftRecord) string {
	outcome := "not repaired"
	switch {
	case record.Repaired:
		outcome = "repaired"
	case record.LastedMS != nil:
		outcome = "ended by itself"
	}
	if record.LastedMS != nil {
		outcome += " after " + roundedDuration(*record.LastedMS).String()
	}
	if len(record.Restarted) > 0 {
		outcome += ", triggering " + strings.Join(record.Restarted, ", ")
	}
	if record.Fight {
		outcome += " (a fight)"
	}
	return outcome
}

func roundedDuration(milliseconds float64) time.Duration {
	duration := time.Duration(milliseconds * float64(time.Millisecond))
	if duration < time.Second {
		return duration.Round(100 * time.Microsecond)
	}
	return duration.Round(time.Second)
}

func printDriftTable(w io.Writer, records []protocol.DriftRecord) error {
	var rows [][]terminal.Cell
	counts, worst, repaired := map[string]int{}, "", 0
	for _, record := range records {
		rows = append(rows, terminal.Cells(record.FoundAt.Local().Format(time.DateTime), record.Ref, record.Reason, driftOutcome(record)))
		if counts[record.Ref]++; counts[record.Ref] > counts[worst] {
			worst = record.Ref
		}
		if record.Repaired {
			repaired++
		}
	}
	if err := terminal.Table(w, terminal.PainterFor(w), []string{"FOUND", "RESOURCE", "DIFFERENCE", "OUTCOME"}, rows); err != nil {
		return err
	}
	summary := fmt.Sprintf("%s of %s, %d repaired.", phrase.Count(len(records), "drift"), phrase.Count(len(counts), "resource"), repaired)
	if counts[worst] > 1 {
		summary += fmt.Sprintf(" Most often: %s, %d times.", terminal.Line(worst), counts[worst])
	}
	_, err := fmt.Fprintln(w, "\n"+summary)
	return err
}

func printDriftDetails(w io.Writer, records []protocol.DriftRecord) error {
	out, painter := bufio.NewWriter(w), terminal.PainterFor(w)
	for _, record := range records {
		fmt.Fprintf(out, "%s  %s  %s\n", record.FoundAt.Local().Format(time.DateTime),
			painter.Paint(terminal.Bold, terminal.Line(record.Ref)), terminal.Line(record.Reason+"; "+driftOutcome(record)))
		if record.Kept != "" {
			fmt.Fprintln(out, "    kept in", terminal.Line(record.Kept))
		}
		terminal.Diff(out, painter, "    ", record.Diff)
	}
	return out.Flush()
}
