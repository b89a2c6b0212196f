package rollout

import (
	"fmt"
	"strings"
	"time"

	"kedge/internal/protocol"
)

// Why says in one sentence why a machine runs what it runs, and when that will change. One follows for each
// change that it awaits.
func (f *Fleet) Why(machineUUID string, now time.Time) string {
	n := f.machines[machineUUID]
	if n == nil {
		return ""
	}
	t := f.terms(n.cell, now)
	return sentence(n.Hostname+" "+t.standing(n)+t.explain(n)) + t.explainChanges(n)
}

// standing says "runs VERSION" only of a machine on which that release is known to work.
func (t *terms) standing(n *node) string {
	f, release := t.fleet, n.onDisk()
	if _, ahead := f.ahead(n.Machine); ahead && release != n.Agent.ReleaseUUID {
		return "runs a later release"
	}
	if release == "" {
		return "runs no release"
	}
	version := f.version(release)
	if f.releases[release] != nil && !f.servable(release) {
		version += " (yanked)"
	}
	switch {
	case n.Agent.Restoring:
		return "is not back on " + version + " yet"
	case t.onFailedWork(n):
		return "is failing on " + version
	default:
		return "runs " + version
	}
}

// onFailedWork reports whether the machine's latest result failed, and it has not gone back to other work.
func (t *terms) onFailedWork(n *node) bool {
	if !n.Result.Failed || n.Result.ReleaseUUID != n.onDisk() || n.Agent.Restoring {
		return false
	}
	// Values and reapplies fail within one release, so the machine's word on its release does not settle it.
	applied := n.offerIndex(n.Applied)
	return n.Applied.ReleaseUUID != n.Result.ReleaseUUID || applied >= 0 && !n.Offers[applied].Succeeded ||
		t.ring != nil && t.ring.OnFailure == protocol.OnFailureHold
}

// explain continues "HOST runs VERSION".
func (t *terms) explain(n *node) string {
	f, p := t.fleet, t.plan(n)
	target := f.version(p.target.ReleaseUUID)
	work := target
	if p.work.ReleaseUUID == n.onDisk() {
		work = "its changed values or reapply"
	}
	switch {
	case n.Retired:
		return " and was retired when it went silent; it rejoins if it comes back"
	case t.env == nil:
		return " and is served nothing until it has both an environment and a ring"
	case t.pauses(n.Machine):
		return " and changes nothing until " + t.explainPause(n.Machine)
	case p.keeps:
		return " and keeps work that this database has lost, until a later rollout reaches it or an edit is made with --now"
	case p.err != nil && (p.target.ReleaseUUID == "" || p.target.ReleaseUUID == n.onDisk()):
		return because(" and keeps its old values until the new ones render", p.err.Error())
	case p.err != nil:
		return because(fmt.Sprintf(" and cannot be given %s until its values render", target), p.err.Error())
	case p.held:
		return " and takes its changed values in " + t.env.nextWindow(t.now)
	case p.shut:
		return fmt.Sprintf(" and takes %s in %s", target, t.env.nextWindow(t.now))
	case p.queued:
		return fmt.Sprintf(" and takes %s when it gets a slot in ring %s, where it is number %d in line", work, n.Ring, t.placeInLine(n))
	case p.fresh && !t.now.Before(f.silentAt(n.Machine)):
		return fmt.Sprintf(" and has been silent since %s; it takes %s when it is back", clock(n.LastSeen), work)
	case p.action == Stay && !p.fresh && n.lastOffer().Other && n.lastOffer().unanswered():
		return fmt.Sprintf(" and was offered %s at %s, with no result yet", work, clock(n.lastOffer().At))
	case p.fresh:
		return fmt.Sprintf(" and is about to be offered %s", work)
	case n.Result.Failed && n.Result.ReleaseUUID == n.Given.ReleaseUUID:
		return t.explainFailure(n) + "; " + t.explainNext(n, "a fix, a change of its values or a new try")
	case p.action == Take && !n.lastOffer().Succeeded && n.Agent.Observing:
		return fmt.Sprintf(" and only observes, so it applies %s once its agent leaves observe mode", target)
	case p.action == Take && !n.lastOffer().Succeeded:
		return fmt.Sprintf(" and was offered %s at %s, with no result yet", target, clock(n.lastOffer().At))
	}
	return t.explainSteady(n, &p) + "; " + t.explainNext(n, "the next rollout")
}

