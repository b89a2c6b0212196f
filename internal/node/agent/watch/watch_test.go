package watch_test

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/agent/watch"
)

// rig watches a temporary root. Its hints channel has no buffer, so a test that does not read stalls the watcher.
type rig struct {
	t     *testing.T
	root  string
	hints chan watch.Hints
}

func newRig(t *testing.T, setup string, targets ...watch.Target) *rig {
	r := &rig{t: t, root: t.TempDir(), hints: make(chan watch.Hints)}
	r.sh(setup)
	watcher, err := watch.New(func(hints watch.Hints) {
		select {
		case r.hints <- hints:
		case <-t.Context().Done():
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(watcher.Close)
	targets = append(targets, watch.Target{Key: "marker", Path: "/marker"})
	for i := range targets {
		targets[i].Root = r.root
	}
	if err := watcher.Set(targets); err != nil {
		t.Fatal(err)
	}
	return r
}

func (r *rig) sh(script string) {
	r.t.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = r.root
	if out, err := command.CombinedOutput(); err != nil {
		r.t.Fatalf("%s: %v: %s", script, err, out)
	}
}

// until gathers hints up to a complete one for key.
func (r *rig) until(key string) watch.Hints {
	r.t.Helper()
	seen := watch.Hints{}
	for !seen[key] {
		select {
		case hints := <-r.hints:
			maps.Copy(seen, hints)
		case <-time.After(time.Minute):
			r.t.Fatalf("no hint for %s; got %v", key, seen)
		}
	}
	return seen
}

// after returns all the hints that script causes.
func (r *rig) after(script string) watch.Hints {
	r.t.Helper()
	r.sh(script + "\n: > marker")
	return r.until("marker")
}

func TestHints(t *testing.T) {
	const plain = "mkdir -p etc/app; echo a > etc/app/conf"
	const linked = "mkdir -p etc srv/one srv/two; ln -s /srv/one etc/app"
	type step struct {
		script string
		hinted bool
	}
	for name, test := range map[string]struct {
		setup   string
		entries bool
		steps   []step
	}{
		"edit":      {setup: plain, steps: []step{{"echo b > etc/app/conf", true}}},
		"chmod":     {setup: plain, steps: []step{{"chmod 600 etc/app/conf", true}}},
		"neighbour": {setup: plain, steps: []step{{"echo b > etc/app/other; touch etc/x etc/app", false}}},
		"replaced twice": {setup: plain, steps: []step{
			{"echo b > new; mv new etc/app/conf", true}, {"echo c > new; mv new etc/app/conf", true}, {"rm etc/app/conf", true},
		}},
		"parent moved away": {setup: plain, steps: []step{
			{"mv etc old", true}, {"echo b > old/app/conf", false}, {"mkdir -p etc/app", true}, {"echo b > etc/app/conf", true},
		}},
		"not there yet": {steps: []step{{"mkdir -p etc/app", true}, {"echo a > etc/app/conf", true}}},
		"absolute link stays in the root": {setup: linked, steps: []step{
			{"echo a > srv/one/conf", true}, {"ln -sfn ../../../srv/two etc/app", true},
			{"echo b > srv/one/conf", false}, {"echo b > srv/two/conf", true},
		}},
		"entries": {setup: "mkdir -p etc/app/conf/sub", entries: true, steps: []step{
			{"touch etc/app/conf/stray", true}, {"touch etc/app/conf/sub/deep", false},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, test.setup, watch.Target{Key: "conf", Path: "/etc/app/conf", Entries: test.entries})
			for _, step := range test.steps {
				if _, hinted := r.after(step.script)["conf"]; hinted != step.hinted {
					t.Errorf("after %q: hinted = %v", step.script, hinted)
				}
			}
		})
	}
}

func TestAWriteIsCompleteOnlyOnceTheFileIsClosed(t *testing.T) {
	r := newRig(t, "echo a > conf", watch.Target{Key: "conf", Path: "/conf"})
	file, err := os.Create(filepath.Join(r.root, "conf"))
	if err != nil {
		t.Fatal(err)
	}
	if complete, hinted := r.after("")["conf"]; complete || !hinted {
		t.Errorf("while open: hinted = %v, complete = %v", hinted, complete)
	}
	file.Close()
	r.until("conf")
}

func TestAnOverflowedQueueHintsEverythingAndKeepsWatching(t *testing.T) {
	setting, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	if err != nil {
		t.Fatal(err)
	}
	limit, _ := strconv.Atoi(strings.TrimSpace(string(setting)))
	r := newRig(t, "mkdir etc; touch a b",
		watch.Target{Key: "noise", Path: "/a"}, watch.Target{Key: "lost", Path: "/etc/app/conf"})
	for i := range limit + 5000 { // the kernel merges equal neighbours, so alternate
		if err := os.Chmod(filepath.Join(r.root, "ab"[i%2:][:1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	r.sh("mkdir etc/app") // this event is dropped
	r.until("lost")
	if !r.after("echo a > etc/app/conf")["lost"] {
		t.Error("the directory that appeared during the overflow is not watched")
	}
}
