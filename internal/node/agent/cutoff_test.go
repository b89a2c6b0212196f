package agent_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"kedge/internal/node/agent"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

func (tl *timeline) expectCutOff(version string, undone bool) {
	tl.t.Helper()
	results := tl.plane.seen().results
	pass := results[len(results)-1].Pass
	if last := pass.Resources[len(pass.Resources)-1]; pass.Undone != undone || !strings.Contains(last.Reason, "cut off") {
		tl.t.Errorf("the last result says undone: %v, and ends with %+v", pass.Undone, last)
	}
	if failing := tl.status().Failing; failing == nil || !failing.Latched || failing.Release.Version != version {
		tl.t.Errorf("failing = %+v, want %s to be latched", failing, version)
	}
}

// dropConnections ends the open ones, as a firewall that keeps no state does.
func (p *plane) dropConnections() {
	p.edit(func(*planeState) {
		for _, conn := range p.conns {
			conn.Close()
		}
	})
}

func TestWorkThatBlocksOnlyNewConnectionsFailsAtOnce(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("firewall"))
		tl.wait(agent.DefaultConfirmTimeout + time.Second)
		times := tl.expectRuns("firewall", "undo", "v1 revert")
		equal(t, "the time until the undo", times[1].Sub(times[0]), agent.DefaultConfirmTimeout)
		tl.expectResults("firewall failed")
		tl.expectCutOff("firewall", true)
		tl.wait(10 * time.Minute)
		tl.expectRuns()
	})
}

func TestWorkThatBlocksEveryConnectionGetsOneMoreTry(t *testing.T) {
	inUndoTimeline(t, func(_ *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("firewall"))
		for range 10 * 60 {
			if tl.wait(time.Second); u.has("firewall") {
				tl.plane.dropConnections()
			}
		}
		tl.expectRuns("firewall", "undo", "v1 revert", "firewall", "undo", "v1 revert")
		tl.expectResults("firewall failed")
		tl.expectCutOff("firewall", true)
	})
}

func TestAFirstReleaseIsUndoneIfItCutsTheMachineOff(t *testing.T) {
	for _, version := range []string{"firewall", "bad firewall"} {
		t.Run(version, func(t *testing.T) {
			inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
				tl.plane.offer(tl.release(version))
				tl.start()
				tl.wait(10 * time.Minute)
				tl.expectRuns(version, "undo")
				tl.expectCutOff(version, true)
				equal(t, "the release", tl.status().Release, nil)
			})
		})
	}
}

func TestHoldUndoesNothingEvenWhenCutOff(t *testing.T) {
	inUndoTimeline(t, func(_ *testing.T, tl *timeline, _ *undoer) {
		tl.onGoodRelease()
		tl.hold()
		tl.plane.offer(tl.release("firewall"))
		tl.wait(10 * time.Minute)
		tl.expectRuns("firewall", "commit")
		tl.expectCutOff("firewall", false)
	})
}

func TestACutOffThatCannotBeUndoneIsAFailure(t *testing.T) {
	for name, oldWorks := range map[string]bool{"the old connection works": true, "none does": false} {
		t.Run(name, func(t *testing.T) {
			inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
				tl.onGoodRelease()
				tl.plane.offer(tl.release("sticky firewall"))
				if tl.wait(time.Second); !oldWorks {
					tl.plane.dropConnections()
				}
				tl.wait(10 * time.Minute)
				equal(t, "the host's state", tl.status().HostState, protocol.HostFailed)
				equal(t, "the control plane has heard of it", len(tl.plane.seen().results) > 1, oldWorks)
				u.edit(func() { u.stuck = false })
				tl.wait(4 * time.Minute)
				tl.expectRuns("sticky firewall", "undo", "v1 revert")
				tl.expectCutOff("sticky firewall", true)
			})
		})
	}
}

