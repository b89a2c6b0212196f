package operator

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/terminal"
)

const day = 24 * time.Hour

// units writes a duration's largest units, up to most of them, as parseSpan reads them.
func units(d time.Duration, most int) string { return strings.Join(phrase.Units(d, most), "") }

func span(seconds int) string { return phrase.Span(time.Duration(seconds) * time.Second) }

// setting is empty for a number that is 0, which means off.
func setting(n int, text string) string { return when(n != 0, text) }

func when(holds bool, text string) string {
	if holds {
		return text
	}
	return ""
}

// relative gives "5m ago" or "in 2h".
func relative(t time.Time) string {
	switch d := time.Since(t).Round(time.Second); {
	case t.IsZero():
		return "never"
	case d < 0:
		return "in " + units(-d, 2)
	default:
		return units(d, 1) + " ago"
	}
}

func clock(t time.Time) string { return when(!t.IsZero(), t.Local().Format(time.DateTime)) }

func milliseconds(ms float64) string {
	if d := time.Duration(ms * float64(time.Millisecond)); d >= time.Second {
		return units(d, 2)
	}
	return fmt.Sprintf("%.0fms", ms)
}

// commas joins the parts that are not empty.
func commas(parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), ", ")
}

func because(text, reason string) string { return text + when(reason != "", ": "+reason) }

func labels(all map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		pairs = append(pairs, key+"="+all[key])
	}
	return commas(pairs...)
}

// brief shortens text to fit a column.
func brief(text string) string {
	const most = 72
	first, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	if runes := []rune(first); len(runes) > most {
		first, rest = string(runes[:most]), string(runes[most:])
	}
	return first + when(rest != "", "…")
}

func shortID(uuid string) string { return fmt.Sprintf("%.8s", uuid) }

func shortCommit(sha string) string { return fmt.Sprintf("%.12s", sha) }

func machines(n int) string { return phrase.Count(n, "machine") }

// state colours the state of a host, a unit, a build or a rollout. The word itself says the same.
func state[T ~string](word T) terminal.Cell {
	cell := terminal.Cell{Text: string(word)}
	switch word {
	case "converged", "applied", "completed", "succeeded", "changed":
		cell.Style = terminal.Green
	case "failed", "errored", "halted":
		cell.Style = terminal.Red
	case "degraded", "drifted", "awaiting-reboot", "paused", "blocked":
		cell.Style = terminal.Yellow
	case "running", "pending", "queued", "skipped":
		cell.Style = terminal.Cyan
	}
	return cell
}

func caution(parts ...string) terminal.Cell {
	return terminal.Cell{Text: commas(parts...), Style: terminal.Yellow}
}
