package rollout

import (
	"slices"
	"time"

	"kedge/internal/protocol"
)

// The history of one rollout is bounded, since a release can be posted any number of times.
const (
	keptSteps  = 200
	keptCauses = 20
)

// Chronicle adds an event from Drain to its rollout's history, with what only the caller knows: who acted and,
// if the event ends the rollout, what had failed. The caller stores the rollout that it returns, unless nil.
func (f *Fleet) Chronicle(event Event, actor string, now time.Time, failures func() []protocol.FailureGroup) *Rollout {
	r := f.rollouts[event.RolloutUUID]
	if r == nil {
		return nil
	}
	r.History = append(slices.Clip(r.History[max(0, len(r.History)+1-keptSteps):]), protocol.RolloutStep{
		Type: string(event.Kind), At: now, Actor: actor, Environment: event.Environment, Ring: event.Ring, Text: event.Text,
	})
	if event.stops && r.Outcome != nil {
		groups := failures()
		r.Outcome.Failures = groups[:min(len(groups), keptCauses)]
	}
	return r
}

// FinalFailures is what had failed when a rollout stopped. It reports false for the one started last, whose
// machines still tell the story themselves, and for one that has no record.
func (f *Fleet) FinalFailures(rolloutUUID string) ([]protocol.FailureGroup, bool) {
	r := f.rollouts[rolloutUUID]
	if r == nil || r == f.latest || r.Outcome == nil {
		return nil, false
	}
	return append([]protocol.FailureGroup{}, r.Outcome.Failures...), true
}

// outcome counts the machines as they stand in the running rollout. The books may be out of date.
func (f *Fleet) outcome(r *Rollout, now time.Time) *Outcome {
	var sum tally
	for _, c := range f.cells {
		t := f.terms(c, now)
		a := t.admission(r)
		for _, n := range c.members {
			v := t.judge(n, &a)
			sum.add(&v, 1)
		}
	}
	return &Outcome{Counts: sum.states, Spared: sum.spared}
}
