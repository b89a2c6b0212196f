package server_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// goBack replaces the server with a restore of the backup.
func goBack(t *testing.T, f *fleet, backup string, flags ...string) {
	t.Helper()
	f.Check(f.StopServer())
	target := vacant(t)
	f.Check(run(t, target, append([]string{"restore", backup}, flags...)...))
	f.Config.DataDir, f.Config.Database = target.DataDir, target.Database
	f.Check(f.StartServer(t.Context()))
}

func awaitKeepsLostWork(f *fleet, hostname string) {
	f.T.Helper()
	f.Await(hostname+" to be found ahead", func() bool {
		return strings.Contains(sandboxtest.Get[protocol.Explanation](f, machinePath(hostname)+"/why").Text, "keeps work that this database has lost")
	})
}

func TestARestoreSendsNoMachineBack(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	m := f.Agent("web-1", "staging", "web")
	// A scripted machine does not date its work, and names only its release.
	undated := f.Scripted("web-2", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	undated.Apply()
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	backup := backUp(t, f)
	f.Deploy("v1.1.0", sandboxtest.Motd("two"))
	undated.Apply()
	f.AwaitRollout("v1.1.0", protocol.RolloutCompleted)

	undated.Close()
	goBack(t, f, backup)
	f.Await("the pause", func() bool { return machine(f, "web-1").PauseConfirmed })
	f.Patch(ringPath("web"), body{"wave_ladder": []protocol.WaveStep{{AfterSeconds: 3600, Pct: 100}}})
	build, err := f.API.Build(t.Context(), protocol.BuildRequest{GitRef: "v1.1.0"})
	f.Check(err)
	post(f, protocol.PathRollouts, body{"config_release_uuid": build.ReleaseUUID})
	post(f, envPath("staging")+"/unpause", nil)
	awaitKeepsLostWork(f, "web-1")
	equal(t, "work for a machine that the ladder has not reached", undated.Assignment().Work, nil)
	equal(t, "the motd", motd(m), "two")

	f.Patch(ringPath("web"), body{"waves": false, "wave_ladder": []protocol.WaveStep{{Pct: 100}}})
	equal(t, "the release once the ladder has", undated.Apply().ReleaseUUID, build.ReleaseUUID)
	f.AwaitRollout("v1.1.0", protocol.RolloutCompleted)
	equal(t, "the results afterwards", results(f, "web-1")[0].Outcome, protocol.OutcomeConverged)
}

func TestAMachineKeepsLostValuesUntilARolloutOrAnImmediateEdit(t *testing.T) {
	t.Parallel()
	setMotd := func(f *fleet, query, text string) {
		f.Patch(protocol.PathAccount+query, body{"config_values": body{"motd": text}})
	}
	for want, reach := range map[string]func(*fleet){
		"old":    func(f *fleet) { post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.0.0"}) },
		"urgent": func(f *fleet) { setMotd(f, "?immediate=true", "urgent") },
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			f := sandboxtest.Standard(t)
			f.Delete(envPath("prod"))
			setMotd(f, "", "old")
			m := f.Agent("web-1", "staging", "web")
			f.Deploy("v1.0.0", sandboxtest.Motd("{{ values.motd }}"))
			f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
			backup := backUp(t, f)
			setMotd(f, "", "new")
			awaitMotd(f, m, "new")

			goBack(t, f, backup, "--no-pause")
			awaitKeepsLostWork(f, "web-1")
			equal(t, "the motd", motd(m), "new")
			reach(f)
			awaitMotd(f, m, want)
			awaitState(f, "v1.0.0", "web-1", protocol.MachineApplied)
		})
	}
}

func TestALostEditThatIsMadeAgainSendsNoValueBack(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	edit := func(text string) { f.Patch(protocol.PathAccount, body{"config_values": body{"motd": text}}) }
	edit("old")
	m := f.Scripted("web-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("{{ values.motd }}"))
	m.Apply()
	backup := backUp(t, f)
	f.Skip(time.Minute)
	edit("new")
	m.Status.OfferedAtMS = m.Apply().OfferedAtMS

	m.Close()
	goBack(t, f, backup)
	m.Assignment()
	edit("new")
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.0.0"})
	post(f, envPath("staging")+"/unpause", nil)
	equal(t, "the value that comes with the rollout", m.Work().Values["motd"], "new")
}

func TestACertificateRenewedSinceTheBackupConnectsUntilATakeover(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	first := f.Scripted("web-1", "staging", "web").Agent
	backup := backUp(t, f)
	second := renew(f, first)
	third := renew(f, second)
	for _, m := range []interface{ Close() }{first, second, third} {
		m.Close()
	}

	goBack(t, f, backup)
	f.Check(poll(f, third))
	fourth := renew(f, third)
	f.Check(poll(f, fourth))
	f.WantRefusal(poll(f, second), http.StatusUnauthorized, "")

	f.ScriptedWith(enrollmentToken(f, body{"hostname": "web-1"}).Token, "web-1")
	f.WantRefusal(poll(f, fourth), http.StatusUnauthorized, "taken over")
}
