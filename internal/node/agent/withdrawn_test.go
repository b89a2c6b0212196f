package agent_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
)

func (tl *timeline) slowPulls() {
	tl.plane.edit(func(s *planeState) {
		s.fault = func(_ http.ResponseWriter, r *http.Request) bool {
			if strings.HasPrefix(r.URL.Path, "/v2/") {
				time.Sleep(10 * time.Second)
			}
			return false
		}
	})
}

func TestWhatIsSaidDuringADownloadIsHeardBeforeThePass(t *testing.T) {
	for name, test := range map[string]struct {
		meanwhile func(tl *timeline, good *protocol.Work)
		runs      []string
	}{
		"nothing": {func(*timeline, *protocol.Work) {}, []string{"v2"}},
		"a halt":  {func(tl *timeline, good *protocol.Work) { tl.plane.stay(good) }, nil},
		"a pause": {func(tl *timeline, _ *protocol.Work) { tl.plane.pause(true) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(t *testing.T, tl *timeline) {
				good, next := tl.onGoodRelease(), tl.release("v2")
				tl.slowPulls()
				tl.plane.offer(next)
				tl.wait(time.Second)
				test.meanwhile(tl, good)
				tl.wait(time.Minute)
				tl.expectRuns(test.runs...)
				equal(t, "downloads", tl.plane.seen().requests[pullOf(next).URL], 1)
			})
		})
	}
}

func TestAPauseDuringAPreviewsDownloadHoldsThePreview(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.onGoodRelease()
		next := tl.release("v2")
		tl.slowPulls()
		tl.plane.edit(func(s *planeState) {
			s.assignment.Preview = &protocol.PreviewOrder{UUID: "p1", Work: *next, Pull: pullOf(next), AllowExecution: true}
		})
		tl.wait(time.Second)
		tl.plane.pause(true)
		tl.wait(time.Minute)
		tl.expectRuns()
		tl.plane.pause(false)
		tl.wait(time.Minute)
		tl.expectRuns("v1", "v2 plan")
	})
}

func TestOnlyARolloutOfTheEarlierReleaseMayDowngrade(t *testing.T) {
	inTimeline(t, func(_ *testing.T, tl *timeline) {
		tl.latch()
		good := tl.release("v1")
		good.Generation = 1 // as when the failed release is posted again, and has yet to come back here
		tl.plane.stay(new(*good))
		tl.wait(time.Minute)
		tl.start()
		tl.wait(time.Minute)
		tl.expectRuns("v1 revert", "v1 revert")

		good.Generation++
		tl.plane.offer(good)
		tl.wait(time.Minute)
		tl.expectRuns("v1")
	})
}

func TestAReleaseThatWasOnlyObservedIsNotAppliedOnceItIsWithdrawn(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.config.Observe = true
		tl.start()
		tl.wait(time.Minute)
		next := tl.release("v2")
		tl.plane.offer(next)
		tl.wait(time.Minute)
		tl.plane.stay(next)
		tl.wait(time.Minute)
		tl.expectRuns("v1 plan", "v2 plan")

		tl.config.Observe = false
		tl.start()
		tl.wait(time.Minute)
		tl.expectRuns("v1")
		equal(t, "the release that the control plane sees", tl.plane.seen().status.ReleaseUUID, "v1")
	})
}
