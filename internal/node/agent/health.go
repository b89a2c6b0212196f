package agent

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"kedge/internal/node/engine"
	"kedge/internal/protocol"
)

const (
	// A service is in a crash fight from this many crashes, until it has had none for a calm spell.
	fightCrashes = 3
	// maxMisses is how often in a row a repeated Check must miss to fail.
	maxMisses = 3
)

// health is what no single pass can see of the current work: that a service keeps crashing, or a Check keeps missing.
type health struct {
	// release is the one whose services have crashed.
	release  string
	services map[string]crashes
	checks   map[string]*repeatedCheck
	// yields counts the probes in a row that were cut short for other work.
	yields int
}

type crashes struct {
	count int
	last  time.Time
}

type repeatedCheck struct {
	every  time.Duration
	due    time.Time
	misses int
}

func newHealth() *health { return &health{services: map[string]crashes{}} }

// moveTo gives other work a fresh start. With the same release, one more crash renews a fight.
func (h *health) moveTo(work *protocol.Work) {
	if work == nil || work.ReleaseUUID != h.release {
		clear(h.services)
	}
	for ref, service := range h.services {
		h.services[ref] = crashes{count: min(service.count, fightCrashes-1), last: service.last}
	}
	if work != nil {
		h.release = work.ReleaseUUID
	}
}

func (h *health) crashed(ref string, times int, now time.Time) {
	h.services[ref] = crashes{count: h.services[ref].count + times, last: now}
}

func (h *health) fighting(ref string) bool { return h.services[ref].count >= fightCrashes }

// crashing lists the services that are in a fight.
func (h *health) crashing() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(h.services)), func(ref string) bool { return !h.fighting(ref) })
}

// crashFights is a failed unit for each service in a fight, unless somebody has paused it.
func (a *agent) crashFights() (units []protocol.Unit) {
	for _, ref := range a.health.crashing() {
		if _, paused := a.pauses.Resources[ref]; !paused {
			units = append(units, protocol.Unit{
				Ref: ref, Action: protocol.ActionNone, State: protocol.UnitFailed,
				Reason: fmt.Sprintf("it keeps crashing, and counts as failed until it has not for %v", calmSpell),
			})
		}
	}
	return units
}

// calmDown forgets the crashes of services that have had a calm spell, and returns those that were in a fight.
func (h *health) calmDown(now time.Time) (refs []string) {
	for ref, service := range h.services {
		if now.Sub(service.last) >= calmSpell {
			if h.fighting(ref) {
				refs = append(refs, ref)
			}
			delete(h.services, ref)
		}
	}
	return refs
}

// repeat sets the Checks to repeat. A whole pass is about to run them all.
func (h *health) repeat(targets []engine.Target, now time.Time) {
	h.checks = map[string]*repeatedCheck{}
	for _, target := range targets {
		if target.Every > 0 {
			h.checks[target.Ref] = &repeatedCheck{every: target.Every, due: now.Add(target.Every)}
		}
	}
}

func (h *health) dueChecks(now time.Time) (refs []string) {
	for ref, check := range h.checks {
		if !check.due.After(now) {
			refs = append(refs, ref)
		}
	}
	slices.Sort(refs)
	return refs
}

// probed takes in a probe of refs, and returns the units whose state is now beyond doubt.
func (h *health) probed(refs []string, units []protocol.Unit, now time.Time) (verdicts []protocol.Unit) {
	h.yields = 0
	for _, ref := range refs {
		h.checks[ref].due = now.Add(h.checks[ref].every)
	}
	for _, unit := range units {
		switch check := h.checks[unit.Ref]; {
		case check == nil:
		case unit.State == protocol.UnitConverged:
			check.misses, verdicts = 0, append(verdicts, unit)
		case unit.State == protocol.UnitFailed:
			if check.misses++; check.misses >= maxMisses {
				unit.Reason = fmt.Sprintf("it has missed %d times in a row: %s", check.misses, unit.Reason)
				verdicts = append(verdicts, unit)
			}
		}
	}
	return verdicts
}

// watchHealth shows the crash fights in the view, and has a service looked at when its fight is over.
func (a *agent) watchHealth(now time.Time) {
	for _, ref := range a.health.calmDown(now) {
		a.drift.recheck(ref, now)
	}
	if fights := a.crashFights(); len(fights) > 0 && a.repairing(now) {
		a.see(protocol.Pass{Resources: fights}, now)
	}
}

// probe runs the Checks that are due, once each.
func (a *agent) probe(ctx context.Context) error {
	started := time.Now()
	refs := a.health.dueChecks(started)
	ctx, cancel := a.withTimeLimit(ctx)
	defer cancel()
	probing, yield := context.WithCancel(ctx)
	defer yield()
	// A probe that hangs gives way to other work, a little later each time, so that it too comes to its end.
	patience, repairAt := a.beat()<<min(a.health.yields, 20), a.drift.nextDue()
	a.background.Go(func() {
		if sleep(probing, patience); a.inbox.awaitNews(probing, repairAt) {
			yield()
		}
	})
	pass, err := a.run(probing, a.state.Current, a.watches.program, engine.Options{Plan: true, OmitDiffs: true, Only: refs})
	if err != nil && ctx.Err() == nil && probing.Err() != nil {
		a.health.yields++
		return nil
	} else if err != nil {
		return err
	}
	a.see(protocol.Pass{Resources: a.health.probed(refs, pass.Resources, time.Now())}, started)
	return nil
}
