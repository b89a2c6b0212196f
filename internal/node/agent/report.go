package agent

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"kedge/internal/node/agent/trial"
	"kedge/internal/protocol"
	"kedge/internal/values"
)

const (
	maxReasonBytes = 8 << 10
	maxDiffBytes   = 64 << 10
	// A result lists this many leftovers, and as many remnants, with a remark on each.
	maxRemarks     = 200
	maxRemarkBytes = 1 << 10
	// A whole fleet sends the diffs of a release, so a result has less room for them than a preview.
	resultDiffBytes  = 256 << 10
	previewDiffBytes = 2 << 20
	// maxUnitsBytes leaves a request room for its envelope.
	maxUnitsBytes = protocol.MaxReportBytes / 2
)

// report queues the result of a pass, which may only have observed.
func (a *agent) report(result trial.Result, observed bool) {
	if a.onPass != nil {
		a.onPass(result.Work.WorkID, result.Pass)
	}
	tried := a.state.Trial
	result.Latched = tried != nil && trial.Same(tried.Work, result.Work) && tried.Latched()
	a.queueResult(result, observed)
}

func (s *shared) queueResult(of trial.Result, observed bool) {
	if s.outbox == nil {
		return
	}
	pass := outgoingPass(of.Pass)
	result := protocol.Result{
		ID: rand.Text(), WorkID: of.Work.WorkID, StartedAt: of.StartedAt, FinishedAt: time.Now(), Observed: observed, Pass: pass,
	}
	if pass.Outcome == protocol.OutcomeFailed {
		result.ExitCode, result.Latched = cmp.Or(pass.ExitCode, 1), of.Latched
	}
	s.queue(protocol.Report{Results: []protocol.Result{result}})
}

func (s *shared) queue(report protocol.Report) {
	if s.outbox == nil {
		return
	}
	if err := s.outbox.Add(report); err != nil {
		s.Log.Warn("keeping a report in memory only", "error", err)
	}
	signal(s.inbox.wakeSource)
}

func quiet(unit protocol.Unit) bool { return unit.State == protocol.UnitConverged && !unit.Changed() }

func notable(units []protocol.Unit) []protocol.Unit {
	kept := []protocol.Unit{}
	for _, unit := range units {
		if !quiet(unit) {
			kept = append(kept, unit)
		}
	}
	return kept
}

// withoutQuietUnits empties a pass that found nothing to say of any unit.
func withoutQuietUnits(pass protocol.Pass) protocol.Pass {
	if found := notable(pass.Resources); len(found) == 0 {
		pass.Resources = found
	}
	return pass
}

// outgoingPass is what may leave the machine of a pass.
func outgoingPass(pass protocol.Pass) protocol.Pass {
	pass.Resources = outgoing(pass.Resources, resultDiffBytes)
	pass.NotUndone = pass.NotUndone[:min(len(pass.NotUndone), maxRemarks)]
	pass.Leftovers = slices.Clone(pass.Leftovers[:min(len(pass.Leftovers), maxRemarks)])
	for i, leftover := range pass.Leftovers {
		pass.Leftovers[i].Reason = clip(leftover.Reason, maxRemarkBytes)
	}
	return pass
}

// outgoingRemnants hides secrets, and says how many remnants there is no room for.
func outgoingRemnants(remnants []protocol.Remnant, redactor *values.Redactor) (kept []protocol.Remnant) {
	for i, remnant := range remnants {
		if i == maxRemarks-1 && len(remnants) > maxRemarks {
			return append(kept, protocol.Remnant{Ref: "undo", Reason: fmt.Sprintf("%d more changes were not undone", len(remnants)-i)})
		}
		kept = append(kept, protocol.Remnant{Ref: redactor.String(remnant.Ref), Reason: clip(redactor.String(remnant.Reason), maxRemarkBytes)})
	}
	return kept
}

// outgoing is what may leave the machine of units: no local diff, and no more than a request can carry.
// When they do not all fit, failures come first and quiet units last.
func outgoing(units []protocol.Unit, diffRoom int) []protocol.Unit {
	rank := func(unit protocol.Unit) int {
		switch {
		case unit.State == protocol.UnitFailed:
			return 0
		case !quiet(unit):
			return 1
		}
		return 2
	}
	order := make([]int, len(units))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(i, j int) int { return rank(units[i]) - rank(units[j]) })

	kept, room := make([]protocol.Unit, len(units)), maxUnitsBytes
	for _, i := range order[:min(len(order), protocol.MaxReportUnits)] {
		unit := units[i]
		unit.Reason, unit.Diff = clip(unit.Reason, maxReasonBytes), clip(unit.Diff, maxDiffBytes)
		if unit.LocalDiff || len(unit.Diff) > diffRoom || room < maxUnitsBytes/2 {
			unit.Diff = ""
		}
		diffRoom -= len(unit.Diff)
		text, _ := json.Marshal(unit) // it has only strings and finite numbers
		if room -= len(text) + 1; room < 0 {
			break
		}
		kept[i] = unit
	}
	return slices.DeleteFunc(kept, func(unit protocol.Unit) bool { return unit.State == "" })
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "\n[cut short]"
}
