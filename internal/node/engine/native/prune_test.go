package native_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

func head(fleet, layer string) string {
	return fmt.Sprintf("{datum: v1alpha1, type: Fleet, name: test, %s}\n---\n{datum: v1alpha1, type: Layer, name: all, %s}\n", fleet, layer)
}

func (m *machine) ship(head, short string) protocol.Pass {
	return m.run(m.load(m.repository(head, short)), byHand)
}

func leftovers(pass protocol.Pass) (text string) {
	for _, left := range pass.Leftovers {
		text += fmt.Sprintf("%s %s%s\n", left.Ref, left.Reason, map[bool]string{true: " (new)"}[left.New])
	}
	return text
}

func (m *machine) has(name string) bool {
	_, err := os.Lstat(filepath.Join(m.root, name))
	return err == nil
}

func TestByDefaultWhatLeavesStaysAndIsListed(t *testing.T) {
	m := newMachine(t)
	m.ship(repositoryHead, "File[a] {path: /a}\nFile[b] {path: /b}\nFile[c] {path: /c}")
	next := m.program("File[renamed] {path: /c}")
	const listed = "File[a] /a stays: it is no longer declared, and prune is off%[1]s\nFile[b] /b stays: it is no longer declared, and prune is off%[1]s"
	expect(t, "a plan", leftovers(m.run(next, engine.Options{Plan: true})), fmt.Sprintf(listed, " (new)"))
	expect(t, "the pass", leftovers(m.run(next, byHand)), fmt.Sprintf(listed, " (new)"))
	expect(t, "the next pass", leftovers(m.run(next, byHand)), fmt.Sprintf(listed, ""))
	expect(t, "with prune turned on later", leftovers(m.ship(pruningHead, "File[renamed] {path: /c}")), fmt.Sprintf(listed, ""))

	must(t, os.Remove(m.root+"/a"))
	expect(t, "after a removal by hand", leftovers(m.run(next, byHand)), "File[b] /b stays: it is no longer declared, and prune is off")
	m.put(`a 0644 "somebody's"`)
	expect(t, "when asked", report(m.run(next, engine.Options{Prune: engine.PruneLeftovers, OmitDiffs: true})), `
		File[b] remove converged: no longer declared: remove /b
		File[renamed] none converged`)
	expect(t, "the disk", list(t, m.root), "a 0644 \"somebody's\"\nc 0644 \"\"")
}

func TestTheNarrowestSettingWinsAsLastDeclared(t *testing.T) {
	const on, off = "prune: true", "prune: false"
	for _, test := range []struct {
		fleet, layer, own, nextFleet, nextLayer string
		pruned                                  bool
	}{
		{fleet: on, nextFleet: on, pruned: true},
		{fleet: on, layer: off, nextFleet: on, nextLayer: off},
		{fleet: on, layer: off, own: on, nextFleet: on, nextLayer: off, pruned: true},
		{fleet: on, layer: on, own: off, nextFleet: on, nextLayer: on},
		{layer: on, pruned: true},
		{fleet: on, nextFleet: off},
		{layer: on, nextLayer: off},
	} {
		m := newMachine(t)
		m.ship(head(test.fleet, test.layer), "File[a] {path: /a}, "+test.own)
		m.ship(head(test.nextFleet, test.nextLayer), "File[b] {path: /b}")
		if m.has("a") == test.pruned {
			t.Errorf("%+v went the other way", test)
		}
	}
}

func TestOnlyWhatAReleaseOfTheSameFleetDropsIsPruned(t *testing.T) {
	m := newMachine(t)
	const each = "File['{{ item.value }}'] {path: '/{{ item.value }}'}, forEach: values.names\n"
	names := func(all ...any) protocol.Values { return protocol.Values{"names": all} }
	ship := func(head, short string, values protocol.Values, previous *protocol.Work) protocol.Pass {
		program, err := m.engine.Load(t.Context(), engine.Input{Dir: m.repository(head, short), Host: "test", Values: values, Previous: previous})
		must(t, err)
		return m.run(program, byHand)
	}
	ship(pruningHead, each+"File[x] {path: /x}\nFile[y] {path: /y}\nFile[z] {path: /z}", names("a", "b", "c"), nil)
	ship(pruningHead, each+"File[y] {path: /y}\nFile[z] {path: /z}", names("b", "c"), &protocol.Work{Hostname: "test", Values: names("a", "b", "c")})
	ship(pruningHead, each+"File[z] {path: /z}", names("c"), nil)
	last := ship(strings.Replace(pruningHead, "name: test", "name: other", 1), each, names("c"), nil)
	expect(t, "the disk", strings.ReplaceAll(list(t, m.root), ` 0644 ""`, ""), "a\nb\nc\ny\nz")
	expect(t, "the last leftover", last.Leftovers[3].Reason, "/z stays: it left through something other than a new release, so only --prune removes it")
}

