package rollout_test

import (
	"crypto/sha256"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// large is one environment of four rings, with a rollout at 100% that an absent machine keeps from completing.
type large struct {
	*rollout.Fleet
	uuids      []string
	renderings *atomic.Int64
	// hurried makes Advance yield whenever it asks.
	hurried *bool
	hashes  map[string]string
}

func uuidOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%x-%x-%x-%x-%x", sum[:4], sum[4:6], sum[6:8], sum[8:10], sum[10:16])
}

func newLarge(tb testing.TB, machines, maxInFlight int) large {
	// The server's memo is a map by machine too.
	hashes := map[string]string{}
	renderings, rollouts := new(atomic.Int64), 0
	hurried := new(bool)
	l := large{renderings: renderings, hurried: hurried, hashes: hashes, Fleet: rollout.New(rollout.Inputs{
		Yield:   func() bool { return *hurried },
		UpSince: monday,
		NewUUID: func() string {
			rollouts++
			return uuidOf(fmt.Sprint("rollout ", rollouts))
		},
		Render: func(m *rollout.Machine, _ string, _ revision.View) (rollout.Rendering, error) {
			renderings.Add(1)
			return rollout.Rendering{Hash: hashes[m.UUID]}, nil
		},
	})}
	l.PutEnvironment(protocol.Environment{UUID: uuidOf("prod"), Slug: "prod", OfflineTolerancePct: 1})
	rings := []string{"web", "db", "edge", "batch"}
	for _, slug := range rings {
		l.PutRing(protocol.Ring{UUID: uuidOf(slug), Slug: slug, WaveLadder: ladder(0, 100), FailureCountThreshold: 10, MaxInFlight: maxInFlight})
	}
	for i := range machines {
		name := fmt.Sprintf("host-%d.example.org", i*7919%machines)
		l.uuids = append(l.uuids, uuidOf(name))
		hashes[l.uuids[i]] = uuidOf(l.uuids[i])
		l.Join(&rollout.Machine{UUID: l.uuids[i], Hostname: name, Environment: "prod", Ring: rings[i%len(rings)]}, monday)
	}
	l.Join(&rollout.Machine{UUID: "absent", Environment: "prod", Ring: "web"}, monday)
	l.PutRelease(protocol.Release{UUID: uuidOf("v1"), Version: "v1"})
	l.commit()
	if _, err := l.Start(rollout.Request{ReleaseUUID: uuidOf("v1")}, monday); err != nil {
		tb.Fatal(err)
	}
	return l
}

func (l large) commit() rollout.Changes {
	l.Advance(monday)
	return l.Drain()
}

// apply takes a machine through an offer and its result, each in a transaction of its own.
func (l large) apply(uuid string) {
	work := l.Offer(uuid, monday).Work
	l.commit()
	l.Record(uuid, result(work, protocol.UnitConverged), monday)
	l.commit()
}

func TestWideChangesRewriteNoMachine(t *testing.T) {
	l := newLarge(t, 1000, 0)
	for name, change := range map[string]func(){
		"start": func() { _, _ = l.Start(rollout.Request{ReleaseUUID: uuidOf("v1")}, monday) },
		"ring":  func() { l.PutRing(protocol.Ring{Slug: "web", Pause: protocol.Pause{ConfigPaused: true}}) },
	} {
		change()
		if changes := l.commit(); len(changes.Machines) > 0 || !changes.WakeAll || l.Due(monday.Add(time.Minute)) {
			t.Errorf("%s: stored %d machines, woke all %t, left work due %t", name, len(changes.Machines), changes.WakeAll, l.Due(monday))
		}
	}
}

