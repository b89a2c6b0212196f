package trial

import (
	"slices"

	"kedge/internal/protocol"
)

func (e Started) apply(t *transition) {
	if observe := t.settings.Observe; observe && !t.Observing {
		t.Enforced = t.Current
	} else if !observe && t.Observing {
		t.Current, t.Enforced = t.Enforced, nil
	}
	t.Observing, t.wholeAt = t.settings.Observe, t.now
	missing := func(work *protocol.Work) bool { return work != nil && slices.Contains(e.Missing, work.Artifact.SHA256) }
	if missing(t.Good) {
		t.Good = nil
	}
	if missing(t.Current) {
		t.Current = nil
	}
	if t.Trial != nil && missing(t.Trial.Work) {
		t.Trial = nil
	}
	if missing(t.Origin) {
		t.Origin = nil
	}
	t.Restoring = t.Restoring && t.Good != nil
	if t.Trial != nil && t.Trial.CutOff != nil && t.Trial.CutOff.BackAt.IsZero() && t.Reversal == nil && !t.Restoring {
		t.Trial.CutOff.BackAt = t.now // there is no good work left to wait for
	}
	t.commitDue, t.RestartOwed, t.Waiting = true, false, nil
	t.reportAhead()
	if t.Guard != nil {
		t.resumeGuard()
	}
	t.withdraw() // work that the machine is not on may have been halted since, so it waits for the source's word
}

func (e Offered) apply(t *transition) { t.offer, t.OnFailure = &e, e.OnFailure }

func (e SourceChanged) apply(t *transition) { t.SourceProblem = e.Problem }

func (e Unpaused) apply(t *transition) {
	if trial := t.Trial; trial != nil && !trial.Yanked {
		trial.Failures, trial.GivenUp, trial.Doubts, trial.Unfinished, trial.Rewrites = 0, false, 0, 0, 0
	}
	t.Unpauses, t.failures, t.wholeAt, t.retryAt = e.Count, 0, t.now, t.now
}

// reconsider brings the trial in line with the offer. What is under way ends first.
func (t *transition) reconsider() {
	if t.offer == nil {
		return
	}
	switch work := t.offer.Work; {
	case t.attempt != nil || t.Guard != nil:
	case !t.Observing && (t.Reversal != nil || t.confirmDue()):
	// The server's idea of the release on disk can lag, and must never move the machine.
	case work == nil || t.offer.Stay && !sameRelease(work, t.Current) || t.overtaken():
		t.withdraw()
	default:
		t.take(work)
	}
	if t.Trial != nil && slices.Contains(t.offer.Yanked, t.Trial.Work.ReleaseUUID) {
		t.Trial.Yanked = true
	}
	t.forgetYankedWait()
}

// overtaken reports whether the machine has moved since the revision on offer was found to descend from its own.
// The source then checks it again.
func (t *transition) overtaken() bool {
	if t.offer.Base == nil || t.Current == nil {
		return false
	}
	commit := t.Current.Artifact.GitSHA
	return commit != *t.offer.Base && commit != t.offer.Work.Artifact.GitSHA
}

// take makes work the trial, unless it has applied already.
func (t *transition) take(work *protocol.Work) {
	switch {
	case t.Trial != nil && Same(work, t.Trial.Work):
		t.Trial.Withdrawn = false
	case Same(work, t.Current) && Same(work, t.Good):
		if t.Failing() {
			t.wholeAt = t.now // the control plane has last heard of the failure
		}
		t.Trial = nil
	// With git the labels and values are among the agent's settings, which the commit or its undo has changed.
	case t.offer.Base != nil && t.Trial != nil && t.Trial.ChangesAgent && sameRelease(work, t.Trial.Work) && !t.Observing:
		t.Trial.Work, t.Trial.Passed, t.Trial.Withdrawn = work, nil, false
	default:
		before := t.Current
		if t.Trial != nil {
			before = t.Trial.Work
		}
		t.Trial, t.retryAt = &Trial{Work: work, Stay: t.offer.Stay, ChangesAgent: t.Journal != nil && t.Journal.Restarted}, t.now
		// The generation also rises when work comes round again, and then other work has come between.
		t.Trial.Forced = sameInput(work, before) && !work.Retry && !t.onlyRetriesOther()
		if t.Observing {
			t.moveTo(work)
			t.wholeAt = t.now
		}
	}
}

func sameInput(a, b *protocol.Work) bool { return sameRelease(a, b) && a.ValuesHash == b.ValuesHash }

// onlyRetriesOther reports whether the trial is the good work again, with the generation that a server
// has raised to retry the release that failed. That must forgive none of the release's failed commands.
func (s State) onlyRetriesOther() bool {
	return s.Reverted && s.Trial.Stay && sameInput(s.Trial.Work, s.Good) && !s.Trial.Work.Prune
}

// withdraw keeps the machine on what it has. Other work is not tried again, but its failures are remembered.
func (t *transition) withdraw() {
	trial := t.Trial
	if trial == nil || Same(trial.Work, t.Current) {
		return
	}
	halfDone := t.Journal != nil && t.Reversal == nil && t.Current != nil && !t.Observing
	switch {
	case t.Failing(), trial.Unfinished > 0 && t.offer == nil:
		trial.Withdrawn = true
		if halfDone && trial.CutOff == nil {
			t.Journal.ConfirmDue = t.Journal.needsConfirming()
		}
	case halfDone:
		t.Trial = &Trial{Work: t.Current} // what this work overtook must be judged after all
	case trial.Unfinished > 0 || trial.CutOff != nil || trial.Doubts > 0:
		trial.Withdrawn = true
	default:
		t.Trial = nil
	}
}
