package trial

import "time"

// Underway reports whether the next task belongs with the last, so that nobody else may pass in between.
func (s State) Underway() bool { return s.attempt != nil }

// Due returns when Begin next has something to do, if ever. That time may have passed.
func (s State) Due() (at time.Time, ever bool) {
	switch trying, maintaining := s.trying(), s.maintaining(); {
	case s.attempt != nil, trying && s.Trial.Failures == 0:
		return time.Time{}, true
	case trying && (!maintaining || s.retryAt.Before(s.wholeAt)):
		return s.retryAt, true
	default:
		return s.wholeAt, maintaining
	}
}

func (s State) trying() bool {
	return s.Trial != nil && !s.Trial.Latched() && !s.Trial.Withdrawn && !s.Observing
}

func (s State) maintaining() bool {
	return s.Current != nil && (s.Observing || Same(s.Current, s.Good))
}

func (Begin) apply(t *transition) {
	switch {
	case t.attempt != nil:
		t.continueAttempt()
	case t.trying() && t.Trial.Failures == 0:
		t.beginAttempt()
	case t.maintaining() && !t.wholeAt.After(t.now):
		t.task = Maintain{Work: t.Current, Restore: t.Restoring && !t.Observing}
	case t.trying() && !t.retryAt.After(t.now):
		t.beginAttempt()
	}
}

func (e Maintained) apply(t *transition) {
	if t.Restoring && !t.Observing {
		t.Restoring = false
		if t.Failing() {
			t.retryAt = t.now.Add(t.settings.Backoff(t.Trial.Failures))
		}
	}
	t.wholeAt = t.nextInterval()
	if !e.Failed {
		t.failures = 0
	} else if t.failures++; t.failures < MaxFailures {
		t.wholeAt = t.now.Add(t.settings.Backoff(t.failures))
	}
}
