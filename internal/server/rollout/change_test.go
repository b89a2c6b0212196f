package rollout_test

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// withValues is fleetOf with the release v1, which uses every value, on all machines.
func withValues(t *testing.T, hostnames string) *world {
	w := newWorld(t)
	w.documents, w.usesAll = map[revision.Scope]revision.Document{}, true
	w.add(hostnames)
	w.deploy("v1")
	return w
}

func (w *world) set(scope revision.Scope, key, value string) int64 {
	number := w.propose(scope, map[string]string{key: value}, false)
	w.commit()
	return number
}

// wantValues checks the value a on each disk.
func (w *world) wantValues(want string) {
	w.tb.Helper()
	w.each("values on disk", want, func(a *agent) string { return cmp.Or(givenIn(a.enforced)[0], "-") })
}

func TestTheWavesOfAChangeGrowFourfold(t *testing.T) {
	w := withValues(t, numbered("prod-web", 200))
	number := w.set(accountScope, "a", "new")
	var waves []int
	for w.change(number).Status == protocol.ChangeRunning {
		waves = append(waves, w.change(number).Machines.Pending)
		for _, a := range w.agents {
			w.poll(a)
		}
		for _, a := range w.agents {
			w.run(a)
			w.report(a)
		}
	}
	equal(w, "the waves", fmt.Sprint(waves), "[1 4 20 100 75]")
}

func TestAMachineThatCatchesUpWaitsForAWindowUnlessItLacksASecret(t *testing.T) {
	w := withValues(t, "prod-web-1 prod-web-2")
	w.editEnv("prod", func(env *protocol.Environment) {
		env.MaintenanceWindows = []protocol.Window{{Start: "12:00", End: "13:00"}}
	})
	w.pause("prod-web-2", true)
	w.set(accountScope, "a", "new")
	w.converge()
	w.wait(2 * time.Hour)
	w.pause("prod-web-2", false)
	w.converge()
	w.wantValues("new -")
	w.wantWhy("prod-web-2", "runs v1 and takes its changed values in the next maintenance window of prod, at 2026-03-03 12:00:00 UTC.")

	number := w.set(secretScope, "", "rotated")
	w.converge()
	equal(w, "the rotation", w.change(number).Status, protocol.ChangeCompleted)
	w.wantValues("new new")
}

func TestAChangeThatDoesNotRenderHoldsReleasesButNoHotfix(t *testing.T) {
	w := withValues(t, "staging-web-1 prod-web-1")
	w.deploy("v2")
	number := w.set(accountScope, "a", "unfit")
	w.converge()
	shown := w.change(number)
	equal(w, "blocked", shown.Blocked, true)
	equal(w, "why", shown.StallReason,
		"In staging, no machine of ring web can try it: the values of staging-web-1 do not render with it: it is of the wrong type.")

	w.deploy("v4")
	w.wantStall("v4", "In staging, staging-web-1 is errored: with change 1, which can be undone: it is of the wrong type.")
	w.hotfix("v6", "v2")
	w.converge()
	w.wantRollout("v6", "completed")
	w.wantValues("- -")

	w.deploy("v7")
	w.wantRollout("v7", "completed")
	w.wantValues("unfit unfit")
	equal(w, "after the release that it needed", w.change(number).Status, protocol.ChangeCompleted)
}

func TestARingThatHoldsFailuresKeepsAHaltedChangeUntilItIsUndone(t *testing.T) {
	w := withValues(t, "prod-web-1")
	w.editRing("web", func(ring *protocol.Ring) { ring.OnFailure = protocol.OnFailureHold })
	number := w.set(accountScope, "a", "bad")
	w.converge()
	w.wantValues("bad")
	w.must(w.tryUndo(number))
	w.commit()
	w.converge()
	w.wantValues("-")
}

func TestAnOfflineMachineTakesNoSlotFromTheNextChange(t *testing.T) {
	w := withValues(t, "prod-web-1 prod-web-2")
	w.editRing("web", func(ring *protocol.Ring) { ring.MaxInFlight = 1 })
	w.agents[0].offline = true
	w.wait(rollout.SilentAfter)
	for _, value := range []string{"first", "second"} {
		w.set(accountScope, "a", value)
		w.converge()
	}
	w.wantValues("- second")
	w.agents[0].offline = false
	w.converge()
	w.wantValues("second second")
}

func TestANewcomerIsSparedAHaltedChangeThatSkippedItsEnvironment(t *testing.T) {
	w := withValues(t, "staging-db-1 prod-web-1")
	w.set(revision.Scope{Kind: revision.Ring, Name: "db"}, "a", "own")
	w.converge()
	w.set(accountScope, "a", "bad")
	w.converge()
	w.add("staging-web-1")
	w.converge()
	w.wantValues("own - -")
	w.wantRunning("v1 v1 v1")
}

func TestAHaltedChangeEndsWithItsMachine(t *testing.T) {
	w := withValues(t, "prod-web-1 prod-web-2")
	number := w.set(revision.Scope{Kind: revision.Machine, Name: "prod-web-1"}, "a", "bad")
	w.converge()
	equal(w, "the change", w.change(number).Status, protocol.ChangeHalted)
	w.leave("prod-web-1")
	equal(w, "the change without the machine", w.change(number).Status, protocol.ChangeSuperseded)
}

func TestValuesFromBeforeTheFirstChangeMoveNoMachineThatHasGoneBack(t *testing.T) {
	w := fleetOf(t, "prod-web-1")
	w.deploy("v1")
	w.breakOn("v2", "web")
	w.deploy("v2")
	w.rotateSecret()
	w.wantTold("take:v2")
}