func TestAnOutageFailsNoMachine(t *testing.T) {
	refusing := func(tl *timeline, down bool) { tl.plane.setDown(down) }
	for name, test := range map[string]struct {
		version string
		lasts   time.Duration
		old     bool
		set     func(tl *timeline, down bool)
	}{
		"five minutes":                      {"v2 service", 5 * time.Minute, false, refusing},
		"one that ends soon after the undo": {"v2 service", 80 * time.Second, false, refusing},
		"with a change that stays":          {"v2 sticky service", 5 * time.Minute, false, refusing},
		"of a server that tells no uptime":  {"v2 sticky service", 5 * time.Minute, true, refusing},
		"behind a proxy": {"v2 sticky service", 5 * time.Minute, true, func(tl *timeline, down bool) {
			tl.plane.edit(func(s *planeState) {
				s.fault = func(w http.ResponseWriter, _ *http.Request) bool {
					if down {
						w.WriteHeader(http.StatusBadGateway)
					}
					return down
				}
			})
		}},
		"of a host that is switched off": {"v2 sticky service", 5 * time.Minute, false, func(tl *timeline, down bool) {
			tl.plane.edit(func(s *planeState) { s.filtered = func() bool { return down } })
			tl.plane.setDown(down)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			inUndoTimeline(t, func(_ *testing.T, tl *timeline, _ *undoer) {
				tl.onGoodRelease()
				if test.old {
					tl.plane.edit(func(s *planeState) { s.startedAt = time.Time{} })
				}
				tl.plane.offer(tl.release(test.version))
				tl.wait(time.Second)
				test.set(tl, true)
				tl.wait(test.lasts)
				tl.expectRuns(test.version, "undo", "v1 revert")
				test.set(tl, false)
				tl.wait(2 * time.Minute)
				tl.expectRuns(test.version)
				tl.expectResults(test.version + " changed")
			})
		})
	}
}

func TestWorkThatWasHaltedDuringAnOutageIsNotTriedAgain(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, _ *undoer) {
		good := tl.onGoodRelease()
		tl.plane.offer(tl.release("v2 service"))
		tl.wait(time.Second)
		tl.plane.setDown(true)
		tl.wait(5 * time.Minute)
		equal(t, "the deferred release", tl.status().Deferred.Version, "v2 service")
		tl.plane.stay(good)
		tl.plane.setDown(false)
		tl.wait(5 * time.Minute)
		tl.expectRuns("v2 service", "undo", "v1 revert")
	})
}

func TestWorkThatChangesNothingIsNotTested(t *testing.T) {
	inUndoTimeline(t, func(_ *testing.T, tl *timeline, _ *undoer) {
		work := tl.onGoodRelease()
		tl.plane.edit(func(s *planeState) { s.filtered = func() bool { return true } })
		work.Generation++
		tl.plane.offer(work)
		tl.wait(5 * time.Minute)
		tl.plane.edit(func(s *planeState) { s.filtered = nil })
		tl.wait(5 * time.Minute)
		tl.expectRuns("v1")
		tl.expectResults("v1 converged")
	})
}

func TestAnEngineWithNoUndoIsRevertedWhenCutOff(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		machine := &undoer{script: tl.script}
		tl.plane.edit(func(s *planeState) { s.filtered = func() bool { return machine.has("firewall") } })
		tl.plane.offer(tl.release("firewall"))
		tl.wait(10 * time.Minute)
		tl.expectRuns("firewall", "v1 revert")
		tl.expectCutOff("firewall", false)
	})
}

func TestOnceReturnsTheFailureOfWorkThatCutTheMachineOff(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.plane.offer(tl.release("firewall"))
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		pass := must(agent.Once(ctx, tl.config))
		equal(t, "the outcome", pass.Outcome, protocol.OutcomeFailed)
		equal(t, "it ran out of time", ctx.Err(), nil)
		equal(t, "the machine", u.machine(), "")
		tl.expectResults("firewall failed")
	})
}

func TestAPauseFromTheControlPlaneStrandsNoMachine(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		tl.plane.offer(tl.release("firewall"))
		tl.wait(time.Second)
		tl.plane.pause(true)
		tl.wait(time.Second)
		equal(t, "the pause is confirmed during the test", tl.plane.seen().status.PauseConfirmed, false)
		tl.plane.dropConnections()
		tl.wait(10 * time.Minute)
		tl.expectRuns("firewall", "undo", "v1 revert")
		equal(t, "the firewall stands", u.has("firewall"), false)
		equal(t, "the pause is confirmed afterwards", tl.plane.seen().status.PauseConfirmed, true)
	})
}

func TestARetryThatFallsInAnOutageIsStillTested(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		tl.onGoodRelease()
		tl.override(func(context.Context, engine.Input) (protocol.Pass, error) {
			return protocol.Pass{}, errors.New("not yet")
		})
		tl.plane.offer(tl.release("firewall"))
		tl.wait(time.Second)
		tl.override(nil)
		tl.plane.setDown(true)
		tl.wait(30 * time.Second)
		equal(t, "the retry has applied", u.has("firewall"), true)
		tl.plane.setDown(false)
		tl.wait(10 * time.Minute)
		equal(t, "the firewall stands", u.has("firewall"), false)
		tl.expectCutOff("firewall", true)
	})
}
