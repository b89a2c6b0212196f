package native_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"kedge/internal/node/engine"
)

func TestPruningTakesAnEditBack(t *testing.T) {
	const marked = "a\n# BEGIN kedge b\nfound\n# END kedge b\n"
	for name, test := range map[string]struct {
		file, before string
		history      []string
		// last is the file after the history, and pruned after an empty manifest.
		last, pruned string
	}{
		"a new block": {"f", "a", []string{`Block[b] {path: /f, content: x}`}, "a\n# BEGIN kedge b\nx\n# END kedge b\n", "a"},
		"a block that was there": {
			"f", marked, []string{`Block[b] {path: /f, content: x}`, `Block[renamed] {path: /f, marker: b, content: y}`}, strings.Replace(marked, "found", "y", 1), marked,
		},
		"a block of keys": {
			"authorized_keys", marked, []string{`Block[b] {path: /authorized_keys, content: x}`}, strings.Replace(marked, "found", "x", 1), strings.Replace(marked, "found\n", "", 1),
		},
		"a block that heads a declared line": {
			"f", "[a]\n", []string{`Block[b] {path: /f, content: '[b]'}`, "Block[b] {path: /f, content: '[b]'}\nLine[l] {path: /f, section: b, line: x}"},
			"[a]\n# BEGIN kedge b\n[b]\n# END kedge b\nx\n", "[a]\n",
		},
		"a line with an anchor": {"f", "[a]\nx\n[b]\ny\n", []string{`Line[l] {path: /f, line: y, section: a, before: x}`}, "[a]\ny\nx\n[b]\ny\n", "[a]\nx\n[b]\ny\n"},
		"anchors in a line that goes on": {
			"f", "a \\\n b\n", []string{"Line[l] {path: /f, line: x, after: ^a}\nLine[m] {path: /f, line: y, before: b}\nLine[n] {path: /f, line: ' c \\', after: ^a}"},
			"y\na \\\n c \\\n b\nx\n", "a \\\n b\n",
		},
		"a replace beside lines that read alike": {
			"f", "new\nold\nnew\r\nold", []string{`Line[l] {path: /f, match: old, replace: new}`}, "new\nnew\nnew\r\nnew", "new\nold\nnew\r\nold",
		},
		"a replace that no longer finds its text": {
			"f", "old\n", []string{`Line[l] {path: /f, match: old, replace: one}`, `Line[l] {path: /f, match: old, replace: two}`}, "two\n", "old\n",
		},
		"a replace that does": {
			"f", "a=0\nb=1\n", []string{`Line[l] {path: /f, match: '=.*', replace: =1}`, `Line[l] {path: /f, match: '=.*', replace: =2}`}, "a=2\nb=2\n", "a=0\nb=1\n",
		},
		"a replace that took access away": {"sudoers", "a ALL\n", []string{`Line[l] {path: /sudoers, match: ^a, replace: '#a'}`}, "#a ALL\n", "#a ALL\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			listing := func(text string) string { return test.file + " 0644 " + strconv.Quote(text) }
			m.put(listing(test.before))
			for _, documents := range test.history {
				m.run(m.load(m.repository(pruningHead, documents)), engine.Options{Prune: engine.PruneDropped})
			}
			expect(t, "the disk", list(t, m.root), listing(test.last))
			m.tryShort("")
			expect(t, "the pruned disk", list(t, m.root), listing(test.pruned))
			expect(t, "what was not undone", m.undo(), "")
			expect(t, "the disk after an undo of that", list(t, m.root), listing(test.last))
		})
	}
}

func TestABlockIsNotPrunedAtTheCostOfOtherLines(t *testing.T) {
	for says, spoilt := range map[string]string{
		"none ends it":          `f 0644 "# BEGIN kedge b\nx\nmine\n"`,
		"the section of line 4": `f 0644 "# BEGIN kedge b\nMatch User a\n# END kedge b\nPermitRootLogin yes\n"`,
	} {
		m := newMachine(t)
		m.apply(`Block[b] {path: /f, content: x}`)
		m.put(spoilt)
		left := m.run(m.program(""), engine.Options{Prune: engine.PruneLeftovers}).Leftovers
		if len(left) != 1 || !strings.Contains(left[0].Reason, says) {
			t.Errorf("want a leftover that says %q, and got %v", says, left)
		}
		expect(t, "the disk", list(t, m.root), spoilt)
	}
}

