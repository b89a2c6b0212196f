package agent_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/agent"
	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

func (tl *timeline) yank(version string) {
	tl.plane.edit(func(s *planeState) { s.assignment.Work, s.assignment.Yanked = nil, []string{version} })
}

func (tl *timeline) hold() {
	tl.plane.edit(func(s *planeState) { s.assignment.OnFailure = protocol.OnFailureHold })
}

func TestAFailedPassIsUndoneAndTheResultSaysWhatStays(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		bad := tl.release("bad sticky")
		bad.Secrets = map[string]string{"key": "hunter2"}
		tl.plane.offer(bad)
		tl.wait(time.Second)
		tl.expectRuns("bad sticky", "undo", "v1 revert")
		pass := tl.expectResults("bad sticky failed")[0].Pass
		if !pass.Undone || len(pass.NotUndone) != 1 || pass.NotUndone[0].Ref != "Exec[migrate]" || strings.Contains(pass.NotUndone[0].Reason, "hunter2") {
			t.Errorf("the result says undone: %v, except for %+v", pass.Undone, pass.NotUndone)
		}
		equal(t, "what status names", tl.status().NotUndone[0], state.Remnant{Remnant: pass.NotUndone[0], Release: "bad sticky"})

		tl.plane.offer(tl.release("v3"))
		tl.wait(time.Second)
		equal(t, "the machine", u.machine(), "v3")
		equal(t, "remnants after a good release", len(tl.status().NotUndone), 0)
	})
}

func TestWhatIsNotUndone(t *testing.T) {
	for name, test := range map[string]struct {
		prepare func(*timeline)
		version string
		runs    []string
	}{
		"a first release":                  {func(tl *timeline) { tl.start() }, "bad", []string{"bad", "bad", "bad"}},
		"a ring that holds":                {func(tl *timeline) { tl.onGoodRelease(); tl.hold() }, "dies", []string{"dies", "commit"}},
		"a Check that was failing already": {func(tl *timeline) { tl.onGoodRelease() }, "unwell", []string{"unwell", "unwell", "unwell"}},
	} {
		t.Run(name, func(t *testing.T) {
			inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
				test.prepare(tl)
				tl.plane.offer(tl.release(test.version))
				tl.wait(time.Hour)
				tl.expectRuns(test.runs...)
				equal(t, "the machine", u.machine(), test.version)
				equal(t, "latched", tl.status().Failing.Latched, true)
				results := tl.plane.seen().results
				equal(t, "the result says undone", results[len(results)-1].Pass.Undone, false)
			})
		})
	}
}

func TestSuccessIsReportedOnlyAfterProbation(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("v2 service"))
		tl.wait(probationTime - time.Second)
		equal(t, "on trial", tl.status().OnTrial, true)
		tl.plane.pause(true)
		tl.wait(time.Minute)
		equal(t, "the pause is confirmed", tl.plane.seen().status.PauseConfirmed, true)
		tl.plane.pause(false)
		tl.wait(probationTime - time.Second)
		tl.expectResults()
		tl.wait(2 * time.Second)
		tl.expectResults("v2 service converged")
	})
}

func TestWorkThatFailsProbationIsUndoneAtOnceAndLatches(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("dies"))
		tl.wait(10 * time.Minute)
		times := tl.expectRuns("dies", "undo", "v1 revert")
		equal(t, "the time until the good release", times[2].Sub(times[0]), 4*time.Second)
		unit := tl.expectResults("dies failed")[0].Pass.Resources[0]
		equal(t, "the unit", unit.Reason+" after an "+string(unit.Action), "it died after an update")
		failing := tl.status().Failing
		equal(t, "failing", *failing, state.Failing{Release: failing.Release, Failures: 1, Latched: true, Error: "app: it died"})
	})
}

func TestAYankInMidTrialUndoesIt(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("v2 service"))
		tl.wait(3 * time.Second)
		tl.yank("v2 service")
		tl.wait(time.Second)
		tl.expectRuns("v2 service", "undo", "v1 revert")
		equal(t, "the machine", u.machine(), "v1")
		tl.expectResults("v1 converged")
	})
}

func TestWorkThatOvertakesAnInterruptedTrialSharesItsUndo(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("service"))
		tl.wait(3 * time.Second)
		tl.plane.pause(true)
		tl.wait(time.Second)
		tl.plane.offer(tl.release("dies"))
		tl.wait(time.Second)
		tl.plane.pause(false)
		tl.wait(time.Minute)
		tl.expectRuns("service", "dies", "undo", "v1 revert") // and no commit between
		equal(t, "the pass after the undo", tl.status().LastPass.Outcome, protocol.OutcomeConverged)
	})
}

func TestAnUndoThatHangsHidesNoFailureAndResumes(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		u.edit(func() { u.undoing = func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() } })
		tl.plane.offer(tl.release("dies"))
		tl.wait(time.Minute)
		equal(t, "the first result says undone", tl.expectResults("dies failed")[0].Pass.Undone, false)
		equal(t, "restoring, to the control plane", tl.plane.seen().status.Restoring, true)

		tl.plane.offer(tl.release("v3"))
		for range 5 { // stops use up none of its tries
			tl.start()
			tl.wait(time.Minute)
		}
		tl.takeRuns()
		u.edit(func() { u.undoing = nil })
		tl.start()
		tl.wait(time.Minute)
		tl.expectRuns("undo", "v1 revert", "v3")
		equal(t, "the second result says undone", tl.expectResults("dies failed", "v3 changed")[0].Pass.Undone, true)
	})
}

