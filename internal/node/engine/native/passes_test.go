package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

func TestEditThatKeepsSizeAndTimeIsNoticed(t *testing.T) {
	m := newMachine(t)
	program, path := m.program(`File[f] {path: /f, content: right}`), filepath.Join(m.root, "f")
	m.run(program, engine.Options{})
	info, err := os.Stat(path)
	must(t, err)
	m.put(`f 0644 "wrong"`)
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
	m.run(program, engine.Options{})
	expect(t, "the disk", list(t, m.root), `f 0644 "right"`)
}

func TestQuietPassWritesNothing(t *testing.T) {
	m := newMachine(t)
	program := m.program(`
		Directory[d] {path: /d, purge: true}
		File[f] {path: /d/f, content: x, sensitive: true}, drift: report, rebootRequired: true
		Symlink[l] {path: /l, target: d}`)
	m.run(program, engine.Options{})
	seen := map[string]os.FileInfo{}
	look := func(path string, info os.FileInfo, err error) error {
		if before, ok := seen[path]; ok && (!os.SameFile(before, info) || !before.ModTime().Equal(info.ModTime())) {
			t.Errorf("%s was written", path)
		}
		seen[path] = info
		return err
	}
	for range 2 {
		must(t, filepath.Walk(filepath.Dir(m.root), look))
		m.run(program, engine.Options{})
	}
}

func TestDiffLeavesTheMachineOnlyForWhatKedgeWrote(t *testing.T) {
	m := newMachine(t)
	m.apply(`File[f] {path: /f, content: one, mode: 600}`)
	next := m.program(`File[f] {path: /f, content: two, mode: 600}`)
	if unit := m.run(next, engine.Options{Plan: true}).Resources[0]; unit.LocalDiff || unit.Diff == "" {
		t.Errorf("the diff from Kedge's own content is withheld: %+v", unit)
	}
	m.put(`f 0600 "one, and a password"`)
	if unit := m.run(next, engine.Options{Plan: true}).Resources[0]; !unit.LocalDiff {
		t.Errorf("a private edit may leave the machine: %+v", unit)
	}
}

func TestWhatWasSensitiveIsNeverShown(t *testing.T) {
	for _, next := range []string{
		`File[renamed] {path: /f, content: public}`,
		`File[f] {path: /f, state: absent}`,
		`Line[l] {path: /link, line: public}`,
	} {
		m := newMachine(t)
		m.secrets["token"] = "hunter2-hunter2"
		// The file is already right, so Kedge learns of the secret without ever writing it.
		m.put("link -> f\n" + `f 0644 "hunter2-hunter2"`)
		m.apply(`File[f] {path: /f, secretRef: token}`)
		clear(m.secrets)
		program := m.program(next)
		for _, plan := range []bool{true, false} {
			if got := report(m.run(program, engine.Options{Plan: plan})); strings.Contains(got, "hunter2") || !strings.Contains(got, "sensitive") {
				t.Errorf("%s:\n%s", next, got)
			}
		}
	}
}

func TestSecretPastedIntoAnotherFileIsRedacted(t *testing.T) {
	m := newMachine(t)
	m.secrets["token"] = "hunter2-hunter2"
	m.put(`notes 0644 "the token is hunter2-hunter2\n"`)
	got := report(m.apply(`
		File[notes] {path: /notes, content: ""}
		File[token] {path: /token, secretRef: token}`))
	if strings.Contains(got, "hunter2") || !strings.Contains(got, "-the token is ") {
		t.Error(got)
	}
}

func TestReportedDriftStaysUntilTheDesiredStateChanges(t *testing.T) {
	m := newMachine(t)
	m.secrets["token"] = "first-secret"
	const documents = `File[f] {path: /f, secretRef: token}, drift: report`
	m.apply(documents)
	m.put(`f 0600 "edited"`)
	pass := m.apply(documents)
	expect(t, "the report", report(pass), "File[f] none drifted: content of /f (sensitive, so no diff) (drift: report)")
	expect(t, "the summary", string(pass.Outcome)+" "+string(pass.HostState), "drifted drifted")
	expect(t, "the disk", list(t, m.root), `f 0600 "edited"`)
	m.secrets["token"] = "second-secret"
	m.apply(documents)
	expect(t, "the disk", list(t, m.root), `f 0600 "second-secret"`)
}

func TestHostAwaitsARebootUntilItHasOne(t *testing.T) {
	m := newMachine(t)
	const documents = `File[f] {path: /f, content: x}, rebootRequired: true`
	check := func(want protocol.HostState) {
		t.Helper()
		expect(t, "the host", string(m.apply(documents).HostState), string(want))
	}
	check(protocol.HostAwaitingReboot)
	check(protocol.HostAwaitingReboot)
	must(t, os.WriteFile(filepath.Join(m.state, "native/ledger.json"), []byte(`{"changed_in_boot": "an earlier one"}`), 0o600))
	check(protocol.HostConverged)
	m.put(`run/reboot-required 0644 ""`)
	check(protocol.HostAwaitingReboot)
}

