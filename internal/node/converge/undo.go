package converge

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// Recorded implements engine.Undoer.
func (m *Machine) Recorded(name engine.Journal) (engine.Recorded, error) {
	journal, err := undo.Open(m.host, m.state, name)
	if err != nil {
		return engine.Recorded{}, err
	}
	return engine.Recorded{Changed: journal.Changed(), Refs: journal.Refs(), Paths: journal.Paths(), RestartSelf: journal.RestartSelf()}, nil
}

// Undo implements engine.Undoer, but redacts nothing.
func (m *Machine) Undo(ctx context.Context, name engine.Journal, options engine.UndoOptions) (engine.Undone, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.undo(ctx, name, options)
}

// reversal is one run of an undo.
type reversal struct {
	*pass
	history  *undo.Journal
	services histories
	// remnants are those that belong to no step.
	remnants []protocol.Remnant
	// repeated has the commands that were run again, or will be, which takes the place of undoing them.
	repeated map[string]bool
	// halfway means that an earlier undo may have stopped within the next step.
	halfway bool
}

func (m *Machine) undo(ctx context.Context, name engine.Journal, options engine.UndoOptions) (engine.Undone, error) {
	journal, err := undo.Open(m.host, m.state, name)
	if err != nil || len(journal.Steps) == 0 {
		return engine.Undone{}, cmp.Or(err, undo.Discard(m.state, name))
	}
	defer journal.Close()
	run, err := m.beginEmpty(engine.Options{Revert: !options.Downgrade, Leave: options.Leave})
	if err != nil {
		return engine.Undone{}, err
	}
	defer run.close()
	run.env.HoldRestart = true
	r := &reversal{pass: run, history: journal, services: servicesOf(&journal.History), repeated: map[string]bool{}}
	if r.halfway = journal.Undoing(); !r.halfway {
		_ = journal.Note(undo.Note{Undoing: true}) // a full disk must not stop an undo
	}

	// What the work started stops first, while its unit and its user are still there.
	r.addBystanders(ctx)
	held := r.restoreServices(ctx, r.services, false)
	if err := r.steps(ctx, false); err != nil {
		return engine.Undone{}, err
	}
	if err := m.reread(ctx, journal.Paths()); err != nil {
		r.remnants = append(r.remnants, protocol.Remnant{Ref: "init system", Reason: err.Error()})
	}
	owed := r.repeatCommands(ctx, name)
	r.restoreServices(ctx, held, false)
	r.restoreServices(ctx, r.services, true)
	if err := r.steps(ctx, true); err != nil {
		return engine.Undone{}, err
	}
	r.restoreLedger(owed)
	m.written = written{}
	return engine.Undone{Remnants: r.allRemnants(), RestartSelf: run.env.RestartHeld}, undo.Discard(m.state, name)
}

// steps goes through the journal backwards. What is in use has a final try, once the services are back.
func (r *reversal) steps(ctx context.Context, final bool) error {
	for i, step := range slices.Backward(r.history.Steps) {
		earlier := step.Progress
		if earlier != nil && (!final || len(earlier.Changes)+len(earlier.Paths) == 0) {
			continue
		}
		progress := &undo.Progress{Step: i}
		if earlier != nil {
			progress.Remnants = slices.Clone(earlier.Remnants)
		}
		r.restoreThings(ctx, progress, final)
		r.halfway = false
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		keep := func(name string) error { return r.files.Keep(nil, name) }
		if err := r.history.PutBack(progress, final, keep); err != nil {
			return fmt.Errorf("cannot undo: %w", err)
		}
		r.machine.host.Forget()
		if slices.ContainsFunc(step.Changes, func(c undo.Change) bool { return c.Ref.Type == manifest.TypeRepository }) {
			r.closeProvider(manifest.TypePackage) // the index that it has fetched is of other repositories
		}
		r.history.Advance(progress)
	}
	return context.Cause(ctx)
}

// restoreThings takes back the changes of a step that are more than their paths.
func (r *reversal) restoreThings(ctx context.Context, progress *undo.Progress, final bool) {
	step := r.history.Steps[progress.Step]
	var indexes []int
	for i, c := range step.Changes {
		due := step.Progress == nil || slices.Contains(step.Progress.Changes, i)
		if due && c.Desired != nil && c.Ref.Type != manifest.TypeService && step.Touched(i) && !r.ranAgainLater(progress.Step, c) && !r.ranInEarlierTry(progress.Step, c) {
			indexes = append(indexes, i)
		}
	}
	if len(indexes) == 0 && (step.Census == nil || step.Progress != nil) {
		return
	}
	kind := step.Changes[0].Ref.Type
	stays := func(ref manifest.Ref, reason string) {
		progress.Remnants = append(progress.Remnants, protocol.Remnant{Ref: ref.String(), Reason: reason})
	}
	restorer, err := r.restorer(ctx, kind)
	var wanted []resource.Restoration
	var origins []int
	for _, i := range indexes {
		to, others, err := r.restoration(ctx, restorer, err, step, i)
		if err != nil {
			stays(step.Changes[i].Ref, err.Error())
			continue
		}
		if others != nil {
			stays(to.Ref, "something else has changed its "+strings.Join(others, ", ")+" since")
		}
		to.Final = final
		wanted, origins = append(wanted, to), append(origins, i)
	}
	if census, has := restorer.(resource.Census); has {
		wanted = append(wanted, brought(ctx, census, step)...)
	}
	for k, err := range r.restore(ctx, restorer, wanted) {
		skipped := resource.IsSkip(err)
		switch {
		case err == nil:
		case final || skipped || kind == manifest.TypeExec || k >= len(origins):
			stays(wanted[k].Ref, err.Error())
		default:
			progress.Changes = append(progress.Changes, origins[k])
		}
	}
}

