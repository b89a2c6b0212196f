// Package progress shows a rollout or a change as it advances.
package progress

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/mitchellh/go-wordwrap"

	"kedge/internal/client"
	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/terminal"
)

const (
	barWidth = 20
	wrapAt   = 76
)

// marks gives each state a shape as well as a colour, in the order in which a bar shows them.
var marks = []struct {
	state protocol.MachineState
	glyph string
	style terminal.Style
}{
	{protocol.MachineApplied, "#", terminal.Green},
	{protocol.MachineFailed, "x", terminal.Red},
	{protocol.MachineErrored, "!", terminal.Red},
	{protocol.MachinePending, ">", terminal.Cyan},
	{protocol.MachineQueued, ":", terminal.Cyan},
	{protocol.MachinePaused, "=", terminal.Yellow},
	{protocol.MachineWaiting, ".", terminal.Dim},
}

// Follow shows a rollout until it stops running or needs a fix, and returns its last status.
func Follow(ctx context.Context, api *client.API, rollout string, w io.Writer) (protocol.RolloutStatus, error) {
	return follow(ctx, api, StatusPath(rollout), w, Lines, func(status protocol.RolloutStatus) bool {
		return status.Rollout.Status == protocol.RolloutRunning && !status.Summary.NeedsFix
	})
}

// follow shows what path answers for as long as that is moving. A terminal is redrawn in place; anything else gets
// each line again when it changes.
func follow[T any](ctx context.Context, api *client.API, path string, w io.Writer,
	draw func(T, terminal.Painter, bool) []string, moving func(T) bool,
) (T, error) {
	painter, live := terminal.PainterFor(w), terminal.Is(w)
	var known, shown []string
	show := func(lines []string) {
		if live {
			redraw(w, shown, lines)
		}
		for _, line := range lines {
			if !live && !slices.Contains(shown, line) {
				fmt.Fprintln(w, line)
			}
		}
		shown = lines
	}
	return client.Follow(ctx, api, path, func(status T) bool {
		known = draw(status, painter, live)
		running := moving(status)
		if live && running {
			show(fit(known, w))
		} else {
			show(known)
		}
		return !running
	}, func(error) {
		show(fit(append(slices.Clip(known), "  "+painter.Paint(terminal.Yellow, "The server does not answer. Still trying.")), w))
	})
}

// StatusPath is where a rollout's status is, without a row for each machine.
func StatusPath(rollout string) string {
	return client.Item(protocol.PathRollouts, rollout) + "/status?limit=0"
}

// fit keeps a frame within the terminal's height, since the cursor cannot go back to what has scrolled away.
// The rings that have no remark go first, and the last line always stays.
func fit(lines []string, w io.Writer) []string {
	room := terminal.Height(w) - 2
	if room < 2 || len(lines) <= room+1 {
		return lines
	}
	kept := slices.Clone(lines)
	for i := len(kept) - 2; i >= 0 && len(kept) > room; i-- {
		if strings.HasSuffix(kept[i], " applied") {
			kept = slices.Delete(kept, i, i+1)
		}
	}
	kept = slices.Delete(kept, room-1, len(kept)-1)
	return slices.Insert(kept, 0, fmt.Sprintf("  (%d more, which do not fit)", len(lines)-room))
}

func redraw(w io.Writer, shown, lines []string) {
	if slices.Equal(shown, lines) {
		return
	}
	var frame bytes.Buffer
	if len(shown) > 0 {
		fmt.Fprintf(&frame, "\x1b[%dF\x1b[J", len(shown))
	}
	for _, line := range lines {
		// Wrapping is off meanwhile, or a long line would take more rows than the next redraw goes up.
		fmt.Fprintf(&frame, "\x1b[?7l%s\x1b[?7h\n", line)
	}
	_, _ = frame.WriteTo(w)
}

// Lines has one line for each ring of each environment, and one for why the rollout is not moving.
// In a live view, a ladder's next step is given as the time left, and the reason is wrapped.
func Lines(status protocol.RolloutStatus, painter terminal.Painter, live bool) []string {
	var reason string
	if status.Rollout.Status == protocol.RolloutRunning {
		reason = status.Summary.StallReason
	}
	return ringLines(status.Environments, reason, painter, live)
}

