package server_test

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func wantNothing(t *testing.T, when string, m *sandboxtest.Scripted) {
	t.Helper()
	if assignment := m.Assignment(); assignment.Work != nil || assignment.Pull != nil {
		t.Errorf("%s, %s was given %+v", when, m.Hostname, assignment)
	}
}

func pull(f *fleet, m *sandboxtest.Scripted, credential protocol.Pull) error {
	return m.Pull(f.T.Context(), credential, func(r io.Reader) error {
		_, err := io.Copy(io.Discard, r)
		return err
	})
}

func TestProductionGetsNothingUntilStagingHasApplied(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	first, second := f.Scripted("stg-1", "staging", "web"), f.Scripted("stg-2", "staging", "db")
	prod, unplaced := f.Scripted("prod-1", "prod", "web"), f.Scripted("spare", "staging", "")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	wantNothing(t, "at the start", prod)

	work := first.Apply()
	wantNothing(t, "with one machine of staging to go", prod)

	// Claiming to have it, or to have applied it, earns nothing.
	prod.Status.ReleaseUUID = work.ReleaseUUID
	claim := protocol.Result{ID: "claim", WorkID: work.WorkID, Pass: protocol.NewPass("stg-2", "", nil, false)}
	f.Check(prod.Report(t.Context(), protocol.Report{Results: []protocol.Result{claim}}))
	wantNothing(t, "after a false claim", prod)
	equal(t, "the state of stg-2", states(f, "v1.0.0")["stg-2"], protocol.MachinePending)

	second.Apply()
	assignment := prod.Assignment()
	if assignment.Work == nil || assignment.Pull == nil {
		t.Fatalf("after staging, prod was given %+v", assignment)
	}
	f.Check(pull(f, prod, *assignment.Pull))
	wantNothing(t, "with no ring", unplaced)
}

func TestAReleaseThatFailsInStagingNeverReachesProduction(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	staging, prod := f.Scripted("stg-1", "staging", "web"), f.Scripted("prod-1", "prod", "db")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	staging.Fail("File[motd]", "no space left")
	f.AwaitRollout("v1.0.0", protocol.RolloutHalted)
	f.Skip(12 * time.Hour)
	f.Restart()
	wantNothing(t, "hours after the halt", prod)

	// Posting it again is the retry, for a cause that lay outside the release.
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.0.0"})
	wantNothing(t, "before the retry", prod)
	equal(t, "the retry's generation", staging.Apply().Generation, 1)
	prod.Apply()
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
}

func TestAPullCredentialEndsWithTimeAndWithAYank(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("stg-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	old := *m.Assignment().Pull
	f.Skip(11 * time.Minute)
	f.WantRefusal(pull(f, m, old), http.StatusUnauthorized, "")

	fresh := *m.Assignment().Pull
	f.Check(pull(f, m, fresh))
	post(f, releasePath("v1.0.0")+"/yank", nil)
	f.WantRefusal(pull(f, m, fresh), http.StatusNotFound, "")
	wantNothing(t, "after the yank", m)
}

func TestALongPollReturnsAtAChangeAndNotBefore(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("stg-1", "staging", "web")
	etag := m.Assignment().ETag
	if unchanged, err := m.Poll(t.Context(), protocol.Poll{ETag: etag}); unchanged != nil || err != nil {
		t.Fatalf("with no change: %+v, %v", unchanged, err)
	}
	answered := make(chan *protocol.Assignment)
	go func() {
		assignment, _ := m.Poll(t.Context(), protocol.Poll{ETag: etag, WaitSeconds: 60})
		answered <- assignment
	}()
	f.Patch(ringPath("db"), body{"max_in_flight": 1})
	post(f, ringPath("web")+"/pause", body{"reason": "a freeze"})
	if assignment := <-answered; assignment == nil || !assignment.Paused || assignment.PauseReason != "a freeze" {
		t.Errorf("after a pause: %+v", assignment)
	}
}

func TestAProtectedRolloutIsSupersededOnlyByForce(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Release("v1.0.0", sandboxtest.Motd("one"))
	f.Release("v1.1.0", sandboxtest.Motd("two"))
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.0.0", "protected": true})
	f.Refused(http.MethodPost, protocol.PathRollouts, body{"config_release_uuid": "v1.1.0"}, http.StatusConflict, "protected")
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.1.0", "force": true})
	equal(t, "the first", f.Status("v1.0.0").Rollout.Status, protocol.RolloutSuperseded)

	halted := sandboxtest.Post[protocol.Rollout](f, rolloutPath(protocol.LatestRollout)+"/halt", body{"reason": "a doubt"})
	equal(t, "after halt", halted.Status, protocol.RolloutHalted)
	contains(t, "the reason", halted.Reason, "a doubt")
	equal(t, "after cancel", sandboxtest.Post[protocol.Rollout](f, rolloutPath("v1.1.0")+"/cancel", nil).Status, protocol.RolloutCancelled)
	equal(t, "who halted it", events(f, "type=rollout.halted")[0].Actor, "token admin")
}

func TestGatesShowInTheStatusAndTheLog(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	staging, prod := f.Scripted("stg-1", "staging", "web"), f.Scripted("prod-1", "prod", "web")
	f.Scripted("prod-dead", "prod", "web")
	opens := f.Now().UTC().Add(3 * time.Hour)
	f.Patch(envPath("staging"), body{"soak_seconds": 600})
	f.Patch(envPath("prod"), body{"requires_approval": true, "offline_tolerance_pct": 50, "maintenance_windows": []protocol.Window{
		{Start: opens.Format("15:04"), End: opens.Add(2 * time.Hour).Format("15:04")},
	}})
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	awaitGate := func(reason, event string) {
		t.Helper()
		f.Await(event, func() bool { return len(events(f, "type="+event)) > 0 })
		contains(t, "stall_reason", f.Status("v1.0.0").Summary.StallReason, reason)
		wantNothing(t, "at "+event, prod)
	}

	f.Refused(http.MethodPost, rolloutPath("v1.0.0")+"/approve", nil, http.StatusConflict, "approval")
	staging.Apply()
	awaitGate("soaking", "rollout.soaking")
	f.Skip(601 * time.Second)
	awaitGate("approval", "rollout.awaiting_approval")
	post(f, rolloutPath("v1.0.0")+"/approve", nil)
	awaitGate("window", "rollout.awaiting_window")
	f.Skip(3 * time.Hour)
	f.Await("the window to open", func() bool { return prod.Assignment().Work != nil })
	prod.Apply()
	status := f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	equal(t, "tolerated", strings.Join(status.Summary.ToleratedMachines, ","), "prod-dead")
	contains(t, "the log", events(f, "type=rollout.tolerated")[0].Text, "prod-dead")
}
