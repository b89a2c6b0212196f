package agent_test

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/protocol"
)

// fleetOf is a repository with these resources, each a YAML flow mapping without its braces.
func fleetOf(resources ...string) map[string]string {
	layer := "{datum: v1alpha1, type: Layer, name: base}\n"
	for _, resource := range resources {
		layer += "---\n{datum: v1alpha1, " + resource + "}\n"
	}
	return map[string]string{"datum.yaml": "{datum: v1alpha1, type: Fleet, name: test}\n", "base/layer.yaml": layer}
}

func fileResource(name, content string) string {
	return fmt.Sprintf("type: File, name: %s, desired: {path: /etc/app/%s, mode: '0644', content: %q}", name, name, content)
}

// watched is a machine with the native engine and real watches, whose timer never fires.
type watched struct {
	*machine
	plane *plane
}

func newWatched(t *testing.T, resources ...string) *watched {
	t.Parallel()
	w := &watched{machine: newMachine(t), plane: newPlane(t, nil)}
	w.config.Timings = agent.Timings{RetryMin: 100 * time.Millisecond}
	w.enroll(w.plane)
	w.plane.offer(w.plane.publish("v1", fleetOf(append(resources, fileResource("motd", "hello\n"), fileResource("marker", "ok"))...)))
	w.start()
	w.awaitResult(protocol.HostConverged)
	return w
}

func (w *watched) awaitResult(want protocol.HostState) {
	w.t.Helper()
	await(w.t, "a result that says "+string(want), func() bool {
		results := w.plane.seen().results
		return len(results) > 0 && results[len(results)-1].Pass.HostState == want
	})
}

// awaitDrift returns the control plane's latest record of the file motd, once that satisfies ready.
func (w *watched) awaitDrift(ready func(protocol.DriftRecord) bool) (found protocol.DriftRecord) {
	w.t.Helper()
	await(w.t, "a drift record", func() bool {
		for _, record := range w.plane.seen().drift {
			if record.Ref == "File[motd]" {
				found = record
			}
		}
		return found.ID != "" && ready(found)
	})
	return found
}

func isRepaired(record protocol.DriftRecord) bool { return record.Repaired }

func isOpen(record protocol.DriftRecord) bool { return !record.Repaired && record.LastedMS == nil }

// betweenPasses keeps a change from racing with a pass.
func (m *machine) betweenPasses(change func()) {
	m.t.Helper()
	await(m.t, "the pass lock", func() bool {
		unlock, err := m.dir.Lock()
		if err == nil {
			defer unlock()
			change()
		}
		return err == nil
	})
}

// sync returns once the agent has dealt with every earlier event.
func (w *watched) sync() {
	w.t.Helper()
	check(w.t, os.WriteFile(w.path("next"), []byte("changed"), 0o644))
	check(w.t, os.Rename(w.path("next"), w.path("etc/app/marker")))
	w.awaitFile("etc/app/marker", "ok")
}

func TestDriftIsRepairedAsItHappens(t *testing.T) {
	w := newWatched(t,
		"type: Directory, name: app, desired: {path: /etc/app, mode: '0750'}",
		"type: Symlink, name: link, desired: {path: /etc/link, target: app/motd}",
		"type: File, name: gone, desired: {path: /etc/gone, state: absent}",
	)
	mode := func(name string) os.FileMode {
		if info, err := os.Stat(w.path(name)); err == nil {
			return info.Mode().Perm()
		}
		return 0
	}
	for name, damage := range map[string]func() error{
		"edit":               func() error { return os.WriteFile(w.path("etc/app/motd"), []byte("mine"), 0o644) },
		"truncation":         func() error { return os.Truncate(w.path("etc/app/motd"), 1) },
		"deletion":           func() error { return os.Remove(w.path("etc/app/motd")) },
		"chmod":              func() error { return os.Chmod(w.path("etc/app/motd"), 0o666) },
		"chmod of directory": func() error { return os.Chmod(w.path("etc/app"), 0o777) },
		"link removed":       func() error { return os.Remove(w.path("etc/link")) },
		"unwanted file":      func() error { return os.WriteFile(w.path("etc/gone"), nil, 0o644) },
		"tree moved away":    func() error { return os.Rename(w.path("etc"), w.path("old")) },
	} {
		w.betweenPasses(func() { check(t, damage()) })
		await(t, "the repair of: "+name, func() bool {
			return w.read("etc/link") == "hello\n" && mode("etc/app/motd") == 0o644 && mode("etc/app") == 0o750 && mode("etc/gone") == 0
		})
	}
	equal(t, "results", len(w.plane.seen().results), 1)
}

func TestADriftRecordSaysWhatDifferedForHowLongAndWhereItIsKept(t *testing.T) {
	w := newWatched(t)
	w.betweenPasses(func() { w.write("etc/app/motd", "mine\n") })
	record := w.awaitDrift(isRepaired)
	if record.LastedMS == nil || record.Reason == "" || !strings.Contains(record.Diff, "-mine") || record.Fight {
		t.Errorf("the record is %+v", record)
	}
	equal(t, "the kept content", string(must(os.ReadFile(record.Kept))), "mine\n")
	equal(t, "the record on the machine", must(w.store.Drift())[0].ID, record.ID)
}