func ringLines(environments []protocol.EnvironmentProgress, reason string, painter terminal.Painter, live bool) []string {
	var environmentWidth, ringWidth, countWidth int
	for _, env := range environments {
		for _, ring := range env.Rings {
			environmentWidth, ringWidth = max(environmentWidth, len(env.Slug)), max(ringWidth, len(ring.Slug))
			countWidth = max(countWidth, len(fmt.Sprint(ring.Total)))
		}
	}
	var lines []string
	for _, env := range environments {
		for _, ring := range env.Rings {
			line := fmt.Sprintf("  %-*s  %-*s  [%s]  %*d of %*d applied  %s",
				environmentWidth, terminal.Line(env.Slug), ringWidth, terminal.Line(ring.Slug), bar(ring, painter),
				countWidth, ring.States.Applied, countWidth, ring.Total, remark(env, ring, painter, live))
			lines = append(lines, strings.TrimRight(line, " "))
		}
	}
	width := uint(math.MaxInt)
	if live {
		width = wrapAt
	}
	if reason != "" {
		for line := range strings.SplitSeq(wordwrap.WrapString(terminal.Line(reason), width), "\n") {
			lines = append(lines, "  "+painter.Paint(terminal.Yellow, line))
		}
	}
	return lines
}

// bar gives every state that any machine is in at least one cell, so that one failure in thousands shows.
func bar(ring protocol.RingProgress, painter terminal.Painter) string {
	widths := make([]int, len(marks))
	left := barWidth
	for i, mark := range marks {
		if count := *ring.States.Of(mark.state); count > 0 {
			widths[i] = max(1, count*barWidth/ring.Total)
			left -= widths[i]
		}
	}
	widths[slices.Index(widths, slices.Max(widths))] += left
	var cells strings.Builder
	for i, mark := range marks {
		if widths[i] > 0 {
			cells.WriteString(painter.Paint(mark.style, strings.Repeat(mark.glyph, widths[i])))
		}
	}
	return cells.String()
}

func remark(env protocol.EnvironmentProgress, ring protocol.RingProgress, painter terminal.Painter, countdown bool) string {
	var parts []string
	ring.States.Failed -= ring.InHaltedRing
	for _, mark := range marks {
		if count := *ring.States.Of(mark.state); count > 0 && mark.state != protocol.MachineApplied && mark.state != protocol.MachineWaiting {
			parts = append(parts, painter.Paint(mark.style, fmt.Sprintf("%d %s", count, mark.state)))
		}
	}
	switch {
	case ring.HaltReason != "":
		parts = append(parts, painter.Paint(terminal.Red, "halted"))
	case len(ring.WaitsFor) > 0:
		parts = append(parts, "after "+terminal.Line(strings.Join(ring.WaitsFor, " and ")))
	case env.Active && ring.Waves && ring.States.Waiting > 0:
		parts = append(parts, fmt.Sprintf("%d in later waves", ring.States.Waiting))
	case env.Active && ring.NextStepAt != nil && ring.States.Waiting > 0:
		when := "at " + ring.NextStepAt.Local().Format(time.TimeOnly)
		if countdown {
			when = "in " + max(time.Until(*ring.NextStepAt).Round(time.Second), time.Second).String()
		}
		parts = append(parts, fmt.Sprintf("open to %d%%, %d%% %s", ring.Pct, ring.NextPct, when))
	}
	return strings.Join(parts, ", ")
}

// Failures prints each cause of failure once, with the machines that share it.
func Failures(w io.Writer, groups []protocol.FailureGroup) {
	painter := terminal.PainterFor(w)
	for _, group := range groups {
		fmt.Fprintf(w, "  %s on %s (%s)\n      %s\n", painter.Paint(terminal.Red, terminal.Line(group.Ref)+" failed"),
			phrase.Count(group.Machines, "machine"), Hostnames(group.Hostnames, group.Machines),
			strings.ReplaceAll(terminal.Text(strings.TrimSpace(group.Reason)), "\n", "\n      "))
		for _, remnant := range group.NotUndone {
			fmt.Fprintf(w, "      %s %s\n", painter.Paint(terminal.Yellow, "not undone:"), terminal.Line(remnant.Ref+": "+remnant.Reason))
		}
	}
}

// Hostnames names the first few of total machines.
func Hostnames(first []string, total int) string {
	const most = 4
	first = first[:min(len(first), most)]
	text := terminal.Line(strings.Join(first, ", "))
	if total > len(first) {
		text += fmt.Sprintf(" and %d more", total-len(first))
	}
	return text
}
