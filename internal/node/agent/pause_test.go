package agent_test

import (
	"context"
	"testing"
	"time"

	"kedge/internal/node/agent/state"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

func (m *machine) pause(paused bool) {
	m.editPauses(func(pauses *state.LocalPauses) {
		if pauses.Machine = nil; paused {
			pauses.Machine = &state.Pause{Reason: "by hand"}
		}
	})
}

var pausers = map[string]func(*machine, *plane, bool){
	"by the server": func(_ *machine, p *plane, paused bool) { p.pause(paused) },
	"locally":       func(m *machine, _ *plane, paused bool) { m.pause(paused) },
}

func TestAPausedAgentRunsNoEngineAcrossRestartsAndOutages(t *testing.T) {
	for name, pause := range pausers {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(t *testing.T, tl *timeline) {
				tl.onGoodRelease()
				pause(tl.machine, tl.plane, true)
				tl.wait(2 * time.Second)
				status := tl.plane.seen().status
				equal(t, "the control plane knows", status.PauseConfirmed || status.LocalPauseReason == "by hand", true)
				tl.plane.offer(tl.release("v2"))
				tl.wait(time.Hour)
				tl.plane.setDown(true)
				tl.start()
				tl.wait(time.Hour)
				tl.plane.setDown(false)
				tl.wait(2 * time.Minute)
				tl.expectRuns()
				equal(t, "kedge_paused", tl.metric("kedge_paused"), "1")

				pause(tl.machine, tl.plane, false)
				tl.wait(2 * time.Second)
				tl.expectRuns("v2")
			})
		})
	}
}

func TestNeitherPauseLiftsTheOther(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		for _, step := range []func(){
			func() { tl.plane.pause(true) }, func() { tl.pause(true) }, func() { tl.plane.pause(false) },
			func() { tl.plane.pause(true) }, func() { tl.pause(false) },
		} {
			step()
			tl.wait(time.Minute)
		}
		tl.expectRuns()
	})
}

func TestATimedPauseEndsByItself(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.editPauses(func(pauses *state.LocalPauses) { pauses.Machine = &state.Pause{Until: time.Now().Add(time.Hour)} })
		tl.wait(time.Hour - time.Second)
		tl.expectRuns()
		tl.wait(3 * time.Second)
		tl.expectRuns("v1")
	})
}

func TestAPauseIsConfirmedOnlyOnceTheRunningPassHasStopped(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.override(func(ctx context.Context, _ engine.Input) (protocol.Pass, error) {
			<-ctx.Done()
			time.Sleep(time.Minute) // a package transaction finishes
			return protocol.Pass{}, ctx.Err()
		})
		tl.plane.offer(tl.release("v2"))
		tl.wait(time.Minute)
		tl.plane.pause(true)
		tl.wait(59 * time.Second)
		equal(t, "pause confirmed", tl.plane.seen().status.PauseConfirmed, false)
		tl.wait(2 * time.Second)
		equal(t, "pause confirmed", tl.plane.seen().status.PauseConfirmed, true)
		tl.expectResults()
	})
}

func TestWorkThatWasWithdrawnDuringAPauseNeverRuns(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.pause(true)
		tl.plane.offer(tl.release("v2"))
		tl.wait(time.Minute)
		tl.plane.stay(nil)
		tl.wait(time.Minute)
		tl.pause(false)
		tl.wait(time.Minute)
		tl.expectRuns("v1")
	})
}

func TestAReleaseThatIsYankedInMidPassIsRevertedAndNotFinished(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.override(func(ctx context.Context, _ engine.Input) (protocol.Pass, error) {
			tl.override(nil)
			<-ctx.Done()
			return protocol.Pass{}, ctx.Err()
		})
		work := tl.release("v2")
		tl.plane.offer(work)
		tl.wait(time.Minute)
		tl.plane.pause(true)
		tl.wait(time.Minute)
		tl.plane.edit(func(s *planeState) {
			s.assignment = protocol.Assignment{Work: work, Yanked: []string{"v2"}}
		})
		tl.wait(time.Minute)
		tl.expectRuns("v2", "v1 revert")
	})
}