func TestAPrivateDiffStaysOnTheMachine(t *testing.T) {
	w := newWatched(t)
	check(t, os.WriteFile(w.path("private"), []byte("a password\n"), 0o600))
	check(t, os.Rename(w.path("private"), w.path("etc/app/motd")))
	equal(t, "the diff that was sent", w.awaitDrift(isRepaired).Diff, "")
	equal(t, "the machine has the diff", strings.Contains(must(w.store.Drift())[0].Diff, "-a password"), true)
}

func TestAWipedMachineIsRightAgainWithNoServer(t *testing.T) {
	w := newWatched(t)
	w.stop()
	w.plane.setDown(true)
	check(t, os.RemoveAll(w.path("etc")))
	w.start()
	w.awaitFile("etc/app/motd", "hello\n")
	w.sync()
	w.plane.setDown(false)
	equal(t, "how long it lasted", w.awaitDrift(isRepaired).LastedMS, nil)
}

func TestAHandEditStaysUntilTheMachineIsUnpaused(t *testing.T) {
	for name, pause := range pausers {
		t.Run(name, func(t *testing.T) {
			w := newWatched(t)
			pause(w.machine, w.plane, true)
			await(t, "the pause", func() bool { s := w.plane.seen().status; return s.PauseConfirmed || s.LocalPause })
			w.write("etc/app/motd", "mine\n")
			for range 2 {
				polls := w.plane.seen().requests[protocol.PathPoll]
				w.start()
				await(t, "two polls", func() bool { return w.plane.seen().requests[protocol.PathPoll] >= polls+2 })
				equal(t, "the file", w.read("etc/app/motd"), "mine\n")
				w.write("etc/app/motd", "mine\n")
			}
			pause(w.machine, w.plane, false)
			w.awaitFile("etc/app/motd", "hello\n")
		})
	}
}

func TestAPausedResourceIsLeftAloneAndTheRestAreNot(t *testing.T) {
	w := newWatched(t)
	w.editPauses(func(pauses *state.LocalPauses) { pauses.Resources["File[motd]"] = state.Pause{} })
	await(t, "the pause", func() bool { return slices.Contains(w.plane.seen().status.PausedResources, "File[motd]") })
	w.write("etc/app/motd", "mine\n")
	w.sync()
	w.start()
	w.awaitResult(protocol.HostDegraded)
	equal(t, "the file", w.read("etc/app/motd"), "mine\n")

	w.editPauses(func(pauses *state.LocalPauses) { clear(pauses.Resources) })
	w.awaitFile("etc/app/motd", "hello\n")
	w.awaitResult(protocol.HostConverged)
}

func TestWorkThatChangesAPausedResourceWaitsAndThenHasItsTrial(t *testing.T) {
	w := newWatched(t)
	w.editPauses(func(pauses *state.LocalPauses) { pauses.Resources["File[motd]"] = state.Pause{} })
	await(t, "the pause", func() bool { return len(w.plane.seen().status.PausedResources) > 0 })
	marker := fileResource("marker", "ok")
	w.plane.offer(w.plane.publish("v2", fleetOf(fileResource("motd", "hello\n"), marker, fileResource("other", "two"))))
	w.awaitResult(protocol.HostDegraded)
	equal(t, "the file of a release that leaves the paused one as it is", w.read("etc/app/other"), "two")

	bad := w.plane.publish("v3", fleetOf(fileResource("motd", "bad\n"), marker, fileResource("other", "three"),
		"type: Check, name: motd, requires: ['File[motd]'], desired: {timeout: 100ms, command: [grep, hello, "+w.path("etc/app/motd")+"]}"))
	w.plane.offer(bad)
	await(t, "the wait", func() bool { return strings.Contains(w.plane.seen().status.LocalPauseReason, "File[motd]") })
	w.plane.stay(nil)
	w.sync()
	equal(t, "the file of the release that waits", w.read("etc/app/other"), "two")
	equal(t, "the release that waits", w.status().Waiting.Release.Version, "v3")

	w.editPauses(func(pauses *state.LocalPauses) { clear(pauses.Resources) })
	await(t, "the end of the wait", func() bool { return !w.plane.seen().status.LocalPause })
	w.plane.offer(bad)
	await(t, "the latch", func() bool { failing := w.status().Failing; return failing != nil && failing.Latched })
	w.awaitFile("etc/app/motd", "hello\n")
	w.awaitFile("etc/app/other", "two")
}

