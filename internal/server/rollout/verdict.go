package rollout

import "kedge/internal/protocol"

// verdict is where one machine stands. The status shows it, and the gates count it.
type verdict struct {
	// state is empty for a retired machine, which counts nowhere.
	state    protocol.MachineState
	err      error
	eligible bool
	// gates means that promotion waits for it, unless it is excusable and the environment's tolerance covers it.
	gates, excusable bool
	silent           bool
	// failing is the release that it is failing on, if any.
	failing string
	// latched means that it has stopped trying that. spared means that its state is failed only because its ring halted.
	latched, spared bool
	// other means that the failure is not charged to the release.
	other bool
	// In a ring with waves, the next one waits for those inWave, and is drawn from the pickable.
	// A pickable machine is inTheWay if it holds a slot for work that it may never finish.
	inWave, pickable, inTheWay bool

	// queued machines wait for a slot, lowest rank first. A reserved slot is one under which nothing was sent yet.
	queued, holds, reserved, settling bool
	rank                              int
	// stuck means that it holds a slot which time alone will not free.
	stuck bool
}

// judge places a machine in the rollout that a describes, for a reader. No gate rests on it.
func (t *terms) judge(n *node, a *admission) verdict { return t.judgeBy(n, a, t.knownPlan(n)) }

func (t *terms) judgeBy(n *node, a *admission, p plan) (v verdict) {
	if n.Retired {
		return v
	}
	v.eligible = a.elects(n)
	v.silent = !t.now.Before(t.fleet.silentAt(n.Machine))
	// A new generation is a new try, so the failures before it no longer count.
	if n.Result.Failed && n.Result.Generation == t.generation+n.GenerationOffset {
		v.failing, v.latched, v.other = n.Result.ReleaseUUID, n.Result.Latched, n.Result.Other
	}
	if n.Slot != nil {
		v.holds, v.reserved, v.settling = true, !n.Slot.Started, n.settling()
		last := n.lastOffer()
		v.stuck = !v.settling && (n.Slot.Stalled || t.withheld(n.Machine) || t.offline(n.Machine) || !p.fresh && (!last.unanswered() || p.work != last.WorkID))
	}
	if p.queued {
		v.queued, v.rank = true, n.bucket(p.work.ReleaseUUID)
		if p.work.ReleaseUUID != t.running.release || !t.running.repairs(n.Machine) {
			v.rank += 100
		}
	}
	if a.release == "" {
		v.state = protocol.MachineWaiting
		return v
	}

	due := p.target.ReleaseUUID == a.release
	v.gates = true
	switch {
	case t.pauses(n.Machine):
		// The release is what counts here, so that a rotation during maintenance wedges nothing.
		v.state, v.gates = protocol.MachinePaused, n.Applied.ReleaseUUID != a.release || n.Result.Failed
	case t.hasApplied(n, a.release, &p):
		v.state, v.gates = protocol.MachineApplied, false
	case due && p.err != nil:
		v.state, v.err = protocol.MachineErrored, p.err
	case v.failing == a.release, a.halted && (a.active || a.passed):
		v.state, v.spared = protocol.MachineFailed, v.failing != a.release
	default:
		v.state = comingState(due, p.queued && p.action == Take)
		v.excusable = v.silent && t.env != nil && t.env.OfflineTolerancePct > 0 && n.Given.ReleaseUUID != a.release
	}
	if a.active && t.ring.Waves {
		v.placeInWave(n.Machine, a.release)
	}
	return v
}

func comingState(due, queued bool) protocol.MachineState {
	switch {
	case !due:
		return protocol.MachineWaiting
	case queued:
		return protocol.MachineQueued
	default:
		return protocol.MachinePending
	}
}

