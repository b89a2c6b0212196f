package converge

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// ranAgainLater spares a command that ran in several tries of the work more than one undo.
func (r *reversal) ranAgainLater(step int, c undo.Change) bool {
	return c.Ref.Type == manifest.TypeExec && slices.ContainsFunc(r.history.Steps[step+1:], func(later *undo.Step) bool {
		return len(later.Changes) == 1 && later.Touched(0) && later.Changes[0].Ref == c.Ref &&
			later.Changes[0].Pruned == c.Pruned && bytes.Equal(later.Changes[0].Desired, c.Desired)
	})
}

// repeatsEarlierWork reports whether a command's undo is also that of a run whose result is still there.
func (p *pass) repeatsEarlierWork(ctx context.Context, restorer resource.Restorer, it item) bool {
	exec, is := it.node.Desired.(*manifest.Exec)
	if !is || exec.Undo == nil || it.release != nil {
		return false
	}
	held := p.heldBefore(it)
	if held == nil {
		return false
	}
	earlier := held.Resource()
	earlier.Digest = p.summary.Declared[held.Ref.String()]
	result, err := restorer.Observe(ctx, earlier)
	return err == nil && result.Exists() && !p.ledger.hasFailed(earlier) && slices.Equal(earlier.Desired.(*manifest.Exec).Undo, exec.Undo)
}

// heldBefore is the record of a command from before this pass, or nil.
func (p *pass) heldBefore(it item) *inventory.Holding {
	if it.earlier != nil || p.openInventory() != nil {
		return it.earlier
	}
	return p.inventory.Holdings[inventory.ByName(it.node.Ref)]
}

// repeatedFromTheStart is false for a command that only repeats an earlier try of the same work.
func (r *reversal) repeatedFromTheStart(c undo.Change) bool {
	for _, step := range r.history.Steps {
		if len(step.Changes) == 1 && step.Changes[0].Ref == c.Ref {
			return step.Changes[0].Repeats
		}
	}
	return false
}

// triggeredCommands lists the commands that the work triggered. succeeded has the last outcome of each that ran.
func (r *reversal) triggeredCommands() (triggers []undo.Trigger, succeeded map[manifest.Ref]bool) {
	succeeded = map[manifest.Ref]bool{}
	for _, step := range r.history.Steps {
		for _, t := range step.Raised() {
			if t.Ref.Type == manifest.TypeExec && !slices.ContainsFunc(triggers, func(other undo.Trigger) bool { return other.Ref == t.Ref }) {
				triggers = append(triggers, t)
			}
		}
		for i, c := range step.Changes {
			if c.Ref.Type == manifest.TypeExec {
				succeeded[c.Ref] = step.Outcome != nil && !step.Outcome.Failed[i]
			}
		}
	}
	return triggers, succeeded
}

// repeatCommands pays the triggers of commands. It returns those that are left to the work before, which
// has another version of the command.
func (r *reversal) repeatCommands(ctx context.Context, journal engine.Journal) (owed []string) {
	triggers, succeeded := r.triggeredCommands()
	for _, t := range triggers {
		ref, command := t.Ref.String(), t.Resource()
		digest, known := r.history.Notes[0].Declared[ref]
		_, paused := r.options.Leave[ref]
		switch {
		case known && (digest != t.Digest || paused):
			owed, r.repeated[ref] = append(owed, ref), true
			// The agent goes on to apply the earlier work. By hand, nothing does.
			if _, ran := succeeded[t.Ref]; ran && journal == engine.ApplyJournal && command.Desired.(*manifest.Exec).Undo == nil {
				r.remnants = append(r.remnants, protocol.Remnant{Ref: ref, Reason: "it ran in a new version, and the earlier one runs when you apply that again"})
			}
		case paused || !known && (!succeeded[t.Ref] || command.Desired.(*manifest.Exec).Undo != nil):
		// A new command is run again only if that is the one way to take back what it did.
		default:
			r.repeated[ref] = true
			if err := r.run(ctx, command); err != nil {
				r.remnants = append(r.remnants, protocol.Remnant{Ref: ref, Reason: "it failed when it was run again: " + err.Error()})
				if known {
					owed = append(owed, ref)
				}
			}
		}
	}
	return owed
}

func (r *reversal) run(ctx context.Context, command *manifest.Resource) error {
	provider, err := r.provider(ctx, command.Ref.Type)
	if err = cmp.Or(err, command.Err); err != nil {
		return err
	}
	difference, err := provider.Look(ctx, resource.Request{Resource: command, Trigger: resource.Restart})
	if err != nil || !needsWork(difference) {
		return err
	}
	defer r.machine.host.Forget()
	return difference.Apply(ctx)
}
