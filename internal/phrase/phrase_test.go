package phrase_test

import (
	"strings"
	"testing"
	"time"

	"kedge/internal/phrase"
)

func TestPhrases(t *testing.T) {
	for want, got := range map[string]string{
		"0 hosts":      phrase.Count(0, "host"),
		"1 host":       phrase.Count(1, "host"),
		"a, b":         phrase.Few([]string{"a", "b"}, 2, ", "),
		"a and 1 more": phrase.Few([]string{"a", "b"}, 1, ", "),
		"0s":           phrase.Span(time.Millisecond),
		"10m":          phrase.Span(10 * time.Minute),
		"1d2h30s":      phrase.Span(26*time.Hour + 30*time.Second),
		"2h 5m":        strings.Join(phrase.Units(2*time.Hour+5*time.Minute+time.Second, 2), " "),
		"2h":           strings.Join(phrase.Units(2*time.Hour+time.Second, 2), " "),
		"zü":           phrase.Clip("zü", 3),
		"z…":           phrase.Clip("zü", 2),
		`'it'\''s $A'`: phrase.ShellWord("it's $A"),
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
