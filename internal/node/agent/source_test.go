package agent_test

import (
	"context"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"kedge/internal/node/agent"
	"kedge/internal/node/engine"
	"kedge/internal/protocol"
	"kedge/internal/server/pki"
)

// failFirst makes the plane answer the first n requests whose path starts with prefix in another way.
func (p *plane) failFirst(n int32, prefix string, answer http.HandlerFunc) {
	var count atomic.Int32
	p.edit(func(s *planeState) {
		s.fault = func(w http.ResponseWriter, r *http.Request) bool {
			faulty := strings.HasPrefix(r.URL.Path, prefix) && count.Add(1) <= n
			if faulty {
				answer(w, r)
			}
			return faulty
		}
	})
}

func refuse(status int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }
}

func TestOneConnectionCarriesPollPullAndReport(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		before := len(tl.plane.seen().dials)
		tl.plane.offer(tl.release("v2"))
		tl.wait(10 * time.Minute)
		tl.expectResults("v2 changed")
		equal(t, "new connections (one ping before the pass, and one after)", len(tl.plane.seen().dials)-before, 2)
		equal(t, "the release that the control plane sees", tl.plane.seen().status.ReleaseUUID, "v2")
	})
}

func TestTimedPassesAreJitteredAndReportedWithoutUnits(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.wait(6 * time.Hour)
		_, times := tl.takeRuns()
		gaps := map[time.Duration]bool{}
		for i := range times[1:] {
			gap := times[i+1].Sub(times[i])
			if gaps[gap] = true; gap < 15*time.Minute || gap > 30*time.Minute {
				t.Errorf("two passes were %v apart", gap)
			}
		}
		if len(gaps) < 10 {
			t.Errorf("the gaps were %v", gaps)
		}
		for _, result := range tl.expectResults(slices.Repeat([]string{"v1 converged"}, len(times))...) {
			equal(t, "units of a clean pass", len(result.Pass.Resources), 0)
		}
	})
}

func TestAServerThatIsGoneForAnHour(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.plane.setDown(true)
		before := len(tl.plane.seen().dials)
		tl.wait(30 * time.Minute)
		tl.start()
		tl.wait(30 * time.Minute)
		runs, _ := tl.takeRuns()
		status := tl.status()
		if len(runs) < 3 || status.QueuedReports != len(runs) || !strings.Contains(status.SourceProblem, "connection refused") {
			t.Errorf("after %d passes: %+v", len(runs), status)
		}
		if dials := len(tl.plane.seen().dials) - before; dials > 200 {
			t.Errorf("it dialled %d times in an hour", dials)
		}

		tl.plane.setDown(false)
		tl.wait(61 * time.Second)
		more, _ := tl.takeRuns()
		results := tl.expectResults(slices.Repeat([]string{"v1 converged"}, len(runs)+len(more))...)
		if !slices.IsSortedFunc(results, func(a, b protocol.Result) int { return a.StartedAt.Compare(b.StartedAt) }) {
			t.Error("the results came out of order")
		}
		status = tl.status()
		equal(t, "queued reports", status.QueuedReports, 0)
		equal(t, "the problem", status.SourceProblem, "")
	})
}

func TestALostAcknowledgementRepeatsTheSameID(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.plane.failFirst(1, protocol.PathReport, func(w http.ResponseWriter, r *http.Request) {
			tl.plane.serve(httptest.NewRecorder(), r)
			w.WriteHeader(http.StatusBadGateway)
		})
		tl.plane.offer(tl.release("v2"))
		tl.wait(time.Minute)
		tl.expectResults("v2 changed")
		equal(t, "deliveries of a known ID", tl.plane.seen().repeats, 1)
	})
}

func TestAReportThatCannotBeDeliveredHoldsUpNothing(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.plane.failFirst(1000, protocol.PathReport, refuse(http.StatusInternalServerError))
		tl.plane.offer(tl.release("v2"))
		tl.wait(5 * time.Minute)
		tl.plane.pause(true)
		tl.wait(time.Second)
		equal(t, "pause confirmed", tl.plane.seen().status.PauseConfirmed, true)

		tl.plane.failFirst(1, protocol.PathReport, refuse(http.StatusUnprocessableEntity))
		tl.wait(10 * time.Minute)
		tl.plane.pause(false)
		tl.wait(time.Second)
		tl.expectResults("v2 converged")
	})
}

func TestRetryAfterIsHonoured(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.plane.failFirst(1, protocol.PathPoll, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusServiceUnavailable)
		})
		tl.plane.offer(tl.release("v1"))
		tl.start()
		tl.wait(599 * time.Second)
		equal(t, "polls", tl.plane.seen().requests[protocol.PathPoll], 1)
		tl.wait(302 * time.Second)
		tl.expectRuns("v1")
	})
}

