package agent

import (
	"crypto/rand"
	"maps"
	"slices"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
)

// finding is a drift record, and whether its diff must stay on the machine.
type finding struct {
	protocol.DriftRecord
	localDiff bool
}

func repaired(unit protocol.Unit) bool {
	return unit.Changed() && (unit.State == protocol.UnitConverged || unit.State == protocol.UnitSkipped)
}

// sawAll takes in a whole pass.
func (d *drift) sawAll(units []protocol.Unit, now time.Time) []finding {
	streaks := map[string]int{}
	for _, unit := range units {
		if repaired(unit) {
			streaks[unit.Ref] = d.of(unit.Ref).passes + 1
		}
	}
	for ref, h := range d.units {
		h.handled, h.failures, h.passes = false, 0, streaks[ref]
	}
	defer d.dropSettled(units)
	return d.saw(slices.Collect(maps.Keys(d.hints)), units, now)
}

// dropSettled forgets the open records of what a whole pass has converged, or no longer manages.
func (d *drift) dropSettled(units []protocol.Unit) {
	unsettled := map[string]bool{}
	for _, unit := range units {
		if unit.State != protocol.UnitConverged {
			unsettled[unit.Ref] = true
		}
	}
	for ref, h := range d.units {
		if !unsettled[ref] {
			h.open = nil
		}
	}
}

// reopen takes up the records of the drift that stood when the last agent stopped.
func (d *drift) reopen(units []protocol.Unit, log func() ([]protocol.DriftRecord, error)) {
	standing := map[string]bool{}
	for _, unit := range units {
		if unit.State == protocol.UnitDrifted {
			standing[unit.Ref] = true
		}
	}
	if len(standing) == 0 {
		return
	}
	records, _ := log() // without them the drift is recorded anew
	for _, record := range slices.Backward(records) {
		if standing[record.Ref] && !record.Repaired && record.LastedMS == nil {
			// The log does not say whether a diff may leave the machine.
			d.of(record.Ref).open = &finding{DriftRecord: record, localDiff: true}
		}
		delete(standing, record.Ref)
	}
}

// sawSome takes in a pass over refs, and comes back later to what it could not, or might not, repair.
func (d *drift) sawSome(refs []string, units []protocol.Unit, onlyLooked bool, now time.Time) []finding {
	findings := d.saw(refs, units, now)
	for _, unit := range units {
		switch h := d.of(unit.Ref); {
		case unit.State == protocol.UnitConverged:
			h.handled, h.failures = false, 0
		case onlyLooked:
			if !h.handled && unit.State == protocol.UnitDrifted {
				d.recheck(unit.Ref, h.heldUntil)
			}
		case unit.State == protocol.UnitFailed || unit.State == protocol.UnitBlocked:
			d.failed(unit.Ref, now)
		}
	}
	return findings
}

// failed schedules the next try. The first comes quickly, as the usual cause is a writer that was not done.
func (d *drift) failed(ref string, now time.Time) {
	h := d.of(ref)
	if h.failures++; h.failures == 1 {
		d.recheck(ref, now.Add(writerGrace))
		return
	}
	h.heldUntil = now.Add(d.timings.backoff(h.failures - 1))
	if h.failures < trial.MaxFailures {
		d.recheck(ref, h.heldUntil)
	}
}

// retrying reports whether a repair has failed too few times to call the resource failed, which can halt a rollout.
func (d *drift) retrying(unit protocol.Unit) bool {
	h := d.units[unit.Ref]
	return h != nil && h.failures > 0 && h.failures < trial.MaxFailures
}

// saw settles the hints for refs and returns what is new about drift.
func (d *drift) saw(refs []string, units []protocol.Unit, now time.Time) []finding {
	since := make(map[string]time.Time, len(refs))
	for _, ref := range refs {
		since[ref] = d.hints[ref].since
		delete(d.hints, ref)
		d.of(ref).looks.AllowN(now, 1)
	}
	triggered := triggeredBy(units)
	var findings []finding
	for _, unit := range units {
		// A restart that a repair triggered is the cost of that drift, and no drift of its own.
		differs := (unit.Changed() || unit.State == protocol.UnitDrifted) && !triggered[unit.Ref]
		h := d.units[unit.Ref]
		open := h != nil && h.open != nil
		switch {
		case differs && repaired(unit):
			findings = append(findings, d.repaired(unit, since[unit.Ref], now))
		case differs && !open:
			findings = append(findings, *d.of(unit.Ref).begin(unit, since[unit.Ref], now))
		case open && unit.State == protocol.UnitConverged:
			if ended := h.end(now); ended.LastedMS != nil { // or else it has nothing to add
				findings = append(findings, ended)
			}
		}
	}
	return findings
}

func triggeredBy(units []protocol.Unit) map[string]bool {
	triggered := map[string]bool{}
	for _, unit := range units {
		for _, ref := range unit.Triggers {
			triggered[ref] = true
		}
	}
	return triggered
}

// begin opens the record of a drift, or brings the open one up to date.
func (h *history) begin(unit protocol.Unit, since, now time.Time) *finding {
	if h.calm(now) {
		h.cost, h.damped = 0, 0
	}
	if h.open == nil {
		h.open, h.since = &finding{DriftRecord: protocol.DriftRecord{ID: rand.Text(), Ref: unit.Ref, FoundAt: now}}, since
	}
	h.open.Reason, h.open.Fight = clip(unit.Reason, maxReasonBytes), h.fighting()
	h.open.Diff, h.open.localDiff = clip(unit.Diff, maxDiffBytes), unit.LocalDiff
	return h.open
}

// end closes the open record, which is issued again under its ID.
func (h *history) end(now time.Time) finding {
	ended := *h.open
	if !h.since.IsZero() {
		ended.LastedMS = new(float64(now.Sub(h.since).Microseconds()) / 1000)
	}
	h.open = nil
	return ended
}

// repaired counts a repair, and in a fight holds the next one back for longer each time.
func (d *drift) repaired(unit protocol.Unit, since, now time.Time) finding {
	h := d.of(unit.Ref)
	h.begin(unit, since, now)
	h.lastRepair = now
	if ref, err := manifest.ParseRef(unit.Ref); len(unit.Triggers) > 0 || err == nil && ref.Type == manifest.TypeService {
		h.cost += restartCost
	} else {
		h.cost++
	}
	if h.cost >= fightCost {
		h.damped++
		h.heldUntil = now.Add(d.timings.backoff(h.damped))
	}
	ended := h.end(now)
	ended.Repaired, ended.Fight, ended.Restarted, ended.Kept = true, h.fighting(), unit.Triggers, unit.Kept
	return ended
}
