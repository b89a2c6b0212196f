package rollout

import (
	"fmt"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
)

// holdups names the machines of the active environment that keep a rollout from moving, by cause.
type holdups struct {
	failing, errored, paused, settling roll
	// silent machines gate whatever the tolerance; excusable ones only when there are too many.
	silent, excusable roll
	// These are heard from, but are in observe mode, have sat on their work, or lie above their ladder's top.
	observing, overdue, unelected roll
	// These hold a slot for work that has not succeeded, and are stuck on earlier work or paused.
	stuck, pausedHolders roll
	// ahead machines keep work that the database has lost.
	ahead roll
	// latched counts the failing machines that have stopped trying.
	latched int
	// renderError is that of the first errored machine.
	renderError error
	// unstarted counts the machines that would have to start the release.
	unstarted int
}

func (h *holdups) add(t *terms, a *admission, n *node, v *verdict) {
	if v.settling {
		h.settling.add(n.Hostname)
	}
	switch v.state {
	case protocol.MachineApplied:
	case protocol.MachineFailed:
		if h.failing.add(n.Hostname); v.latched {
			h.latched++
		}
	case protocol.MachineErrored:
		if h.errored.add(n.Hostname); h.errored.first[0] == n.Hostname {
			h.renderError = v.err
		}
	case protocol.MachinePaused:
		if v.gates {
			h.paused.add(n.Hostname)
		} else if v.holds && !v.settling {
			h.pausedHolders.add(n.Hostname)
		}
	default:
		h.addComing(t, a, n, v)
	}
}

func (h *holdups) addComing(t *terms, a *admission, n *node, v *verdict) {
	if !t.open && n.onDisk() != a.release {
		h.unstarted++
	}
	last, pending := n.lastOffer(), v.state == protocol.MachinePending
	overdue := !last.At.IsZero() && !last.Succeeded && t.now.Sub(later(last.At, t.fleet.inputs.UpSince)) >= SilentAfter
	if v.holds && !v.reserved && overdue && last.ReleaseUUID != a.release {
		h.stuck.add(n.Hostname)
	}
	switch {
	case v.excusable:
		h.excusable.add(n.Hostname)
	case v.silent:
		h.silent.add(n.Hostname)
	case t.fleet.outdatedFor(n.Machine, a.release):
		h.ahead.add(n.Hostname)
	case pending && n.Agent.Observing:
		h.observing.add(n.Hostname)
	case pending && overdue && last.ReleaseUUID == a.release:
		h.overdue.add(n.Hostname)
	case v.state == protocol.MachineWaiting && !t.ring.Waves:
		if _, ok := stepPast(t.ring, n.bucket(a.release)); !ok {
			h.unelected.add(n.Hostname)
		}
	}
}

// mayMove reports whether time or the machine's own agent may take it further. One that waits in line, for a
// wave or for another ring moves only if some other machine does.
func (t *terms) mayMove(r *Rollout, a *admission, n *node, v *verdict) bool {
	switch {
	case v.settling:
		return true
	case v.holds && v.state != protocol.MachinePaused && v.failing == "" && !n.Agent.Observing:
		return true
	case v.state == protocol.MachineFailed:
		return !v.latched && !v.spared && !a.halted
	case v.state == protocol.MachinePending:
		return !n.Agent.Observing
	case v.state == protocol.MachineWaiting && !v.eligible:
		_, at := r.stepAhead(t.env, t.ring, n.bucket(a.release), t.now)
		return at != nil
	default:
		return false
	}
}

// needsFix reports whether a running rollout has come to rest on a fault. An approval, a pause and a silence
// are no faults: people and machines end them in the ordinary course.
func (s *survey) needsFix() bool {
	r, env, h := s.rollout, s.active, &s.holdups
	if r != s.fleet.running() || s.moving || s.fleet.backlogged(s.now) {
		return false
	}
	if env == nil {
		return true
	}
	faults := h.latched + h.errored.count + h.observing.count + h.unelected.count + h.ahead.count + len(r.HaltedRings)
	return r.Cursor.Entered && !env.ConfigPaused && (faults > 0 || s.environments[env.Slug].total == 0)
}

