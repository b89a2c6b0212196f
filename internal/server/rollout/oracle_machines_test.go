package rollout_test

import (
	"cmp"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/rollout"
)

func sameDecision(a, b rollout.Decision) bool {
	return a.Action == b.Action && a.Work == b.Work && a.NeedsOffer == b.NeedsOffer && a.NoRevert == b.NoRevert && a.Pause == b.Pause &&
		a.OnFailure == b.OnFailure && slices.Equal(a.Yanked, b.Yanked)
}

// checkWoken fails if a long poll would sleep through a change of its assignment.
func (o *oracle) checkWoken(a *agent, changes rollout.Changes) {
	l, told := o.ledgerOf(a), o.w.fleet.Assign(a.name, o.w.now)
	if !sameDecision(told, l.told) && !changes.WakeAll && !slices.Contains(changes.Wake, a.name) {
		o.fail("%s was not woken, though %+v became %+v", a.name, l.told, told)
	}
	l.told = told
}

func (o *oracle) sent(a *agent, d rollout.Decision) {
	if d.NeedsOffer {
		o.fail("%s was sent work that is not recorded", a.name)
	}
	if d.Action == rollout.Keep {
		return
	}
	l, release := o.ledgerOf(a), d.Work.ReleaseUUID
	switch {
	case !o.placed(a) || o.isPaused(a) || a.missingSecret:
		o.fail("%s is unplaced, paused or errored, and was sent %+v", a.name, d)
	case !o.runs[release].admitted[o.w.env(a.env).UUID]:
		o.fail("%s was served early in %s: %s got %+v", release, a.env, a.name, d)
	case d.Work.ValuesHash != o.w.hash(a) || d.Work.Generation < l.sent.Generation || l.retry && d.Work.Generation == l.sent.Generation && len(l.offered) > 0:
		o.fail("%s was sent stale values or a stale generation: %+v after %+v", a.name, d, l.sent)
	}
	onDisk := release == a.heard.ReleaseUUID || release == l.applied.ReleaseUUID
	fellBack := l.sent.ReleaseUUID == l.given && l.given != release && release == l.applied.ReleaseUUID &&
		l.sent.Generation == l.applied.Generation
	switch {
	case d.Action == rollout.Take:
		o.checkTake(a, release, onDisk)
	case !onDisk:
		o.fail("%s was told to stay on %s, which it does not have", a.name, release)
	case fellBack && !l.retry && d.Work.Generation != l.sent.Generation && d.Work.ValuesHash == l.applied.ValuesHash:
		o.fail("%s was made to redo %s, which would free its slot though nothing was repaired", a.name, release)
	case o.w.release(release).Yanked:
		o.seen["stay on a yanked release"]++
	}
	if d.Work != l.sent && (d.Action == rollout.Take || d.Work != l.applied) {
		o.checkCap(a, release)
		l.brought[d.Work] = release != l.applied.ReleaseUUID
		l.sent, l.succeeded, l.retry, l.offered[d.Work] = d.Work, time.Time{}, false, true
	}
}

func (o *oracle) checkTake(a *agent, release string, onDisk bool) {
	l, r, env := o.ledgerOf(a), o.runs[release], o.w.env(a.env)
	if o.w.release(release).Yanked || r.halted[a.ring] {
		o.fail("%s may pull %s, which is yanked or halted its ring", a.name, release)
	}
	if windows := env.MaintenanceWindows; !onDisk && len(windows) > 0 {
		if !inside(windows, o.w.now) {
			o.fail("%s may start %s outside a window", a.name, release)
		}
		o.seen["start inside a window"]++
		if w := windows[0]; w.End <= w.Start && o.w.now.In(zones()[w.Timezone]).Format("15:04") < w.End {
			o.seen["start after midnight"]++
		}
	}
	// The release comes from the running rollout, or from the run in which it cleared the environment.
	earliest, latest := r.cleared[env.UUID], r.cleared[env.UUID]
	if o.isRunning(release) && o.serves(r, env) {
		latest, earliest = r.number, cmp.Or(earliest, r.number)
	}
	switch {
	case latest == 0:
		o.fail("%s may pull %s, which neither runs in nor has cleared %s", a.name, release, a.env)
	case release != l.given && latest <= l.givenRun:
		o.fail("%s moved backward from %s to %s", a.name, l.given, release)
	case r.cleared[env.UUID] == 0 && l.pickedIn == r.number:
	case r.cleared[env.UUID] == 0 && !o.mayEnter(r, env, o.w.ring(a.ring)) && l.offeredRun != r.number:
		o.fail("%s got %s before the rings ahead of its own had applied it", a.name, release)
	case r.cleared[env.UUID] == 0 && bucket(a.name, release) >= r.reached[[2]string{env.UUID, a.ring}]:
		fixes := o.w.release(release).Fixes
		if repairs := fixes != "" && (l.applied.ReleaseUUID == fixes || l.tried == fixes); !repairs && !l.inFlight && l.offeredRun != r.number {
			o.fail("%s got %s before the ladder reached it", a.name, release)
		}
		o.seen["ahead of the ladder"]++
	case !o.isRunning(release) && release != l.given:
		o.seen["catch-up"]++
	}
	l.given, l.givenRun, l.offeredRun = release, max(l.givenRun, earliest), latest
}

