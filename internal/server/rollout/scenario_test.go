package rollout_test

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

// fleetOf builds a world from hostnames such as staging-db-1. Environments come in the order first named.
func fleetOf(t *testing.T, hostnames string) *world {
	w := newWorld(t)
	w.add(hostnames)
	return w
}

func (w *world) add(hostnames string) {
	for name := range strings.FieldsSeq(hostnames) {
		parts := strings.Split(name, "-")
		w.editEnv(parts[0], func(*protocol.Environment) {})
		w.editRing(parts[1], func(*protocol.Ring) {})
		w.join(&agent{name: name, env: parts[0], ring: parts[1], ephemeral: strings.HasPrefix(parts[2], "auto")})
	}
}

// numbered gives "prefix-1 prefix-2 ...".
func numbered(prefix string, count int) string {
	var names strings.Builder
	for i := range count {
		fmt.Fprintf(&names, "%s-%d ", prefix, i+1)
	}
	return names.String()
}

func (w *world) start(version string) {
	w.tb.Helper()
	w.editRelease(version, func(*protocol.Release) {})
	w.must(w.tryStart(rollout.Request{ReleaseUUID: version}))
}

// deploy starts a rollout and lets the agents do all that they can at once.
func (w *world) deploy(version string) {
	w.tb.Helper()
	w.start(version)
	w.converge()
}

func (w *world) hotfix(version, fixes string) {
	w.editRelease(version, func(r *protocol.Release) { r.Fixes = fixes })
	w.start(version)
}

// breakOn makes a release fail on the machines whose hostname has the given part.
func (w *world) breakOn(version, part string) {
	w.breaks[version] = func(a *agent) bool { return strings.Contains(a.name, part) }
}

func (w *world) setLadder(ring string, pairs ...int) {
	w.editRing(ring, func(r *protocol.Ring) { r.WaveLadder = ladder(pairs...) })
}

func (w *world) end(how func(uuid, reason string, now time.Time) error, version, reason string) {
	w.tb.Helper()
	w.must(how(w.rollouts[version].UUID, reason, w.now))
	w.commit()
}

func equal[T comparable](w *world, what string, got, want T) {
	w.tb.Helper()
	if got != want {
		w.tb.Fatalf("%s:\n got %+v\nwant %+v", what, got, want)
	}
}

// each compares one word for each machine, in the order in which they joined.
func (w *world) each(what, want string, word func(*agent) string) {
	w.tb.Helper()
	var words []string
	for _, a := range w.agents {
		words = append(words, word(a))
	}
	equal(w, what, strings.Join(words, " "), want)
}

func (w *world) row(version, hostname string) protocol.RolloutMachine {
	rows := w.status(version).Machines
	if row := find(rows, func(row *protocol.RolloutMachine) bool { return row.Hostname == hostname }); row != nil {
		return *row
	}
	return protocol.RolloutMachine{State: "-"}
}

func (w *world) wantStates(version, want string) {
	w.tb.Helper()
	w.each("states in "+version, want, func(a *agent) string { return string(w.row(version, a.name).State) })
}

// wantRunning checks the release on each disk.
func (w *world) wantRunning(want string) {
	w.tb.Helper()
	w.each("releases on disk", want, func(a *agent) string { return cmp.Or(a.enforced.ReleaseUUID, "-") })
}

// wantTold checks each assignment: keep, stay:RELEASE or take:RELEASE.
func (w *world) wantTold(want string) {
	w.tb.Helper()
	w.each("assignments", want, func(a *agent) string {
		d := w.fleet.Assign(a.name, w.now)
		return map[rollout.Action]string{rollout.Keep: "keep", rollout.Stay: "stay:", rollout.Take: "take:"}[d.Action] + d.Work.ReleaseUUID
	})
}

// wantRollout checks a rollout's status and cursor, as in "running staging" or "completed".
func (w *world) wantRollout(version, want string) {
	w.tb.Helper()
	if w.rollouts[version] == nil {
		equal(w, "rollout of "+version, "none", want)
		return
	}
	r := w.status(version).Rollout
	equal(w, "rollout of "+version, strings.TrimSpace(string(r.Status)+" "+r.ActiveEnvironment), want)
}

func (w *world) wantStall(version, want string) {
	w.tb.Helper()
	equal(w, "stall reason", w.status(version).Summary.StallReason, want)
}

func (w *world) wantBlocking(version string, want protocol.Blocking) {
	w.tb.Helper()
	equal(w, "blocking", w.status(version).Summary.Blocking, want)
}

func (w *world) wantWhy(hostname, want string) {
	w.tb.Helper()
	equal(w, "why", w.fleet.Why(hostname, w.now), hostname+" "+want)
}

func (w *world) wantEvent(text string) {
	w.tb.Helper()
	if !slices.ContainsFunc(w.events, func(e rollout.Event) bool { return e.Text == text }) {
		w.tb.Fatalf("no event says %q: %+v", text, w.events)
	}
}

func (w *world) wantRefusal(err, kind error, message string) {
	w.tb.Helper()
	if !errors.Is(err, kind) || err.Error() != message {
		w.tb.Fatalf("got %v, want %v: %s", err, kind, message)
	}
}

// byBucket returns the machines in the order in which a release reaches them.
func (w *world) byBucket(version string) []*agent {
	return slices.SortedFunc(slices.Values(w.agents), func(a, b *agent) int {
		return cmp.Or(bucket(a.name, version)-bucket(b.name, version), cmp.Compare(a.name, b.name))
	})
}
