package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kedge/internal/phrase"
	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// shownKeys is how many of a change's keys are listed, and spokenKeys how many in a sentence.
const (
	shownKeys  = 20
	spokenKeys = 3
)

// ChangeList returns the stored changes, newest first. They are the Fleet's own objects.
func (f *Fleet) ChangeList() []*Change {
	all := make([]*Change, 0, len(f.staged.all))
	for _, c := range f.staged.all {
		all = append(all, c.Change)
	}
	slices.SortFunc(all, func(a, b *Change) int { return cmp.Compare(b.Number, a.Number) })
	return all
}

// LatestChange is the number of the change that was made last, or 0.
func (f *Fleet) LatestChange() int64 { return f.staged.number }

// Views is the most views through which one machine is rendered at present.
func (f *Fleet) Views(m *Machine) int { return 1 + len(f.staged.shared) + len(f.staged.own[m.UUID]) }

// KeyNames returns the first few of the change's keys.
func (c *Change) KeyNames() []string { return c.Keys.Names(shownKeys) }

// title names a change at the start of a sentence, as in "Change 3 (ring web: nginx.workers)".
func (c *Change) title() string {
	keys := strings.Join(c.Keys.Names(spokenKeys), ", ")
	if more := len(c.Keys) - spokenKeys; more > 0 {
		keys += fmt.Sprintf(" and %d more", more)
	}
	return fmt.Sprintf("Change %d (%s: %s)", c.Number, c.Layer, keys)
}

// Change returns a change as the API shows it. Its counts are those of the last Advance.
func (f *Fleet) Change(number int64, now time.Time) (protocol.Change, error) {
	c := f.staged.all[number]
	if c == nil {
		return protocol.Change{}, refuse(ErrNotFound, "there is no change %d", number)
	}
	shown := protocol.Change{
		Number: c.Number, UUID: c.UUID, Status: c.Status, Reason: c.Reason, Actor: c.Actor, Immediate: c.Immediate,
		Layer: c.Layer, Keys: c.KeyNames(), KeyCount: len(c.Keys), ActiveEnvironment: f.slugOf(c.Cursor),
		PassedEnvironments: []string{}, Gates: protocol.Gates{}, Failures: append([]protocol.FailureGroup{}, c.Failures...),
		Environments: append([]protocol.EnvironmentProgress{}, c.Outcome...), CreatedAt: c.CreatedAt, FinishedAt: optional(c.FinishedAt),
	}
	if c.unfinished() {
		shown.Environments = f.progressOf(c)
	}
	for _, env := range shown.Environments {
		for _, ring := range env.Rings {
			shown.Altered += ring.Total
			addStates(&shown.Machines, &ring.States)
		}
	}
	for _, env := range f.order {
		if c.Stages[env.UUID].Exit == ExitPassed {
			shown.PassedEnvironments = append(shown.PassedEnvironments, env.Slug)
		}
	}
	switch p := f.changePassage(c); {
	case c.Status == protocol.ChangeHalted:
		shown.StallReason = because("The change is halted", c.Reason) + "."
	case c.Status == protocol.ChangeRunning && p != nil:
		shown.Gates, shown.AwaitingApproval = p.shut(now), p.awaitsApproval()
	}
	switch {
	case c.Status != protocol.ChangeRunning || !c.assessed:
	case f.moving(c):
		shown.StallReason = f.explainDelay(c, now)
	case len(shown.Gates) > 0:
		shown.StallReason = shown.Gates[0].Reason
	case !f.books.outdated():
		shown.StallReason = f.blockage(c, now)
		shown.Blocked = shown.StallReason != ""
	}
	return shown, nil
}

// overdueAfter is how long a machine may sit on its turn before it is named.
const overdueAfter = time.Minute

