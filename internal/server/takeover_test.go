package server_test

import (
	"testing"

	"kedge/internal/node/agent"
	"kedge/internal/protocol"
	"kedge/internal/sandbox/sandboxtest"
)

func TestAMachineThatEnrolsAgainWithItsDiskAppliesAtOnce(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	m := f.Agent("stg-1", "staging", "web")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	awaitState(f, "v1.0.0", "stg-1", protocol.MachineApplied)

	token := enrollmentToken(f, body{"hostname": "stg-1"}).Token
	_, err := agent.Enroll(t.Context(), m.Config, agent.Enrollment{Server: f.Server.URL, Token: token, Hostname: "stg-1", Replace: true})
	f.Check(err)
	awaitState(f, "v1.0.0", "stg-1", protocol.MachineApplied)
}

func TestARebuiltHolderKeepsItsSlotUntilItIsUp(t *testing.T) {
	t.Parallel()
	f := sandboxtest.Standard(t)
	f.Patch(ringPath("db"), body{"failure_count_threshold": 0, "max_in_flight": 1})
	holder := f.Scripted("db-1", "staging", "db")
	f.Deploy("v1.0.0", sandboxtest.Motd("one"))
	holder.Fail("Service[db]", "it does not start")
	next := f.Scripted("db-2", "staging", "db")

	rebuilt := f.ScriptedWith(enrollmentToken(f, body{"hostname": "db-1"}).Token, "db-1")
	for _, row := range f.Status("v1.0.0").Machines {
		equal(t, row.Hostname+" holds the slot", row.HoldsSlot, row.Hostname == "db-1")
	}
	rebuilt.Apply()
	next.Apply()
}
