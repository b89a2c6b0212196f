package rollout

import "time"

// A restore, or a failover that loses writes, leaves machines on work that the database has never heard of.
// To tell them what the database holds would send them back, so they keep what they have.

// OfferedAtMS is the time of the machine's last offer in Unix milliseconds, or 0. It goes out with the work.
func (m *Machine) OfferedAtMS() int64 {
	if len(m.Offers) == 0 {
		return 0
	}
	return m.lastOffer().At.UnixMilli()
}

// ahead reports whether the machine has work from a history that was lost, and the last moment that this
// history is known to have reached.
func (f *Fleet) ahead(m *Machine) (since time.Time, ahead bool) {
	switch claimed := m.Agent.ReleaseUUID; {
	case len(m.Offers) == 0:
		// What it has is from before it was enrolled.
		return since, false
	case m.Agent.OfferedAtMS > m.OfferedAtMS():
		return time.UnixMilli(m.Agent.OfferedAtMS), true
	case claimed == "" || m.Applied.ReleaseUUID == "" || m.onDisk() == claimed || m.Overtaken:
		return since, false
	default:
		// An agent that does not date its work can still name a release that it was not given.
		r := f.byRelease[claimed]
		return m.lastOffer().At, r == nil || r.Sequence > m.Given.Sequence
	}
}

// keepsWork reports whether the machine is ahead of the database, and no operator has overruled that.
func (f *Fleet) keepsWork(m *Machine) bool {
	since, ahead := f.ahead(m)
	return ahead && !m.OverruledAt.After(since)
}

// overrule has a machine that is ahead of the database take what the database holds.
func (f *Fleet) overrule(n *node, now time.Time) {
	if f.keepsWork(n.Machine) {
		n.OverruledAt = now
		f.saveMachine(n)
	}
}

// outdatedFor reports whether a release's rollout is older than the work that a machine keeps.
func (f *Fleet) outdatedFor(m *Machine, release string) bool {
	if !f.keepsWork(m) {
		return false
	}
	since, _ := f.ahead(m)
	r := f.byRelease[release]
	return r == nil || !r.StartedAt.After(since)
}
