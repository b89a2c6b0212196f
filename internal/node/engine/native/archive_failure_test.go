package native_test

import (
	"archive/tar"
	"os"
	"strings"
	"testing"
)

func TestAFailedUpgradeLeavesTheOldVersionWhole(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	first := serve(t, "1.tar", tarball(t, tar.Header{Name: "lib/dropped"}, tar.Header{Name: "tool"}), "")
	second := tarball(t, tar.Header{Name: "lib", Typeflag: tar.TypeSymlink, Linkname: "."}, tar.Header{Name: "data"})
	m.apply(first)
	m.put(`opt/data/mine 0644 "x"`)
	before := list(t, m.root)

	if got := report(m.apply(serve(t, "2.tar", second, ""))); !strings.Contains(got, "failed: cannot manage /opt/data: a directory is there") {
		t.Error(got)
	}
	expect(t, "the disk", list(t, m.root), before)
	expect(t, "the old version", report(m.apply(first)), "Archive[a] none converged")

	// Its server answers only once, so the repair comes from the unpacked copy.
	m.put(`opt/tool 0644 "evil"`)
	m.apply(first)
	expect(t, "the repaired disk", list(t, m.root), before)
}

func TestWhatAnUpgradeGivesBackTriggersNoSecondRun(t *testing.T) {
	c := newCommands(t)
	must(t, os.WriteFile(c.dir+"/mine", []byte("original "), 0o644))
	release := func(member string) string {
		archive := strings.Replace(serve(t, "a.tar", tarball(t, tar.Header{Name: member}), ""), "/opt", "DIR", 1)
		return archive + "\nExec[e] {command: 'cat DIR/mine >>DIR/log; echo >>DIR/log', runOn: ['Archive[a]']}"
	}
	c.pass(release("mine"), byHand)
	c.pass(release("other"), byHand)
	c.expectLog("what the command saw", "mine original")
}
