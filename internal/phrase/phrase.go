// Package phrase spells counts, durations and pieces of text, the same way wherever Kedge writes them.
package phrase

import (
	"fmt"
	"strings"
	"time"
)

// Agree picks the form that goes with a number.
func Agree(n int, singular, plural string) string {
	if n == 1 {
		return singular
	}
	return plural
}

// Count writes a number with a regular noun: "1 host", "2 hosts".
func Count(n int, noun string) string { return fmt.Sprintf("%d %s", n, Agree(n, noun, noun+"s")) }

// Few joins the first names, and counts the rest: "a, b and 3 more".
func Few(names []string, most int, separator string) string {
	if len(names) <= most {
		return strings.Join(names, separator)
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], separator), len(names)-most)
}

// Units splits a duration into days, hours, minutes and seconds, such as "2h" and "5m". It looks at no more
// than most units from the largest down, and leaves out those that are 0. Under a second is "0s".
func Units(d time.Duration, most int) []string {
	var units []string
	for i, unit := range []time.Duration{24 * time.Hour, time.Hour, time.Minute, time.Second} {
		if n := d / unit; n > 0 && most > 0 {
			units = append(units, fmt.Sprintf("%d%c", n, "dhms"[i]))
		}
		if d %= unit; units != nil {
			most--
		}
	}
	if units == nil {
		return []string{"0s"}
	}
	return units
}

// Span writes all of a duration's units as one word: "10m", "1d2h30s".
func Span(d time.Duration) string { return strings.Join(Units(d, 4), "") }

// Clip keeps at most so many bytes of a text, in whole characters, and marks the cut.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}

// ShellWord quotes text so that a POSIX shell takes it as one word, and expands nothing in it.
func ShellWord(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
