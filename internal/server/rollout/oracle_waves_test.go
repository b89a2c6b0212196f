package rollout_test

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/server/rollout"
)

// census is the machines of one ring in one environment that a change alters.
type census struct {
	applied, settling, silent int
	// unfinished are in a wave and have yet to apply it, and the pickable are in none. others cannot take it now.
	unfinished, pickable, others []*agent
}

func (c *census) altered() int {
	return c.applied + len(c.unfinished) + len(c.pickable) + len(c.others)
}

func (c *census) done() bool {
	return c.altered() == 0 || c.applied > 0 && len(c.unfinished)+len(c.pickable)+c.settling == 0
}

func (o *changeOracle) count(e *edit, env, ring string) (c census) {
	for _, a := range o.w.agents {
		if a.env != env || a.ring != ring {
			continue
		}
		r := o.recordOf(a)
		if r.applied[e] {
			slot := o.w.machines[a.name].Slot
			if c.applied++; slot != nil && slot.Started && r.verdict == "ok" && r.works[r.sent].trial == e && !o.w.interim(a, r.sent) {
				c.settling++
			}
			continue
		}
		alters, unfit := o.effect(a, e)
		pickedAt, picked := r.picked[e]
		awaited := (picked || o.trying(a, e)) && !o.paused(a)
		switch {
		case !alters && !r.failed[e]:
		case unfit || r.failed[e] || r.excused[e] && (r.failure != nil || r.verdict == "failed" && r.works[r.sent].trial == e) || o.failing(a, e):
			c.others = append(c.others, a)
		case awaited && o.silentSince(a.heardAt) && o.w.now.Sub(pickedAt) >= 10*time.Minute:
			c.silent, c.others = c.silent+1, append(c.others, a)
		case awaited || o.present(a) && o.chosen(a, e):
			c.unfinished = append(c.unfinished, a)
		case o.present(a):
			c.pickable = append(c.pickable, a)
		default:
			c.others = append(c.others, a)
		}
	}
	return c
}

func (o *changeOracle) environments() []protocol.Environment {
	return slices.SortedFunc(slices.Values(o.w.envs), func(a, b protocol.Environment) int {
		return cmp.Or(a.PromotionOrder-b.PromotionOrder, strings.Compare(a.Slug, b.Slug))
	})
}

func (o *changeOracle) committed(changes rollout.Changes) {
	for _, event := range changes.Events {
		if o.seen[string(event.Kind)]++; event.Kind == rollout.EventRingHalted {
			o.checkRingHalt(event)
		}
	}
	for _, a := range o.w.agents {
		o.recordOf(a) // notes who has joined or moved
	}
	// Silences are counted before the exits of other changes too, which may hide this one from the silent.
	o.silencesBefore = map[*edit]int{}
	for _, e := range o.edits {
		if env := o.cursorOf(e); env != nil && e.status == protocol.ChangeRunning && o.w.changes[e.number].Status == protocol.ChangeHalted {
			for _, ring := range o.w.rings {
				o.silencesBefore[e] += o.count(e, env.Slug, ring.Slug).silent
			}
		}
	}
	o.followPicks(false)
	exits := o.followExits()
	o.followRollout()
	// A release that has just entered an environment makes machines that it ran on elsewhere count, and one change
	// that leaves it can hide another. The order of those and of a wave within one commit is not known here.
	if o.followAdmissions() || exits > 1 {
		o.followPicks(true)
	}
	for _, e := range o.edits {
		o.followChange(e)
	}
	for _, a := range o.w.agents {
		r, told := o.recordOf(a), o.w.fleet.Assign(a.name, o.w.now)
		if !sameDecision(told, r.told) && !changes.WakeAll && !slices.Contains(changes.Wake, a.name) {
			o.w.tb.Fatalf("%s was not woken, though %+v became %+v", a.name, r.told, told)
		}
		r.told = told
	}
	if slices.ContainsFunc(changes.Staged, func(c *rollout.Change) bool { return c.Scope == secretScope }) {
		o.checkSecrets()
	}
}

func (o *changeOracle) storedPick(a *agent, e *edit) (at time.Time, picked bool) {
	for _, part := range o.w.machines[a.name].Parts {
		if part.Change == e.number && part.State == rollout.PartPicked {
			return part.PickedAt, true
		}
	}
	return at, false
}

