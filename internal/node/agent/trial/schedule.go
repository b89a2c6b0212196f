package trial

import "time"

// duty is something that Begin may have to do.
type duty struct {
	// at may have passed. Zero is at once.
	at    time.Time
	begin func(*transition)
}

// urgent returns the duty that must be done before any other, if there is one.
func (s State) urgent() (duty, bool) {
	switch {
	case s.Guard != nil && !s.settings.Observe:
		return duty{s.guardAt, GuardExpired{Healthy: true}.apply}, true
	case s.settings.Observe:
		return duty{}, false
	case s.Reversal != nil:
		return duty{s.undoAt, (*transition).continueUndo}, true
	case s.yanked():
		return duty{begin: func(t *transition) { t.endAttempt(); t.beginUndo(nil) }}, true
	case s.attempt != nil:
		return duty{begin: (*transition).continueAttempt}, true
	case s.confirmDue():
		return duty{begin: func(t *transition) { t.task = Confirm{} }}, true
	case s.Journal == nil && s.commitDue:
		return duty{begin: func(t *transition) { t.task = Commit{} }}, true
	}
	return duty{}, false
}

// duties lists all there is to do. Of those that are due, the first goes first.
func (s State) duties() (duties []duty) {
	if first, ok := s.urgent(); ok {
		return []duty{first}
	}
	add := func(wanted bool, at time.Time, begin func(*transition)) {
		if wanted {
			duties = append(duties, duty{at, begin})
		}
	}
	trying := s.trying()
	add(s.Enforcing() && s.Restoring && s.RestartOwed, s.wholeAt, (*transition).beginWholePass)
	add(s.RestartOwed, time.Time{}, func(t *transition) { t.RestartOwed, t.task = false, Restart{} })
	add(trying && s.Trial.Failures == 0, s.retryAt, (*transition).beginAttempt)
	add(s.Enforcing(), s.wholeAt, (*transition).beginWholePass)
	add(trying, s.retryAt, (*transition).beginAttempt)
	return duties
}

// Due returns when Begin next has something to do, if ever. That time may have passed.
func (s State) Due() (at time.Time, ever bool) {
	for _, duty := range s.duties() {
		if !ever || duty.at.Before(at) {
			at, ever = duty.at, true
		}
	}
	return at, ever
}

// Underway reports whether the machine is half way to some work or back, so that nothing else may look at it
// or pass over it. The agent keeps the pass lock meanwhile, as long as there is something due.
func (s State) Underway(now time.Time) bool {
	_, urgent := s.urgent()
	return urgent || s.Enforcing() && s.Restoring && s.failures == 0 && !s.Observing && !s.wholeAt.After(now)
}

// Attempting reports whether an attempt has begun and not ended.
func (s State) Attempting() bool { return s.attempt != nil }

// Enforcing reports whether drift from the current work is to be looked for.
func (s State) Enforcing() bool { return s.Current != nil && (s.Observing || Same(s.Current, s.Good)) }

func (s State) trying() bool {
	trial := s.Trial
	if trial == nil || trial.Latched() || trial.Withdrawn || trial.CutOff != nil || s.Observing || s.trialWaits() {
		return false
	}
	return !trial.Yanked || sameRelease(trial.Work, s.Current)
}

func (Begin) apply(t *transition) {
	for _, duty := range t.duties() {
		if !duty.at.After(t.now) {
			duty.begin(t)
			return
		}
	}
}

func (t *transition) beginWholePass() {
	t.task = Maintain{Work: t.Current, Restore: t.Restoring && !t.Observing}
}

func (Committed) apply(t *transition) { t.commitDue = false }

func (e Maintained) apply(t *transition) {
	if t.Restoring && !t.Observing {
		t.Restoring = e.Failed
		if t.Failing() {
			t.retryAt = t.now.Add(t.settings.Backoff(t.Trial.Failures))
		}
		// What an undo triggers may be paid only by this pass, so the source gets its time from here.
		if t.Trial != nil && t.Trial.CutOff != nil && t.Trial.CutOff.BackAt.IsZero() {
			t.Trial.CutOff.BackAt = t.now
		}
	}
	t.wholeAt = t.nextInterval()
	if !e.Failed {
		t.failures = 0
	} else if t.failures++; t.failures < MaxFailures {
		t.wholeAt = t.now.Add(t.settings.Backoff(t.failures))
	}
}