func TestAPickedMachineThatDoesNotAnswerIsNamed(t *testing.T) {
	w := withValues(t, "prod-web-1")
	number := w.set(accountScope, "a", "new")
	equal(w, "at first", w.change(number).StallReason, "")
	w.wait(time.Minute)
	equal(w, "later", w.change(number).StallReason,
		"In prod, prod-web-1 has not reported on it for over 1m. A machine that stays silent for 10m is passed over.")
}

func TestChangesAreBounded(t *testing.T) {
	w := withValues(t, "prod-web-1")
	for i := range 520 {
		w.set(revision.Scope{Kind: revision.Variable, Name: "unused"}, "a", strconv.Itoa(i))
	}
	w.restart(0)
	all := w.fleet.ChangeList()
	equal(w, "the changes that are kept", fmt.Sprint(len(all), all[0].Number, all[len(all)-1].Number), "500 520 21")

	w.editEnv("prod", func(env *protocol.Environment) { env.RequiresApproval = true })
	edit := func(i int, immediate bool) error {
		scope := revision.Scope{Kind: revision.Role, Name: strconv.Itoa(i)}
		_, err := w.fleet.Propose(rollout.Edit{Scope: scope, After: revision.OfRole(nil, i), Immediate: immediate}, w.now)
		return err
	}
	for i := range 100 {
		w.must(edit(i, false))
	}
	w.wantRefusal(edit(100, false), rollout.ErrConflict, "100 changes are running or halted, which is the limit: approve, retry or undo some, such as change 521")
	w.must(edit(100, true))
}

func TestALargeFleetIsLookedAtInSlicesAndOnlyAWaveIsWoken(t *testing.T) {
	w := withValues(t, numbered("prod-web", 600))
	number := w.propose(accountScope, map[string]string{"a": "new"}, false)
	var woken []string
	for slice := 0; w.fleet.Due(w.now); slice++ {
		w.fleet.Advance(w.now)
		changes := w.fleet.Drain()
		if changes.WakeAll || slice == 0 && (!w.fleet.Due(w.now) || len(changes.Machines) > 0) {
			t.Fatalf("slice %d woke every machine, or picked one before it had seen them all", slice)
		}
		woken = append(woken, changes.Wake...)
	}
	equal(w, "machines woken", len(slices.Compact(woken)), 1)
	equal(w, "machines", w.change(number).Machines, protocol.StateCounts{Pending: 1, Waiting: 599})
}

func TestBadChangesInARowEachReachOneMachine(t *testing.T) {
	w := withValues(t, numbered("prod-web", 6))
	w.set(accountScope, "a", "bad")
	w.set(accountScope, "b", "too bad")
	reached := map[string]map[*agent]bool{"bad": {}, "too bad": {}}
	for range 10 {
		for _, a := range w.agents {
			w.poll(a)
			for _, value := range givenIn(a.told) {
				if reached[value] != nil {
					reached[value][a] = true
				}
			}
			w.run(a)
			w.report(a)
		}
	}
	equal(w, "the machines that each has reached", fmt.Sprint(len(reached["bad"]), len(reached["too bad"])), "1 1")
}

func TestAnotherChangeDoesNotTakeBackOneThatIsHeld(t *testing.T) {
	w := withValues(t, "prod-web-1")
	w.editRing("web", func(ring *protocol.Ring) { ring.OnFailure = protocol.OnFailureHold })
	w.set(accountScope, "a", "bad")
	w.converge()
	w.set(accountScope, "b", "new")
	w.converge()
	equal(w, "the values", w.agents[0].enforced.ValuesHash, "bad,new,")
}

func TestAChangeWaitsForAnEnvironmentWhoseMachinesAreAllErrored(t *testing.T) {
	w := withValues(t, "staging-web-1 staging-web-2 prod-web-1")
	w.deploy("v2")
	staging := revision.Scope{Kind: revision.Environment, Name: "staging"}
	w.propose(staging, map[string]string{"b": "unfit"}, true)
	w.commit()
	number := w.set(accountScope, "a", "bad")
	w.converge()
	equal(w, "blocked", w.change(number).Blocked, true)
	w.propose(staging, map[string]string{"b": "mended"}, true)
	w.commit()
	w.converge()
	equal(w, "the change", w.change(number).Status, protocol.ChangeHalted)
	equal(w, "its machines", w.change(number).Machines, protocol.StateCounts{Failed: 1, Waiting: 2})
	w.wantValues("- - -")
}

func TestAMachineThatCanBeGivenNothingIsCounted(t *testing.T) {
	w := withValues(t, "staging-web-1 staging-web-2 prod-web-1")
	w.editEnv("prod", func(env *protocol.Environment) { env.RequiresApproval = true })
	w.deploy("v2")
	w.move("staging-web-2", "prod", "web")
	number := w.propose(secretScope, map[string]string{"": "rotated"}, true)
	w.commit()
	w.converge()
	equal(w, "the change", w.change(number).Status, protocol.ChangeCompleted)
	equal(w, "its machines", w.change(number).Machines, protocol.StateCounts{Applied: 2, Waiting: 1})
}

func TestAnUndoUncoversNoValueThatHasNotBeenTried(t *testing.T) {
	w := withValues(t, "prod-web-1 prod-web-2")
	number := w.set(revision.Scope{Kind: revision.Ring, Name: "web"}, "a", "own")
	w.converge()
	w.set(accountScope, "a", "bad")
	w.converge()
	w.wantRefusal(w.tryUndo(number), rollout.ErrConflict, "cannot undo change 1: that would give machines what change 2 has set since, "+
		"which they have not tried; set the earlier values with an edit, which goes in waves")
}