// followPicks forgets the picks that were taken back. With unchecked it also accepts all new waves.
func (o *changeOracle) followPicks(unchecked bool) {
	for _, a := range o.w.agents {
		r := o.recordOf(a)
		for _, e := range o.edits {
			if !e.staged() {
				continue
			}
			if at, picked := o.storedPick(a, e); picked && unchecked {
				r.picked[e] = at
			} else if !picked || !at.Equal(r.picked[e]) {
				delete(r.picked, e)
			}
			if env := o.w.env(a.env); unchecked && env != nil {
				e.reached[[2]string{a.env, a.ring}] = o.w.changes[e.number].Stages[env.UUID].Reached[a.ring]
			}
		}
	}
}

// followExits checks each exit from an environment and each completion, in the order in which they came. It
// returns how many changes had any.
func (o *changeOracle) followExits() int {
	type exit struct {
		revision int64
		edit     *edit
		env      *protocol.Environment
	}
	var exits []exit
	moved := map[*edit]bool{}
	for _, e := range o.edits {
		if !e.unfinished() {
			continue
		}
		stored := o.w.changes[e.number]
		for i, env := range o.w.envs {
			if _, left := e.has[env.Slug]; !left && stored.Stages[env.UUID].Exit != "" {
				exits, moved[e] = append(exits, exit{stored.Stages[env.UUID].LeftIn, e, &o.w.envs[i]}), true
			}
		}
		if stored.Status == protocol.ChangeCompleted {
			exits, moved[e] = append(exits, exit{stored.EndedIn, e, nil}), true
		}
	}
	slices.SortFunc(exits, func(a, b exit) int { return cmp.Compare(a.revision, b.revision) })
	for _, x := range exits {
		if x.env != nil {
			o.checkExit(x.edit, x.env)
		} else {
			o.checkCompletion(x.edit)
		}
	}
	return len(moved)
}

func (o *changeOracle) checkTurn(e *edit, env *protocol.Environment) {
	for _, earlier := range o.environments() {
		if _, left := e.has[earlier.Slug]; earlier.Slug == env.Slug {
			return
		} else if !left {
			o.fail(3, "change %d came to %s before it had left %s", e.number, env.Slug, earlier.Slug)
		}
	}
}

func (o *changeOracle) checkExit(e *edit, env *protocol.Environment) {
	o.checkTurn(e, env)
	altered, exit := 0, o.w.changes[e.number].Stages[env.UUID].Exit
	for _, ring := range o.w.rings {
		c := o.count(e, env.Slug, ring.Slug)
		if altered += c.altered(); !c.done() {
			o.fail(3, "change %d left %s before ring %s had applied it: %+v", e.number, env.Slug, ring.Slug, c)
		}
		if len(c.others) > 0 {
			o.seen["passed without an absent machine"]++
		}
	}
	switch {
	case e.mustHalt:
		o.fail(4, "change %d left %s after a failure", e.number, env.Slug)
	case altered > 0 && !e.entered[env.Slug]:
		o.fail(2, "change %d skipped %s, where it alters machines", e.number, env.Slug)
	case altered > 0 && env.SoakSeconds > 0 && (e.convergedAt.IsZero() || o.w.now.Sub(e.convergedAt).Seconds() < float64(env.SoakSeconds)):
		o.fail(8, "change %d passed %s before its soak was over", e.number, env.Slug)
	}
	o.seen["environment "+string(exit)]++
	e.has[env.Slug], e.skipped[env.Slug], e.convergedAt = exit != rollout.ExitVacant, exit == rollout.ExitSkipped, time.Time{}
}

func (o *changeOracle) checkCompletion(e *edit) {
	for _, env := range o.w.envs {
		if _, left := e.has[env.Slug]; !left && !e.immediate {
			o.fail(3, "change %d completed without %s", e.number, env.Slug)
		}
	}
	for s, text := range e.values {
		if !e.immediate {
			o.proven[s] = text
		}
	}
	o.end(e, protocol.ChangeCompleted)
}