func TestAFailedDownloadIsTriedAgainWithAFreshCredential(t *testing.T) {
	for name, fault := range map[string]func(*plane) http.HandlerFunc{
		"expired credential": func(p *plane) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				p.edit(func(s *planeState) { s.pullToken = "expired" })
				p.serve(w, r)
			}
		},
		"corrupt": func(p *plane) http.HandlerFunc {
			return func(w http.ResponseWriter, r *http.Request) {
				whole := httptest.NewRecorder()
				p.serve(whole, r)
				whole.Body.Bytes()[4]++ // in gzip's time stamp, which only the hash covers
				_, _ = whole.Body.WriteTo(w)
			}
		},
		"stalled": func(*plane) http.HandlerFunc {
			return func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
		},
	} {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(t *testing.T, tl *timeline) {
				tl.onGoodRelease()
				tl.plane.failFirst(2, "/v2/", fault(tl.plane))
				work := tl.release("v2")
				tl.plane.offer(work)
				tl.wait(2 * time.Second)
				equal(t, "releases on disk", tl.releasesOnDisk(), 1)
				tl.wait(3 * time.Minute)
				tl.expectRuns("v2")
				tl.expectResults("v2 changed")
				equal(t, "downloads", tl.plane.seen().requests[pullOf(work).URL], 3)
			})
		})
	}
}

func TestABadTarballIsNeverUnpacked(t *testing.T) {
	for name, test := range map[string]struct {
		make   func(*plane) *protocol.Work
		reason string
	}{
		"wrong hash": {func(p *plane) *protocol.Work {
			work, other := p.publish("v2", map[string]string{"version": "v2"}), p.publish("v2", map[string]string{"version": "v2", "evil": ""})
			p.edit(func(*planeState) { p.tarballs[work.Artifact.SHA256] = p.tarballs[other.Artifact.SHA256] })
			return work
		}, "fails its hash"},
		"escaping path": {func(p *plane) *protocol.Work {
			return p.publish("v2", map[string]string{"version": "v2", "x/../../../evil": ""})
		}, "evil"},
		"escaping hash": {func(p *plane) *protocol.Work {
			work := p.publish("v2", map[string]string{"evil": ""})
			work.Artifact.SHA256 = "../releases/" + work.Artifact.SHA256
			return work
		}, "not a SHA-256"},
	} {
		t.Run(name, func(t *testing.T) {
			inTimeline(t, func(t *testing.T, tl *timeline) {
				tl.onGoodRelease()
				tl.plane.offer(test.make(tl.plane))
				tl.wait(10 * time.Minute)
				tl.expectRuns()
				if reason := tl.expectResults("v2 failed")[0].Pass.Resources[0].Reason; !strings.Contains(reason, test.reason) {
					t.Errorf("the reason is %q", reason)
				}
				equal(t, "releases on disk", tl.releasesOnDisk(), 1)
				tl.walkState(func(path string, _ fs.FileInfo) { equal(t, path+" is evil", filepath.Base(path) == "evil", false) })
			})
		})
	}
}

func (m *machine) walkState(visit func(string, fs.FileInfo)) {
	check(m.t, filepath.Walk(m.config.StateDir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			visit(path, info)
		}
		return err
	}))
}

func TestOnlyTheAgentsUserCanReadItsState(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.latch()
		tl.walkState(func(path string, info fs.FileInfo) {
			if info.Mode()&0o077 != 0 && !info.IsDir() && !strings.HasPrefix(path, tl.store.ReleasesDir()) {
				t.Errorf("%s has mode %v", path, info.Mode())
			}
		})
		equal(t, "the directory's mode", must(os.Stat(tl.config.StateDir)).Mode().Perm(), 0o700)
	})
}

func TestAHugePassIsTrimmedAndKeepsItsFailure(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		units := make([]protocol.Unit, protocol.MaxReportUnits+10)
		for i := range units {
			units[i] = protocol.Unit{Ref: fmt.Sprint(i), Action: protocol.ActionUpdate, State: protocol.UnitConverged}
			if i < 100 {
				units[i].Diff = strings.Repeat("<", 100_000)
			}
		}
		units[0].LocalDiff, units[len(units)-1].State = true, protocol.UnitFailed
		tl.override(func(context.Context, engine.Input) (protocol.Pass, error) { return passOf(units...), nil })
		tl.plane.offer(tl.release("v1"))
		tl.start()
		tl.wait(time.Second)
		got := tl.expectResults("v1 failed")[0].Pass.Resources
		equal(t, "the last unit", got[len(got)-1].State, protocol.UnitFailed)
		equal(t, "a local diff", got[0].Diff, "")
		equal(t, "another diff is cut short", strings.HasSuffix(got[1].Diff, "<\n[cut short]"), true)
	})
}