func TestOnlyRepairsAFileTogetherWithItsDirectory(t *testing.T) {
	m := newMachine(t)
	program := m.program(`
		Directory[d] {path: /d, mode: 700}
		File[a] {path: /d/a, content: ""}
		File[b] {path: /d/b, content: ""}`)
	only := engine.Options{Only: []string{"File[a]", "File[unknown]", "nonsense"}}
	m.run(program, only)
	expect(t, "the disk", list(t, m.root), "d/ 0700\n"+`d/a 0644 ""`)
	expect(t, "the report", report(m.run(program, only)), "File[a] none converged")
}

func TestSourceThatChangesAfterLoadingIsNotWritten(t *testing.T) {
	m := newMachine(t)
	large := strings.Repeat("x", 2<<20)
	repository := writeRepository(t, map[string]string{"resources.yaml": documents(`File[f] {path: /f, source: data}`), "data": large})
	program := m.load(repository)
	must(t, os.WriteFile(filepath.Join(repository, "data"), []byte(large[1:]+"y"), 0o644))
	expect(t, "the report", report(m.run(program, engine.Options{})), "File[f] create failed: cannot write /f: its source changed after it was read")
	expect(t, "the disk", list(t, m.root), "")
}

func TestKeptCopiesAreBounded(t *testing.T) {
	m := newMachine(t)
	program, path := m.program(`File[f] {path: /f, content: ""}`), filepath.Join(m.root, "f")
	displace := func(size int64) protocol.Unit {
		must(t, os.WriteFile(path, nil, 0o644))
		must(t, os.Truncate(path, size))
		return m.run(program, engine.Options{}).Resources[0]
	}
	oldest, older, latest := displace(100<<20), displace(100<<20), displace(100<<20)
	for unit, want := range map[*protocol.Unit]bool{&oldest: false, &older: true, &latest: true} {
		if _, err := os.Stat(unit.Kept); (err == nil) != want {
			t.Errorf("%s: kept is not %t: %v", unit.Kept, want, err)
		}
	}
	if huge := displace(300 << 20); huge.Kept != "" || !strings.Contains(huge.Reason, "not kept") {
		t.Errorf("content beyond the bound: %+v", huge)
	}
}

func TestValidatorGuardsTheFile(t *testing.T) {
	m := machineAt(t, "/")
	dir := t.TempDir()
	apply := func(content, more string) string {
		return report(m.apply(`File[f] {path: ` + dir + `/f, content: ` + content + more + `, validate: [sh, -c, 'cat "$0" >&2; grep -q good "$0"', "%s"]}`))
	}
	apply("good", "")
	if got := apply("broken", ""); !strings.Contains(got, "so it is unchanged: sh exited with status 1: broken") {
		t.Error(got)
	}
	if got := apply("private", ", sensitive: true"); !strings.Contains(got, "failed") || strings.Contains(got, "private") {
		t.Error(got)
	}
	expect(t, "the disk", list(t, dir), `f 0644 "good"`)
}

func TestNoCommandChangesAnythingOutsideARoot(t *testing.T) {
	m, outside := newMachine(t), t.TempDir()
	pass := m.apply(`
		File[f] {path: /f, content: "", validate: [touch, ` + outside + `/validator, "%s"]}
		Exec[e] {command: [touch, ` + outside + `/exec], creates: /never}
		Check[c] {command: [touch, ` + outside + `/check], timeout: 50ms}`)
	expect(t, "what is outside", list(t, outside), "")
	for _, unit := range pass.Resources {
		if unit.State == protocol.UnitConverged {
			t.Errorf("%s claims success", unit.Ref)
		}
	}
}

func TestRemovalOfASensitiveFileShowsNothing(t *testing.T) {
	m := newMachine(t)
	m.put(`f 0644 "password"`)
	expect(t, "the report", report(m.apply(`File[f] {path: /f, state: absent, sensitive: true}`)),
		"File[f] remove converged: /f should be absent (sensitive, so no diff)")
}

func TestRemovalOfAPrivateFileShowsNothing(t *testing.T) {
	m := newMachine(t)
	m.put(`old.key 0600 "password"`)
	expect(t, "the report", report(m.apply(`File[f] {path: /old.key, state: absent}`)),
		"File[f] remove converged: /old.key should be absent (private, so no diff)")
}

func TestTokenOfARepositoryIsNotShownOnceItIsDropped(t *testing.T) {
	for _, next := range []string{`{url: "http://127.0.0.1/debian", unsigned: true}`, `{state: absent}`} {
		m := newMachine(t)
		m.secrets["token"] = "hunter2-hunter2"
		m.put(`etc/os-release 0644 "ID=debian\nVERSION_CODENAME=trixie"`)
		m.apply(`Repository[r] {url: "http://me:{{ secrets.token }}@127.0.0.1/debian", unsigned: true}`)
		if got := report(m.apply("Repository[r] " + next)); strings.Contains(got, "hunter2") || !strings.Contains(got, "sensitive") {
			t.Errorf("%s:\n%s", next, got)
		}
	}
}

func TestLineLeavesAVeryLongOneWhole(t *testing.T) {
	m, long := newMachine(t), strings.Repeat("x", 1<<20)
	m.put(`f 0644 "` + long + `"`)
	m.apply(`Line[l] {path: /f, line: short}`)
	if got := list(t, m.root); got != `f 0644 "`+long+`\nshort\n"`+"\n" {
		t.Errorf("the listing has %d bytes", len(got))
	}
}