// stallReason says in one sentence why the cursor is not moving. It is empty while machines are at work or
// the ladder has steps to come, and for a rollout that is over.
func (s *survey) stallReason() string {
	r, env := s.rollout, s.active
	switch {
	case r.Status == protocol.RolloutHalted:
		return because("The rollout is halted", r.Reason) + "."
	case r.Status != protocol.RolloutRunning:
		return ""
	case env == nil:
		return "The account has no environment to roll out to."
	case env.ConfigPaused:
		return because("Environment "+env.Slug+" is paused", env.ConfigPauseReason) + "."
	case len(r.HaltedRings) > 0:
		return "Promotion is blocked: " + haltedRingsReason(r) + "."
	}
	p := s.fleet.passageOf(r)
	switch holding := s.holdups.reason(p, s.environments[env.Slug], s.now); {
	case !p.entered:
		return p.reason(atEntry, s.now)
	case holding != "" || p.convergedAt.IsZero():
		return holding
	default:
		return p.reason(atExit, s.now)
	}
}

// reason puts what needs an operator before what only needs time.
func (h *holdups) reason(p *passage, sum *tally, now time.Time) string {
	env := p.env
	blocking, tolerated := sum.blocking(env)
	say := func(format string, args ...any) string {
		return sentence("In " + env.Slug + ", " + fmt.Sprintf(format, args...))
	}
	switch {
	case sum.total == 0:
		return say("nothing can converge: no machine has both this environment and a ring")
	case sum.states.Paused == sum.total && h.paused.count > 0:
		return say("nothing can converge: every machine is paused, and %s not applied the release", h.paused.does("has", "have"))
	case sum.states.Paused == sum.total:
		return say("nothing can converge: every machine is paused")
	case h.failing.count > 0:
		return say("%s failing", h.failing.does("is", "are"))
	case h.errored.count > 0:
		return say("%s", because(h.errored.does("is", "are")+" errored", h.renderError.Error()))
	case h.paused.count > 0:
		return say("%s paused before applying the release, and %s it until unpaused or unassigned from the environment",
			h.paused.does("was", "were"), h.paused.verb("holds", "hold"))
	case h.pausedHolders.count > 0 && blocking.Queued > 0:
		return say("%s paused while holding a slot, with %s in line", h.pausedHolders.does("is", "are"), phrase.Count(blocking.Queued, "machine"))
	case h.stuck.count > 0 && blocking.Queued > 0:
		return say("%s a slot for earlier work that has not succeeded, with %s in line", h.stuck.does("holds", "hold"), phrase.Count(blocking.Queued, "machine"))
	case h.silent.count > 0:
		return say("%s been silent for over %s", h.silent.does("has", "have"), phrase.Span(SilentAfter))
	case h.excusable.count > 0 && tolerated == 0:
		return say("%s silent, which is more than the offline tolerance of %d%%", h.excusable.does("is", "are"), env.OfflineTolerancePct)
	case tolerated > 0 && tolerated+sum.states.Paused == sum.total:
		return say("nothing can converge: every machine is silent or paused")
	case h.ahead.count > 0:
		return say("%s work that is later than this rollout, and that the database has lost; start the rollout of the current release", h.ahead.does("has", "have"))
	case h.observing.count > 0:
		return say("%s in observe mode, which never applies a release", h.observing.does("is", "are"))
	case h.unelected.count > 0:
		return say("%s never elected, because the wave_ladder tops out below 100%%", h.unelected.does("is", "are"))
	case h.unstarted > tolerated:
		return p.reason(atStart, now)
	case h.overdue.count > 0:
		return say("%s offered the release over %s ago, with no result yet", h.overdue.does("was", "were"), phrase.Span(SilentAfter))
	case h.settling.count > 0 && blocking.Pending == 0:
		return say("%s applied the release and %s still settling", h.settling.does("has", "have"), h.settling.verb("is", "are"))
	default:
		return ""
	}
}