// followChange checks a change's status, and the environments and waves that it has just entered.
func (o *changeOracle) followChange(e *edit) {
	stored := o.w.changes[e.number]
	mustHalt, mayHalt := e.mustHalt, e.mayHalt
	e.mustHalt, e.mayHalt = false, false
	env := o.cursorOf(e)
	if e.status == protocol.ChangeRunning && env != nil && stored.Stages[env.UUID].Entered {
		o.checkWithin(e, env, mustHalt || mayHalt)
	}
	if e.status == protocol.ChangeRunning && (mustHalt || mayHalt && stored.Status == protocol.ChangeHalted) {
		e.status = protocol.ChangeHalted
		o.followBlame(e)
	}
	if e.status == protocol.ChangeHalted && e.scope.Kind == revision.Machine && o.w.machines[e.scope.Name] == nil {
		o.end(e, protocol.ChangeSuperseded)
	}
	if stored.Status != e.status {
		rule := map[protocol.ChangeState]int{protocol.ChangeSuperseded: 1, protocol.ChangeHalted: 4}
		o.fail(cmp.Or(rule[e.status], rule[stored.Status]), "change %d is %s, and should be %s", e.number, stored.Status, e.status)
	}
	if e.status == protocol.ChangeHalted && mayHalt {
		o.followBlame(e)
	}
}

func (o *changeOracle) cursorOf(e *edit) *protocol.Environment {
	return find(o.w.envs, func(env *protocol.Environment) bool { return env.UUID == o.w.changes[e.number].Cursor })
}

// followBlame takes the Fleet's word for which change a machine failed on as it caught up with several.
func (o *changeOracle) followBlame(e *edit) {
	for _, a := range o.w.agents {
		if r := o.recordOf(a); r.failure != nil && o.w.machines[a.name].Result.Change == e.number {
			r.failure.blamed = e
		}
	}
}

func (o *changeOracle) checkWithin(e *edit, env *protocol.Environment, failed bool) {
	halted := o.w.changes[e.number].Status == protocol.ChangeHalted
	if halted && failed {
		return
	}
	if o.checkTurn(e, env); !e.entered[env.Slug] && env.RequiresApproval && !e.approved[env.Slug] {
		o.fail(8, "change %d entered %s without approval", e.number, env.Slug)
	}
	e.entered[env.Slug] = true
	silent, done := 0, true
	for _, ring := range o.w.rings {
		c := o.count(e, env.Slug, ring.Slug)
		o.checkWave(e, env, &ring, &c)
		silent, done = silent+c.silent, done && c.done()
	}
	if (max(silent, o.silencesBefore[e]) >= 2) != halted {
		o.fail(5, "change %d has had %d silences, and halted is %t", e.number, silent, halted)
	}
	if halted {
		e.status = protocol.ChangeHalted
		o.seen["halted on silence"]++
	}
	if !done {
		e.convergedAt = time.Time{}
	} else if e.convergedAt.IsZero() {
		e.convergedAt = o.w.now
	}
}

// checkWave takes the ring as it was before any wave that has just opened.
func (o *changeOracle) checkWave(e *edit, env *protocol.Environment, ring *protocol.Ring, before *census) {
	key := [2]string{env.Slug, ring.Slug}
	e.reached[key] = o.w.changes[e.number].Stages[env.UUID].Reached[ring.Slug]
	for _, a := range o.w.agents {
		r := o.recordOf(a)
		at, picked := o.storedPick(a, e)
		if _, known := r.picked[e]; !picked || known || a.env != env.Slug || a.ring != ring.Slug {
			continue
		}
		if alters, _ := o.effect(a, e); !alters {
			o.fail(2, "%s was picked for change %d, which does not alter it", a.name, e.number)
		} else if !slices.Contains(before.pickable, a) {
			o.fail(5, "%s was picked for change %d while offline, paused or failing", a.name, e.number)
		}
		r.picked[e] = at
	}
	wave := slices.DeleteFunc(slices.Clone(before.pickable), func(a *agent) bool { return !o.chosen(a, e) })
	failedEarlier := func(a *agent) bool {
		r := o.recordOf(a)
		return r.first[e] || slices.ContainsFunc(o.edits, func(old *edit) bool { return (r.failed[old] || r.first[old]) && o.w.supersedes(e, old) })
	}
	awaitsRing := slices.ContainsFunc(ring.After, func(slug string) bool { c := o.count(e, env.Slug, slug); return !c.done() })
	mayOpen := len(before.unfinished)+before.settling == 0 && !awaitsRing
	open := e.scope == secretScope || inside(env.MaintenanceWindows, o.w.now)
	switch {
	case len(wave) == 0 && len(before.pickable) > 0 && mayOpen && open && o.w.changes[e.number].Status == protocol.ChangeRunning:
		o.fail(5, "change %d waits in %v, where nobody holds it: %+v", e.number, key, before)
	case len(wave) == 0:
	case !mayOpen:
		o.fail(3, "a wave of change %d opened for %s before those ahead had applied", e.number, wave[0].name)
	case len(wave) > max(1, 4*before.applied):
		o.fail(3, "a wave of %d opened when %d had applied change %d", len(wave), before.applied, e.number)
	case slices.ContainsFunc(before.pickable, failedEarlier):
		if o.seen["the failed go first"]++; slices.ContainsFunc(wave, func(a *agent) bool { return !failedEarlier(a) }) {
			o.fail(1, "change %d did not go first to the machines that had failed", e.number)
		}
	case before.silent > 0:
		o.seen["picked in place of a silent machine"]++
	case before.applied > 0:
		o.seen["later wave"]++
	}
}