// hasApplied reports whether the machine's latest work is the release with its current values and
// generation, and has succeeded.
func (t *terms) hasApplied(n *node, release string, p *plan) bool {
	last := n.lastOffer()
	if _, ahead := t.fleet.ahead(n.Machine); ahead || t.env == nil || !last.Succeeded || last.ReleaseUUID != release {
		return false
	}
	if p.held || p.err != nil && p.target.ReleaseUUID == release {
		return p.err == nil
	}
	if p.work.ReleaseUUID == release {
		return p.work == last.WorkID
	}
	if p.booked && len(t.fleet.machines) > maxUnbooked {
		return true // no review has rendered a release that the machine is leaving
	}
	work, err := t.work(n.Machine, release, t.fleet.view(n.Machine, t.env))
	return err == nil && work == last.WorkID
}

// tally adds up verdicts.
type tally struct {
	total, eligible, holders, reserved, settling, stuck int
	spared, inWave, queuedInWave, pickable, inTheWay    int
	// absent counts the silent machines that a rollout or a queue is waiting for.
	absent int
	// gating leaves out the excusable machines.
	states, gating, excusable protocol.StateCounts
}

// counter returns a function that adds sign to a count if a condition holds.
func counter(sign int) func(count *int, condition bool) {
	return func(count *int, condition bool) {
		if condition {
			*count += sign
		}
	}
}

// add counts a verdict in, or with a sign of -1 out again.
func (t *tally) add(v *verdict, sign int) {
	if v.state == "" {
		return
	}
	count := counter(sign)
	t.total += sign
	*t.states.Of(v.state) += sign
	count(&t.eligible, v.eligible)
	count(&t.holders, v.holds)
	count(&t.reserved, v.reserved)
	count(&t.settling, v.settling)
	count(&t.stuck, v.stuck)
	count(&t.spared, v.spared)
	count(&t.inWave, v.inWave)
	count(&t.queuedInWave, v.inWave && v.queued)
	count(&t.pickable, v.pickable)
	count(&t.inTheWay, v.inTheWay)
	count(&t.absent, v.excusable || v.silent && (v.queued || v.reserved))
	count(t.gating.Of(v.state), v.gates && !v.excusable)
	count(t.excusable.Of(v.state), v.excusable)
}

func (t *tally) merge(other *tally) {
	t.total += other.total
	t.eligible += other.eligible
	t.holders += other.holders
	t.reserved += other.reserved
	t.settling += other.settling
	t.stuck += other.stuck
	t.spared += other.spared
	t.inWave += other.inWave
	t.queuedInWave += other.queuedInWave
	t.pickable += other.pickable
	t.inTheWay += other.inTheWay
	t.absent += other.absent
	addStates(&t.states, &other.states)
	addStates(&t.gating, &other.gating)
	addStates(&t.excusable, &other.excusable)
}

func addStates(sum, more *protocol.StateCounts) {
	for _, state := range protocol.MachineStates {
		*sum.Of(state) += *more.Of(state)
	}
}

// applied reports whether nothing in the tally holds a promotion, given whether its silent machines are excused.
func (t *tally) applied(excused bool) bool {
	var none protocol.StateCounts
	return t.gating == none && t.settling == 0 && (excused || t.excusable == none)
}

// tolerates reports whether an environment with this tally may go on without that many machines.
func (t *tally) tolerates(env *environment, machines int) bool {
	return machines*100 <= t.total*env.OfflineTolerancePct
}

// blocking is what keeps an environment with this tally from clearing, and how many machines it excuses.
func (t *tally) blocking(env *environment) (blocking protocol.Blocking, tolerated int) {
	blocking = protocol.Blocking{
		Pending: t.gating.Pending, Queued: t.gating.Queued, Waiting: t.gating.Waiting,
		Failed: t.gating.Failed, Errored: t.gating.Errored, Paused: t.gating.Paused, Settling: t.settling,
	}
	if silent := t.excusable.Pending + t.excusable.Queued + t.excusable.Waiting; t.tolerates(env, silent) {
		return blocking, silent
	}
	blocking.Pending += t.excusable.Pending
	blocking.Queued += t.excusable.Queued
	blocking.Waiting += t.excusable.Waiting
	return blocking, 0
}
