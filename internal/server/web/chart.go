package web

import (
	"fmt"
	"strings"
	"time"

	"kedge/internal/protocol"
)

// The charts are SVG, whose geometry is in attributes: the pages' security policy allows no inline style.

// percent is part's share of whole, as an SVG length.
func percent(part, whole int) string {
	return fmt.Sprintf("%.2f%%", 100*float64(part)/float64(max(whole, 1)))
}

// share is the machines in one state.
type share struct {
	State    string
	Machines int
	// X and Width place it in a bar.
	X, Width string
}

// shares divides a bar among the states that have machines. One machine in thousands still shows.
func shares[S ~string](states []S, machines func(S) int) []share {
	const thinnest = 60 // as a fraction of the bar
	var parts []share
	total := 0
	for _, state := range states {
		if n := machines(state); n > 0 {
			parts = append(parts, share{State: string(state), Machines: n})
			total += n
		}
	}
	weight := func(s share) int { return max(s.Machines, total/thinnest) }
	whole, x := 0, 0
	for _, part := range parts {
		whole += weight(part)
	}
	for i, part := range parts {
		parts[i].X, parts[i].Width = percent(x, whole), percent(weight(part), whole)
		x += weight(part)
	}
	return parts
}

// rolloutShares puts trouble first, and then goes from done to not begun.
func rolloutShares(counts protocol.StateCounts) []share {
	order := []protocol.MachineState{
		protocol.MachineFailed, protocol.MachineErrored, protocol.MachinePaused,
		protocol.MachineApplied, protocol.MachinePending, protocol.MachineQueued, protocol.MachineWaiting,
	}
	return shares(order, func(state protocol.MachineState) int { return *counts.Of(state) })
}

// waffleColumns is how many cells a row of a waffle has.
const waffleColumns = 64

// waffle is a block of one small cell for each machine, drawn as dashed lines so that its size hardly grows.
type waffle struct {
	Columns, Rows int
	Path          string
}

func (s share) Waffle() waffle {
	w := waffle{Columns: waffleColumns}
	var path strings.Builder
	for left := s.Machines; left > 0; left -= waffleColumns {
		fmt.Fprintf(&path, "M0 %d.5h%d", w.Rows, min(left, waffleColumns))
		w.Rows++
	}
	w.Path = path.String()
	return w
}

// driftChart is a summary of drift with its timeline as columns.
type driftChart struct {
	protocol.DriftSummary
	Period string
	// Cut means that the period has too many records, so the summary begins later.
	Cut     bool
	Peak    int
	Columns []column
}

type column struct {
	Start               time.Time
	Records             int
	X, Y, Width, Height string
}

func newDriftChart(summary protocol.DriftSummary, period string) driftChart {
	chart := driftChart{DriftSummary: summary, Period: period}
	for _, span := range summary.Timeline {
		chart.Peak = max(chart.Peak, span.Records)
	}
	// Each span is five units wide, of which one is the gap.
	width := 5*len(summary.Timeline) - 1
	for i, span := range summary.Timeline {
		height := 2
		if span.Records > 0 {
			height = max(100*span.Records/chart.Peak, 5)
		}
		chart.Columns = append(chart.Columns, column{
			Start: span.Start, Records: span.Records,
			X: percent(5*i, width), Width: percent(4, width), Y: percent(100-height, 100), Height: percent(height, 100),
		})
	}
	return chart
}
