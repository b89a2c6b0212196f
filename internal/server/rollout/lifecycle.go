package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"kedge/internal/protocol"
)

// Request asks for a rollout.
type Request struct {
	ReleaseUUID string
	// Protected keeps another release from superseding this one unless that request has Force.
	Protected bool
	Force     bool
}

// Start rolls a release out, superseding any running rollout, and returns the rollout's UUID. A release that
// was rolled out before keeps its UUID and starts again from the first environment.
func (f *Fleet) Start(request Request, now time.Time) (string, error) {
	release, running := f.releases[request.ReleaseUUID], f.running()
	switch {
	case release == nil:
		return "", refuse(ErrNotFound, "cannot start a rollout: there is no release %q", request.ReleaseUUID)
	case release.Yanked:
		return "", refuse(ErrInvalid, "cannot roll out %s: %s", release.Version, f.withdrawal(release.UUID))
	case len(f.order) == 0:
		return "", refuse(ErrInvalid, "cannot roll out %s: the account has no environment", release.Version)
	}
	if running != nil && running.ReleaseUUID != release.UUID {
		if running.Protected && !request.Force {
			return "", refuse(ErrConflict, "cannot roll out %s: the running rollout of %s is protected; pass force to supersede it",
				release.Version, f.version(running.ReleaseUUID))
		}
		f.finish(running, protocol.RolloutSuperseded, release.Version+" took its place", now)
	}
	return f.begin(Rollout{ReleaseUUID: release.UUID, Protected: request.Protected}, now).UUID, nil
}

// begin starts a rollout that has only its release and its flags set.
func (f *Fleet) begin(next Rollout, now time.Time) *Rollout {
	next.Status, next.Sequence, next.StartedAt = protocol.RolloutRunning, 1, now
	if f.latest != nil {
		next.Sequence = f.latest.Sequence + 1
	}
	text := "started"
	r := f.byRelease[next.ReleaseUUID]
	if r == nil {
		r = &Rollout{UUID: f.inputs.NewUUID(), CreatedAt: now}
	} else {
		text = "started again"
		f.retryFailures(r.ReleaseUUID)
	}
	next.UUID, next.CreatedAt, next.History = r.UUID, r.CreatedAt, r.History
	// A retry that forgets to repeat the flag must not strip an unfinished rollout of its protection.
	next.Protected = next.Protected || r.Protected && r.unfinished()
	for env, stage := range r.Stages {
		set(&next.Stages, env, Stage{Admitted: stage.Admitted, Cleared: stage.Cleared})
	}
	*r = next
	f.saveRollout(r)
	switch {
	case r.Canary:
		text += " automatically, as a canary"
	case r.Automatic:
		text += " automatically"
	}
	f.announce(r, Event{Kind: EventStarted}, "%s", text)
	f.steer(now)
	return r
}

func (r *Rollout) unfinished() bool {
	return r.Status == protocol.RolloutRunning || r.Status == protocol.RolloutHalted
}

// retryFailures gives each machine that failed on a release a new generation, which its agent must try.
func (f *Fleet) retryFailures(releaseUUID string) {
	for _, n := range f.machines {
		if n.Result.Failed && n.Result.ReleaseUUID == releaseUUID {
			f.retry(n)
		}
	}
}

// Halt stops a running rollout. It holds up automation until it is cancelled or another is started.
func (f *Fleet) Halt(rolloutUUID, reason string, now time.Time) error {
	r, err := f.rolloutFor("halt", rolloutUUID, protocol.RolloutRunning)
	if err == nil {
		f.finish(r, protocol.RolloutHalted, cmp.Or(reason, "an operator halted it"), now)
	}
	return err
}

// Cancel gives up a running or halted rollout.
func (f *Fleet) Cancel(rolloutUUID, reason string, now time.Time) error {
	r, err := f.rolloutFor("cancel", rolloutUUID, protocol.RolloutRunning, protocol.RolloutHalted)
	if err == nil {
		f.finish(r, protocol.RolloutCancelled, reason, now)
	}
	return err
}

