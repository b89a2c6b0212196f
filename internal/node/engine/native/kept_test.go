package native_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/protocol"
)

// hollow makes files of a size that take no space.
func (m *machine) hollow(size int64, names ...string) {
	for _, name := range names {
		m.put(name + ` 0644 ""`)
		must(m.t, os.Truncate(filepath.Join(m.root, name), size))
	}
}

func TestWhatHasNoRoomInAPassStays(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.hollow(150<<20, "a/data", "b/data")
	const both = "Directory[a] {path: /a, state: absent}\nDirectory[b] {path: /b, state: absent}"
	first := m.apply(both)
	if _, err := os.Stat(filepath.Join(m.root, "b/data")); err != nil || !strings.Contains(first.Resources[1].Reason, "so it stays") {
		t.Fatalf("%v\n%s", err, report(first))
	}
	isKept := func(unit protocol.Unit) {
		if info, err := os.Stat(filepath.Join(unit.Kept, "data")); err != nil || info.Size() != 150<<20 {
			t.Errorf("%s was not kept: %v", unit.Ref, err)
		}
	}
	isKept(first.Resources[0])
	isKept(m.apply(both).Resources[1])
}

func TestAPurgeBeyondTheBoundLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.hollow(128<<20, "cache/a", "cache/b", "cache/c")
	m.put(`conf 0644 "mine"`)
	pass := m.apply("Directory[cache] {path: /cache, purge: true}\nFile[conf] {path: /conf, content: new}")
	if kept, _ := os.ReadFile(pass.Resources[1].Kept); string(kept) != "mine" || !strings.Contains(pass.Resources[0].Reason, "not kept") {
		t.Error(report(pass))
	}
}

func TestAKeptCopyNeverChanges(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(`conf 0644 "precious"` + "\n" + `logs/app 0644 "start"`)
	must(t, os.Link(filepath.Join(m.root, "conf"), filepath.Join(m.root, "alias")))
	log, err := os.OpenFile(filepath.Join(m.root, "logs/app"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer log.Close()
	m.apply("Directory[logs] {path: /logs, purge: true}\nFile[conf] {path: /conf, content: new}")
	must(t, os.WriteFile(filepath.Join(m.root, "alias"), []byte("later"), 0o644))
	_, err = log.WriteString(" and more")
	must(t, err)
	expect(t, "what is kept", m.kept(), `conf "precious"`+"\n"+`logs/app "start"`)
}

func TestAPurgedFileComesBackIfItsSuccessorIsRejected(t *testing.T) {
	t.Parallel()
	m, dir := machineAt(t, "/"), t.TempDir()
	must(t, os.WriteFile(dir+"/old.conf", []byte("good"), 0o640))
	must(t, os.Symlink("old.conf", dir+"/link"))
	found := list(t, dir)
	rename := func(content string) protocol.Pass {
		return m.apply("Directory[d] {path: " + dir + ", purge: true}\nFile[new] {path: " + dir + "/new.conf, content: " + content + `, validate: [grep, -q, good, "%s"]}`)
	}
	if pass := rename("bad"); pass.Resources[0].State != protocol.UnitDrifted || !strings.Contains(pass.Resources[0].Reason, "put back") {
		t.Error(report(pass))
	}
	expect(t, "the disk", list(t, dir), found)
	if passes, _ := os.ReadDir(filepath.Join(m.state, "kept")); len(passes) > 0 {
		t.Errorf("a pass that displaced nothing counts against the bound: %s", passes)
	}
	rename("good")
	expect(t, "the disk", list(t, dir), `new.conf 0644 "good"`)
}