func (o *oracle) checkCap(a *agent, release string) {
	l, limit := o.ledgerOf(a), o.w.ring(a.ring).MaxInFlight
	booting := a.ephemeral && l.applied.ReleaseUUID == ""
	for work := range l.offered {
		booting = booting && work.ReleaseUUID == release
	}
	if limit == 0 || l.inFlight || booting && o.w.machines[a.name].Slot == nil {
		return
	}
	others := 0
	for _, other := range o.w.agents {
		if other.env == a.env && other.ring == a.ring && o.ledgerOf(other).inFlight {
			others++
		}
	}
	// A restart can keep a holder settling for longer than the oracle asks, and a holder may take more work.
	if slot := o.w.machines[a.name].Slot; others >= limit && (slot == nil || !slot.Started || o.w.now.Sub(o.w.upSince) >= time.Minute) {
		o.fail("%s got new work with %d of %d slots in use", a.name, others, limit)
	}
	if l.inFlight = true; others == limit-1 {
		o.seen["last free slot"]++
	}
}

func (o *oracle) reported(a *agent, result protocol.Result) {
	l := o.ledgerOf(a)
	if !l.offered[result.WorkID] {
		return
	}
	if a.heardAt = o.w.now; result.Observed {
		return
	}
	failed := result.Pass.Outcome == protocol.OutcomeFailed
	if result.ReleaseUUID == l.applied.ReleaseUUID && result.WorkID != l.applied {
		l.brought[result.WorkID] = false
	}
	if !failed {
		l.applied = result.WorkID
	}
	if result.WorkID == l.sent && failed {
		l.succeeded = time.Time{}
	} else if result.WorkID == l.sent && l.succeeded.IsZero() {
		l.succeeded = o.w.now
	}
	if result.ReleaseUUID == l.given {
		l.charged = l.brought[result.WorkID]
		l.tried, l.failed, l.failedAt = l.given, failed, result.Generation
		l.latched = result.Latched
		if r := o.runs[l.given]; failed && o.placed(a) && r.cursor == o.w.env(a.env).UUID {
			r.healthy = o.w.now
		}
	}
}

// checkStatus compares the status of the last rollout with the oracle's account.
func (o *oracle) checkStatus() protocol.RolloutStatus {
	status, r := o.w.status(o.current), o.runs[o.current]
	for _, row := range status.Machines {
		a := o.w.agent(row.UUID)
		if !o.placed(a) {
			continue
		}
		l, env := o.ledgerOf(a), o.w.env(a.env)
		if applied := o.hasApplied(a, o.current) && !o.isPaused(a); applied != (row.State == protocol.MachineApplied) {
			o.fail("%s shows as %s; by its results, applied is %t", a.name, row.State, applied)
		}
		if !o.isRunning(o.current) || !o.serves(r, env) {
			continue
		}
		// A cohort is all that the ladder has reached or the rollout has offered its release to.
		if pct := r.reached[[2]string{env.UUID, a.ring}]; row.Bucket != bucket(a.name, o.current) ||
			!row.Eligible && (row.Bucket < pct || l.electedIn == r.number) {
			o.fail("%s is not in the cohort at %d%%: %+v", a.name, pct, row)
		}
		if row.Eligible && l.givenRun == r.number {
			l.electedIn = r.number
		}
	}
	return status
}
