package server_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"time"

	"kedge/internal/client"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func enrollmentToken(f *fleet, request body) protocol.EnrollmentToken {
	f.T.Helper()
	return sandboxtest.Post[protocol.EnrollmentToken](f, protocol.PathEnrollmentTokens, request)
}

func enrol(f *fleet, token, hostname string) error {
	_, err := client.Enroll(f.T.Context(), f.Server.URL, token, hostname, nil)
	return err
}

func poll(f *fleet, m *client.Agent) error {
	_, err := m.Poll(f.T.Context(), protocol.Poll{})
	return err
}

func TestARefusedEnrolmentSaysWhyAndChangesNothing(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	used, named, revoked := enrollmentToken(f, body{}), enrollmentToken(f, body{"hostname": "db-1"}), enrollmentToken(f, body{})
	brief, open := enrollmentToken(f, body{"ttl_seconds": 60}), enrollmentToken(f, body{})
	f.Check(enrol(f, used.Token, "web-1"))
	f.Delete(client.Item(protocol.PathEnrollmentTokens, revoked.UUID))
	f.Skip(61 * time.Second)

	f.WantRefusal(enrol(f, used.Token, "web-2"), http.StatusUnauthorized, "used up")
	f.WantRefusal(enrol(f, brief.Token, "web-2"), http.StatusUnauthorized, "expired")
	f.WantRefusal(enrol(f, revoked.Token, "web-2"), http.StatusUnauthorized, "revoked")
	f.WantRefusal(enrol(f, strings.Replace(open.Token, "enroll_", "enroll_X", 1), "web-2"), http.StatusUnauthorized, "unknown")
	f.WantRefusal(enrol(f, named.Token, "web-2"), http.StatusForbidden, "db-1")
	f.WantRefusal(enrol(f, open.Token, "web-1"), http.StatusConflict, "already enrolled")
	f.WantRefusal(enrol(f, open.Token, "web 2<b>"), http.StatusUnprocessableEntity, "hostname")
	f.WantRefusal(enrol(f, open.Token, machine(f, "web-1").UUID), http.StatusUnprocessableEntity, "not a UUID")

	equal(t, "machines", len(sandboxtest.Get[[]protocol.Machine](f, protocol.PathMachines)), 1)
	after := sandboxtest.Get[protocol.EnrollmentToken](f, client.Item(protocol.PathEnrollmentTokens, open.UUID))
	equal(t, "uses", after.Uses, 0)
	equal(t, "the token, asked for again", after.Token, "")
}

func TestTakingOverAHostnameKeepsItsSettingsAndLocksTheOldMachineOut(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	old := f.Scripted("web-1", "staging", "web")
	f.Patch(machinePath("web-1"), body{"config_values": body{"disk": "sdb"}})
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	old.Apply()

	rebuilt := f.ScriptedWith(enrollmentToken(f, body{"hostname": "web-1"}).Token, "web-1")
	f.WantRefusal(poll(f, old.Agent), http.StatusUnauthorized, "taken over")
	equal(t, "applied, before it has", machine(f, "web-1").AppliedVersion, "")
	equal(t, "its values", rebuilt.Work().Values["disk"], "sdb")
	equal(t, "its history", len(results(f, "web-1")), 1)
}

func TestDeletingAMachineEndsItsPollAtOnce(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	etag, ended := m.Assignment().ETag, make(chan error)
	go func() {
		_, err := m.Poll(t.Context(), protocol.Poll{ETag: etag, WaitSeconds: 60})
		ended <- err
	}()
	f.Delete(machinePath("web-1"))
	f.WantRefusal(<-ended, http.StatusUnauthorized, "deleted")
	f.WantRefusal(m.Report(t.Context(), protocol.Report{}), http.StatusUnauthorized, "deleted")
	f.Scripted("web-1", "staging", "web")
	f.WantRefusal(poll(f, m.Agent), http.StatusUnauthorized, "deleted")
}

func renew(f *fleet, m *client.Agent) *client.Agent {
	f.T.Helper()
	credentials, err := m.Renew(f.T.Context())
	f.Check(err)
	renewed, err := client.NewAgent(credentials, nil)
	f.Check(err)
	f.T.Cleanup(renewed.Close)
	return renewed
}

func TestRenewalSurvivesLostAnswersAndRetiresOldKeys(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	first := f.Scripted("web-1", "staging", "web").Agent
	renew(f, first)
	renew(f, first)
	third := renew(f, renew(f, first))
	f.Check(poll(f, third))
	f.WantRefusal(poll(f, first), http.StatusUnauthorized, "")
}

func TestASilentEphemeralMachineIsRetiredAndItsHostnameFreed(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	token := enrollmentToken(f, body{"environment_slug": "staging", "ring_slug": "web", "ephemeral": true, "max_uses": 0}).Token
	back, gone := f.ScriptedWith(token, "asg-1"), f.ScriptedWith(token, "asg-2")
	f.Skip(11 * time.Minute)
	f.Await("both to retire", func() bool { return machine(f, "asg-1").Retired && machine(f, "asg-2").Retired })
	equal(t, "the fleet's size", sandboxtest.Get[protocol.FleetSummary](f, protocol.PathFleet).Machines, 0)

	back.Assignment()
	equal(t, "retired after it returns", machine(f, "asg-1").Retired, false)
	f.ScriptedWith(token, "asg-2")
	f.WantRefusal(poll(f, gone.Agent), http.StatusUnauthorized, "")
}

func TestAMachineShowsAsOfflineOnceItsPollIsCutOff(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	etag := m.Assignment().ETag
	ctx, cutOff := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		_, _ = m.Poll(ctx, protocol.Poll{ETag: etag, WaitSeconds: 60, Status: protocol.AgentStatus{Version: "waiting"}})
		close(ended)
	}()
	f.Await("the poll to arrive", func() bool { return machine(f, "web-1").AgentVersion == "waiting" })
	cutOff()
	<-ended
	f.Await("it to go offline", func() bool {
		f.Skip(time.Second)
		return !machine(f, "web-1").IsOnline
	})
	if silent := f.Now().Sub(machine(f, "web-1").LastSeenAt); silent > 5*time.Minute {
		t.Errorf("it took %s of the server's time", silent)
	}
	m.Assignment()
	equal(t, "online again", machine(f, "web-1").IsOnline, true)
}

func TestTwoMachinesWithOneIdentityAreFlagged(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Scripted("web-1", "staging", "web")
	for i, boot := range []string{"a", "b", "c", "b", "c"} {
		m.Status.BootID = boot
		m.Assignment()
		equal(t, "cloned after the boot "+boot, machine(f, "web-1").Cloned, i >= 3)
	}
	equal(t, "events", len(events(f, "type=machine.cloned")), 1)
}
