package agent_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"kedge/internal/node/agent"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

// supervisor is an init system for a timeline. It cannot start the agent of a release that says "crashes".
type supervisor struct {
	tl     *timeline
	engine *undoer
	config agent.Config

	mu      sync.Mutex
	stop    func()
	atRest  bool
	running sync.WaitGroup
}

func inSupervisedTimeline(t *testing.T, test func(*testing.T, *timeline, *supervisor)) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		s := &supervisor{tl: tl, engine: u, stop: func() {}}
		u.restart = func() error { return s.Restart(t.Context()) }
		tl.config.Service = s
		s.config = tl.config
		t.Cleanup(s.running.Wait)
		tl.plane.offer(tl.release("v1"))
		check(t, s.Restart(t.Context()))
		tl.wait(time.Second)
		tl.expectRuns("v1")
		tl.expectResults("v1 changed")
		test(t, tl, s)
	})
}

func (s *supervisor) Changed([]string) bool { return s.engine.has("package") }

func (s *supervisor) StartGuard(context.Context) error {
	for s.tl.store.GuardClaimed() {
		time.Sleep(time.Second / 10)
	}
	s.running.Go(func() {
		release := must(s.tl.store.ClaimGuard())
		defer release()
		if err := agent.Guard(s.tl.t.Context(), s.config); err != nil && s.tl.t.Context().Err() == nil {
			s.tl.t.Error(err)
		}
	})
	return nil
}

func (s *supervisor) AtRest(context.Context) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.atRest
}

func (*supervisor) LastWords(context.Context) string { return "status=203/EXEC" }

func (s *supervisor) set(atRest bool, stop func()) (earlier func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	earlier, s.stop, s.atRest = s.stop, stop, atRest
	return earlier
}

func (s *supervisor) Stop(context.Context) error {
	s.set(true, func() {})()
	return nil
}

func (s *supervisor) Restart(context.Context) error {
	ctx, cancel := context.WithCancel(s.tl.t.Context())
	ended := make(chan struct{})
	stopEarlier := s.set(false, func() { cancel(); <-ended })
	s.running.Go(func() {
		defer close(ended)
		if stopEarlier(); s.engine.has("crashes") {
			return
		}
		config := s.config
		config.Observe = s.engine.has("observe")
		if s.engine.has("astray") {
			config.Dial = unreachable
		}
		if err := agent.Run(ctx, config); err != nil {
			s.tl.t.Error(err)
		}
	})
	return nil
}

func (tl *timeline) expectNoGuard() {
	tl.t.Helper()
	equal(tl.t, "a guard runs", tl.store.GuardClaimed(), false)
	equal(tl.t, "the agent runs", tl.status().AgentRunning, true)
}

func TestWorkThatRestartsTheAgentAppliesOnceTheNewOneHasReachedTheSource(t *testing.T) {
	for version, runs := range map[string][]string{
		"v2 self":         {"v2 self", "restart", "v2 self"},
		"v2 self observe": {"v2 self observe", "restart", "v2 self observe plan", "v2 self observe plan"},
	} {
		t.Run(version, func(t *testing.T) {
			inSupervisedTimeline(t, func(t *testing.T, tl *timeline, _ *supervisor) {
				tl.plane.offer(tl.release(version))
				tl.wait(10 * time.Minute)
				tl.expectRuns(runs...)
				applied := 0
				for _, result := range tl.plane.seen().results[1:] {
					if !result.Observed {
						applied++
						equal(t, "the outcome", result.Pass.Outcome, protocol.OutcomeChanged)
					}
				}
				equal(t, "results that count", applied, 1)
				tl.expectNoGuard()
			})
		})
	}
}