func TestTheCertificateIsRenewedAtHalfLife(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.wait(pki.MachineLifetime/2 - 48*time.Hour)
		tl.onGoodRelease()
		first := tl.plane.seen().certificateExpiry
		equal(t, "renewals", tl.plane.seen().requests[protocol.PathRenew], 0)
		tl.stop()
		tl.wait(96 * time.Hour)
		tl.plane.failFirst(1, protocol.PathRenew, refuse(http.StatusInternalServerError))
		tl.start()
		tl.wait(time.Hour)
		equal(t, "renewals", tl.plane.seen().requests[protocol.PathRenew], 2)
		equal(t, "the new certificate is in use", tl.plane.seen().certificateExpiry.After(first), true)
	})
}

func TestAnExpiredCertificateStopsNoPassAndEnrollingAgainNeedsNoRestart(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.stop()
		tl.wait(pki.MachineLifetime + time.Hour)
		tl.start()
		tl.wait(5 * time.Minute)
		tl.expectRuns("v1")
		if problem := tl.status().SourceProblem; !strings.Contains(problem, "expired") {
			t.Errorf("the problem is %q", problem)
		}
		tl.enroll(tl.plane)
		tl.wait(2 * time.Minute)
		tl.expectResults("v1 converged")
	})
}

func TestAPreviewPlansOnceAndLeavesNothing(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		preview := func(uuid string, allowExecution bool) {
			work := tl.release("v2")
			work.Secrets = map[string]string{"key": "only-for-the-preview"}
			tl.plane.edit(func(s *planeState) {
				s.assignment.Preview = &protocol.PreviewOrder{UUID: uuid, Work: *work, Pull: pullOf(work), AllowExecution: allowExecution}
			})
			tl.wait(time.Minute)
		}
		preview("p1", false)
		tl.plane.edit(func(s *planeState) { s.assignment.PauseReason = "another assignment with the same order" })
		tl.wait(time.Minute)
		preview("p2", true)
		tl.expectRuns("v2 plan inert", "v2 plan")
		tl.expectResults()
		answers := tl.plane.seen().answers
		if len(answers) != 2 || answers[0].UUID != "p1" || len(answers[0].Units) != 1 {
			t.Errorf("the answers are %+v", answers)
		}
		equal(t, "releases on disk", tl.releasesOnDisk(), 1)
		equal(t, "host state", tl.status().HostState, protocol.HostConverged)
		tl.walkState(func(path string, _ fs.FileInfo) {
			text, _ := os.ReadFile(path)
			equal(t, path+" holds the secret", strings.Contains(string(text), "only-for"), false)
		})

		tl.plane.pause(true)
		preview("p3", true)
		tl.expectRuns()
	})
}

func TestObservingOnlyPlansUntilTheModeChanges(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.config.Observe = true
		tl.plane.offer(tl.release("v1"))
		tl.start()
		tl.wait(time.Minute)
		tl.start()
		tl.wait(time.Minute)
		tl.expectRuns("v1 plan", "v1 plan")
		equal(t, "observed", tl.expectResults("v1 drifted", "v1 drifted")[0].Observed, true)
		equal(t, "observing", tl.plane.seen().status.Observing, true)

		tl.config.Observe = false
		tl.start()
		tl.wait(time.Minute)
		tl.expectRuns("v1")
		equal(t, "observed", tl.expectResults("v1 changed")[0].Observed, false)
	})
}

func TestOnceReturnsAfterItHasReportedAndReverted(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		if _, err := agent.Once(ctx, tl.config); err == nil || !strings.Contains(err.Error(), "no release has reached it") {
			t.Errorf("with no work: %v", err)
		}
		tl.plane.offer(tl.release("v1"))
		equal(t, "the outcome", must(agent.Once(t.Context(), tl.config)).Outcome, protocol.OutcomeChanged)
		tl.expectResults("v1 changed")
		tl.plane.offer(tl.release("bad"))
		equal(t, "the outcome", must(agent.Once(t.Context(), tl.config)).Outcome, protocol.OutcomeFailed)
		tl.expectRuns("v1", "v1", "bad", "v1 revert")
	})
}

func TestTheFirstPassWaitsForCloudInitButNotForEver(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		check(t, os.MkdirAll(tl.path("run/cloud-init"), 0o755))
		tl.write("run/cloud-init/status.json", "{}")
		tl.start()
		tl.wait(time.Minute)
		tl.expectRuns()
		tl.wait(2 * time.Minute)
		tl.expectRuns("v1")
	})
}

func TestWhatEveryTimedPassRepairsIsAFight(t *testing.T) {
	inTimeline(t, func(t *testing.T, tl *timeline) {
		tl.onGoodRelease()
		tl.override(func(context.Context, engine.Input) (protocol.Pass, error) {
			return passOf(protocol.Unit{Ref: "hosts", Action: protocol.ActionUpdate, State: protocol.UnitConverged}), nil
		})
		tl.wait(91 * time.Minute)
		drift := tl.plane.seen().drift
		equal(t, "fights", fmt.Sprint(drift[0].Fight, drift[1].Fight, drift[2].Fight), "false false true")
		equal(t, "kedge_fights", tl.metric("kedge_fights"), "1")
	})
}