func (o *changeOracle) checkRingHalt(event rollout.Event) {
	if !slices.ContainsFunc(o.w.agents, func(a *agent) bool {
		failure := o.recordOf(a).failure
		return a.ring == event.Ring && failure != nil && failure.brings && failure.ReleaseUUID == event.ReleaseUUID
	}) {
		o.fail(7, "no work with the new release had failed: %s", event.Text)
	}
}

// followAdmissions reports whether a release has just been admitted to an environment.
func (o *changeOracle) followAdmissions() (admitted bool) {
	for _, r := range o.w.rollouts {
		for _, env := range o.w.envs {
			if key := [2]string{r.ReleaseUUID, env.Slug}; r.Stages[env.UUID].Admitted && !o.admitted[key] {
				o.admitted[key], admitted = true, true
			}
		}
	}
	return admitted
}

// followRollout checks that the running rollout waits for changes as it should.
func (o *changeOracle) followRollout() {
	if len(o.w.rollouts) == 0 {
		return
	}
	last := slices.MaxFunc(slices.Collect(maps.Values(o.w.rollouts)), func(a, b *rollout.Rollout) int { return cmp.Compare(a.Sequence, b.Sequence) })
	was, cursor := o.cursor, last.Cursor
	entering := cursor.Entered && (last.Sequence != o.sequence || !was.Entered || was.EnvironmentUUID != cursor.EnvironmentUUID)
	o.cursor, o.sequence = cursor, last.Sequence
	env := find(o.w.envs, func(env *protocol.Environment) bool { return env.UUID == cursor.EnvironmentUUID })
	if env == nil || last.Status != protocol.RolloutRunning {
		return
	}
	for _, e := range o.edits {
		_, left := e.has[env.Slug]
		earlier := e.staged() && o.w.changes[e.number].Status == protocol.ChangeRunning && e.afterRollout < last.Sequence && !left &&
			o.w.release(last.ReleaseUUID).Fixes == ""
		if cursor.AwaitsChange == e.number && !cursor.Entered {
			if o.seen["a rollout waits for a change"]++; !earlier || o.atGate(e) {
				o.fail(9, "%s waits for change %d", last.ReleaseUUID, e.number)
			}
		}
		if entering && earlier && o.atWork(e) {
			o.fail(9, "%s entered %s while change %d was moving", last.ReleaseUUID, env.Slug, e.number)
		}
	}
}

// atWork reports whether a machine is in the middle of trying a change.
func (o *changeOracle) atWork(e *edit) bool {
	return slices.ContainsFunc(o.w.agents, func(a *agent) bool {
		alters, unfit := o.effect(a, e)
		return alters && !unfit && o.trying(a, e) && o.present(a) && o.w.env(a.env).UUID == o.w.changes[e.number].Cursor && !o.recordOf(a).excused[e]
	})
}

// atGate reports whether a change waits for approval.
func (o *changeOracle) atGate(e *edit) bool {
	stored := o.w.changes[e.number]
	return !stored.Stages[stored.Cursor].Entered
}
