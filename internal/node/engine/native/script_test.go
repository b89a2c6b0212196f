package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// scripted is the live machine, with a temporary directory that stands for DIR.
type scripted struct {
	*machine
	dir string
}

func newScripted(t *testing.T) scripted {
	t.Parallel()
	s := scripted{machineAt(t, "/"), t.TempDir()}
	s.turn("old")
	return s
}

func (s scripted) turn(state string) {
	must(s.t, os.WriteFile(filepath.Join(s.dir, "knob"), []byte(state+"\n"), 0o644))
}

func (s scripted) in(documents string) string { return strings.ReplaceAll(documents, "DIR", s.dir) }

func (s scripted) report(pass protocol.Pass) string {
	return strings.ReplaceAll(report(pass), s.dir, "DIR")
}

func (s scripted) holds(state string) {
	s.t.Helper()
	expect(s.t, "the disk", list(s.t, s.dir), `knob 0644 "`+state+`\n"`)
}

func knob(want string) string {
	return `Script[s] {get: [cat, DIR/knob], want: ` + want + `, set: 'echo ` + want + ` >DIR/knob', remove: 'echo >DIR/knob'}`
}

func TestScript(t *testing.T) {
	const diff = "\n(local)\n    --- get\n    +++ want\n    @@ -1 +1 @@\n    -old\n    +new"
	for name, test := range map[string]struct{ documents, report, state string }{
		"set runs":                        {knob("new"), "Script[s] update converged: its get does not print what is wanted" + diff, "new"},
		"white space at the ends is none": {`Script[s] {get: 'echo " old "; echo', want: "old\n", set: [rm, DIR/knob]}`, "Script[s] none converged", "old"},
		"nothing may be wanted":           {`Script[s] {get: "true", want: "", set: [rm, DIR/knob]}`, "Script[s] none converged", "old"},
		"set has no effect": {
			`Script[s] {get: [cat, DIR/knob], want: new, set: "true"}`,
			"Script[s] update failed: it still differs after the change: its get does not print what is wanted" + diff, "old",
		},
		"get fails": {
			`Script[s] {get: 'echo no luck >&2; exit 3', want: new, set: [rm, DIR/knob]}`,
			"Script[s] none failed: its get failed: /bin/sh exited with status 3: no luck", "old",
		},
		"get fails, and it is absent": {
			`Script[s] {state: absent, get: [no-such-program], remove: [rm, DIR/knob]}`,
			"Script[s] none failed: its get failed: cannot run no-such-program: no such program", "old",
		},
		"get prints too much": {
			`Script[s] {get: [yes], timeout: 1h, want: "", set: [rm, DIR/knob]}`,
			"Script[s] none failed: its get failed: it printed more than 1 MiB", "old",
		},
		"get takes too long": {
			`Script[s] {get: 'sleep 600', want: new, set: [rm, DIR/knob], timeout: 50ms}`,
			"Script[s] none failed: its get failed: cannot run /bin/sh: it timed out after 50ms", "old",
		},
		"both have the input and the environment": {
			`Script[s] {get: 'grep -cFf - $KNOB || :', want: 1, set: 'cat >$KNOB', input: "{{ secrets.word }}\n", env: {KNOB: DIR/knob}}`,
			"Script[s] update converged: its get does not print what is wanted (sensitive, so no diff)", "a;b",
		},
		"what a sensitive one prints is hidden": {
			`Script[s] {get: 'cat DIR/knob; exit 1', want: new, set: "true", sensitive: true}`,
			"Script[s] none failed: its get failed: it exited with status 1 (its output is hidden, as the resource is sensitive)", "old",
		},
		"absent": {
			`Script[s] {state: absent, get: 'cat $KNOB', want: old, set: "false", remove: 'cat >$KNOB', input: "\n", env: {KNOB: DIR/knob}}`,
			"Script[s] remove converged: its get shows that it is there\n(local)\n    --- get\n    +++ want\n    @@ -1 +0,0 @@\n    -old", "",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t)
			s.secrets["word"] = "a;b"
			expect(t, "the report", s.report(s.apply(s.in(test.documents))), test.report)
			s.holds(test.state)
		})
	}
}

func TestNoShellOfAScriptInterpretsOutsideText(t *testing.T) {
	s := newScripted(t)
	s.secrets["word"] = "a; rm " + s.dir + "/knob"
	for field, desired := range map[string]string{
		"get":    `get: 'echo {{ secrets.word }}', want: b, set: "true"`,
		"set":    `get: "true", want: b, set: 'echo {{ secrets.word }}'`,
		"remove": `state: absent, get: echo b, remove: 'echo {{ secrets.word }}'`,
		"input":  `get: "true", want: b, set: [sh], input: 'echo {{ secrets.word }}'`,
	} {
		if got := report(s.apply("Script[s] {" + desired + "}")); !strings.Contains(got, "the shell would interpret secrets.word in "+field) {
			t.Errorf("%s: %s", field, got)
		}
	}
	s.holds("old")
}

