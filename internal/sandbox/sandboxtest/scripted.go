package sandboxtest

import (
	"crypto/rand"
	"errors"

	"kedge/internal/client"
	"kedge/internal/protocol"
)

// Scripted is an enrolled machine that does only what the test tells it to, over the real protocol.
type Scripted struct {
	*client.Agent
	protocol.Identity
	// Status is what it says of itself when it polls.
	Status protocol.AgentStatus
	fleet  *Fleet
}

// Scripted enrols a machine that has no agent.
func (f *Fleet) Scripted(hostname, environment, ring string) *Scripted {
	f.T.Helper()
	token, err := f.EnrollmentToken(f.T.Context(), protocol.EnrollmentRequest{EnvironmentSlug: environment, RingSlug: ring})
	f.Check(err)
	return f.ScriptedWith(token, hostname)
}

// ScriptedWith is Scripted for an enrolment token of the test's own.
func (f *Fleet) ScriptedWith(token, hostname string) *Scripted {
	f.T.Helper()
	credentials, err := client.Enroll(f.T.Context(), f.Server.URL, token, hostname, nil)
	f.Check(err)
	agent, err := client.NewAgent(credentials, nil)
	f.Check(err)
	f.T.Cleanup(agent.Close)
	return &Scripted{Agent: agent, Identity: credentials.Identity, fleet: f}
}

// Assignment asks what to run, without waiting.
func (m *Scripted) Assignment() *protocol.Assignment {
	m.fleet.T.Helper()
	assignment, err := m.Poll(m.fleet.T.Context(), protocol.Poll{Status: m.Status})
	m.fleet.Check(err)
	return assignment
}

// Work returns the work that the machine must have on offer.
func (m *Scripted) Work() protocol.Work {
	m.fleet.T.Helper()
	work := m.Assignment().Work
	if work == nil {
		m.fleet.T.Fatalf("%s has no work", m.Hostname)
	}
	return *work
}

// Apply takes the work on offer and reports a pass with these units, which fails if one of them does.
func (m *Scripted) Apply(units ...protocol.Unit) protocol.Work {
	m.fleet.T.Helper()
	return m.Finish(protocol.NewPass(m.Hostname, "", units, false))
}

// Finish takes the work on offer and reports this pass.
func (m *Scripted) Finish(pass protocol.Pass) protocol.Work {
	m.fleet.T.Helper()
	work := m.Work()
	result := protocol.Result{ID: rand.Text(), WorkID: work.WorkID, Pass: pass}
	if result.Pass.Outcome != protocol.OutcomeFailed {
		m.Status.ReleaseUUID = work.ReleaseUUID
	}
	m.fleet.Check(m.Report(m.fleet.T.Context(), protocol.Report{Results: []protocol.Result{result}}))
	return work
}

// Fail is Apply with one failed unit.
func (m *Scripted) Fail(ref, reason string) {
	m.fleet.T.Helper()
	m.Apply(protocol.Unit{Ref: ref, Action: protocol.ActionUpdate, State: protocol.UnitFailed, Reason: reason})
}

// LeaveRemains fails the work on offer, with Exec[migrate] not undone and File[old] as a leftover. It then
// answers a preview of a version with the same leftover, and returns the preview's UUID.
func (m *Scripted) LeaveRemains(version string) string {
	m.fleet.T.Helper()
	leftover := protocol.Leftover{Ref: "File[old]", Reason: "/etc/old stays"}
	pass := protocol.FailedPass(m.Hostname, "Service[shop]", errors.New("it died"))
	pass.Undone, pass.NotUndone = true, []protocol.Remnant{{Ref: "Exec[migrate]", Reason: "it has no undo"}}
	pass.Leftovers = []protocol.Leftover{leftover}
	m.Finish(pass)
	preview := Post[protocol.Preview](m.fleet, client.Item(protocol.PathReleases, version)+"/preview", JSON{})
	m.fleet.Check(m.AnswerPreview(m.fleet.T.Context(), protocol.PreviewAnswer{UUID: preview.UUID, Units: []protocol.Unit{
		{Ref: leftover.Ref, Action: protocol.ActionNone, State: protocol.UnitSkipped, Reason: leftover.Reason},
	}}))
	return preview.UUID
}