// explainDelay names the last few machines that a wave waits for, if all of them are overdue.
func (f *Fleet) explainDelay(c *change, now time.Time) string {
	env, awaited := f.environmentByUUID(c.Cursor), 0
	for at, sum := range c.cells {
		if env != nil && at.environment == env.Slug {
			awaited += sum.inWave
		}
	}
	if awaited == 0 || awaited > namedMachines {
		return ""
	}
	overdue := f.namesIn(c, env, func(s standing, n *node) bool {
		since := n.part(c.Number).PickedAt
		if n.trying(c) {
			since = n.lastOffer().At
		}
		return s.inWave && s.working && !since.IsZero() && now.Sub(since) >= overdueAfter
	})
	if overdue.count < awaited {
		return ""
	}
	return fmt.Sprintf("In %s, %s not reported on it for over %s. A machine that stays silent for %s is passed over.",
		env.Slug, overdue.does("has", "have"), phrase.Span(overdueAfter), phrase.Span(SilentAfter))
}

// progressOf lists the environments and rings in which a change alters machines.
func (f *Fleet) progressOf(c *change) []protocol.EnvironmentProgress {
	all := []protocol.EnvironmentProgress{}
	for _, env := range f.order {
		stage := c.Stages[env.UUID]
		progress := protocol.EnvironmentProgress{
			Slug: env.Slug, Passed: stage.Exit != "", Active: c.Cursor == env.UUID && stage.Exit == "", Paused: env.ConfigPaused,
		}
		for _, slug := range slices.Sorted(maps.Keys(f.rings)) {
			at, ring := placement{env.Slug, slug}, f.rings[slug]
			sum := c.cells[at]
			if sum == nil {
				continue
			}
			shown := protocol.RingProgress{
				Slug: slug, Total: sum.altered, States: sum.states, Paused: ring.ConfigPaused, Waves: !c.Immediate,
				HoldingSlots: f.cells[at].tally.holders, MaxInFlight: ring.MaxInFlight, Pct: stage.Reached[slug],
			}
			if c.givenIn(env) > 0 {
				shown.Pct = 100
			} else if c.activeIn(env) {
				shown.WaitsFor = f.ringsAwaited(c, at)
			}
			progress.Rings = append(progress.Rings, shown)
		}
		if progress.Rings != nil {
			all = append(all, progress)
		}
	}
	return all
}

func (f *Fleet) namesIn(c *change, env *environment, matches func(standing, *node) bool) *roll {
	var names roll
	for _, n := range f.membersOf(c) {
		if n.Environment == env.Slug && matches(n.standing(c), n) {
			names.add(n.Hostname)
		}
	}
	return &names
}

// blockage says in one sentence why a change that is neither moving nor at a gate cannot go on.
func (f *Fleet) blockage(c *change, now time.Time) string {
	for _, cell := range f.sortedCells() {
		t, sum := f.terms(cell, now), c.cells[cell.placement]
		switch {
		case t.env == nil || sum == nil:
		case sum.states.Queued > 0 && (c.Immediate || c.activeIn(t.env)):
			holders := f.namesIn(c, t.env, func(_ standing, n *node) bool { return n.cell == cell && n.verdict.holds })
			return fmt.Sprintf("In %s, ring %s has no slot for it: %s one for work that has not succeeded.",
				cell.environment, cell.ring, holders.does("holds", "hold"))
		case c.activeIn(t.env) && (!sum.done() || f.untestable(c, cell.placement)) && sum.pickable+sum.inWave == 0:
			return sentence(fmt.Sprintf("In %s, no machine of ring %s can try it: %s", cell.environment, cell.ring, t.explainAbsence(c, cell)))
		}
	}
	return ""
}

var errNotAdmitted = errors.New("the release that it is on has not entered this environment")

// explainAbsence says what is wrong with a ring none of whose machines has applied a change, or can.
func (t *terms) explainAbsence(c *change, cell *cell) string {
	var errored, failing, paused, offline roll
	var cause error
	for _, n := range cell.members {
		s := n.standing(c)
		if s.outOfReach && !t.fleet.untestable(c, cell.placement) {
			continue
		}
		switch s.state {
		case "":
		case protocol.MachineErrored:
			if errored.add(n.Hostname); errored.first[0] == n.Hostname {
				_, cause = t.effect(n.Machine, c)
				cause = cmp.Or(cause, t.plan(n).err, errNotAdmitted)
			}
		case protocol.MachineFailed:
			failing.add(n.Hostname)
		case protocol.MachinePaused:
			paused.add(n.Hostname)
		default:
			offline.add(n.Hostname)
		}
	}
	switch {
	case cause != nil:
		return because("the values of "+errored.String()+" do not render with it", cause.Error())
	case failing.count > 0:
		return failing.does("was", "were") + " failing already, and failed on it too"
	case paused.count > 0:
		return paused.does("is", "are") + " paused"
	default:
		return offline.does("is", "are") + " offline"
	}
}

