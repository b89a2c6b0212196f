package rollout_test

import (
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func TestAProtectedRolloutIsSupersededOnlyByForce(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.start("v1")
	w.editRelease("v2", func(*protocol.Release) {})
	w.must(w.tryStart(rollout.Request{ReleaseUUID: "v2", Protected: true}))
	w.wantRollout("v1", "superseded prod")
	w.wantEvent("The rollout of v1 was superseded: v2 took its place.")

	w.start("v2")
	w.wantRefusal(w.tryStart(rollout.Request{ReleaseUUID: "v1"}), rollout.ErrConflict,
		"cannot roll out v1: the running rollout of v2 is protected; pass force to supersede it")
	w.wantTold("take:v2")
	w.must(w.tryStart(rollout.Request{ReleaseUUID: "v1", Force: true}))
	w.wantTold("take:v1")
	rollouts := w.fleet.Rollouts()
	equal(w, "rollouts", len(rollouts), 2)
	equal(w, "the first listed", rollouts[0].UUID, w.fleet.Running())
}

func TestPostingAgainResetsARolloutInPlaceAndRetriesTheFailures(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1 prod-web-2")
	w.breakOn("v1", "prod")
	w.deploy("v1")
	w.wantRollout("v1", "halted prod")
	uuid := w.rollouts["v1"].UUID

	delete(w.breaks, "v1")
	w.rotateSecret()
	w.start("v1")
	w.wantRollout("v1", "running staging")
	w.wantStates("v1", "pending waiting waiting")
	equal(w, "the UUID", w.fleet.Running(), uuid)
	equal(w, "halted rings", len(w.status("v1").Summary.HaltedRings), 0)
	w.converge()
	w.wantRollout("v1", "completed")
	w.each("generations", "0 1 1", func(a *agent) string { return strconv.FormatInt(a.enforced.Generation, 10) })
}

func TestAPersonMayRollOutAnOlderRelease(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.deploy("v1")
	w.deploy("v2")
	w.start("v1")
	w.wantTold("take:v1 take:v2")
	w.converge()
	w.add("prod-web-2")
	w.wantTold("take:v1 take:v1 take:v1")
}

func TestRefusals(t *testing.T) {
	w := newWorld(t)
	w.wantRefusal(w.tryStart(rollout.Request{ReleaseUUID: "v1"}), rollout.ErrNotFound, `cannot start a rollout: there is no release "v1"`)
	w.editRelease("v1", func(*protocol.Release) {})
	w.wantRefusal(w.tryStart(rollout.Request{ReleaseUUID: "v1"}), rollout.ErrInvalid, "cannot roll out v1: the account has no environment")
	w.wantRefusal(w.fleet.Halt("x", "", w.now), rollout.ErrNotFound, `cannot halt the rollout: there is no rollout "x"`)
	_, err := w.fleet.Status("x", rollout.Query{}, w.now)
	w.wantRefusal(err, rollout.ErrNotFound, `there is no rollout "x"`)

	w.add("prod-web-1")
	w.start("v1")
	uuid := w.fleet.Running()
	w.end(w.fleet.Halt, "v1", "looks wrong")
	w.wantRefusal(w.fleet.Halt(uuid, "", w.now), rollout.ErrConflict, "cannot halt the rollout of v1: it is halted")
	w.end(w.fleet.Cancel, "v1", "")
	w.wantRefusal(w.fleet.Cancel(uuid, "", w.now), rollout.ErrConflict, "cannot cancel the rollout of v1: it is cancelled")
}

func tracked(r *protocol.Release) { r.Tracked = true }
func latest(r *protocol.Release)  { r.IsLatest = true }
func canary(r *protocol.Release)  { r.IsCanary = true }

func (w *world) wantStarts(want string) {
	w.tb.Helper()
	var started []string
	for _, event := range w.events {
		if event.Kind == rollout.EventStarted {
			started = append(started, event.ReleaseUUID)
		}
	}
	equal(w, "starts", strings.Join(started, " "), want)
}

func TestTrackedTagsRollOutOneAtATimeInOrder(t *testing.T) {
	for want, byDate := range map[string]bool{"v1.2.0 v1.9.0 v1.10.0": false, "v1.10.0 v1.2.0 v1.9.0": true} {
		w := fleetOf(t, "prod-web-1")
		for version := range strings.FieldsSeq("v1.10.0 v1.2.0 v1.3.0 v1.9.0") {
			w.editRelease(version, tracked)
		}
		w.editRelease("v2.0.0", latest)
		w.yank("v1.3.0")
		w.setPolicy(rollout.Policy{TrackTags: true, TagsByDate: byDate})
		w.wantStarts(strings.Fields(want)[0])
		w.converge()
		w.wantStarts(want)
	}
}

func TestAHaltedRolloutHoldsTheQueue(t *testing.T) {
	for name, release := range map[string]func(*world){
		"cancelled":    func(w *world) { w.end(w.fleet.Cancel, "v1.0.0", "") },
		"posted again": func(w *world) { w.start("v1.0.0") },
		"followed":     func(w *world) { w.start("v1.0.1") },
	} {
		t.Run(name, func(t *testing.T) {
			w := fleetOf(t, "prod-web-1")
			w.setPolicy(rollout.Policy{TrackTags: true})
			w.editRelease("v1.0.0", tracked)
			w.editRelease("v1.1.0", tracked)
			w.end(w.fleet.Halt, "v1.0.0", "")
			w.wait(time.Hour)
			w.wantRollout("v1.1.0", "none")
			release(w)
			w.converge()
			w.wantRollout("v1.1.0", "completed")
		})
	}
}

func TestAutoDeployStartsTheLatestOnceAndNeverAnOlderOne(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.editRelease("v2.0.0", latest)
	w.wantStarts("")
	w.setPolicy(rollout.Policy{AutoDeploy: true})
	w.end(w.fleet.Cancel, "v2.0.0", "")
	w.editRelease("v1.0.0", latest)
	w.restart(0)
	w.wantStarts("v2.0.0")

	// A release named after its commit has only its date to go by.
	w.editRelease("3f9c2ab", latest)
	w.wantStarts("v2.0.0 3f9c2ab")
}

func TestACanaryStopsAfterTheFirstEnvironmentUntilItIsMarkedLatest(t *testing.T) {
	w := fleetOf(t, "staging-web-1 prod-web-1")
	w.setPolicy(rollout.Policy{AutoDeploy: true})
	w.editRelease("v1.0.0", canary)
	w.wantEvent("The rollout of v1.0.0 started automatically, as a canary.")
	w.wantWhy("prod-web-1", "runs no release because no good release has cleared prod; v1.0.0 is a canary, and stops after staging.")
	w.converge()
	w.wantRollout("v1.0.0", "completed")
	w.wantRunning("v1.0.0 -")

	w.editRelease("v1.0.0", latest)
	w.converge()
	w.wantRunning("v1.0.0 v1.0.0")
	w.wantStarts("v1.0.0 v1.0.0")
}

func TestAPinnedReleaseReplacesEveryOtherChoice(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.editRelease("v1.0.0", func(*protocol.Release) {})
	w.editRelease("v2.0.0", tracked)
	w.editRelease("v3.0.0", latest)
	w.editRelease("v4.0.0", canary)
	w.setPolicy(rollout.Policy{AutoDeploy: true, TrackTags: true, PinnedRelease: "v1.0.0"})
	w.converge()
	w.wantStarts("v1.0.0")
	w.setPolicy(rollout.Policy{AutoDeploy: true, TrackTags: true})
	w.converge()
	w.wantStarts("v1.0.0 v2.0.0 v3.0.0 v4.0.0")
}

func TestStatusPagesAndFilters(t *testing.T) {
	w := fleetOf(t, numbered("staging-web", 40)+numbered("staging-db", 5)+numbered("prod-web", 20))
	w.start("v1")
	w.step(w.agent("staging-db-2"))
	for _, c := range []struct {
		query   rollout.Query
		matched int
		want    string
	}{
		{rollout.Query{}, 65, ""},
		{rollout.Query{Limit: 3}, 65, "prod-web-1 prod-web-10 prod-web-11"},
		{rollout.Query{Limit: 3, Offset: 19}, 65, "prod-web-9 staging-db-1 staging-db-2"},
		{rollout.Query{Limit: math.MaxInt, Offset: 64}, 65, "staging-web-9"},
		{rollout.Query{Limit: math.MaxInt, Offset: math.MaxInt}, 65, ""},
		{rollout.Query{Limit: 1, Offset: -1, Environment: "staging", Ring: "web"}, 40, "staging-web-1"},
		{rollout.Query{Limit: 9, State: protocol.MachineApplied}, 1, "staging-db-2"},
		{rollout.Query{Limit: 9, Search: "WEB-20"}, 2, "prod-web-20 staging-web-20"},
	} {
		status, err := w.fleet.Status(w.fleet.Running(), c.query, w.now)
		w.must(err)
		var names []string
		for _, row := range status.Machines {
			names = append(names, row.Hostname)
		}
		equal(w, "rows", strings.Join(names, " "), c.want)
		equal(w, "matched", status.Matched, c.matched)
		equal(w, "counts", status.Summary.StateCounts, protocol.StateCounts{Applied: 1, Pending: 44, Waiting: 20})
		equal(w, "total and eligible", [2]int{status.Summary.Total, status.Summary.Eligible}, [2]int{65, 45})
	}
	_, err := w.fleet.Status(w.fleet.Running(), rollout.Query{State: "done"}, w.now)
	w.wantRefusal(err, rollout.ErrInvalid, `cannot filter by state "done": the states are [applied pending queued waiting failed errored paused]`)
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	w := newWorld(t)
	for message, edit := range map[string]func(*protocol.Ring){
		"wave_ladder must have 1 to 100 steps, not 0":                        func(r *protocol.Ring) { r.WaveLadder = nil },
		"wave_ladder[0].pct must be from 0 to 100, not 101":                  func(r *protocol.Ring) { r.WaveLadder = ladder(0, 101) },
		"wave_ladder[1].after_seconds must be later than the step before it": func(r *protocol.Ring) { r.WaveLadder = ladder(5, 1, 5, 100) },
		"wave_ladder[1].pct must not be lower than the step before it":       func(r *protocol.Ring) { r.WaveLadder = ladder(0, 50, 5, 10) },
		"max_in_flight must be from 0 to 1000000000, not -1":                 func(r *protocol.Ring) { r.MaxInFlight = -1 },
		`on_failure must be revert or hold, not "retry"`:                     func(r *protocol.Ring) { r.OnFailure = "retry" },
	} {
		ring := protocol.Ring{WaveLadder: rollout.DefaultLadder(), OnFailure: protocol.OnFailureRevert}
		edit(&ring)
		w.wantRefusal(rollout.CheckRing(ring), rollout.ErrInvalid, message)
	}
	for message, window := range map[string]protocol.Window{
		`"10pm" is not a time of day such as 22:30`:                 {Start: "10pm", End: "23:00"},
		`"" is not a time of day such as 22:30`:                     {Start: "22:00"},
		"a window cannot start at 24:00: use 00:00 of the next day": {Start: "24:00", End: "02:00"},
		`"mo" is not a day such as mon or monday`:                   {Start: "22:00", End: "23:00", Days: []string{"mo"}},
		`"London" is not a time zone such as Europe/London`:         {Start: "22:00", End: "23:00", Timezone: "London"},
		`"Local" is not a time zone such as Europe/London`:          {Start: "22:00", End: "23:00", Timezone: "Local"},
	} {
		err := rollout.CheckEnvironment(protocol.Environment{MaintenanceWindows: []protocol.Window{window}})
		w.wantRefusal(err, rollout.ErrInvalid, "maintenance_windows[0]: "+message)
	}
	w.wantRefusal(rollout.CheckEnvironment(protocol.Environment{OfflineTolerancePct: 101}), rollout.ErrInvalid,
		"offline_tolerance_pct must be from 0 to 100, not 101")
}

func TestEveryPageIsASliceOfTheWholeList(t *testing.T) {
	w := fleetOf(t, numbered("prod-web", 70)+numbered("prod-db", 30))
	w.editRing("web", func(r *protocol.Ring) { r.MaxInFlight = 2 })
	w.start("v1")
	whole := w.status("v1").Machines
	equal(w, "sorted", slices.IsSortedFunc(whole, func(a, b protocol.RolloutMachine) int { return strings.Compare(a.Hostname, b.Hostname) }), true)
	for offset := range whole {
		limit := 1 + offset%17
		page, err := w.fleet.Status(w.fleet.Running(), rollout.Query{Offset: offset, Limit: limit}, w.now)
		w.must(err)
		if want := whole[offset:min(offset+limit, len(whole))]; !reflect.DeepEqual(page.Machines, want) {
			t.Fatalf("at offset %d:\n got %+v\nwant %+v", offset, page.Machines, want)
		}
	}
}

func TestDeletingWhatARolloutNeedsStopsItSafely(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.start("v1")
	w.fleet.RemoveRing("web")
	w.commit()
	w.wantTold("keep")
	w.removeEnv("prod")
	w.wantStall("v1", "The account has no environment to roll out to.")
	w.fleet.RemoveRelease("v1")
	w.commit()
	w.wantStall("v1", "The rollout is halted: the release was deleted.")
}
