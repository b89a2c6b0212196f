package agent_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// latch brings the machine from v1 through three failures of a bad release.
func (tl *timeline) latch() (bad *protocol.Work) {
	tl.t.Helper()
	tl.onGoodRelease()
	bad = tl.release("bad")
	tl.plane.offer(bad)
	tl.wait(time.Minute)
	times := tl.expectRuns("bad", "v1 revert", "bad", "v1 revert", "bad", "v1 revert")
	equal(tl.t, "the first backoff", times[2].Sub(times[0]), 5*time.Second)
	equal(tl.t, "the second backoff", times[4].Sub(times[2]), 10*time.Second)
	tl.expectResults("bad failed", "bad failed", "bad failed")
	return bad
}

func TestAFailedReleaseIsRevertedReportedAndLatched(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.latch()
		equal(t, "the release that the control plane sees", tl.plane.seen().status.ReleaseUUID, "v1")

		tl.start()
		tl.wait(3 * time.Hour)
		runs, _ := tl.takeRuns()
		if len(runs) < 6 || strings.Count(strings.Join(runs, ","), "v1 revert") != len(runs) {
			t.Errorf("after a restart the engine ran %q, want only timed passes of v1 that downgrade nothing", runs)
		}
		tl.expectResults() // none may follow, and so hide, the failure
		status := tl.status()
		equal(t, "host state", status.HostState, protocol.HostFailed)
		equal(t, "failing", *status.Failing, state.Failing{Release: status.Failing.Release, Failures: 3, Latched: true, Error: "app: it broke"})
		equal(t, "datum_pass_consecutive_failures", tl.metric("datum_pass_consecutive_failures"), "3")
		equal(t, "the attempted revision", tl.metric(`datum_revision_attempted_info{revision="commit-bad"}`), "1")
		equal(t, "the applied revision", tl.metric(`datum_revision_applied_info{revision="commit-v1",manifest=""}`), "1")
	})
}

func TestWhatClearsTheLatch(t *testing.T) {
	for name, test := range map[string]struct {
		change func(tl *timeline, bad *protocol.Work)
		clears bool
	}{
		"a reapply":      {func(tl *timeline, bad *protocol.Work) { bad.Generation++; tl.plane.offer(bad) }, true},
		"changed values": {func(tl *timeline, bad *protocol.Work) { bad.ValuesHash = "new"; tl.plane.offer(bad) }, true},
		"an unpause": {func(tl *timeline, _ *protocol.Work) {
			tl.plane.pause(true)
			tl.wait(time.Second)
			tl.plane.pause(false)
		}, true},
		"a local unpause while the agent is stopped": {func(tl *timeline, _ *protocol.Work) {
			tl.stop()
			tl.editPauses(func(pauses *state.LocalPauses) { pauses.Unpauses++ })
			tl.start()
		}, true},
		"a restart": {func(tl *timeline, _ *protocol.Work) { tl.start() }, false},
		"a spell with no work": {func(tl *timeline, bad *protocol.Work) {
			tl.plane.stay(nil)
			tl.wait(time.Second)
			tl.plane.offer(bad)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(_ *testing.T, tl *timeline) {
				bad := tl.latch()
				test.change(tl, bad)
				tl.wait(time.Minute)
				if test.clears {
					tl.expectResults("bad failed", "bad failed", "bad failed")
				} else {
					tl.expectResults()
				}
			})
		})
	}
}

func TestAFixEndsTheRevert(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.latch()
		equal(t, "releases on disk", tl.releasesOnDisk(), 2)
		tl.plane.offer(tl.release("v3"))
		tl.wait(time.Minute)
		tl.expectRuns("v3")
		tl.expectResults("v3 changed")
		equal(t, "host state", tl.status().HostState, protocol.HostConverged)
		equal(t, "releases on disk", tl.releasesOnDisk(), 1)
	})
}

func TestTheLastGoodReleaseOutlivesAnyNumberOfBadOnes(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		for _, version := range []string{"bad1", "bad2", "bad3", "bad4"} {
			tl.plane.offer(tl.release(version))
			tl.wait(3 * time.Second)
			tl.expectRuns(version, "v1 revert")
			equal(t, "releases on disk", tl.releasesOnDisk(), 2)
		}
	})
}

func TestARevertHasTheExactEarlierValuesFactsAndSecrets(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		work := tl.release("v1")
		work.Values, work.Facts = protocol.Values{"id": json.Number("12345678901234567890")}, protocol.Values{"ring": "db"}
		work.Secrets = map[string]string{"key": "old"}
		tl.plane.offer(work)
		tl.start()
		tl.wait(time.Second)
		const before = "v1 map[id:12345678901234567890] map[ring:db]old"
		tl.start()
		tl.wait(2 * time.Second)
		tl.expectRuns(before, before)

		next := *work
		next.ValuesHash, next.Values, next.Facts = "2", protocol.Values{"bad": true}, protocol.Values{"ring": "web"}
		next.Secrets = map[string]string{"key": "new"}
		tl.plane.stay(&next)
		tl.wait(time.Second)
		tl.expectRuns("v1 map[bad:true] map[ring:web]new", before+" revert")
	})
}

func TestNoRevertBringsBackValuesThatWereWithdrawn(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		next := *tl.onGoodRelease()
		next.ValuesHash, next.Values, next.NoRevert = "2", protocol.Values{"bad": true}, true
		tl.plane.stay(&next)
		tl.wait(time.Second)
		tl.start()
		tl.wait(time.Hour)
		const failing = "v1 map[bad:true] map[]"
		tl.expectRuns(failing, failing, failing)
	})
}