func TestAnUndoThatKeepsFailingGivesWayToTheGoodRelease(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		u.edit(func() { u.undoing = func(context.Context) error { return errors.New("the journal is damaged") } })
		tl.plane.offer(tl.release("dies"))
		tl.wait(time.Minute)
		tl.expectRuns("dies", "undo", "undo", "undo", "commit", "v1 revert")
		pass := tl.expectResults("dies failed", "dies failed")[1].Pass
		if pass.Undone || !strings.Contains(pass.NotUndone[0].Reason, "the journal is damaged") {
			t.Errorf("the result says undone: %v, except for %+v", pass.Undone, pass.NotUndone)
		}
	})
}

func TestNothingSaysThatTheMachineIsBackUntilThatPassSucceeds(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("dies"))
		tl.wait(time.Second)
		tl.override(func(context.Context, engine.Input) (protocol.Pass, error) { return protocol.Pass{}, errors.New("no") })
		for _, restoring := range []bool{true, false} {
			tl.wait(31 * time.Minute)
			equal(t, "restoring, to status", tl.status().Restoring, restoring)
			equal(t, "restoring, to the control plane", tl.plane.seen().status.Restoring, restoring)
			equal(t, "restoring, to Prometheus", tl.metric("kedge_restoring") == "1", restoring)
			equal(t, "the applied revision is shown", tl.metric(`datum_revision_applied_info{revision="commit-v1",manifest=""}`) == "1", !restoring)
			tl.override(nil)
		}
	})
}

func TestWhatEachKindOfWorkPrunesAndForgives(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		expect := func(what string, prune engine.Pruning, forced bool, previous string) {
			t.Helper()
			u.edit(func() {
				equal(t, what+": the pruning", u.options.Prune, prune)
				equal(t, what+": forced", u.options.Forced, forced)
				if u.previous == nil && previous != "" || u.previous != nil && u.previous.ReleaseUUID != previous {
					t.Errorf("%s: the previous work is %+v, want %q", what, u.previous, previous)
				}
			})
		}
		offer := func(work *protocol.Work, change func()) { change(); tl.plane.offer(work); tl.wait(time.Second) }
		work := tl.onGoodRelease()
		expect("a first release", engine.PruneNothing, false, "")
		equal(t, "the feature", tl.plane.seen().status.Features[0], protocol.FeaturePrune)
		offer(work, func() { work.ValuesHash = "2" })
		expect("other values", engine.PruneNothing, false, "v1")
		offer(work, func() { work.Generation, work.Prune = 1, true })
		expect("a reapply that prunes", engine.PruneLeftovers, true, "v1")
		offer(work, func() { work.ValuesHash = "3" })
		expect("other values after it", engine.PruneNothing, false, "v1")
		tl.wait(30 * time.Minute)
		expect("a timed pass", engine.PruneNothing, false, "")

		next := tl.release("unwell") // it fails, and the machine stays on it
		offer(next, func() { next.Generation = 2 })
		expect("a new release", engine.PruneDropped, false, "v1")
		tl.start()
		tl.wait(time.Minute)
		expect("its retry after a restart", engine.PruneDropped, false, "v1")
		offer(next, func() { next.Generation++ })
		expect("its reapply", engine.PruneDropped, true, "v1")
		tl.wait(time.Minute)
		expect("the retry of that", engine.PruneDropped, false, "v1")
		tl.editPauses(func(pauses *state.LocalPauses) { pauses.Unpauses++ })
		tl.wait(2 * time.Second)
		expect("an unpause", engine.PruneDropped, false, "v1")
		offer(next, func() { next.Generation, next.Retry = next.Generation+1, true })
		expect("its rollout started again", engine.PruneDropped, false, "v1")
	})
}

func TestLeftoversAreListedButNotSentWithEveryResult(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		tl.wait(30 * time.Minute)
		results := tl.plane.seen().results
		equal(t, "leftovers of the trial", len(results[0].Pass.Leftovers), 2)
		equal(t, "leftovers of a timed pass", len(results[1].Pass.Leftovers), 0)
		equal(t, "leftovers in status", len(tl.status().Leftovers), 2)

		next := tl.release("v2")
		tl.plane.edit(func(s *planeState) {
			s.assignment.Preview = &protocol.PreviewOrder{UUID: "p1", Work: *next, Pull: pullOf(next)}
		})
		tl.wait(time.Second)
		units := tl.plane.seen().answers[0].Units
		last := units[len(units)-1]
		equal(t, "units", len(units), 2)
		equal(t, "the leftover", strings.Join([]string{last.Ref, string(last.Action), string(last.State), last.Reason}, ", "), "File[v2], none, skipped, it would stay")
		u.edit(func() { equal(t, "the preview's pruning", u.options.Prune, engine.PruneDropped) })
	})
}

func TestAResetMakesTheChangesFinal(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("service"))
		tl.wait(time.Second)
		if err := agent.Reset(tl.config); !errors.Is(err, state.ErrClaimed) {
			t.Errorf("a reset beside a running agent gives %v", err)
		}
		tl.stop()
		check(t, agent.Reset(tl.config))
		tl.expectRuns("service", "commit")
		equal(t, "the release", tl.status().Release, nil)
	})
}
