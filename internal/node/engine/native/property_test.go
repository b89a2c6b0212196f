package native_test

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/aymanbagabas/go-udiff"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// foundDisk is what every drawn history starts from.
const foundDisk = `
etc/old.conf 0640 "old\n"
etc/shared.conf 0664 "a=1\n# note\nb=2\nb=3\n"
etc/own.conf 0644 "own\n"
etc/link -> old.conf
etc/tree/ 0750
etc/tree/one 0600 "mine\n"
etc/tree/stranger 0644 "stranger\n"
opt/tool/bin/run 0700 "by hand\n"
srv/data/deep/x 0444 "data\n"
blocker 0644 "a file"
`

// seeded makes a property test repeatable, unless rapid's own flags are given.
func seeded(t *testing.T, checks string, property func(*rapid.T)) {
	given := map[string]bool{}
	flag.Visit(func(f *flag.Flag) { given[f.Name] = true })
	for name, value := range map[string]string{"rapid.seed": "1", "rapid.checks": checks, "rapid.nofailfile": "true"} {
		if !given[name] {
			must(t, flag.Lookup(name).Value.Set(value))
		}
	}
	rapid.Check(t, property)
}

func tarWith(names ...string) []byte {
	var all bytes.Buffer
	archive := tar.NewWriter(&all)
	for _, name := range names {
		text := name + " of " + strings.Join(names, "+")
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(text))}) // a buffer takes all
		_, _ = archive.Write([]byte(text))
	}
	archive.Close()
	return all.Bytes()
}

var downloads = [][]byte{tarWith("bin/run", "lib/a"), tarWith("lib/a", "lib/b", "share/doc/c")}

func foundMachine(t *testing.T) *machine {
	m := newMachine(t)
	m.put(foundDisk)
	for i, tarball := range downloads {
		must(t, os.WriteFile(filepath.Join(m.root, fmt.Sprint(i, ".tar")), tarball, 0o644))
	}
	// Where the file system has no attributes, there are none to lose.
	_ = unix.Setxattr(filepath.Join(m.root, "etc/old.conf"), "user.note", []byte("kept"), 0)
	return m
}

// drawRepository picks at most one resource for each place, under one of two names. removals also draws
// those that take away what was found, which pruning does not put back.
func drawRepository(t *rapid.T, removals bool) map[string]string {
	pick := func(options ...string) string { return rapid.SampledFrom(options).Draw(t, "option") }
	mode := func() string { return pick("", "", ", mode: '0700'", ", mode: '0755'") }
	file := func(path string) string {
		return pick(
			fmt.Sprintf("File {path: %s, content: %s%s}", path, pick("one", "two", `"old\n"`), mode()),
			fmt.Sprintf("Symlink {path: %s, target: %s}", path, pick("here", "there")))
	}
	archive := func(path string) string {
		i := rapid.IntRange(0, 1).Draw(t, "tarball")
		return fmt.Sprintf("Archive {path: %s, url: 'file:///%d.tar', sha256: %x}", path, i, sha256.Sum256(downloads[i]))
	}
	tree := func(path string) string {
		return fmt.Sprintf("Directory {path: %s%s%s}", path, pick("", ", source: a", ", source: b"), mode())
	}
	places := [][]string{
		{file("/etc/old.conf"), "Line {path: /etc/old.conf, line: more}"},
		{file("/etc/link")},
		{file("/new/deep/a"), tree("/new/deep/a"), file("/new/deep/a/below"), file("/new")},
		{file("/" + pick("x", "y") + "/moves")},
		{tree("/etc/tree")},
		{tree("/var/app"), archive("/var/app")},
		{file("/var/app/inside")},
		{archive("/opt/tool")},
		{fmt.Sprintf("Line {path: /etc/shared.conf, line: b=%s, match: ^b=}", pick("2", "8", "9"))},
		{fmt.Sprintf("Line {path: /etc/shared.conf, line: %s}", pick("a=1", "c=3", "d=4"))},
		{"Line {path: /made/up/list, line: entry}"},
		{"File {path: /etc/own.conf, mode: '0600'}", "File {path: /made/up/empty}"},
		{fmt.Sprintf("Sysctl {name: vm.%s, value: %s}", pick("a", "b"), pick("1", "2"))},
		{fmt.Sprintf("Mount {path: /mnt/%s, device: tmpfs, fstype: tmpfs%s}", pick("a", "b"), pick("", ", options: [noexec]"))},
	}
	if removals {
		places[0] = append(places[0], "File {path: /etc/old.conf, state: absent}", "File {path: /etc/old.conf, mode: '0600'}")
		places[1] = append(places[1], "Symlink {path: /etc/link, state: absent}")
		places[4] = append(places[4], "Directory {path: /etc/tree, source: b, purge: true}")
		places[7] = append(places[7], "Archive {path: /opt/tool, state: absent}")
		places = append(places, []string{"Directory {path: /srv/data, state: absent}", "Directory {path: /srv, purge: true}"})
	}
	var lines []string
	for i, options := range places {
		if chosen := pick(append(options, "")...); chosen != "" {
			kind, desired, _ := strings.Cut(chosen, " ")
			lines = append(lines, fmt.Sprintf("%s[%s%d] %s", kind, pick("p", "q"), i, desired))
		}
	}
	t.Log(strings.Join(lines, "\n"))
	return map[string]string{
		"datum.yaml": pruningHead, "resources.yaml": documents(strings.Join(lines, "\n")),
		"a/one": "1", "a/sub/two": "#!2", "b/one": "one", "b/sub": "now a file", "b/other/three": "3",
	}
}