func TestTheGuardUndoesWorkAfterWhichTheAgentDoesNotComeBack(t *testing.T) {
	inSupervisedTimeline(t, func(t *testing.T, tl *timeline, _ *supervisor) {
		tl.plane.offer(tl.release("self crashes"))
		tl.wait(10 * time.Minute)
		times := tl.expectRuns("self crashes", "restart", "undo downgrade", "v1 revert")
		equal(t, "the time until the good release", times[3].Sub(times[1]).Round(time.Second), agent.DefaultConfirmTimeout)
		equal(t, "undone", tl.expectResults("self crashes failed")[0].Pass.Undone, true)
		if failing := tl.status().Failing; !failing.Latched || !strings.Contains(failing.Error, "203/EXEC") {
			t.Errorf("failing = %+v", failing)
		}
		tl.expectNoGuard()
	})
}

func TestAnAgentThatRunsAndCannotReachItsSourceGetsOneMoreTry(t *testing.T) {
	inSupervisedTimeline(t, func(_ *testing.T, tl *timeline, _ *supervisor) {
		tl.plane.offer(tl.release("self astray"))
		tl.wait(10 * time.Minute)
		tl.expectRuns("self astray", "restart", "undo downgrade", "v1 revert", "self astray", "restart", "undo downgrade", "v1 revert")
		tl.expectCutOff("self astray", true)
		tl.expectNoGuard()
	})
}

func TestAnOutageDuringARestartIsNoFailure(t *testing.T) {
	inSupervisedTimeline(t, func(_ *testing.T, tl *timeline, _ *supervisor) {
		tl.plane.offer(tl.release("v2 self"))
		tl.wait(time.Second / 2)
		tl.plane.setDown(true)
		tl.wait(5 * time.Minute)
		tl.plane.setDown(false)
		tl.wait(5 * time.Minute)
		tl.expectRuns("v2 self", "restart", "undo downgrade", "v1 revert", "v2 self", "restart", "v2 self")
		tl.expectResults("v2 self changed")
	})
}

func TestARestartThatIsRefusedFailsTheWork(t *testing.T) {
	inSupervisedTimeline(t, func(_ *testing.T, tl *timeline, s *supervisor) {
		s.engine.restart = func() error { return errors.New("the unit has a bad setting") }
		tl.plane.offer(tl.release("self"))
		tl.wait(10 * time.Minute)
		tl.expectRuns("self", "restart", "undo downgrade", "v1 revert")
		tl.expectResults("self failed")
		tl.expectNoGuard()
	})
}

// stopInMidPass has the init system end the agent while it makes the first pass of version.
func (s *supervisor) stopInMidPass(version string, how func(context.Context) error) {
	s.tl.override(func(ctx context.Context, _ engine.Input) (protocol.Pass, error) {
		s.tl.override(nil)
		<-ctx.Done()
		return protocol.Pass{}, ctx.Err()
	})
	s.tl.plane.offer(s.tl.release(version))
	s.tl.wait(time.Second)
	check(s.tl.t, how(s.tl.t.Context()))
	s.tl.wait(10 * time.Minute)
}

func TestAPackageThatRestartsTheAgentInMidPassIsGuarded(t *testing.T) {
	inSupervisedTimeline(t, func(_ *testing.T, tl *timeline, s *supervisor) {
		s.stopInMidPass("package crashes", s.Restart)
		tl.expectRuns("package crashes", "undo downgrade", "v1 revert")
		tl.expectResults("package crashes failed")
		tl.expectNoGuard()
	})
}

func TestAnOperatorsStopIsNoFailure(t *testing.T) {
	inSupervisedTimeline(t, func(t *testing.T, tl *timeline, s *supervisor) {
		s.stopInMidPass("v2 package", s.Stop)
		tl.expectRuns("v2 package")
		equal(t, "the agent runs", tl.status().AgentRunning, false)
		check(t, s.Restart(t.Context()))
		tl.wait(time.Minute)
		tl.expectResults("v2 package converged")
		tl.expectNoGuard()
	})
}

func TestUnderHoldTheAgentRestartsWithNoGuard(t *testing.T) {
	inSupervisedTimeline(t, func(t *testing.T, tl *timeline, _ *supervisor) {
		tl.hold()
		tl.plane.offer(tl.release("v2 self crashes"))
		tl.wait(10 * time.Minute)
		tl.expectRuns("v2 self crashes", "restart")
		equal(t, "a guard runs", tl.store.GuardClaimed(), false)
	})
}