func (r *reversal) restorer(ctx context.Context, kind manifest.Type) (resource.Restorer, error) {
	provider, err := r.provider(ctx, kind)
	restorer, can := provider.(resource.Restorer)
	if err == nil && !can {
		err = errors.ErrUnsupported
	}
	return restorer, err
}

// restoration asks for the aspects that a change altered, except those that others have altered since.
func (r *reversal) restoration(ctx context.Context, restorer resource.Restorer, noRestorer error, step *undo.Step, i int) (to resource.Restoration, others []string, err error) {
	c := step.Changes[i]
	to = resource.Restoration{Resource: c.Resource(), Former: c.Before, Unprunes: c.Pruned, Repeats: c.Repeats && r.repeatedFromTheStart(c)}
	if c.Earlier != nil {
		to.Earlier = c.Earlier.Resource()
		to.Err = cmp.Or(to.Err, to.Earlier.Err)
	}
	if err := cmp.Or(noRestorer, to.Err); err != nil {
		return to, nil, err
	}
	now, err := restorer.Observe(ctx, to.Resource)
	after := now
	if step.Outcome != nil && step.Outcome.States[i] != nil {
		after = step.Outcome.States[i]
	}
	if r.halfway { // what looks like the work of others is the undo's own
		to.Aspects = c.Before.Changes(after)
		return to, nil, err
	}
	for _, aspect := range c.Before.Changes(after) {
		switch now[aspect] {
		case after[aspect]:
			to.Aspects = append(to.Aspects, aspect)
		case c.Before[aspect]:
		default:
			if c.Before.Exists() {
				others = append(others, aspect)
			}
		}
	}
	return to, others, err
}

// brought lists what appeared during a step and was not asked for.
func brought(ctx context.Context, census resource.Census, step *undo.Step) (wanted []resource.Restoration) {
	var after []string
	if step.Outcome != nil {
		after = step.Outcome.Census
	}
	if after == nil {
		after, _ = census.Names(ctx) // without a list they stay
	}
	known := map[string]bool{}
	for _, name := range step.Census {
		known[name] = true
	}
	for _, c := range step.Changes {
		known[c.Resource().Desired.Footprint().Target.Name] = true
	}
	for _, name := range after {
		if !known[name] && step.Census != nil {
			wanted = append(wanted, census.Brought(name))
		}
	}
	return wanted
}

// restore carries out restorations of one type, and returns the error of each.
func (r *reversal) restore(ctx context.Context, restorer resource.Restorer, wanted []resource.Restoration) []error {
	errs := make([]error, len(wanted))
	var changes []*resource.Change
	var origins []int
	for k, to := range wanted {
		if reason, paused := r.options.Leave[to.Ref.String()]; paused {
			errs[k] = resource.Skip(reason)
			continue
		}
		difference, err := restorer.Restore(ctx, to)
		if errs[k] = err; err == nil && difference.Unfixable != "" {
			errs[k] = resource.Skip(difference.Unfixable)
		}
		if err == nil && needsWork(difference) {
			changes = append(changes, &resource.Change{Request: resource.Request{Resource: to.Resource, Trigger: to.Trigger}, Difference: difference})
			origins = append(origins, k)
		}
	}
	applyAll(ctx, restorer, changes)
	r.machine.host.Forget()
	for i, change := range changes {
		errs[origins[i]] = cmp.Or(change.Err, errs[origins[i]])
	}
	return errs
}

// restoreLedger goes back to the debts from before the work. Its secrets and its failed commands are not forgotten.
func (r *reversal) restoreLedger(owed []string) {
	var before ledger
	if json.Unmarshal(r.history.Notes[0].Ledger, &before) != nil {
		return
	}
	l := r.ledger
	clear(l.Owed)
	clear(l.Applied)
	maps.Copy(l.Owed, before.Owed)
	maps.Copy(l.Applied, before.Applied)
	maps.Copy(l.Failed, before.Failed)
	for _, ref := range owed {
		l.Owed[ref] = resource.Restart
	}
	l.ChangedInBoot, l.dirty = before.ChangedInBoot, true
	_ = l.save() // at worst a restart is repeated
}

func (r *reversal) allRemnants() (all []protocol.Remnant) {
	for _, step := range slices.Backward(r.history.Steps) {
		all = append(all, step.Progress.Remnants...)
	}
	seen := map[protocol.Remnant]bool{}
	return slices.DeleteFunc(append(all, r.remnants...), func(remnant protocol.Remnant) bool {
		again := seen[remnant]
		seen[remnant] = true
		return again || r.repeated[remnant.Ref] && remnant.Reason == resource.Irreversible.Error()
	})
}

// reread makes the running system take note of paths that have been put back.
func (m *Machine) reread(ctx context.Context, paths []string) (err error) {
	for _, kind := range manifest.Types {
		if reread := m.kinds[kind].Reread; reread != nil {
			err = cmp.Or(err, reread(ctx, m.host, paths))
		}
	}
	return err
}
