package trial

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"kedge/internal/protocol"
)

// Journal is what is known of the passes since the machine last settled, whose changes the engine has recorded.
type Journal struct {
	Changed bool `json:"changed,omitempty"`
	// Incomplete means that an engine which keeps no records made one of them.
	Incomplete bool `json:"incomplete,omitempty"`
	// AnsweredAt is when the source last answered before one of them, if it did.
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	// Unknown means that the last of them has not lived to say whether it changed anything.
	Unknown bool `json:"unknown,omitempty"`
	// Confirmed means that the source has answered since the last of them.
	Confirmed bool `json:"confirmed,omitempty"`
	// Restarted means that the running agent was started with their changes in place.
	Restarted bool `json:"restarted,omitempty"`
	// ConfirmDue means that they stay although no attempt goes on, and may have cut the machine off.
	ConfirmDue bool `json:"confirm_due,omitempty"`
}

func (j *Journal) needsConfirming() bool {
	return (j.Changed || j.Unknown) && !j.AnsweredAt.IsZero() && !j.Confirmed
}

// Reversal is the decision to undo the journal. It stands until that is done, whatever else happens.
type Reversal struct {
	// Work is what the machine was on.
	Work *protocol.Work `json:"work"`
	// Failure, if set, is reported once it can say what was undone.
	Failure *Result `json:"failure,omitempty"`
	// Reported means that the undo took too long, and Failure was sent ahead without that.
	Reported  bool `json:"reported,omitempty"`
	Downgrade bool `json:"downgrade,omitempty"`
	// Tries counts those that failed, or that the agent did not live through.
	Tries int `json:"tries,omitempty"`
	// Error is that of the last try.
	Error string `json:"error,omitempty"`
}

// Remains are the changes of a release that were not undone.
type Remains struct {
	Release  protocol.Artifact  `json:"release"`
	Remnants []protocol.Remnant `json:"remnants"`
}

// holds reports whether the machine stays on work that fails: because its ring says so, or because the values
// that it would go back to were withdrawn, as a leaked secret is.
func (s State) holds() bool {
	return s.OnFailure == protocol.OnFailureHold || s.Current != nil && s.Current.NoRevert && !Same(s.Current, s.Good)
}

// canGoBack reports whether there is good work to go back to, and the ring allows that.
func (s State) canGoBack() bool {
	return s.Good != nil && !s.holds() && (s.Journal != nil || !Same(s.Current, s.Good))
}

// Yankable returns the release that the machine is on, if a yank of it would be undone, or else "".
func (s State) Yankable() string {
	if s.Current == nil || sameRelease(s.Current, s.Good) || !s.canGoBack() {
		return ""
	}
	return s.Current.ReleaseUUID
}

// yanked reports whether the machine is on work that is to be undone without being finished.
func (s State) yanked() bool {
	release := s.Yankable()
	return release != "" && (s.offer != nil && slices.Contains(s.offer.Yanked, release) ||
		s.Trial != nil && s.Trial.Yanked && s.Trial.Work.ReleaseUUID == release)
}

// closeJournal makes the changes so far final. The ledger says so first: records that a kill leaves
// behind are then committed at the next start, and never undone.
func (t *transition) closeJournal() { t.Journal, t.commitDue = nil, true }

// beginUndo turns the machine back to the last good work, or to none.
func (t *transition) beginUndo(failure *Result) {
	t.Reversal, t.undoAt = &Reversal{Work: cmp.Or(t.Current, t.Good)}, t.now
	if failure != nil {
		t.Reversal.Failure = t.storable(*failure)
	}
	if t.Trial != nil {
		t.Trial.Passed = nil
	}
	if t.Observing {
		t.Enforced = t.Good
	}
	t.emit(Warn{"going back from this release", t.Reversal.Work})
	t.moveTo(t.Good)
	t.Origin, t.Reverted, t.Restoring = nil, t.Good != nil, t.Good != nil
}

func (t *transition) continueUndo() {
	reversal := t.Reversal
	if reversal.Tries >= MaxFailures {
		why := cmp.Or(reversal.Error, "the agent or the machine died")
		t.endUndo(false, []protocol.Remnant{{Ref: "undo", Reason: fmt.Sprintf("it was given up after %d tries: %s", reversal.Tries, why)}})
		return
	}
	reversal.Tries++
	t.undoing = true
	t.task = Undo{Work: reversal.Work, Downgrade: reversal.Downgrade, Restarted: t.Journal != nil && t.Journal.Restarted}
}

func (e Undone) apply(t *transition) {
	t.undoing = false
	if t.Reversal.Error = e.Error; e.Error != "" {
		t.undoAt = t.now.Add(t.settings.Backoff(t.Reversal.Tries))
		t.reportAhead()
		return
	}
	t.RestartOwed = t.RestartOwed || e.Restart
	t.endUndo(t.Journal != nil && !t.Journal.Incomplete, e.Remnants)
}

// endUndo leaves the rest to a pass of the good work. undone means that all but the remnants is as it was.
func (t *transition) endUndo(undone bool, remnants []protocol.Remnant) {
	reversal := t.Reversal
	t.Reversal, t.wholeAt = nil, t.now
	t.closeJournal()
	t.noteRemnants(reversal.Work.Artifact, remnants)
	if reversal.Failure != nil && (!reversal.Reported || undone || len(remnants) > 0) {
		t.reportUndone(*reversal.Failure, undone)
	}
	if trial := t.Trial; trial != nil {
		trial.Restarted = false
		if trial.CutOff != nil {
			t.afterUndo(undone, len(remnants) > 0)
		}
	}
	if t.offer == nil {
		t.withdraw()
	}
}

// noteRemnants keeps those of a release's earlier attempts, since a retry does not make a change that has stayed.
func (t *transition) noteRemnants(release protocol.Artifact, remnants []protocol.Remnant) {
	if t.Remains != nil && t.Remains.Release.SHA256 == release.SHA256 {
		remnants = slices.Clone(remnants)
		for _, earlier := range t.Remains.Remnants {
			if !slices.ContainsFunc(remnants, func(r protocol.Remnant) bool { return r.Ref == earlier.Ref }) {
				remnants = append(remnants, earlier)
			}
		}
	}
	if len(remnants) > 0 {
		t.Remains = &Remains{Release: release, Remnants: remnants}
	}
}

func (t *transition) reportUndone(failure Result, undone bool) {
	failure.Pass.Undone = undone
	if t.Remains != nil && t.Remains.Release.SHA256 == failure.Work.Artifact.SHA256 {
		failure.Pass.NotUndone = t.Remains.Remnants
	}
	t.emit(Report{failure})
}

// reportAhead keeps an undo that is slow, or cannot run, from hiding the failure from the rollout.
func (t *transition) reportAhead() {
	if reversal := t.Reversal; reversal != nil && reversal.Failure != nil && !reversal.Reported {
		reversal.Reported = true
		t.emit(Report{*reversal.Failure})
	}
}

func (Delayed) apply(t *transition) { t.reportAhead() }

func (Interrupted) apply(t *transition) {
	t.endAttempt()
	if t.undoing {
		t.undoing = false
		t.Reversal.Tries--
	}
	t.reportAhead()
}

// storable is a result as the ledger may hold it.
func (t *transition) storable(result Result) *Result {
	result.Pass = t.settings.Trim(result.Pass)
	return &result
}