func BenchmarkRules(b *testing.B) {
	for _, machines := range []int{1000, 100_000} {
		l := newLarge(b, machines, 0)
		l.commit()
		for _, uuid := range l.uuids[:machines/2] {
			l.apply(uuid)
		}
		capped := newLarge(b, machines, 10)
		capped.commit()
		status := func(l large, query rollout.Query) func(string) {
			return func(string) { _, _ = l.Status(l.Running(), query, monday) }
		}
		for _, c := range []struct {
			name string
			run  func(uuid string)
		}{
			{"idle", func(string) { l.Advance(monday) }},
			{"assign", func(uuid string) { l.Assign(uuid, monday) }},
			{"status", status(l, rollout.Query{Limit: 500})},
			{"status-last-page", status(l, rollout.Query{Limit: 500, Offset: machines - 500})},
			{"status-capped", status(capped, rollout.Query{Limit: 500})},
			{"rescan", func(string) { l.AllValuesChanged(); l.commit() }},
			{"offer-and-result", func(uuid string) { l.ReapplyMachine(uuid); l.apply(uuid) }},
			{"leave-and-rejoin-the-line", func(uuid string) {
				for _, paused := range []bool{true, false} {
					capped.SetPause(uuid, protocol.Pause{ConfigPaused: paused})
					capped.commit()
				}
			}},
		} {
			b.Run(fmt.Sprintf("%s/%d", c.name, machines), func(b *testing.B) {
				for i := 0; b.Loop(); i++ {
					c.run(l.uuids[i%machines])
				}
			})
		}
	}
}

// TestReadersChangeNothing is for the race detector.
func TestReadersChangeNothing(t *testing.T) {
	l := newLarge(t, 200, 2)
	l.commit()
	l.AllValuesChanged()
	var readers sync.WaitGroup
	for range 4 {
		readers.Go(func() {
			status, err := l.Status(l.Running(), rollout.Query{Limit: 20}, monday)
			if err != nil || status.Summary.HoldingSlots != 8 || !l.Due(monday) {
				t.Errorf("got %+v, %v", status.Summary, err)
			}
			for _, row := range status.Machines {
				if told := l.Assign(row.UUID, monday); (told.Action == rollout.Take) != row.HoldsSlot {
					t.Errorf("%+v is told %+v: %s", row, told, l.Why(row.UUID, monday))
				}
				l.Why(row.UUID, monday)
			}
		})
	}
	readers.Wait()
}

func TestAReaderRendersNoLargeFleet(t *testing.T) {
	l := newLarge(t, 3000, 0)
	l.commit()
	for _, uuid := range l.uuids[:100] {
		l.apply(uuid)
	}
	v1 := l.Running()
	look := func(when, rolloutUUID string, want protocol.StateCounts) {
		t.Helper()
		before := l.renderings.Load()
		status, err := l.Status(rolloutUUID, rollout.Query{Limit: 10}, monday)
		if rendered := l.renderings.Load() - before; err != nil || rendered > 0 || status.Summary.StateCounts != want {
			t.Errorf("%s: rendered %d machines, and counted %+v: %v", when, rendered, status.Summary.StateCounts, err)
		}
	}
	look("at rest", v1, protocol.StateCounts{Applied: 100, Pending: 2901})
	l.AllValuesChanged()
	look("before the review of new values", v1, protocol.StateCounts{Applied: 100, Pending: 2901})

	l.PutRelease(protocol.Release{UUID: uuidOf("v2"), Version: "v2"})
	before := l.renderings.Load()
	v2, err := l.Start(rollout.Request{ReleaseUUID: uuidOf("v2")}, monday)
	if rendered := l.renderings.Load() - before; err != nil || rendered > 0 {
		t.Fatalf("the start rendered %d machines: %v", rendered, err)
	}
	for _, when := range []string{"before the review of a new rollout", "after it"} {
		look(when, v2, protocol.StateCounts{Pending: 3001})
		look(when, v1, protocol.StateCounts{Applied: 100, Waiting: 2901})
		l.commit()
	}
}

func TestAnAdvanceInSlicesPromotesOnlyOnceItHasSeenEveryMachine(t *testing.T) {
	l := newLarge(t, 500, 0)
	l.commit()
	for _, uuid := range l.uuids {
		l.apply(uuid)
	}
	running, behind := l.Running(), l.uuids[len(l.uuids)/2]
	l.hashes[behind], *l.hurried = "other values", true
	l.AllValuesChanged()
	l.RemoveMachine("absent")
	settle := func() (commits int) {
		for ; l.Due(monday); commits++ {
			l.commit()
		}
		return commits
	}
	if commits := settle(); commits < 10 || l.Running() != running {
		t.Fatalf("it took %d commits, and the running rollout is %q", commits, l.Running())
	}
	l.apply(behind)
	if settle(); l.Running() != "" {
		t.Error("the rollout did not complete")
	}
}
