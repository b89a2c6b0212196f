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
	t.withdraw() // work that the machine is not on may have been halted since, so it waits for the source's word
}

func (e Offered) apply(t *transition) { t.offer, t.OnFailure = &e, e.OnFailure }

func (e SourceChanged) apply(t *transition) { t.SourceProblem = e.Problem }

func (e Unpaused) apply(t *transition) {
	if trial := t.Trial; trial != nil && !trial.Yanked {
		trial.Failures, trial.Unfinished = 0, 0
	}
	t.Unpauses, t.failures, t.wholeAt = e.Count, 0, t.now
}

// reconsider brings the trial in line with the offer. An attempt that is under way ends first.
func (t *transition) reconsider() {
	if t.offer == nil || t.attempt != nil {
		return
	}
	// The server's idea of the release on disk can lag, and must never move the machine.
	if work := t.offer.Work; work == nil || t.offer.Stay && !sameRelease(work, t.Current) || t.overtaken() {
		t.withdraw()
	} else {
		t.take(work)
	}
	if t.Trial != nil && slices.Contains(t.offer.Yanked, t.Trial.Work.ReleaseUUID) {
		t.Trial.Yanked = true
	}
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
	default:
		t.Trial = &Trial{Work: work, Stay: t.offer.Stay}
		if t.Observing {
			t.moveTo(work)
			t.wholeAt = t.now
		}
	}
}

// withdraw keeps the machine on what it has. Other work is not tried again, but its failures are remembered.
func (t *transition) withdraw() {
	switch trial := t.Trial; {
	case trial == nil || trial.Withdrawn || Same(trial.Work, t.Current):
	case t.Failing():
		trial.Withdrawn = true
	default:
		t.Trial = nil
	}
}
