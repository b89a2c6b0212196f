package native_test

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/engine/native"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// machine is a temporary root, with its state directory beside it.
type machine struct {
	t           testing.TB
	root, state string
	engine      *native.Engine
	secrets     map[string]string
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMachine(t testing.TB) *machine { return machineAt(t, t.TempDir()) }

func machineAt(t testing.TB, root string) *machine { return machineIn(t, root, t.TempDir()) }

func machineIn(t testing.TB, root, stateDir string) *machine {
	m := &machine{t: t, root: root, state: stateDir, secrets: map[string]string{}}
	h, err := host.Open(m.root)
	must(t, err)
	t.Cleanup(func() { h.Close() })
	state, err := host.OpenState(m.state)
	must(t, err)
	m.engine = native.New(h, state)
	return m
}

const repositoryHead = "{datum: v1alpha1, type: Fleet, name: test}\n---\n{datum: v1alpha1, type: Layer, name: all}\n"

const pruningHead = "{datum: v1alpha1, type: Fleet, name: test, prune: true, maxPrune: 100%}\n---\n{datum: v1alpha1, type: Layer, name: all}\n"

// writeRepository adds a Fleet and a Layer to files that have none.
func writeRepository(t testing.TB, files map[string]string) string {
	dir := t.TempDir()
	files["datum.yaml"] = cmp.Or(files["datum.yaml"], repositoryHead)
	for name, content := range files {
		mode := fs.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), mode))
	}
	return dir
}

// documents expands lines such as `File[motd] {path: /etc/motd}, requires: [...]`.
func documents(short string) string {
	var all strings.Builder
	for line := range strings.Lines(strings.TrimSpace(short)) {
		kind, rest, _ := strings.Cut(strings.TrimSpace(line), "[")
		name, rest, _ := strings.Cut(rest, "] ")
		fmt.Fprintf(&all, "---\n{datum: v1alpha1, type: %s, name: %s, desired: %s}\n", kind, name, rest)
	}
	return all.String()
}

func (m *machine) load(repository string) engine.Program {
	m.t.Helper()
	program, err := m.engine.Load(context.Background(), engine.Input{Dir: repository, Host: "test", Secret: func(name string) (string, error) {
		if value, ok := m.secrets[name]; ok {
			return value, nil
		}
		return "", fs.ErrNotExist
	}})
	must(m.t, err)
	return program
}

func (m *machine) program(short string) engine.Program {
	m.t.Helper()
	return m.load(writeRepository(m.t, map[string]string{"resources.yaml": documents(short)}))
}

func (m *machine) run(program engine.Program, options engine.Options) protocol.Pass {
	m.t.Helper()
	pass, err := program.Run(context.Background(), options)
	must(m.t, err)
	return pass
}

func (m *machine) apply(short string) protocol.Pass {
	m.t.Helper()
	return m.run(m.program(short), engine.Options{})
}

// try makes a pass as the agent does with new work.
func (m *machine) try(repository string) protocol.Pass {
	m.t.Helper()
	return m.run(m.load(repository), engine.Options{New: true, Prune: engine.PruneDropped, Journal: engine.AgentJournal})
}

// undo takes back what was tried, and returns a line for each remnant.
func (m *machine) undo() (remnants string) {
	m.t.Helper()
	undone, err := m.engine.Undo(context.Background(), engine.AgentJournal, engine.UndoOptions{})
	must(m.t, err)
	for _, remnant := range undone.Remnants {
		remnants += remnant.Ref + ": " + remnant.Reason + "\n"
	}
	return remnants
}

// put makes what a listing describes, one entry to a line: `dir/ 0755`, `file 0644 "text"` or `link -> target`.
func (m *machine) put(listing string) {
	m.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(listing)) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		path := filepath.Join(m.root, fields[0])
		must(m.t, os.MkdirAll(filepath.Dir(path), 0o755))
		if fields[1] == "->" {
			must(m.t, os.Symlink(fields[2], path))
			continue
		}
		mode, err := strconv.ParseUint(fields[1], 8, 32)
		must(m.t, err)
		if strings.HasSuffix(fields[0], "/") {
			must(m.t, os.MkdirAll(path, 0o700))
		} else {
			text, err := strconv.Unquote(fields[2])
			must(m.t, err)
			must(m.t, os.WriteFile(path, []byte(text), 0o600))
		}
		must(m.t, syscall.Chmod(path, uint32(mode)))
	}
}

// list describes a tree as put reads it.
func list(t testing.TB, dir string) string {
	t.Helper()
	var out strings.Builder
	must(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == dir {
			return err
		}
		name, mode := path[len(dir)+1:], info.Sys().(*syscall.Stat_t).Mode&0o7777
		switch {
		case info.IsDir():
			fmt.Fprintf(&out, "%s/ %04o\n", name, mode)
		case info.Mode().IsRegular():
			data, err := os.ReadFile(path)
			fmt.Fprintf(&out, "%s %04o %q\n", name, mode, data)
			return err
		default:
			target, err := os.Readlink(path)
			fmt.Fprintf(&out, "%s -> %s\n", name, target)
			return err
		}
		return nil
	}))
	return out.String()
}

// report has a line for each unit, and then its diff.
func report(pass protocol.Pass) string {
	var out strings.Builder
	for _, unit := range pass.Resources {
		fmt.Fprintln(&out, strings.TrimSuffix(fmt.Sprintf("%s %s %s: %s", unit.Ref, unit.Action, unit.State, unit.Reason), ": "))
		if unit.LocalDiff {
			out.WriteString("(local)\n")
		}
		for line := range strings.Lines(unit.Diff) {
			out.WriteString("    " + line)
		}
	}
	return out.String()
}

func expect(t testing.TB, what, got, want string) {
	t.Helper()
	tidy := func(text string) string { return strings.ReplaceAll(strings.TrimSpace(text), "\t", "") }
	if tidy(got) != tidy(want) {
		t.Errorf("%s:\n%s\nwant:\n%s", what, got, tidy(want))
	}
}

func TestMain(m *testing.M) {
	syscall.Umask(0o022) // listings name the modes of what the tests themselves make
	if os.Getenv(childVariable) != "" {
		atomicChild(os.Args[1], os.Args[2], os.Args[3])
		return
	}
	os.Exit(m.Run())
}
