package native_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// sharedFiles has a resource of each type that edits a part of a file, and the line that it wants there.
var sharedFiles = []struct{ document, file, line string }{
	{"Line[db] {path: /etc/hosts, line: 10.0.0.5 db}", "etc/hosts", "10.0.0.5 db\n"},
	{"Block[peers] {path: /etc/peers, content: db-001}", "etc/peers", "\ndb-001\n"},
	{"Setting[s] {path: /etc/app.env, format: env, set: {PORT: 80}}", "etc/app.env", "PORT=80\n"},
	{"Mount[t] {path: /mnt/t, device: tmpfs, fstype: tmpfs}", "etc/fstab", "/mnt/t"},
	{`Sysctl[vm.swappiness] {value: "7"}`, "etc/sysctl.d/zz-kedge.conf", "vm.swappiness = 7\n"},
}

// owner writes a file in the ways that programs do, and knows what of its own the file must hold.
type owner struct {
	t      *testing.T
	path   string
	random *rand.Rand
	lines  []string
	count  int
}

func (o *owner) pause() {
	if longest := []time.Duration{0, 100 * time.Microsecond, 3 * time.Millisecond, 20 * time.Millisecond}[o.random.IntN(4)]; longest > 0 {
		time.Sleep(time.Duration(o.random.Int64N(int64(longest))))
	}
}

// write adds a new line to the file's text in two halves, with pauses.
func (o *owner) write(path string, flag int, text string) {
	o.count++
	line := fmt.Sprintf("# owner %d\n", o.count)
	o.lines, text = append(o.lines, line), text+line
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o644)
	must(o.t, err)
	for _, half := range []string{text[:len(text)/2], text[len(text)/2:]} {
		o.pause()
		_, err = file.WriteString(half)
		must(o.t, err)
	}
	must(o.t, file.Close())
}

// found is the owner's lines that are in the file. Writing only those back drops Kedge's, and asks for a repair.
func (o *owner) found() []string {
	data, err := os.ReadFile(o.path)
	must(o.t, err)
	return slices.DeleteFunc(slices.Collect(strings.Lines(string(data))), func(line string) bool { return !strings.HasPrefix(line, "# owner") })
}

func (o *owner) act() {
	switch text := strings.Join(o.found(), ""); o.random.IntN(4) {
	case 0:
		o.write(o.path, os.O_APPEND, "")
	case 1:
		o.write(o.path, os.O_TRUNC, text)
	case 2:
		o.write(o.path+".new", os.O_TRUNC, text)
		must(o.t, os.Rename(o.path+".new", o.path))
	case 3:
		must(o.t, os.Rename(o.path, o.path+".bak"))
		o.pause()
		o.write(o.path, os.O_TRUNC, text)
	}
	o.pause()
}

func TestAWriterLosesNoByteToARepair(t *testing.T) {
	t.Parallel()
	for seed, shared := range sharedFiles {
		t.Run(filepath.Base(shared.file), func(t *testing.T) {
			t.Parallel()
			m := newMachine(t)
			m.put(shared.file + ` 0644 ""`)
			program := m.program(shared.document)
			o := &owner{t: t, path: filepath.Join(m.root, shared.file), random: rand.New(rand.NewPCG(uint64(seed), 1))}
			stop, repairs := make(chan struct{}), make(chan int, 1)
			go func() {
				defer close(repairs)
				for count := 0; ; time.Sleep(200 * time.Microsecond) {
					select {
					case <-stop:
						repairs <- count
						return
					default:
					}
					if pass, _ := program.Run(t.Context(), engine.Options{}); pass.Outcome != protocol.OutcomeConverged {
						count++
					}
				}
			}()
			for range 200 {
				o.act()
			}
			close(stop)
			if <-repairs == 0 {
				t.Fatal("no repair ran beside the writer")
			}

			if pass := m.run(program, engine.Options{}); pass.Outcome == protocol.OutcomeFailed {
				t.Fatal(report(pass))
			}
			expect(t, "the owner's lines", strings.Join(o.found(), ""), strings.Join(o.lines, ""))
			if data, _ := os.ReadFile(o.path); strings.Count(string(data), shared.line) != 1 {
				t.Errorf("want %q once in:\n%s", shared.line, data)
			}
			if litter, _ := filepath.Glob(filepath.Join(filepath.Dir(o.path), ".kedge*")); litter != nil {
				t.Errorf("left %s", litter)
			}
		})
	}
}

func TestAFileThatStaysOpenForWritingIsNotReplaced(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(`log 0644 "first\n"`)
	file, err := os.OpenFile(filepath.Join(m.root, "log"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	defer file.Close()
	pass := m.apply("Line[a] {path: /log, line: a}")
	if unit := pass.Resources[0]; unit.State != protocol.UnitFailed || !strings.Contains(unit.Reason, "another program is writing it") {
		t.Error(report(pass))
	}
	_, err = file.WriteString("second\n")
	must(t, err)
	expect(t, "the disk", list(t, m.root), `log 0644 "first\nsecond\n"`)
}

func TestAnUndoWaitsForAWriter(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.put(`hosts 0644 "a\nb\nc\nd\n"`)
	m.try(writeRepository(t, map[string]string{"r.yaml": documents("Line[a] {path: /hosts, match: ^a, line: A}")}))
	file, err := os.OpenFile(filepath.Join(m.root, "hosts"), os.O_WRONLY|os.O_APPEND, 0)
	must(t, err)
	written := make(chan error)
	go func() {
		time.Sleep(100 * time.Millisecond)
		_, err := file.WriteString("late\n")
		file.Close()
		written <- err
	}()
	expect(t, "what is not undone", m.undo(), "")
	must(t, <-written)
	expect(t, "the disk", list(t, m.root), `hosts 0644 "a\nb\nc\nd\nlate\n"`)
}

func TestPruningALineKeepsToItsSection(t *testing.T) {
	t.Parallel()
	const found = `etc/ 0755
		etc/ini 0644 "[a]\non=1\nport=1\n[b]\non=0\nport=2\n"
		etc/sshd_config 0644 "UsePAM yes\nMatch User ann\nX11Forwarding no\n"`
	m := newMachine(t)
	m.put(found)
	for _, lines := range []string{`Line[on] {path: /etc/ini, match: ^on=0, line: on=1}
		Line[port] {path: /etc/ini, section: a, match: ^port, line: port=2}
		Line[new] {path: /etc/ini, section: c, line: port=2}
		Line[x] {path: /etc/sshd_config, section: "", line: X11Forwarding no}`, ""} {
		pass := m.try(writeRepository(t, map[string]string{"datum.yaml": pruningHead, "r.yaml": documents(lines)}))
		if pass.Outcome != protocol.OutcomeChanged || len(pass.Resources) != 4 {
			t.Fatal(report(pass))
		}
	}
	expect(t, "the disk", list(t, m.root), found)
}
