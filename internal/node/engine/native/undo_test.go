package native_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

const broken = "\nFile[broken] {path: /blocker/below, content: x}"

func (m *machine) repository(head, short string) string {
	return writeRepository(m.t, map[string]string{"datum.yaml": head, "resources.yaml": documents(short)})
}

func (m *machine) tryShort(short string) protocol.Pass {
	return m.try(m.repository(pruningHead, short))
}

func (m *machine) atomic(short string) protocol.Pass {
	return m.run(m.program(short), engine.Options{New: true, Journal: engine.ApplyJournal})
}

func TestAnUndoDestroysNothingThatOthersWroteMeanwhile(t *testing.T) {
	m := newMachine(t)
	m.put(`hosts 0644 "one\nold\n"
		clash 0644 "key=1\n"
		taken 0644 "before"
		chmodded 0600 "x"`)
	m.tryShort(`Directory[d] {path: /made/deep}
		File[f] {path: /made/deep/f, content: x}
		File[log] {path: /log}
		File[taken] {path: /taken, content: bad}
		File[chmodded] {path: /chmodded, mode: '0644'}
		Line[l] {path: /hosts, line: bad}
		Line[m] {path: /hosts, line: new, match: ^old}
		Line[clash] {path: /clash, line: key=2, match: ^key}`)
	m.put(`made/deep/data 0644 "data"
		log 0644 "written"
		taken 0644 "theirs"
		chmodded 0640 "x"
		clash 0644 "key=3\n"
		hosts 0644 "first\none\nnew\nbad\nlast\n"`)
	expect(t, "what was not undone", m.undo(), `
		Line[clash]: the same lines of /clash have been changed by something else since
		File[taken]: /taken has been changed by something else since
		File[chmodded]: the owner or mode of /chmodded has been changed by something else since
		File[log]: /log has been changed by something else since
		Directory[d]: /made/deep holds what something else put there`)
	expect(t, "the disk", list(t, m.root), `
		chmodded 0640 "x"
		clash 0644 "key=3\n"
		hosts 0644 "first\none\nold\nlast\n"
		log 0644 "written"
		made/ 0755
		made/deep/ 0755
		made/deep/data 0644 "data"
		taken 0644 "theirs"`)
}

func TestAnUndoPutsBackOddEntriesAndTimes(t *testing.T) {
	m := newMachine(t)
	m.put("spool/caf\xe9 0600 \"latin\"\nblocker 0644 \"\"")
	must(t, syscall.Mkfifo(filepath.Join(m.root, "spool/pipe"), 0o600))
	before, err := os.Stat(filepath.Join(m.root, "spool/caf\xe9"))
	must(t, err)
	if pass := m.atomic("Directory[d] {path: /spool, state: absent}" + broken); !pass.Undone || len(pass.NotUndone) > 0 {
		t.Fatalf("not undone: %+v", pass)
	}
	after, err := os.Stat(filepath.Join(m.root, "spool/caf\xe9"))
	must(t, err)
	pipe, err := os.Lstat(filepath.Join(m.root, "spool/pipe"))
	must(t, err)
	if !after.ModTime().Equal(before.ModTime()) || pipe.Mode() != os.ModeNamedPipe|0o600 {
		t.Errorf("the time is %v, not %v, and the pipe %v", after.ModTime(), before.ModTime(), pipe.Mode())
	}
}

func TestWhatCannotBeRecordedIsNotChanged(t *testing.T) {
	m := newMachine(t)
	m.put(`f 0644 "before"`)
	must(t, os.MkdirAll(filepath.Join(m.state, "undo/agent"), 0o700))
	must(t, os.Symlink("nowhere/log", filepath.Join(m.state, "undo/agent/log")))
	pass := m.tryShort("File[f] {path: /f, content: after}\nDirectory[d] {path: /d}")
	expect(t, "the disk", list(t, m.root), `f 0644 "before"`)
	if strings.Count(report(pass), "cannot record how to undo it") != 2 {
		t.Errorf("the pass does not say why:\n%s", report(pass))
	}
}