func (t *terms) explainFailure(n *node) string {
	switch {
	case t.onFailedWork(n):
		return ""
	case n.Result.ReleaseUUID == n.onDisk():
		return " and failed on its changed values or reapply"
	default:
		return " and failed on " + t.fleet.version(n.Result.ReleaseUUID)
	}
}

func (t *terms) explainPause(m *Machine) string {
	switch {
	case m.ConfigPaused:
		return because("it is unpaused", m.ConfigPauseReason)
	case t.ring.ConfigPaused:
		return because("ring "+t.ring.Slug+" is unpaused", t.ring.ConfigPauseReason)
	case t.env.ConfigPaused:
		return because("environment "+t.env.Slug+" is unpaused", t.env.ConfigPauseReason)
	default:
		return because("its local pause ends", m.Agent.LocalPauseReason)
	}
}

func (t *terms) placeInLine(n *node) int {
	own, place := ticket{t.judge(n, &t.running).rank, n.UUID}, 1
	for _, other := range n.cell.members {
		if v := t.judge(other, &t.running); v.queued && own.compare(ticket{v.rank, other.UUID}) > 0 {
			place++
		}
	}
	return place
}

// explainSteady says why a machine with nothing to do has the release that it has.
func (t *terms) explainSteady(n *node, p *plan) string {
	switch onDisk := n.onDisk(); {
	case p.action == Take && p.target.ReleaseUUID == t.running.release:
		return ", which is being rolled out"
	case p.action == Take:
		return ", the last good release to clear " + t.env.Slug
	case onDisk == "" && t.catchUp != (Given{}):
		return fmt.Sprintf(" because it was offered %s, and is never sent back to %s", t.fleet.version(n.Given.ReleaseUUID), t.fleet.version(t.catchUp.ReleaseUUID))
	case onDisk == "":
		return " because no good release has cleared " + t.env.Slug
	case !t.admitted(onDisk):
		return " with its old values, because that release was never admitted to " + t.env.Slug
	default:
		return " because nothing later has cleared " + t.env.Slug + " for its ring"
	}
}

// explainNext says when the running rollout reaches the machine, or else what it would take to change it.
func (t *terms) explainNext(n *node, otherwise string) string {
	f, a := t.fleet, &t.running
	if a.release == "" || a.release == n.Given.ReleaseUUID && a.elects(n) {
		return "that changes with " + otherwise
	}
	r, version := f.running(), f.version(a.release)
	switch {
	case a.halted:
		return fmt.Sprintf("%s will not reach it, because ring %s halted", version, t.ring.Slug)
	case a.active && !a.entered:
		return fmt.Sprintf("%s can reach it once it has applied in ring %s", version, strings.Join(t.ring.After, " and ring "))
	case a.active && t.ring.Waves:
		return version + " reaches it in a later wave, once the machines ahead of it have applied"
	case a.active:
		bucket := n.bucket(a.release)
		if pct, at := r.stepAhead(t.env, t.ring, bucket, t.now); at != nil {
			return fmt.Sprintf("%s reaches it at %s, when the ladder opens to %d%% (its bucket is %d)", version, clock(*at), pct, bucket)
		}
		return fmt.Sprintf("%s will not reach it until the ladder opens past its bucket, %d", version, bucket)
	case r.Cursor.EnvironmentUUID == t.env.UUID && !f.passageOf(r).awaitsApproval() && r.Cursor.AwaitsChange != 0:
		return fmt.Sprintf("%s can reach it once change %d has gone ahead", version, r.Cursor.AwaitsChange)
	case r.Cursor.EnvironmentUUID == t.env.UUID:
		return fmt.Sprintf("%s can reach it once it is approved for %s", version, t.env.Slug)
	case r.Canary:
		return fmt.Sprintf("%s is a canary, and stops after %s", version, f.cursorSlug(r))
	default:
		return fmt.Sprintf("%s is still in %s, and can reach it once it is promoted to %s", version, f.cursorSlug(r), t.env.Slug)
	}
}