func TestHoldNeverGoesBack(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		good := tl.onGoodRelease()
		tl.plane.edit(func(s *planeState) { s.assignment.OnFailure = protocol.OnFailureHold })
		tl.plane.offer(tl.release("bad"))
		tl.wait(time.Hour)
		tl.expectRuns("bad", "bad", "bad")
		equal(t, "the release that the control plane sees", tl.plane.seen().status.ReleaseUUID, "bad")

		tl.plane.stay(good) // a server whose view lags
		tl.start()
		tl.wait(time.Hour)
		tl.plane.offer(tl.release("invalid"))
		tl.wait(time.Hour)
		tl.expectRuns()
	})
}

func TestRetriesEndWhenTheReleaseIsNoLongerOffered(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(*planeState, *protocol.Work)
		results []string
	}{
		"yanked":  {func(s *planeState, _ *protocol.Work) { s.assignment.Yanked = []string{"bad"} }, nil},
		"no work": {func(s *planeState, _ *protocol.Work) { s.assignment.Work = nil }, nil},
		"halted":  {func(s *planeState, good *protocol.Work) { s.assignment.Work, s.assignment.Pull = good, nil }, []string{"v1 converged"}},
	} {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(_ *testing.T, tl *timeline) {
				good := tl.onGoodRelease()
				tl.plane.offer(tl.release("bad"))
				tl.wait(time.Second)
				tl.expectResults("bad failed")
				tl.plane.edit(func(s *planeState) { test.change(s, good) })
				tl.wait(10 * time.Minute)
				tl.expectResults(test.results...)
			})
		})
	}
}

func TestAReleaseThatDoesNotLoadLeavesTheMachineAlone(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("invalid"))
		tl.wait(time.Minute)
		tl.expectRuns()
		results := tl.expectResults("invalid failed", "invalid failed", "invalid failed")
		equal(t, "the reason", results[0].Pass.Resources[0].Reason, "it does not resolve")
		tl.wait(29 * time.Minute)
		if runs, _ := tl.takeRuns(); len(runs) == 0 || runs[0] != "v1" {
			t.Errorf("the timed passes were %q", runs)
		}
	})
}

func TestFailingDriftPassesAreRetriedAndNeverLatchTheTimer(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.override(func(context.Context, engine.Input) (protocol.Pass, error) { return protocol.Pass{}, errors.New("no") })
		tl.start()
		tl.wait(10 * time.Minute)
		tl.expectResults("v1 failed", "v1 failed", "v1 failed")
		tl.override(nil)
		tl.wait(21 * time.Minute)
		equal(t, "host state", tl.status().HostState, protocol.HostConverged)
	})
}

func TestAHungEngineFailsAtTheTimeLimit(t *testing.T) {
	for name, deaf := range map[string]bool{"it stops when told": false, "it ignores the limit": true} {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(t *testing.T, tl *timeline) {
				tl.onGoodRelease()
				freed := make(chan struct{})
				tl.override(func(ctx context.Context, _ engine.Input) (protocol.Pass, error) {
					tl.override(nil)
					if <-ctx.Done(); deaf {
						<-freed
					}
					return protocol.Pass{}, ctx.Err()
				})
				tl.plane.offer(tl.release("v2"))
				tl.wait(59 * time.Minute)
				tl.expectResults()
				tl.wait(time.Minute + time.Second)
				if deaf {
					tl.wait(time.Minute)
					tl.expectRuns("v2") // nothing may run beside it
				}
				reason := tl.expectResults("v2 failed")[0].Pass.Resources[0].Reason
				equal(t, "the reason", reason, "the pass reached its time limit of 1h0m0s")
				close(freed)
				tl.wait(time.Minute)
				tl.expectResults("v2 changed")
			})
		})
	}
}

func TestABusyEngineOrLockIsNoFailure(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		unlock := must(tl.dir.Lock())
		tl.plane.offer(tl.release("v2"))
		tl.wait(time.Minute)
		tl.expectRuns()
		tl.override(func(context.Context, engine.Input) (protocol.Pass, error) { return protocol.Pass{}, engine.ErrBusy })
		unlock()
		tl.wait(time.Minute)
		tl.expectResults()
		tl.override(nil)
		tl.wait(time.Minute)
		tl.expectResults("v2 converged")
	})
}

func TestAStopInMidPassIsNoFailureHoweverOften(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.override(func(ctx context.Context, _ engine.Input) (protocol.Pass, error) {
			<-ctx.Done()
			return protocol.Pass{}, ctx.Err()
		})
		tl.plane.offer(tl.release("v2"))
		for range 5 {
			tl.wait(time.Second)
			tl.start()
		}
		tl.stop()
		tl.override(nil)
		tl.start()
		tl.wait(time.Minute)
		tl.expectResults("v2 converged")
	})
}

func TestAResultCarriesTheEnginesOwnExitCode(t *testing.T) {
	for status, want := range map[int]int{4: 4, 0: 1} {
		t.Run("", func(t *testing.T) {
			inTimeline(t, func(t *testing.T, tl *timeline) {
				tl.override(func(context.Context, engine.Input) (protocol.Pass, error) {
					pass := passOf(protocol.Unit{Ref: "app", Action: protocol.ActionNone, State: protocol.UnitFailed})
					pass.ExitCode = status
					return pass, nil
				})
				tl.plane.offer(tl.release("v1"))
				tl.start()
				tl.wait(time.Second)
				equal(t, "the exit code", tl.expectResults("v1 failed")[0].ExitCode, want)
			})
		})
	}
}