// Awaited is an unfinished change that would alter a machine and has not reached it.
type Awaited struct {
	*Change
	// View is the machine's with this change.
	View revision.View
}

// Given returns the release on which changes are judged for a machine, if any, and the view through which it is
// given the stored documents.
func (f *Fleet) Given(machineUUID string, now time.Time) (releaseUUID string, view revision.View) {
	n := f.machines[machineUUID]
	if n == nil {
		return "", nil
	}
	t := f.terms(n.cell, now)
	return t.basis(n.Machine), f.view(n.Machine, t.env, t.plan(n).trial)
}

// Awaited lists the changes that a machine awaits, oldest first.
func (f *Fleet) Awaited(machineUUID string, now time.Time) (awaited []Awaited) {
	n := f.machines[machineUUID]
	if n == nil {
		return nil
	}
	t := f.terms(n.cell, now)
	trial := t.plan(n).trial
	for _, c := range t.awaitedBy(n) {
		if c != trial {
			awaited = append(awaited, Awaited{c.Change, f.view(n.Machine, t.env, trial, c)})
		}
	}
	return awaited
}

// awaitedBy lists the unfinished changes that alter a machine, and that it is not given for good.
func (t *terms) awaitedBy(n *node) []*change {
	return slices.DeleteFunc(slices.Clone(t.fleet.staged.of(n.Machine)), func(c *change) bool {
		if t.env == nil || !c.staged() || n.has(c, t.env) {
			return true
		}
		alters, _ := t.effect(n.Machine, c)
		return !alters
	})
}

// explainChanges has a sentence, after a space, for each of the first few changes that a machine awaits.
func (t *terms) explainChanges(n *node) (text string) {
	awaited, p := t.awaitedBy(n), t.plan(n)
	for _, c := range awaited[:min(len(awaited), namedMachines)] {
		text += " " + sentence(c.title()+" "+t.explainChange(n, c, &p))
	}
	if more := len(awaited) - namedMachines; more > 0 {
		text += fmt.Sprintf(" It awaits %d more.", more)
	}
	return text
}

func (t *terms) explainChange(n *node, c *change, p *plan) string {
	_, err := t.effect(n.Machine, c)
	switch state := n.part(c.Number).State; {
	case state == PartFailed:
		return "failed on it, and is halted until it is undone, corrected or retried"
	case c.Status == protocol.ChangeHalted:
		return because("will not reach it, because it is halted", c.Reason)
	case err != nil:
		return because("cannot be given to it, because its values would not render", err.Error())
	case n.excusedFrom(c):
		return "failed on it too"
	case p.trial == c:
		return "is on trial on it"
	case c.Cursor != t.env.UUID:
		return fmt.Sprintf("can reach it once it comes to %s", t.env.Slug)
	case !c.activeIn(t.env):
		return fmt.Sprintf("can reach it once it is approved for %s", t.env.Slug)
	case !t.open && !c.isSecret():
		return "can reach it in " + t.env.nextWindow(t.now)
	case t.chosen(n, c):
		return "reaches it as soon as it can take new work"
	default:
		return "reaches it in a later wave, once the machines ahead of it have applied"
	}
}

// FailedChanges lists the unfinished changes that a machine has failed on. They are the Fleet's own objects.
func (f *Fleet) FailedChanges(m *Machine) (failed []*Change) {
	for _, part := range m.Parts {
		if c := f.staged.all[part.Change]; part.State == PartFailed && c != nil && c.unfinished() {
			failed = append(failed, c.Change)
		}
	}
	return failed
}

// Settled is the view that a new release would be rendered through for a machine.
func (f *Fleet) Settled(m *Machine) revision.View { return f.view(m, f.environments[m.Environment]) }