// failing adds a resource that cannot be applied, of a type whose turn comes early or late.
func failing(t *rapid.T, files map[string]string) map[string]string {
	files["failing.yaml"] = documents(rapid.SampledFrom([]string{
		"Directory[bad] {path: /blocker}", "File[bad] {path: /blocker/below, content: x}", "Line[bad] {path: /etc, line: x}",
	}).Draw(t, "failure"))
	return files
}

// disk is list with the owners and the attributes.
func (m *machine) disk() string {
	text := list(m.t, m.root)
	must(m.t, filepath.Walk(m.root, func(path string, info fs.FileInfo, err error) error {
		if note := make([]byte, 64); err == nil {
			n, _ := unix.Lgetxattr(path, "user.note", note)
			stat := info.Sys().(*syscall.Stat_t)
			text += fmt.Sprintf("%s %d:%d %s\n", path[len(m.root):], stat.Uid, stat.Gid, note[:max(n, 0)])
		}
		return err
	}))
	return text
}

func (m *machine) release(t *rapid.T, files map[string]string) {
	pass := m.run(m.load(writeRepository(m.t, files)), engine.Options{New: true, Prune: engine.PruneDropped})
	if pass.Outcome == protocol.OutcomeFailed || len(pass.Leftovers) > 0 {
		t.Fatalf("the pass failed, or left %v:\n%s", pass.Leftovers, report(pass))
	}
}

func sameDisk(t *rapid.T, got, want string) {
	t.Helper()
	if got != want {
		t.Fatalf("the disk differs:\n%s", udiff.Unified("want", "got", want, got))
	}
}

func TestAnyHistoryEndsLikeItsLastManifest(outer *testing.T) {
	seeded(outer, "40", func(t *rapid.T) {
		m, fresh := foundMachine(outer), foundMachine(outer)
		var last map[string]string
		for range rapid.IntRange(2, 4).Draw(t, "releases") {
			last = drawRepository(t, false)
			before := m.disk()
			plan := m.run(m.load(writeRepository(outer, last)), engine.Options{Plan: true, New: true, Prune: engine.PruneDropped})
			sameDisk(t, m.disk(), before)
			m.release(t, last)
			if changed := m.disk() != before; plan.Outcome == protocol.OutcomeFailed || changed && plan.Outcome != protocol.OutcomeDrifted {
				t.Fatalf("the plan did not foresee the pass:\n%s", report(plan))
			}
		}
		fresh.release(t, last)
		sameDisk(t, m.disk(), fresh.disk())
		if again := m.run(m.load(writeRepository(outer, last)), engine.Options{}); again.Outcome != protocol.OutcomeConverged {
			t.Fatalf("the next pass is not quiet:\n%s", report(again))
		}
	})
}

func TestAnUndoneTrialLeavesTheMachineAsItWas(outer *testing.T) {
	seeded(outer, "25", func(t *rapid.T) {
		m, twin := foundMachine(outer), foundMachine(outer)
		good := drawRepository(t, false)
		m.release(t, good)
		twin.release(t, good)
		before := m.disk()
		for range rapid.IntRange(1, 2).Draw(t, "tries") {
			m.try(writeRepository(outer, failing(t, drawRepository(t, true))))
		}
		if remnants := m.undo(); remnants != "" {
			t.Fatalf("not undone:\n%s", remnants)
		}
		sameDisk(t, m.disk(), before)

		// What the machine remembers has gone back too.
		next := drawRepository(t, false)
		m.release(t, next)
		twin.release(t, next)
		sameDisk(t, m.disk(), twin.disk())
	})
}

const childVariable = "KEDGE_TEST_ATOMIC"

// atomicChild is the process that a test kills.
func atomicChild(root, state, repository string) {
	var t testing.T
	m := machineIn(&t, root, state)
	program := m.load(repository)
	fmt.Println("loaded")
	m.run(program, engine.Options{New: true, Prune: engine.PruneDropped, Journal: engine.ApplyJournal})
}

// runChild returns how long the child took, if it was not killed first.
func (m *machine) runChild(repository string, killAfter time.Duration) (took time.Duration, killed bool) {
	self, err := os.Executable()
	must(m.t, err)
	child := exec.Command(self, m.root, m.state, repository)
	child.Env, child.Stderr = append(os.Environ(), childVariable+"=1"), os.Stderr
	output, err := child.StdoutPipe()
	must(m.t, err)
	must(m.t, child.Start())
	_, err = output.Read(make([]byte, 1))
	must(m.t, err)
	started := time.Now()
	defer time.AfterFunc(killAfter, func() { _ = child.Process.Kill() }).Stop()
	killed = child.Wait() != nil
	return time.Since(started), killed
}

func TestAKillAtAnyPointLosesNoUndo(outer *testing.T) {
	kills := 0
	seeded(outer, "10", func(t *rapid.T) {
		m := foundMachine(outer)
		m.release(t, drawRepository(t, false))
		before, bad := m.disk(), writeRepository(outer, failing(t, drawRepository(t, true)))
		whole, _ := m.runChild(bad, time.Minute)
		sameDisk(t, m.disk(), before)
		for _, shares := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(1, 99), 1, 2), 4, 4).Draw(t, "kills") {
			for _, share := range shares {
				if _, killed := m.runChild(bad, whole*time.Duration(share*37%100)/100); killed {
					kills++
				}
			}
			undone, err := m.engine.Undo(outer.Context(), engine.ApplyJournal, engine.UndoOptions{})
			if err != nil || len(undone.Remnants) > 0 {
				t.Fatalf("the undo left %v: %v", undone.Remnants, err)
			}
			sameDisk(t, m.disk(), before)
		}
	})
	if kills == 0 {
		outer.Error("no pass was killed")
	}
}
