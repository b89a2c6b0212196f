package server_test

import (
	"net/http"
	"os"
	"testing"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

// brokenOnDB writes the motd everywhere, and fails in the ring db.
func brokenOnDB(content string) sandboxtest.Files {
	files := sandboxtest.Motd(content)
	files["db/layer.yaml"] = `datum: v1alpha1
type: Layer
name: db
match: {labels: {kedge/ring: db}}
---
datum: v1alpha1
type: Directory
name: data
desired: {path: /srv/db, owner: no-such-user}
`
	return files
}

func TestARingHaltsInStagingAndAHotfixReachesItFirst(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	web, db := f.Agent("stg-web", "staging", "web"), f.Agent("stg-db", "staging", "db")
	late, prod := f.Agent("stg-late", "staging", "web"), f.Agent("web-1", "prod", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)

	f.Check(late.Stop())
	f.Deploy("v1.1.0", brokenOnDB("two"))
	awaitState(f, "v1.1.0", "stg-db", protocol.MachineFailed)
	awaitState(f, "v1.1.0", "stg-web", protocol.MachineApplied)
	status := f.Status("v1.1.0")
	equal(t, "while web has a machine to go", status.Rollout.Status, protocol.RolloutRunning)
	equal(t, "halted rings", len(status.Summary.HaltedRings), 1)
	contains(t, "stall_reason", status.Summary.StallReason, "db")
	equal(t, "web goes on", motd(web), "two")
	awaitMotd(f, db, "one")
	failures := sandboxtest.Get[[]protocol.FailureGroup](f, rolloutPath("v1.1.0")+"/failures")
	if len(failures) != 1 || failures[0].Ref != "Directory[data]" || failures[0].Hostnames[0] != "stg-db" {
		t.Errorf("failures: %+v", failures)
	}

	post(f, releasePath("v1.1.0")+"/yank", body{"reason": "broke the db ring"})
	f.AwaitRollout("v1.1.0", protocol.RolloutHalted)
	f.Refused(http.MethodPatch, releasePath("v1.1.0"), body{"is_latest": true}, http.StatusUnprocessableEntity, "yanked")
	f.Refused(http.MethodPost, protocol.PathRollouts, body{"config_release_uuid": "v1.1.0"}, http.StatusUnprocessableEntity, "yanked")
	late.Start()

	// With the ladders shut, only the machines that had the bad release may move.
	shut := body{"wave_ladder": []protocol.WaveStep{{AfterSeconds: 0, Pct: 0}, {AfterSeconds: 3600, Pct: 100}}}
	f.Patch(ringPath("web"), shut)
	f.Patch(ringPath("db"), shut)
	f.Tag("v1.1.1", sandboxtest.Motd("three"))
	_, err := f.API.Build(t.Context(), protocol.BuildRequest{GitRef: "v1.1.1", FixesVersion: "v1.1.0"})
	f.Check(err)
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v1.1.1"})
	awaitState(f, "v1.1.1", "stg-db", protocol.MachineApplied)
	awaitState(f, "v1.1.1", "stg-web", protocol.MachineApplied)
	equal(t, "a healthy machine", states(f, "v1.1.1")["stg-late"], protocol.MachineWaiting)
	equal(t, "the healthy machine's motd", motd(late), "one")
	equal(t, "prod's motd", motd(prod), "one")

	f.Await("the hotfix to climb both ladders", func() bool {
		if status := f.Status("v1.1.1"); status.Summary.Blocking.Waiting > 0 {
			f.Skip(time.Hour)
		}
		return motd(prod) == "three"
	})
	f.AwaitRollout("v1.1.1", protocol.RolloutCompleted)
}

func TestAMissingSecretHoldsPromotionUntilItIsCreated(t *testing.T) {
	t.Parallel()
	for name, template := range map[string]string{"in values": "{{ values.password }}", "in a manifest": "{{ secrets.PASSWORD }}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := sandboxtest.Standard(t)
			staging, prod := f.Agent("stg", "staging", "web"), f.Agent("prod", "prod", "web")
			if name == "in values" {
				f.Patch(protocol.PathAccount, body{"config_values": body{"password": "{{ secrets.PASSWORD }}"}})
			}
			f.Deploy("v1.0.0", sandboxtest.Motd(template))
			status := f.Status("v1.0.0")
			equal(t, "blocking.errored", status.Summary.Blocking.Errored, 1)
			contains(t, "stall_reason", status.Summary.StallReason, "PASSWORD")

			post(f, protocol.PathSecrets, body{"name": "PASSWORD", "value": "first-password"})
			f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
			equal(t, "motd", motd(prod), "first-password")

			f.Patch(protocol.PathSecrets+"/PASSWORD", body{"value": "second-password"})
			awaitMotd(f, staging, "second-password")
			awaitMotd(f, prod, "second-password")
		})
	}
}

func TestAMachineGatesOnlyIfItWasPausedBeforeApplying(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	after, before := f.Agent("after", "staging", "web"), f.Agent("before", "staging", "web")
	prod := f.Agent("prod", "prod", "web")
	post(f, machinePath("before")+"/config-pause", body{"reason": "a disk swap"})
	f.Await("the pause to be confirmed", func() bool { return machine(f, "before").PauseConfirmed })

	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	awaitState(f, "v1.0.0", "after", protocol.MachineApplied)
	post(f, machinePath("after")+"/config-pause", nil)
	summary := f.Status("v1.0.0").Summary
	equal(t, "blocking", summary.Blocking, protocol.Blocking{Paused: 1})
	contains(t, "stall_reason", summary.StallReason, "before")
	equal(t, "the paused machine's motd", motd(before), "")
	equal(t, "prod's motd", motd(prod), "")

	post(f, machinePath("before")+"/config-unpause", nil)
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	equal(t, "still paused", machine(f, "after").ConfigPaused, true)
	equal(t, "its motd", motd(after), "one")
}

func TestReapplyAtEachScopeUndoesAHandEdit(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Agent("web-1", "staging", "web")
	f.Agent("web-2", "prod", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)

	for generation, scope := range []struct {
		path     string
		machines int
	}{{machinePath("web-1") + "/config-reapply", 1}, {ringPath("web") + "/reapply", 2}, {envPath("staging") + "/reapply", 1}} {
		f.Check(os.WriteFile(m.Path("/etc/motd"), []byte("edited"), 0o644))
		equal(t, scope.path, sandboxtest.Post[protocol.Reapplied](f, scope.path, nil).Machines, scope.machines)
		f.Await("the new generation", func() bool { return results(f, "web-1")[0].AppliedGeneration == int64(generation)+1 })
		equal(t, "motd", motd(m), "one")
	}
}

func TestARolloutGoesOnAcrossRestarts(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	staging, prod := f.Scripted("stg", "staging", "web"), f.Agent("prod", "prod", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	work := staging.Work()
	f.Restart()
	staging.Close()
	equal(t, "the offer", staging.Apply().WorkID, work.WorkID)
	f.Restart()
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	equal(t, "motd", motd(prod), "one")

	newcomer := f.Agent("new", "prod", "db")
	awaitMotd(f, newcomer, "one")
}
