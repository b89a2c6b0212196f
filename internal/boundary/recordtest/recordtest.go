// Package recordtest spells records as text, so that the tests of their readers can be tables.
package recordtest

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kedge/internal/boundary"
)

// Spell writes "PLACE ITEM = VALUE" for each definition and "PLACE ! TEXT" for each unknown part. PLACE is
// the line, after the file's name unless that is home. A file's content is quoted, an unknown value is "?",
// and the flags follow in brackets.
func Spell(record boundary.Record, home string) string {
	var out strings.Builder
	place := func(at boundary.Position) string {
		if name := filepath.Base(at.File); name != home {
			return fmt.Sprintf("%s:%d", name, at.Line)
		}
		return fmt.Sprint(at.Line)
	}
	definitions := record.Definitions
	for _, machine := range record.Machines {
		definitions = slices.Concat(definitions, machine.Definitions)
	}
	for _, d := range definitions {
		fmt.Fprintf(&out, "%s %s = %s\n", place(d.At), d.Item, Value(d))
	}
	for _, note := range record.Unknown {
		fmt.Fprintf(&out, "%s ! %s\n", place(note.At), note.Text)
	}
	return out.String()
}

// Value spells one definition's value and flags.
func Value(d *boundary.Definition) string {
	value := d.Value
	switch {
	case d.Unknown != "":
		value += "?"
	case d.Body != nil && strings.HasPrefix(value, "sha256:"):
		value = fmt.Sprintf("%q", *d.Body)
	}
	if d.Sensitive {
		value += " [sensitive]"
	}
	if d.Tentative {
		value += " [tentative]"
	}
	return value
}

// Expect compares a record with its spelling, in which indentation means nothing.
func Expect(t *testing.T, record boundary.Record, home, want string) {
	t.Helper()
	if diff := cmp.Diff(lines(want), lines(Spell(record, home))); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func lines(text string) []string {
	var all []string
	for line := range strings.Lines(strings.TrimSpace(text)) {
		all = append(all, strings.TrimSpace(line))
	}
	return all
}

// ExpectError checks that an error's message holds some text.
func ExpectError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
}
