package trial

import (
	"time"

	"kedge/internal/protocol"
)

// CutOff is the evidence on work after which the source stopped answering. Whether the work or an outage
// was the cause is decided when the source answers again.
type CutOff struct {
	// Failure is what to report if it was the work.
	Failure *Result `json:"failure"`
	Error   string  `json:"error"`
	// AnsweredAt is when the source last answered before the work.
	AnsweredAt time.Time `json:"answered_at"`
	// OldWorked and Refused are as in Confirmed.
	OldWorked bool `json:"old_worked,omitempty"`
	Refused   bool `json:"refused,omitempty"`
	// Undone means that the changes were taken back, and Partly that some are known to stay.
	Undone bool `json:"undone,omitempty"`
	Partly bool `json:"partly,omitempty"`
	// BackAt is when the machine had gone as far back as it can. It is zero until then.
	BackAt time.Time `json:"back_at,omitzero"`
}

// guilty reports whether the work counts as failed unless the server turns out to have been down.
func (c *CutOff) guilty() bool { return c.Partly && (c.OldWorked || !c.Refused) }

func (s State) confirmDue() bool { return s.Journal != nil && s.Journal.ConfirmDue && s.Trial != nil }

func (Paused) apply(t *transition) {
	if t.Journal != nil && t.Journal.needsConfirming() && t.Trial != nil && t.Trial.CutOff == nil && t.Guard == nil && t.Reversal == nil {
		t.endAttempt()
		t.Journal.ConfirmDue = true
	}
}

// MayBeCutOff reports whether the duties at hand test or restore the way to the source. They go on
// in spite of Paused, or the unpause might never arrive.
func (s State) MayBeCutOff() bool {
	switch {
	case s.Observing || s.Guard != nil:
		return false
	case s.Reversal != nil:
		return s.Journal != nil && s.Journal.needsConfirming()
	}
	return s.confirmDue() || s.Restoring && s.Trial != nil && s.Trial.CutOff != nil && s.Trial.CutOff.BackAt.IsZero()
}

func (e Confirmed) apply(t *transition) {
	t.Journal.ConfirmDue, t.Journal.Confirmed = false, e.Error == ""
	switch {
	case e.Error != "":
		result := t.lastResult()
		t.endAttempt()
		t.cutOff(result, e)
	case t.attempt != nil:
		t.attempt.stage = concluding
	}
}

// lastResult is the trial's latest pass, as far as that is still known.
func (t *transition) lastResult() Result {
	switch trial := t.Trial; {
	case trial.Passed != nil:
		return *trial.Passed
	case t.attempt != nil:
		return t.attempt.Result
	default:
		return Result{Work: trial.Work, Pass: protocol.Pass{Host: trial.Work.Hostname}, StartedAt: t.now}
	}
}

func failedUnit(ref, reason string) protocol.Unit {
	return protocol.Unit{Ref: ref, Action: protocol.ActionNone, State: protocol.UnitFailed, Reason: reason}
}

// cutOff undoes even a first release, since nobody else can reach the machine to do it.
func (t *transition) cutOff(result Result, evidence Confirmed) {
	unit := failedUnit("connection", "the machine was cut off from its source: "+evidence.Error)
	result.Pass = WithFailures(result.Pass, unit)
	cut := &CutOff{
		Failure: t.storable(result), Error: unit.Ref + ": " + unit.Reason, AnsweredAt: t.Journal.AnsweredAt,
		OldWorked: evidence.OldWorked, Refused: evidence.Refused,
	}
	t.Trial.CutOff = cut
	t.emit(Warn{"the source has not answered since this release", result.Work})
	switch {
	case !t.holds():
		t.beginUndo(nil)
	case cut.OldWorked:
		t.convict()
	default:
		cut.BackAt = t.now
	}
}

func (t *transition) afterUndo(undone, partly bool) {
	cut := t.Trial.CutOff
	cut.Undone, cut.Partly = undone, partly
	if partly && cut.OldWorked {
		t.convict()
	} else if t.Good == nil {
		cut.BackAt = t.now
	}
}

// AwaitsSource reports whether the agent should keep trying a new connection, and send Reached when it has one.
func (s State) AwaitsSource() bool {
	return s.Guard != nil && s.Guard.Running || s.Trial != nil && s.Trial.CutOff != nil && !s.Trial.CutOff.BackAt.IsZero()
}

func (e Reached) apply(t *transition) {
	if !t.AwaitsSource() {
		return
	}
	if t.Guard != nil {
		t.liftGuard()
		return
	}
	t.emit(Reconnect{})
	cut := t.Trial.CutOff
	atOnce := t.now.Sub(cut.BackAt) <= t.settings.ConfirmTimeout
	wasDown := e.Uptime > 0 && e.Uptime < t.now.Sub(cut.AnsweredAt)
	switch {
	case atOnce && cut.OldWorked:
		t.convict()
	case wasDown && atOnce:
		// A server that comes back with every undo runs on this machine, and the work stops it.
		t.doubt(MaxFailures - 1)
	case wasDown:
		t.acquit()
	case cut.guilty():
		t.convict()
	case atOnce || cut.Partly || !cut.Undone:
		t.doubt(1)
	default:
		t.acquit()
	}
}

// doubt gives the work another try, unless it has had that many.
func (t *transition) doubt(tries int) {
	if t.Trial.Doubts++; t.Trial.Doubts > tries {
		t.convict()
	} else {
		t.acquit()
	}
}

// acquit tries the work again, after a wait in which the source can say that it is no longer wanted.
func (t *transition) acquit() {
	t.emit(Warn{"the source is back from what may have been an outage", t.Trial.Work})
	t.Trial.CutOff, t.retryAt = nil, t.now.Add(t.settings.Backoff(1))
}

func (t *transition) convict() {
	cut := t.Trial.CutOff
	t.Trial.CutOff = nil
	t.emit(Finished{Result: *cut.Failure, Began: Same(cut.Failure.Work, t.Current)})
	t.blame(cut.Error, true)
	t.reportUndone(*cut.Failure, cut.Undone)
	if t.holds() {
		t.closeJournal()
	}
}
