package server_test

import (
	"os"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/sandbox"
	"kedge/internal/sandbox/sandboxtest"
)

// greeting writes a name and the value word to the motd, and makes the file /etc/NAME.
func greeting(name string) sandboxtest.Files {
	files := sandboxtest.Motd(name + " {{ values.word }}")
	files["own.yaml"] = "datum: v1alpha1\ntype: File\nname: own\ndesired: {path: /etc/" + name + ", content: x}\n"
	return files
}

// obstruct makes greeting(name) fail on a machine, until unblock is called.
func obstruct(f *fleet, m *sandbox.Machine, name string) (unblock func()) {
	f.Check(os.MkdirAll(m.Path("/etc/"+name+"/in-the-way"), 0o755))
	return func() { f.Check(os.RemoveAll(m.Path("/etc/" + name))) }
}

func setWord(f *fleet, path, word string) {
	f.T.Helper()
	f.Patch(path, body{"config_values": body{"word": word}})
}

func TestASecretRotatesOnTheEarlierReleaseAfterAHalt(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	staging, prod := f.Agent("stg-1", "staging", "web"), f.Agent("web-1", "prod", "web")
	post(f, protocol.PathSecrets, body{"name": "WORD", "value": "first-sesame"})
	setWord(f, protocol.PathAccount, "{{ secrets.WORD }}")
	f.Deploy("v1.0.0", greeting("one"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	unblock := obstruct(f, staging, "two")
	f.Deploy("v2.0.0", greeting("two"))
	f.AwaitRollout("v2.0.0", protocol.RolloutHalted)

	f.Patch(protocol.PathSecrets+"/WORD", body{"value": "second-sesame"})
	awaitMotd(f, staging, "one second-sesame")
	awaitMotd(f, prod, "one second-sesame")
	equal(t, "the machine that failed", states(f, "v2.0.0")["stg-1"], protocol.MachineFailed)

	unblock()
	post(f, protocol.PathRollouts, body{"config_release_uuid": "v2.0.0"})
	f.AwaitRollout("v2.0.0", protocol.RolloutCompleted)
	equal(t, "the motds", motd(staging)+", "+motd(prod), "two second-sesame, two second-sesame")
}

func TestAMovedMachineGetsProductionsValuesOnlyWithAnAdmittedRelease(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	moved := f.Agent("stg-1", "staging", "web")
	f.Agent("stg-2", "staging", "web")
	f.Agent("web-1", "prod", "web")
	setWord(f, envPath("staging"), "staging")
	setWord(f, envPath("prod"), "prod")
	f.Deploy("v1.0.0", greeting("one"))
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	f.Patch(envPath("prod"), body{"requires_approval": true})
	f.Deploy("v2.0.0", greeting("two"))
	f.Await("the wait for approval", func() bool { return f.Status("v2.0.0").Summary.AwaitingApproval })

	f.Patch(machinePath("stg-1"), body{"environment_slug": "prod"})
	post(f, machinePath("stg-1")+"/config-pause", nil) // to know when the agent has heard of the move
	f.Await("the pause", func() bool { return machine(f, "stg-1").PauseConfirmed })
	before := len(results(f, "stg-1"))
	post(f, machinePath("stg-1")+"/config-unpause", nil)
	f.Await("a pass", func() bool { return len(results(f, "stg-1")) > before })
	equal(t, "the motd before approval", motd(moved), "two staging")

	post(f, rolloutPath("v2.0.0")+"/approve", nil)
	f.AwaitRollout("v2.0.0", protocol.RolloutCompleted)
	equal(t, "the motd afterwards", motd(moved), "two prod")
}

func TestValuesThatFailAreRevertedAndCanBeTakenBack(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Delete(envPath("prod"))
	f.Patch(ringPath("web"), body{"failure_count_threshold": 0, "max_in_flight": 1})
	first, second := f.Agent("web-1", "staging", "web"), f.Agent("web-2", "staging", "web")
	files := sandboxtest.Motd("{{ values.word }}")
	files["own.yaml"] = "datum: v1alpha1\ntype: File\nname: own\ndesired: {path: '/etc/{{ values.word }}', content: x}\n"
	setWord(f, protocol.PathAccount, "good")
	f.Deploy("v1.0.0", files)
	f.AwaitRollout("v1.0.0", protocol.RolloutCompleted)
	obstruct(f, first, "bad")
	obstruct(f, second, "bad")

	setWord(f, protocol.PathAccount, "bad")
	awaitChange(f, protocol.ChangeHalted)
	f.Restart()
	equal(t, "the machines", latestChange(f).Machines, protocol.StateCounts{Failed: 1, Waiting: 1})
	awaitMotd(f, first, "good")
	awaitMotd(f, second, "good")

	setWord(f, protocol.PathAccount, "good")
	awaitChange(f, protocol.ChangeCompleted)
	f.Await("both to have applied", func() bool { return f.Status("v1.0.0").Summary.Applied == 2 })
	equal(t, "slots held", f.Status("v1.0.0").Summary.HoldingSlots, 0)
}
