package conffile_test

import (
	"slices"
	"strings"
	"testing"

	"kedge/internal/conffile"
)

// eachDrawn runs a check on the same drawn files in every run, and shows the first that fails.
func eachDrawn(t *testing.T, check func(t *testing.T, d *drawn)) {
	t.Parallel()
	seeds := uint64(500)
	if testing.Short() {
		seeds = 100
	}
	for _, s := range syntaxes {
		t.Run(string(s.Format), func(t *testing.T) {
			t.Parallel()
			var d *drawn
			defer func() {
				if t.Failed() {
					t.Logf("the entries were %+v, and the file:\n%s", d.entries, d.text)
				}
			}()
			for seed := range seeds {
				d = draw(s, seed)
				check(t, d)
			}
		})
	}
}

func apply(t *testing.T, s conffile.Syntax, text string, entries []conffile.Entry) string {
	t.Helper()
	next, _, err := s.Apply(text, entries)
	if err != nil {
		t.Fatal(err)
	}
	return next
}

func TestAnEditKeepsEveryOtherKeyAndComment(t *testing.T) {
	eachDrawn(t, func(t *testing.T, d *drawn) {
		next := apply(t, d.Syntax, d.text, d.entries)
		rest := next
		for _, p := range d.pieces {
			if slices.ContainsFunc(d.entries, func(e conffile.Entry) bool { return slices.Equal(e.Key, p.key) }) {
				continue
			}
			var found bool
			if _, rest, found = strings.Cut(rest, p.text); !found {
				t.Fatalf("%q is lost or has moved:\n%s", p.text, next)
			}
		}
		if again, changed, err := d.Apply(next, d.entries); again != next || changed != nil || err != nil {
			t.Fatalf("a second edit changes %v (%v) of:\n%s", changed, err, next)
		}
	})
}

// If putting back only the keys gives the very same bytes, the edit has touched nothing else.
func TestRestoringTheKeysInAnyOrderGivesTheSameBytes(t *testing.T) {
	eachDrawn(t, func(t *testing.T, d *drawn) {
		d.entries = slices.DeleteFunc(d.entries, func(e conffile.Entry) bool { return e.Unset })
		edited := apply(t, d.Syntax, d.text, d.entries)
		text, twice := edited, false
		for _, i := range d.random.Perm(len(d.entries)) {
			origin, err := d.Find(d.text, d.entries[i].Key)
			if twice = twice || len(origin.Places) > 1; err == nil {
				text, err = d.Restore(text, d.entries[i].Key, origin)
			}
			if err != nil {
				t.Fatalf("%v, in:\n%s", err, edited)
			}
		}
		// A line that stood twice comes back in its order, and beside its neighbour only if that is unchanged.
		if sorted := func(text string) []string { return slices.Sorted(strings.FieldsSeq(text)) }; twice && slices.Equal(sorted(text), sorted(d.text)) {
			return
		}
		if text != d.text {
			t.Fatalf("the edit gave:\n%s\nand restoring gave:\n%s\n%q\n%q", edited, text, text, d.text)
		}
	})
}

func TestAByteOrderMarkAndCRLFGiveTheSameEdit(t *testing.T) {
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }
	eachDrawn(t, func(t *testing.T, d *drawn) {
		// A newline in a value is the value's own.
		d.entries = slices.DeleteFunc(d.entries, func(e conffile.Entry) bool {
			text, _ := e.Value.(string)
			return d.Format == conffile.Env && strings.Contains(text, "\n")
		})
		if strings.Count(d.text, "\n") <= 2*len(d.entries)+4 { // an edit may leave no line to show the ending
			return
		}
		if got, want := apply(t, d.Syntax, windows(d.text), d.entries), windows(apply(t, d.Syntax, d.text, d.entries)); got != want {
			t.Fatalf("got %q\nwant %q", got, want)
		}
	})
}

// FuzzEdit shows that any text is edited or refused, and that an edit is final.
func FuzzEdit(f *testing.F) {
	for i, s := range syntaxes {
		for seed := range uint64(5) {
			f.Add(uint8(i), seed, draw(s, seed).text)
		}
	}
	f.Fuzz(func(t *testing.T, syntax uint8, seed uint64, text string) {
		d := draw(syntaxes[int(syntax)%len(syntaxes)], seed)
		next, _, err := d.Apply(text, d.entries)
		if err != nil {
			return
		}
		if again := apply(t, d.Syntax, next, d.entries); again != next {
			t.Fatalf("%q became %q, and then %q", text, next, again)
		}
		for _, e := range d.entries {
			if origin, err := d.Find(text, e.Key); err == nil {
				_, _ = d.Restore(next, e.Key, origin) // it may refuse, and must not panic
			}
		}
	})
}