func TestAPlanWithoutCommandsSaysWhichScriptsHaveChanged(t *testing.T) {
	s := newScripted(t)
	s.apply(s.in(knob("old")))
	for documents, want := range map[string]string{
		knob("old"): "",
		knob("new"): "it is new or has changed, so its set may run; ",
		`Script[s] {state: absent, get: [cat, DIR/knob], remove: [rm, DIR/knob]}`: "it is newly absent, so its remove may run; ",
	} {
		expect(t, documents, s.report(s.run(s.program(s.in(documents)), engine.Options{Plan: true, NoExecution: true})),
			"Script[s] skip skipped: "+want+"its get is a command, and this plan runs none")
	}
}

func TestAPlanOfAScript(t *testing.T) {
	s := newScripted(t)
	const asks = `Script[s] {get: [cat, DIR/later], want: "", set: "false"}`
	plan := func(documents string, options engine.Options) string {
		options.Plan, options.OmitDiffs = true, true
		return s.report(s.run(s.program(s.in(documents)), options))
	}
	expect(t, "with a difference", plan(knob("new"), engine.Options{}), "Script[s] update drifted: its get does not print what is wanted")
	expect(t, "without commands", plan(`Script[s] {get: [rm, DIR/knob], want: a, set: "true"}`, engine.Options{NoExecution: true}),
		"Script[s] skip skipped: it is new or has changed, so its set may run; its get is a command, and this plan runs none")
	expect(t, "before what it needs", plan("File[f] {path: DIR/later}\n"+asks, engine.Options{}), `
		File[f] create drifted: DIR/later is missing
		Script[s] update drifted: its get cannot run before the earlier changes`)
	if got := plan(asks, engine.Options{}); !strings.HasPrefix(got, "Script[s] none failed: its get failed") {
		t.Errorf("when nothing brings what it needs: %s", got)
	}
	s.holds("old")
}

func TestAnUndoAppliesTheEarlierScriptAndNeverRemoves(t *testing.T) {
	const halfway = `Script[s] {get: [cat, DIR/knob], want: new, set: 'echo half >>DIR/knob; false'}`
	const absent = `Script[s] {state: absent, get: [cat, DIR/knob], remove: 'echo >DIR/knob'}`
	for name, test := range map[string]struct {
		earlier         string
		tries           []string
		remnants, state string
	}{
		"the earlier one had never run": {knob("old"), []string{knob("new")}, "", "old"},
		"drift is only reported":        {knob("first") + ", drift: report", []string{knob("new") + ", drift: report"}, "", "first"},
		"it was renamed":                {strings.Replace(knob("first"), "[s]", "[r]", 1), []string{knob("new")}, "", "first"},
		"set failed halfway, twice":     {knob("first"), []string{halfway, halfway}, "", "first"},
		"the earlier set cannot do it": {
			`Script[s] {get: [cat, DIR/knob], want: old, set: "true"}`, []string{knob("new")},
			"Script[s]: cannot go back to its earlier want: its get does not print what is wanted", "new",
		},
		"it is new":      {"Check[c] {command: 'true'}", []string{knob("new")}, "Script[s]: its set ran, and it has no earlier version to go back to", "new"},
		"it was absent":  {absent, []string{knob("new")}, "Script[s]: its set ran, and it has no earlier version to go back to", "new"},
		"it was removed": {knob("old"), []string{absent}, "Script[s]: its remove ran, and nothing takes that back", ""},
		"it was pruned":  {knob("first"), []string{"Check[c] {command: 'true'}"}, "", "first"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScripted(t)
			s.run(s.load(s.repository(pruningHead, s.in(test.earlier))), engine.Options{New: true})
			for _, try := range test.tries {
				s.tryShort(s.in(try))
			}
			expect(t, "what was not undone", s.undo(), test.remnants)
			s.holds(test.state)
		})
	}
}

func TestPruningAScriptRunsNothing(t *testing.T) {
	s := newScripted(t)
	const other = "Check[c] {command: 'true'}"
	s.apply(s.in(knob("new")))
	if left := s.apply(other).Leftovers; len(left) != 1 || left[0].Ref != "Script[s]" {
		t.Errorf("the leftovers are %v", left)
	}
	pruned := s.run(s.program(other), engine.Options{Prune: engine.PruneLeftovers})
	expect(t, "the report", report(pruned), `
		Script[s] none converged: no longer declared: what it set stays, as only state: absent runs its remove
		Check[c] none converged`)
	if s.holds("new"); len(pruned.Leftovers) > 0 {
		t.Errorf("the leftovers are %v", pruned.Leftovers)
	}
}
