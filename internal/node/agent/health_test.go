package agent_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"kedge/internal/protocol"
)

func TestARepeatedCheckFailsAfterThreeMissesInARowAndRecovers(t *testing.T) {
	inUndoTimeline(t, func(t *testing.T, tl *timeline, u *undoer) {
		var misses atomic.Int32
		u.probe = func(context.Context) error {
			if misses.Add(-1) >= 0 {
				return errors.New("no answer")
			}
			return nil
		}
		tl.onGoodRelease()
		for range 2 {
			misses.Store(2)
			tl.wait(90 * time.Second)
		}
		tl.expectResults()

		misses.Store(4)
		tl.wait(90 * time.Second)
		equal(t, "the reason", tl.expectResults("v1 failed")[0].Pass.Resources[1].Reason, "it has missed 3 times in a row: no answer")
		equal(t, "the host's state", tl.status().HostState, protocol.HostFailed)
		equal(t, "leftovers in status", len(tl.status().Leftovers), 2)
		tl.wait(time.Minute)
		equal(t, "the state after it", tl.plane.seen().results[tl.delivered].Pass.HostState, protocol.HostConverged)
		tl.expectRuns()
	})
}

func TestAProbeThatHangsGivesWayAndStillFails(t *testing.T) {
	inUndoTimeline(t, func(_ *testing.T, tl *timeline, u *undoer) {
		u.probe = func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
			defer cancel()
			<-ctx.Done()
			return ctx.Err()
		}
		tl.onGoodRelease()
		tl.wait(32 * time.Second)
		tl.plane.offer(tl.release("v2"))
		tl.wait(3 * time.Second)
		tl.expectResults("v2 changed")
		for i := range 100 { // news all the while
			tl.plane.edit(func(s *planeState) { s.assignment.PauseReason = string(rune('a' + i%2)) })
			tl.wait(3 * time.Second)
		}
		tl.expectResults("v2 failed")
	})
}