func TestAPassThatWouldPruneTooMuchChangesNothing(t *testing.T) {
	files := func(n int) (short string) {
		for i := range n {
			short += fmt.Sprintf("File[f%d] {path: /f%d}\n", i, i)
		}
		return short + "File[last] {path: /last, content: '" + fmt.Sprint(n) + "'}"
	}
	for _, test := range []struct {
		limit    string
		from, to int
		refused  bool
	}{{"", 10, 0, false}, {"", 11, 0, true}, {"", 23, 11, false}, {"", 23, 10, true}, {"maxPrune: 100%", 11, 0, false}, {"maxPrune: 11", 99, 87, true}} {
		m := newMachine(t)
		m.ship(head("prune: true, "+test.limit, ""), files(test.from))
		before := list(t, m.root)
		pass := m.ship(head("prune: true, "+test.limit, ""), files(test.to))
		if refused := strings.Contains(report(pass), "maxPrune"); refused != test.refused || refused != (list(t, m.root) == before) {
			t.Errorf("%+v:\n%s", test, report(pass))
		}
	}
}

func TestPruningKeepsDataAndGivesNoAccess(t *testing.T) {
	m := newMachine(t)
	m.secrets["token"] = "hunter2-hunter2"
	m.put(`root/.ssh/authorized_keys 0600 "fired\nkept\n"
		gone 0644 "was here"`)
	m.ship(pruningHead, `File[keys] {path: /root/.ssh/authorized_keys, content: "kept\nadded\n"}
		Directory[data] {path: /data, mode: '0700'}
		File[log] {path: /log}
		File[gone] {path: /gone, content: taken}
		File[secret] {path: /secret, secretRef: token, mode: '0640'}
		File[edited] {path: /edited, content: x}`)
	m.ship(pruningHead, `File[keys] {path: /root/.ssh/authorized_keys, content: "kept\nadded\n"}
		Directory[data] {path: /data, mode: '0700'}
		File[log] {path: /log}
		File[gone] {path: /gone, state: absent}
		File[secret] {path: /secret, secretRef: token}
		File[edited] {path: /edited, content: x}`)
	m.put("data/rows 0644 \"1\"\nlog 0644 \"line\"\nedited 0644 \"by hand\"")
	pass := m.ship(pruningHead, "File[secret] {path: /secret, secretRef: token}")
	expect(t, "the disk", list(t, m.root), `
		data/ 0700
		data/rows 0644 "1"
		log 0644 "line"
		root/ 0755
		root/.ssh/ 0755
		root/.ssh/authorized_keys 0600 "kept\n"
		secret 0600 "hunter2-hunter2"`)
	for _, want := range []string{"/data stays, as it is not empty", "/log stays, as it holds data"} {
		if !strings.Contains(report(pass), want) {
			t.Errorf("the pass does not say %q:\n%s", want, report(pass))
		}
	}
	if !strings.Contains(m.kept(), `edited "by hand"`) {
		t.Errorf("the edit was not kept:\n%s", m.kept())
	}
}

func TestDriftIsNeverTakenForTheOrigin(t *testing.T) {
	m := newMachine(t)
	m.put(`f 0644 "right"`)
	const work = "File[f] {path: /f, content: right}"
	m.ship(pruningHead, work)
	must(t, os.Remove(m.root+"/f"))
	m.ship(pruningHead, work)
	m.ship(pruningHead, "File[f] {path: /f, content: other}")
	m.ship(pruningHead, "")
	expect(t, "the disk", list(t, m.root), `f 0644 "right"`)
}

func TestWhatAnEarlierKedgeManagedIsListedAndNeverPruned(t *testing.T) {
	m := newMachine(t)
	must(t, os.CopyFS(m.state, os.DirFS("../../agent/testdata/state-v1")))
	m.put(`etc/app/paused 0644 "x"`)
	// The first is missing, so that this Kedge creates it.
	m.ship(pruningHead, "File[motd] {path: /etc/app/motd, content: x}\nFile[new] {path: /new}")
	m.ship(pruningHead, "File[renamed] {path: /etc/app/motd, content: y}")
	pass := m.run(m.load(m.repository(pruningHead, "")), engine.Options{Prune: engine.PruneLeftovers})
	const why = " stays: Kedge managed it before it kept records, so it is never pruned\n"
	expect(t, "the leftovers", strings.Replace(leftovers(pass), " (new)", "", 1), "File[conf] it"+why+"File[paused] it"+why+"File[renamed] /etc/app/motd"+why)
	expect(t, "the disk", list(t, m.root), "etc/ 0755\netc/app/ 0755\netc/app/motd 0644 \"y\"\netc/app/paused 0644 \"x\"")
}

func TestAPrunedCommandRunsItsUndoAndARenamedOneDoesNot(t *testing.T) {
	c := newCommands(t)
	const command = " {command: 'echo do >>DIR/log; : >DIR/x', creates: DIR/x, undo: 'echo undo >>DIR/log; rm DIR/x'}"
	const never = "\nExec[never] {command: 'true', onlyIf: 'false', undo: 'echo never >>DIR/log'}"
	c.pass("Exec[a]"+command+never, byHand)
	c.pass("Exec[b]"+command, byHand)
	c.expectLog("after a new name", "do")
	c.pass("", trial)
	c.expectLog("after pruning", "undo")
	expect(t, "the remnants", c.undo(), "")
	c.expectLog("after an undo of that", "do")
}

func TestPruningTriggersWhatTheResourceTriggered(t *testing.T) {
	c := newCommands(t)
	const load = "Exec[load] {command: 'echo load $(ls DIR/conf) >>DIR/log', runOn: ['File[*]']}\nFile[a] {path: DIR/conf/a}\n"
	c.pass(load+"File[b] {path: DIR/conf/b}", byHand)
	c.pass(load, byHand)
	c.expectLog("the runs", "load a b load a")
}