func TestAFightIsDampedAndReported(t *testing.T) {
	w := newWatched(t)
	w.config.RetryMin, w.config.RetryMax = time.Hour, time.Hour
	w.start()
	w.sync()
	for i := range 10 {
		check(t, os.Remove(w.path("etc/app/motd")))
		await(t, "the repair", func() bool { return w.metric("kedge_drift_repairs_total") == strconv.Itoa(i+2) })
	}
	w.write("etc/app/motd", "the last word\n")
	await(t, "an open fight", func() bool {
		return slices.ContainsFunc(must(w.store.Drift()), func(r protocol.DriftRecord) bool { return r.Fight && isOpen(r) })
	})
	w.sync()
	equal(t, "the file", w.read("etc/app/motd"), "the last word\n")
	await(t, "the metric", func() bool { return w.metric("kedge_fights") == "1" })
}

func TestADampedRepairStillComes(t *testing.T) {
	w := newWatched(t)
	for i := range 13 {
		w.betweenPasses(func() { w.write("etc/app/motd", fmt.Sprintln("round", i)) })
		w.awaitFile("etc/app/motd", "hello\n")
	}
	w.awaitDrift(func(record protocol.DriftRecord) bool { return record.Fight && record.Repaired })
}

func TestObservingRecordsDriftOnceAndChangesNothing(t *testing.T) {
	w := newWatched(t)
	w.config.Observe = true
	w.start()
	await(t, "the first look", func() bool { return len(w.plane.seen().results) > 1 })
	w.write("etc/app/motd", "mine\n")
	found := w.awaitDrift(isOpen)
	w.awaitResult(protocol.HostDrifted)
	equal(t, "the file", w.read("etc/app/motd"), "mine\n")

	w.write("etc/app/motd", "hello\n")
	ended := w.awaitDrift(func(record protocol.DriftRecord) bool { return record.LastedMS != nil })
	equal(t, "its ID", ended.ID, found.ID)
	equal(t, "repaired", ended.Repaired, false)
	w.awaitResult(protocol.HostConverged)
	equal(t, "records on the machine", len(must(w.store.Drift())), 1)
}

func TestARepairThatFailsOnceFailsNoHost(t *testing.T) {
	w := newWatched(t)
	w.config.RetryMin, w.config.RetryMax = time.Hour, time.Hour
	restarted := time.Now()
	w.start()
	// The whole pass at the start would fail at the first try.
	await(t, "the first pass", func() bool { last := w.status().LastPass; return last != nil && last.StartedAt.After(restarted) })
	check(t, os.Mkdir(w.path("obstacle"), 0o755))
	w.write("obstacle/file", "")
	check(t, unix.Renameat2(unix.AT_FDCWD, w.path("obstacle"), unix.AT_FDCWD, w.path("etc/app/motd"), unix.RENAME_EXCHANGE))
	w.sync()
	w.stop()
	equal(t, "host state", w.status().HostState, protocol.HostConverged)
}

func TestARepairThatFailsIsReported(t *testing.T) {
	w := newWatched(t)
	w.betweenPasses(func() {
		check(t, os.Remove(w.path("etc/app/motd")))
		check(t, os.MkdirAll(w.path("etc/app/motd/in-the-way"), 0o755))
	})
	w.awaitResult(protocol.HostFailed)
	check(t, os.RemoveAll(w.path("etc/app/motd")))
	w.awaitResult(protocol.HostConverged)
}

func TestRepairsWaitForAPackageManager(t *testing.T) {
	w := newWatched(t)
	check(t, os.MkdirAll(w.path("var/lib/dpkg"), 0o755))
	w.write("etc/os-release", "ID=debian\n")
	w.write("var/lib/dpkg/status", "")
	lock := must(os.Create(w.path("var/lib/dpkg/lock-frontend")))
	defer lock.Close()
	check(t, unix.FcntlFlock(lock.Fd(), unix.F_OFD_SETLK, &unix.Flock_t{Type: unix.F_WRLCK}))
	w.write("etc/app/motd", "from a package\n")
	time.Sleep(300 * time.Millisecond)
	equal(t, "the file", w.read("etc/app/motd"), "from a package\n")
	lock.Close()
	w.awaitFile("etc/app/motd", "hello\n")
}

func TestDriftDuringAnOverflowOfTheWatchQueueIsRepaired(t *testing.T) {
	t.Parallel()
	limit := must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile("/proc/sys/fs/inotify/max_queued_events"))))))
	p := newProcess(t)
	p.plane.offer(p.plane.publish("v1", fleetOf(fileResource("motd", "hello\n"))))
	p.spawn()
	p.awaitOutcome("v1 converged")
	p.write("etc/app/a", "")
	p.write("etc/app/b", "")

	p.freeze()
	for i := range limit + 100 { // the kernel merges equal neighbours, so alternate
		check(t, os.Chmod(p.path("etc/app/"+"ab"[i%2:][:1]), 0o600))
	}
	p.write("etc/app/motd", "this event is dropped")
	check(t, p.child.Process.Signal(unix.SIGCONT))
	p.awaitFile("etc/app/motd", "hello\n")
}