func TestACommitIsFinalAndATornRecordIsIgnored(t *testing.T) {
	m := newMachine(t)
	m.tryShort("File[f] {path: /f, content: one}")
	must(t, m.engine.Commit(engine.AgentJournal))
	m.tryShort("File[f] {path: /f, content: two}")
	log, err := os.OpenFile(filepath.Join(m.state, "undo/agent/log"), os.O_APPEND|os.O_WRONLY, 0)
	must(t, err)
	_, err = log.WriteString(`{"step":{"chan`)
	must(t, errors.Join(err, log.Close()))
	m.tryShort("File[f] {path: /f, content: three}")
	expect(t, "the remnants", m.undo(), "")
	expect(t, "the disk", list(t, m.root), `f 0644 "one"`)
	if recorded, err := m.engine.Recorded(engine.AgentJournal); err != nil || recorded.Changed {
		t.Errorf("the journal is not empty: %+v, %v", recorded, err)
	}
}

func TestACheckThatFailedBeforeUndoesNothing(t *testing.T) {
	var down atomic.Bool
	m := newMachine(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if text, _ := os.ReadFile(filepath.Join(m.root, "f")); down.Load() || string(text) == "bad" || r.URL.Path == "/new" {
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	defer server.Close()
	release := func(content, path string) string {
		return "File[f] {path: /f, content: " + content + "}\nCheck[up] {http: '" + server.URL + path + "', timeout: 200ms}"
	}
	m.atomic(release("one", "/"))
	for _, step := range []struct {
		name, content, path, after string
		down                       bool
	}{
		{"the work breaks it", "bad", "/", "one", false},
		{"it is new", "two", "/new", "one", false},
		{"it was failing", "two", "/", "two", true},
	} {
		down.Store(step.down)
		if pass := m.atomic(release(step.content, step.path)); pass.Outcome != protocol.OutcomeFailed || pass.Undone == step.down {
			t.Errorf("when %s: %s, undone: %v", step.name, pass.Outcome, pass.Undone)
		}
		expect(t, "the disk when "+step.name, list(t, m.root), `f 0644 "`+step.after+`"`)
	}
}

// commands is a machine that can run them, and whose resources name only a temporary directory, as DIR.
type commands struct {
	*machine
	dir string
}

func newCommands(t *testing.T) commands { return commands{machineAt(t, "/"), t.TempDir()} }

func (c commands) pass(short string, options engine.Options) protocol.Pass {
	return c.run(c.load(c.repository(pruningHead, strings.ReplaceAll(short, "DIR", c.dir))), options)
}

func (c commands) expectLog(what, want string) {
	c.t.Helper()
	text, _ := os.ReadFile(c.dir + "/log")
	_ = os.Remove(c.dir + "/log")
	expect(c.t, what, strings.Join(strings.Fields(string(text)), " "), want)
}

var (
	trial  = engine.Options{New: true, Prune: engine.PruneDropped, Journal: engine.AgentJournal}
	byHand = engine.Options{New: true, Prune: engine.PruneDropped}
)

func TestCommandsAreUndoneInReverseAndOnce(t *testing.T) {
	c := newCommands(t)
	const work = `Exec[a] {command: 'echo a >>DIR/log; : >DIR/a', creates: DIR/a, undo: 'echo un-a >>DIR/log; rm DIR/a'}
		Exec[b] {command: ': >DIR/b', creates: DIR/b}
		Exec[c] {command: 'echo c >>DIR/log; false', creates: DIR/c, undo: 'echo un-c >>DIR/log; echo no >&2; false'}`
	c.pass(work, trial)
	c.pass(work, trial)
	expect(t, "the remnants", c.undo(), `
		Exec[c]: its undo failed: /bin/sh exited with status 1: no
		Exec[b]: it ran, and has no undo command`)
	c.expectLog("the commands", "a c c un-c un-a")
}

func TestAnUndoPaysACommandInTheVersionOfTheGoodWork(t *testing.T) {
	c := newCommands(t)
	release := func(content, verb string) string {
		return "File[f] {path: DIR/f, content: '" + content + " '}\nExec[load] {command: 'echo " + verb + " >>DIR/log; cat DIR/f >>DIR/log', runOn: ['File[f]']}"
	}
	c.pass(release("good", "load"), byHand)
	c.pass(release("bad", "load"), trial)
	expect(t, "the remnants", c.undo(), "")
	c.expectLog("with the same command", "load good load bad load good")

	c.pass(release("bad", "wreck"), trial)
	expect(t, "the remnants", c.undo(), "")
	c.pass(release("good", "load"), engine.Options{})
	c.expectLog("with another command", "wreck bad load good")

	failed := c.pass(release("bad", "wreck; false; exit; :"), engine.Options{New: true, Journal: engine.ApplyJournal})
	if len(failed.NotUndone) != 1 || !strings.Contains(failed.NotUndone[0].Reason, "when you apply that again") {
		t.Errorf("by hand, the command that is still owed is not named: %v", failed.NotUndone)
	}
}

func TestAFailedCommandIsOwedWhateverItsGuardsSay(t *testing.T) {
	const bad = "Exec[venv] {command: 'echo run >>DIR/log; mkdir -p DIR/venv; test -e DIR/mended', creates: DIR/venv}"
	for name, test := range map[string]struct {
		between func(commands)
		want    string
	}{
		"a retry":            {func(commands) {}, "run run"},
		"the good work":      {func(c commands) { c.undo(); c.pass("File[f] {path: DIR/f}", engine.Options{}) }, "run run"},
		"a forced reapply":   {func(c commands) { c.pass(bad, engine.Options{Forced: true}) }, "run"},
		"its removal":        {func(c commands) { c.pass("File[f] {path: DIR/f}", byHand) }, "run"},
		"a change to it":     {func(c commands) { c.pass(strings.Replace(bad, "echo", "echo ", 1), byHand) }, "run"},
		"a run that is good": {func(c commands) { must(t, os.Mkdir(c.dir+"/mended", 0o755)); c.pass(bad, byHand) }, "run run"},
	} {
		c := newCommands(t)
		c.pass(bad, trial)
		test.between(c)
		c.pass(bad, trial)
		c.expectLog("the runs after "+name, test.want)
	}
}

func TestTheAgentsSettingsAreCheckedBeforeTheyAreWritten(t *testing.T) {
	m := newMachine(t)
	const settings = "File[s] {path: /etc/kedge/agent.yaml, content: "
	expect(t, "with no parser", report(m.apply(settings+"good}")), "File[s] none failed: cannot manage /etc/kedge/agent.yaml: /etc/kedge is Kedge's own")
	m.engine.CheckSettings = func(text []byte) error {
		if string(text) != "good" {
			return errors.New("unknown setting")
		}
		return nil
	}
	m.apply(settings + "good}")
	expect(t, "the report", report(m.apply(settings+"bad}\nFile[o] {path: /etc/kedge/other}")), `
		File[o] none failed: cannot manage /etc/kedge/other: /etc/kedge is Kedge's own
		File[s] none failed: cannot validate /etc/kedge/agent.yaml, so it is unchanged: unknown setting`)
	expect(t, "the disk", list(t, m.root), "etc/ 0755\netc/kedge/ 0755\netc/kedge/agent.yaml 0644 \"good\"")
}

func TestThePassAfterAKilledOneClearsWhatThatHadStaged(t *testing.T) {
	m := newMachine(t)
	const short = "Line[l] {path: /conf, line: x}"
	m.tryShort(short)
	journals := filepath.Join(m.state, "undo")
	must(t, os.Rename(filepath.Join(journals, string(engine.AgentJournal)), filepath.Join(journals, string(engine.ApplyJournal))))
	must(t, os.WriteFile(host.StagingPath(filepath.Join(m.root, "conf")), nil, 0o644))
	m.atomic(short)
	expect(t, "the disk", list(t, m.root), `conf 0644 "x\n"`)
}
