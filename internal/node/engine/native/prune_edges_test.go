package native_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/engine"
)

func TestHistoriesAtTheEdgeOfPruning(t *testing.T) {
	for name, test := range map[string]struct {
		found string
		// A step is a manifest, or after "put" what somebody else writes.
		steps []string
		want  string
	}{
		"content that is no longer declared stays": {
			`taken 0644 "found"`,
			[]string{"File[a] {path: /made, content: a}\nFile[b] {path: /taken, content: b}", "File[a] {path: /made}\nFile[b] {path: /taken}", ""},
			"made 0644 \"a\"\ntaken 0644 \"b\"",
		},
		"a header goes after its lines, and not from above those of others": {
			`sshd_config 0644 "Port 22\n"
			ini 0644 ""`,
			[]string{
				`Line[a] {path: /sshd_config, line: Match Group sftp}
				Line[b] {path: /sshd_config, line: '  ForceCommand internal-sftp'}
				Line[c] {path: /ini, line: '[main]'}`,
				`put ini 0644 "[main]\ntheirs=1\n"`, "",
			},
			`ini 0644 "[main]\ntheirs=1\n"
			sshd_config 0644 "Port 22\n"`,
		},
		"what is renamed with a mistake stays until that is mended": {
			`x 0644 ""`,
			[]string{
				"File[s] {path: /sites/old, content: good, mode: '0640'}\nSymlink[s] {path: /on/old, target: /sites/old}",
				"File[s] {path: /sites/new, content: bad, validate: [grep, good, '%s']}\nSymlink[s] {path: /on/new, target: /sites/new}",
			},
			"on/ 0755\non/old -> /sites/old\nsites/ 0755\nsites/old 0640 \"good\"\nx 0644 \"\"",
		},
		"and goes then": {
			`x 0644 ""`,
			[]string{
				"File[s] {path: /old, content: good}", "File[s] {path: /new, content: bad, validate: [grep, good, '%s']}",
				"File[s] {path: /new, content: good}",
			},
			"new 0644 \"good\"\nx 0644 \"\"",
		},
		"a directory with data is not opened up": {
			`x 0644 ""`,
			[]string{"Directory[d] {path: /d, mode: '0700'}", `put d/rows 0644 "1"`, "Directory[d] {path: /d}"},
			"d/ 0700\nd/rows 0644 \"1\"\nx 0644 \"\"",
		},
		"a rule of sudo that was taken out does not come back": {
			`etc/sudoers.d/admins 0440 "fired ALL=ALL\nkept ALL=ALL\n"`,
			[]string{`File[s] {path: /etc/sudoers.d/admins, content: "kept ALL=ALL\n", validate: none}`, ""},
			"etc/ 0755\netc/sudoers.d/ 0755\netc/sudoers.d/admins 0440 \"kept ALL=ALL\\n\"",
		},
		"what was found behind a link is not put behind its next target": {
			"one/conf 0644 \"1\"\ntwo/conf 0644 \"2\"",
			[]string{
				"Symlink[now] {path: /now, target: one}\nFile[conf] {path: /now/conf, content: ours}",
				"Symlink[now] {path: /now, target: two}\nFile[conf] {path: /now/conf, content: ours}",
				"Symlink[now] {path: /now, target: two}",
			},
			"now -> two\none/ 0755\none/conf 0644 \"ours\"\ntwo/ 0755\ntwo/conf 0644 \"2\"",
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t)
			m.put(test.found)
			for _, step := range test.steps {
				if listing, byOthers := strings.CutPrefix(step, "put "); byOthers {
					m.put(listing)
				} else {
					m.ship(pruningHead, step)
				}
			}
			expect(t, "the disk", list(t, m.root), test.want)
		})
	}
}

func TestALineThatGainsAMatchIsTheSameLine(t *testing.T) {
	m := newMachine(t)
	m.put(`conf 0644 "a=1\n"`)
	m.ship(repositoryHead, "Line[b] {path: /conf, line: b=2}")
	expect(t, "the leftovers", leftovers(m.ship(pruningHead, "Line[b] {path: /conf, line: b=2, match: ^b=}")), "")
	m.ship(pruningHead, "")
	expect(t, "the disk", list(t, m.root), `conf 0644 "a=1\n"`)
}

func TestWhatIsRenamedJustAfterAnUpgradeIsNeverPrunedEither(t *testing.T) {
	m := newMachine(t)
	must(t, os.CopyFS(m.state, os.DirFS("../../agent/testdata/state-v1")))
	m.put(`motd 0644 "old"`)
	m.ship(pruningHead, "File[renamed] {path: /motd, content: new}")
	if left := leftovers(m.ship(pruningHead, "")); !strings.Contains(left, "File[renamed] /motd stays: Kedge managed it before") {
		t.Errorf("the leftovers are:\n%s", left)
	}
	expect(t, "the disk", list(t, m.root), `motd 0644 "new"`)
}

func TestWhatAKilledPassMadeIsPrunedByTheManifestBeforeIt(t *testing.T) {
	c := newCommands(t)
	const before = "File[a] {path: DIR/a}\n"
	c.pass(before, byHand)
	killing := c.repository(pruningHead, strings.ReplaceAll(before+"File[b] {path: DIR/b}\nExec[e] {command: 'kill -9 $PPID', creates: DIR/never}", "DIR", c.dir))
	if _, killed := c.runChild(killing, time.Minute); !killed {
		t.Fatal("the pass was not killed")
	}
	c.pass(before, byHand)
	expect(t, "the disk", list(t, c.dir), `a 0644 ""`)
}

func TestAnUndoCommandSparesWhatEarlierWorkMade(t *testing.T) {
	exec := func(version, undo string) string {
		return "Exec[e] {command: ': >DIR/" + version + "', creates: DIR/" + version + ", undo: 'echo " + undo + " >>DIR/log'}"
	}
	c := newCommands(t)
	c.pass(exec("v1", "drop-all"), byHand)
	c.pass(exec("v2", "drop-all"), trial)
	expect(t, "the remnants", c.undo(), "Exec[e]: its undo was not run, as that would also take away what it did for earlier work")
	c.expectLog("with the same undo", "")
	c.pass(exec("v3", "back-to-v1"), trial)
	expect(t, "the remnants", c.undo(), "")
	c.expectLog("with an undo of its own", "back-to-v1")
}

func TestAPlanPaysAPrunedResourcesTriggerOnce(t *testing.T) {
	c := newCommands(t)
	const load = "Exec[load] {command: 'true', runOn: ['File[*]']}\nFile[a] {path: DIR/a}\n"
	c.pass(load+"File[b] {path: DIR/b}", byHand)
	next := c.load(c.repository(pruningHead, strings.ReplaceAll(load, "DIR", c.dir)))
	plan := report(c.run(next, engine.Options{Plan: true, New: true, Prune: engine.PruneDropped}))
	if strings.Count(plan, "what it runs on has changed") != 1 {
		t.Errorf("the plan is:\n%s", plan)
	}
}

func TestALeftoverNamesEachPathThatItsResourceHasHad(t *testing.T) {
	m := newMachine(t)
	m.ship(repositoryHead, "File[f] {path: /one}")
	m.ship(repositoryHead, "File[f] {path: /two}")
	expect(t, "the leftovers", leftovers(m.ship(repositoryHead, "File[f] {path: /three}")), "File[f] /one, /two stay: it is no longer declared, and prune is off (new)")
}