func TestEditsThatWouldSpoilEachOtherFailAtOnce(t *testing.T) {
	const setting = "\nSetting[s] {path: /f, format: env, set: {A: 1}}"
	for documents, want := range map[string]string{
		"Line[l] {path: /f, match: ^A=, line: A=2}" + setting:                                                  "differs again after Setting[s] had changed",
		"Line[l] {path: /f, match: '[01]', replace: '2'}" + setting:                                            "differs again after Setting[s] had changed",
		"Line[l] {path: /f, match: '0', replace: x}\nLine[m] {path: /f, match: x, replace: '0'}":               "differs again after Line[m] had changed",
		"Line[l] {path: /f, match: x, replace: y}\nBlock[b] {path: /f, content: x}":                            "would change the lines of Block[b]",
		"Block[b] {path: /g, content: '[b]'}\nSetting[s] {path: /g, format: ini, set: {b: {e: 1}}}":            "a section that Block[b] opens",
		"Block[b] {path: /g, content: \"b:\\n  c: 1\"}\nSetting[s] {path: /g, format: yaml, set: {b: {e: 1}}}": "a section that Block[b] opens",
	} {
		m := newMachine(t)
		m.put(`f 0644 "A=0\n"`)
		if got := report(m.run(m.program(documents), engine.Options{OmitDiffs: true})); !strings.Contains(got, "failed") || !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %q", documents, got, want)
		}
	}
}

func TestAReplaceThatCannotBePrunedIsALeftover(t *testing.T) {
	m := newMachine(t)
	m.put(`f 0644 "a 1\na 2\n"`)
	m.apply(`Line[l] {path: /f, match: a, replace: c}`)
	m.put(`f 0644 "c 1\nc 3\n"`)
	pass := m.run(m.program(""), engine.Options{Prune: engine.PruneLeftovers})
	if left := pass.Leftovers; len(left) != 1 || !strings.Contains(left[0].Reason, "has been changed again") {
		t.Errorf("got the leftovers %v, after %s", left, report(pass))
	}
	expect(t, "the disk", list(t, m.root), `f 0644 "c 1\nc 3\n"`)
}

func TestEditsThatCannotBeMeantAreRefused(t *testing.T) {
	for documents, want := range map[string]string{
		`Block[b] {path: /f, content: "x\n # END kedge b"}`:                           "has one of its own marks",
		`Block[b] {path: /f, content: x, before: a, after: b}`:                        "has both before and after",
		`Block[b] {path: /f, content: x, before: "("}`:                                "must be a regular expression",
		"Block[a] {path: /f, content: x, marker: b}\nBlock[b] {path: /f, content: y}": "both manage /f",
		"Block[b] {path: /f, content: x}\nFile[f] {path: /f, content: y}":             "both manage the content of /f",
		`Line[l] {path: /f, replace: x}`:                                              "desired.match",
		`Line[l] {path: /f, match: a, replace: x, line: y}`:                           "does not go with",
		`Line[l] {path: /f, match: a, replace: x, state: absent}`:                     "does not go with",
		`Line[l] {path: /f, match: (a), replace: '\1'}`:                               "write ${1}",
		`Line[l] {path: /f, match: a, replace: "x\ny"}`:                               "must be one line",
	} {
		m := newMachine(t)
		_, err := m.engine.Load(context.Background(), engine.Input{Dir: m.repository(repositoryHead, documents), Host: "test"})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", documents, err, want)
		}
	}
}

func TestAValidatorJudgesTheWholeEditedFile(t *testing.T) {
	m, dir := machineAt(t, "/"), t.TempDir()
	machineAt(t, dir).put(`f 0644 "needed\n"`)
	const validate = `path: DIR/f, validate: [sh, -c, 'grep -q needed "$0" && ! grep -x bad "$0"', '%s']`
	pass := m.run(m.program(strings.ReplaceAll(`
		Line[absent] {line: needed, state: absent, `+validate+`}
		Line[good] {line: good, `+validate+`}
		Block[bad] {content: bad, `+validate+`}`, "DIR", dir)), engine.Options{OmitDiffs: true})
	expect(t, "the report", strings.ReplaceAll(report(pass), dir, ""), `
		Line[absent] remove failed: cannot validate /f, so it is unchanged: sh exited with status 1
		Line[good] update converged: the line differs in /f
		Block[bad] update failed: cannot validate /f, so it is unchanged: sh exited with status 1: bad`)
	expect(t, "the disk", list(t, dir), `f 0644 "needed\ngood\n"`)
}
