package rollout

import (
	"fmt"
	"slices"
	"time"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// maxSilences is how many machines may fall silent in their turn before a change halts.
const maxSilences = 2

// advanceChanges takes the next step of each change, and stops at one that leaves the books out of date.
func (f *Fleet) advanceChanges(now time.Time) {
	for _, c := range f.staged.live {
		switch c.assessed = true; {
		case c.Kept && c.behind == 0:
			f.forget(c)
		case c.Status == protocol.ChangeHalted && c.Scope.Kind == revision.Machine && f.machines[c.Scope.Name] == nil:
			f.finishChange(c, protocol.ChangeSuperseded, "the machine was deleted", now)
			f.endChange(c)
		case c.Status != protocol.ChangeRunning:
		case c.Immediate:
			f.advanceImmediate(c, now)
		default:
			f.advanceChange(c, now)
		}
		if f.books.outdated() {
			return
		}
	}
	if f.books.prune {
		f.pruneChanges()
	}
}

func (f *Fleet) advanceImmediate(c *change, now time.Time) {
	for _, sum := range c.cells {
		if sum.inWave > 0 {
			return
		}
	}
	f.finishChange(c, protocol.ChangeCompleted, "", now)
	f.endChange(c)
}

func (f *Fleet) advanceChange(c *change, now time.Time) {
	env := f.nextAltered(c)
	if env == nil {
		f.finishChange(c, protocol.ChangeCompleted, "", now)
		f.endChange(c)
		return
	}
	if c.Cursor != env.UUID {
		if from := f.environmentByUUID(c.Cursor); from != nil && c.Stages[from.UUID].Exit == ExitPassed {
			f.announceChange(c, EventChangePromoted, env.Slug, fmt.Sprintf("was promoted from %s to %s", from.Slug, env.Slug))
		} else if from != nil {
			f.reviewScope(c, from.Slug)
		}
		c.Cursor = env.UUID
		f.saveChange(c, env.Slug)
		f.announceChangeHolds(c, atEntry, now)
	}
	switch p := f.changePassage(c); {
	case !p.entered && p.open(atEntry, now):
		c.editStage(env, func(s *ChangeStage) { s.Entered = true })
		f.saveChange(c, env.Slug)
		f.announceChangeHolds(c, atStart, now)
	case p.entered && !f.books.outdated():
		f.advanceWithin(c, p, now)
	}
}

// nextAltered returns the lowest environment that the change has yet to pass, and skips those in which it alters nothing.
func (f *Fleet) nextAltered(c *change) *environment {
	for _, env := range f.order {
		if c.Stages[env.UUID].Exit != "" {
			continue
		}
		for at, sum := range c.cells {
			if at.environment == env.Slug && (sum.reachable() || f.untestable(c, at)) {
				return env
			}
		}
		if slices.ContainsFunc(f.cellsOf(c, env.Slug), func(cell *cell) bool { return cell.tally.total > 0 }) {
			f.leave(c, env, ExitSkipped)
		} else {
			f.leave(c, env, ExitVacant)
		}
	}
	return nil
}

func (f *Fleet) leave(c *change, env *environment, exit Exit) {
	c.editStage(env, func(s *ChangeStage) { s.Exit, s.LeftIn = exit, f.staged.nextRevision() })
	f.saveChange(c, env.Slug)
}

// advanceWithin opens the change's waves in an environment, and halts, soaks or passes it there.
func (f *Fleet) advanceWithin(c *change, p *passage, now time.Time) {
	env, done, tried, silences := p.env, true, false, 0
	for at, sum := range c.cells {
		if at.environment == env.Slug {
			done, tried, silences = done && sum.done(), tried || sum.reachable(), silences+sum.silent
		}
	}
	done = done && tried
	soak := func(since time.Time) {
		c.editStage(env, func(s *ChangeStage) { s.SoakingSince = since })
		f.noteChange(c)
		p.convergedAt = since
	}
	switch {
	case silences >= maxSilences:
		silent := f.namesIn(c, env, func(s standing, _ *node) bool { return s.silent })
		f.haltChange(c, env.Slug, fmt.Sprintf("%s fell silent when it was their turn in %s", silent, env.Slug))
	case !done:
		if !p.convergedAt.IsZero() {
			soak(time.Time{})
		}
		if p.open(atStart, now) {
			f.openChangeWaves(c, env, now)
		}
	case p.open(atExit, now):
		f.leave(c, env, ExitPassed)
	case p.convergedAt.IsZero():
		soak(now)
		f.announceChangeHolds(c, atExit, now)
	}
}

func (f *Fleet) openChangeWaves(c *change, env *environment, now time.Time) {
	for _, cell := range f.cellsOf(c, env.Slug) {
		sum := c.cells[cell.placement]
		if sum == nil || sum.pickable == 0 || sum.inWave+sum.settling > 0 || len(f.ringsAwaited(c, cell.placement)) > 0 {
			continue
		}
		bucket := func(n *node) int { return int(n.standing(c).bucket) }
		before := c.Stages[env.UUID].Reached[cell.ring]
		pct, picks := cohort{
			members: cell.members, applied: sum.states.Applied, pct: before, onlyPicks: sum.first > 0, bucket: bucket,
			outside: func(n *node) bool {
				s := n.standing(c)
				return s.state != "" && s.state != protocol.MachineApplied && !s.chosen && !s.outOfReach
			},
			pickable: func(n *node) bool { return n.standing(c).pickable && (sum.first == 0 || n.standing(c).first) },
			busy:     func(n *node) bool { return !n.lastOffer().Succeeded || n.inOtherWave() },
		}.next()
		for _, n := range picks {
			f.setPart(n, Part{Change: c.Number, State: PartPicked, PickedAt: now, First: n.part(c.Number).First})
		}
		if pct > before {
			c.editStage(env, func(s *ChangeStage) { set(&s.Reached, cell.ring, pct) })
			f.noteChange(c)
			for _, n := range cell.members {
				if s := n.standing(c); s.state != "" && s.state != protocol.MachineApplied && bucket(n) < pct {
					f.books.markStale(n)
				}
			}
		}
	}
}

func (n *node) inOtherWave() bool {
	return slices.ContainsFunc(n.standings, func(s standing) bool { return s.inWave })
}

// ringsAwaited lists the rings that must finish a change before its waves go on in a cell.
func (f *Fleet) ringsAwaited(c *change, at placement) []string {
	return slices.DeleteFunc(f.ringsBefore(f.rings[at.ring]), func(slug string) bool { return c.cells[placement{at.environment, slug}].done() })
}

// changePassage is a change as the gates at its cursor see it. It is nil if the cursor is in no environment.
func (f *Fleet) changePassage(c *change) *passage {
	env := f.environmentByUUID(c.Cursor)
	if env == nil {
		return nil
	}
	stage := c.Stages[env.UUID]
	return &passage{
		fleet: f, env: env, subject: "The change", anyTime: c.isSecret(),
		approved: stage.Approved, entered: stage.Entered, convergedAt: stage.SoakingSince,
	}
}

func (f *Fleet) announceChangeHolds(c *change, at checkpoint, now time.Time) {
	p := f.changePassage(c)
	for _, h := range p.holdsAt(at, now) {
		f.announceChange(c, EventKind("change."+h.event), p.env.Slug, h.news)
	}
}

// moving reports whether a running change gets further with no gate opening and nobody's help.
func (f *Fleet) moving(c *change) bool {
	for at, sum := range c.cells {
		env, cell := f.environments[at.environment], f.cells[at]
		if env == nil || !c.Immediate && !c.activeIn(env) {
			continue
		}
		if sum.working+sum.settling > 0 || sum.states.Queued > 0 && cell.tally.holders > cell.tally.stuck {
			return true
		}
	}
	return false
}

// awaitedChange is the number of the first change that keeps a rollout out of an environment, or 0.
func (f *Fleet) awaitedChange(r *Rollout, env *environment, moving func(*change) bool) int64 {
	if release := f.releases[r.ReleaseUUID]; release != nil && release.Fixes != "" {
		return 0
	}
	for _, c := range f.staged.live {
		if c.Status == protocol.ChangeRunning && c.AfterRollout < r.Sequence && !c.Immediate && c.Stages[env.UUID].Exit == "" && moving(c) {
			return c.Number
		}
	}
	return 0
}

// awaitChanges keeps up to date what the running rollout waits for before it enters an environment.
func (f *Fleet) awaitChanges() {
	r := f.running()
	if r == nil || r.Cursor.Entered {
		return
	}
	if env := f.environmentByUUID(r.Cursor.EnvironmentUUID); env != nil {
		if number := f.awaitedChange(r, env, f.moving); number != r.Cursor.AwaitsChange {
			r.Cursor.AwaitsChange, f.books.steer = number, true
			f.saveBookkeeping(r)
		}
	}
}