// Approve lets a rollout into the environment at which it is waiting. There is no approval in advance.
func (f *Fleet) Approve(rolloutUUID, environment string, now time.Time) error {
	r, err := f.rolloutFor("approve", rolloutUUID, protocol.RolloutRunning)
	if err != nil {
		return err
	}
	p := f.passageOf(r)
	if err := f.checkApproval(p, environment); err != nil {
		return fmt.Errorf("cannot approve the rollout of %s: %w", f.version(r.ReleaseUUID), err)
	}
	env := p.env
	r.editStage(env, func(s *Stage) { s.Approved = true })
	f.saveRollout(r)
	f.announce(r, Event{Kind: EventApproved, Environment: env.Slug}, "was approved for %s", env.Slug)
	f.steer(now)
	return nil
}

func (f *Fleet) rolloutFor(verb, uuid string, allowed ...protocol.RolloutState) (*Rollout, error) {
	r := f.rollouts[uuid]
	if r == nil {
		return nil, refuse(ErrNotFound, "cannot %s the rollout: there is no rollout %q", verb, uuid)
	}
	if !slices.Contains(allowed, r.Status) {
		return nil, refuse(ErrConflict, "cannot %s the rollout of %s: it is %s", verb, f.version(r.ReleaseUUID), r.Status)
	}
	return r, nil
}

func (f *Fleet) finish(r *Rollout, status protocol.RolloutState, reason string, now time.Time) {
	event, text := Event{Environment: f.cursorSlug(r), stops: r == f.running()}, "was "+string(status)
	if event.stops {
		r.Outcome = f.outcome(r, now)
	}
	r.Status, r.Reason, r.FinishedAt = status, reason, now
	switch status {
	case protocol.RolloutCompleted:
		event.Kind, text, r.Cursor = EventCompleted, "is complete", Cursor{}
	case protocol.RolloutCancelled:
		event.Kind = EventCancelled
	case protocol.RolloutSuperseded:
		event.Kind = EventSuperseded
	default:
		event.Kind = EventHalted
	}
	f.saveRollout(r)
	f.announce(r, event, "%s", because(text, reason))
}

func (f *Fleet) cursorSlug(r *Rollout) string { return f.slugOf(r.Cursor.EnvironmentUUID) }

// Running returns the UUID of the running rollout, or "".
func (f *Fleet) Running() string {
	if r := f.running(); r != nil {
		return r.UUID
	}
	return ""
}

// Rollout returns a rollout as the API shows it.
func (f *Fleet) Rollout(uuid string) (protocol.Rollout, error) {
	r := f.rollouts[uuid]
	if r == nil {
		return protocol.Rollout{}, refuse(ErrNotFound, "there is no rollout %q", uuid)
	}
	return f.show(r), nil
}

// Rollouts returns every rollout as the API shows it, the last one started first.
func (f *Fleet) Rollouts() []protocol.Rollout {
	shown := make([]protocol.Rollout, 0, len(f.rollouts))
	for _, r := range slices.SortedFunc(maps.Values(f.rollouts), func(a, b *Rollout) int { return cmp.Compare(b.Sequence, a.Sequence) }) {
		shown = append(shown, f.show(r))
	}
	return shown
}

func (f *Fleet) show(r *Rollout) protocol.Rollout {
	shown := protocol.Rollout{
		UUID: r.UUID, ReleaseUUID: r.ReleaseUUID, ReleaseVersion: f.version(r.ReleaseUUID),
		Status: r.Status, Reason: r.Reason, Protected: r.Protected, Automatic: r.Automatic, Canary: r.Canary,
		ActiveEnvironment: f.cursorSlug(r), PassedEnvironments: []string{}, HaltedRings: map[string]string{},
		CreatedAt: r.CreatedAt, StartedAt: r.StartedAt, FinishedAt: optional(r.FinishedAt),
		History: append([]protocol.RolloutStep{}, r.History...),
	}
	if r.Outcome != nil {
		shown.FinalCounts = &protocol.FinalCounts{StateCounts: r.Outcome.Counts, InHaltedRing: r.Outcome.Spared}
	}
	shown.AwaitingApproval = r == f.running() && shown.ActiveEnvironment != "" && f.passageOf(r).awaitsApproval()
	maps.Copy(shown.HaltedRings, r.HaltedRings)
	for _, env := range f.order {
		if r.passed(env) {
			shown.PassedEnvironments = append(shown.PassedEnvironments, env.Slug)
		}
	}
	return shown
}

func optional(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}
