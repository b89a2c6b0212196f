package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

func needsWork(difference resource.Difference) bool {
	return difference.Action != "" && difference.Action != protocol.ActionNone && difference.Action != protocol.ActionSkip
}

// converge looks at a batch, applies what differs, and looks again.
func (p *pass) converge(ctx context.Context, provider resource.Provider, batch []item) {
	p.parents.Clear()
	resource.Parallel(len(batch), func(k int) {
		if it := &batch[k]; it.unit.State == "" {
			started := time.Now()
			p.look(ctx, provider, it)
			it.spent(time.Since(started))
		}
	})
	var work []item
	for _, it := range batch {
		if it.change != nil {
			work = append(work, it)
		} else if it.upToDate {
			p.settled(it)
		}
	}
	switch {
	case len(work) == 0:
	case p.env.Plan:
		for _, it := range work {
			p.foresee(it)
		}
	default:
		p.apply(ctx, provider, work)
	}
}

// foresee stands in for a change in a plan.
func (p *pass) foresee(it item) {
	it.unit.State = protocol.UnitDrifted
	it.unit.Reason = join(it.change.Reason, it.change.Unfixable, it.change.Skipped)
	p.ledger.owe(p.Program, it.node)
	p.announce(it)
	if r := it.release; r != nil {
		if r.replacesEntry() || r.dropped == nil && it.node.footprint.Form == manifest.FormUnpacked {
			p.planned[r.Target.Name] = it.unit.Action
		}
		p.released(r)
		return
	}
	delete(p.ledger.Owed, it.unit.Ref)
}

// settled records that a resource is as it should be, or has been pruned.
func (p *pass) settled(it item) {
	if it.release != nil {
		p.released(it.release)
		return
	}
	p.noteSeen(it)
	p.ledger.settle(it.node.Resource)
	p.forgetAbsent(it.node)
}

// look settles a resource, or else sets its change.
func (p *pass) look(ctx context.Context, provider resource.Provider, it *item) {
	if ctx.Err() != nil {
		it.block(fmt.Sprint("the pass was stopped: ", context.Cause(ctx)))
		return
	}
	r := it.node.Resource
	request := resource.Request{Resource: r}
	var difference resource.Difference
	var err error
	if it.release != nil {
		request.Trigger = it.release.trigger
		difference, err = p.lookAtRelease(ctx, provider, it.release)
	} else {
		request.Trigger, request.Failed = p.ledger.Owed[it.unit.Ref], p.ledger.hasFailed(r)
		difference, err = p.lookAtDeclared(ctx, provider, it, request)
	}
	switch {
	case err != nil:
		it.fail(err)
		// A preview cannot ask any Script, so it says which of them the work is about.
		if p.env.NoExecution && r.Ref.Type == manifest.TypeScript && it.release == nil && p.summary.Declared[it.unit.Ref] != r.Digest {
			it.unit.Reason = join(scriptNotice(r), it.unit.Reason)
		}
	case !needsWork(difference):
		it.settle(difference.Reason, difference)
		it.upToDate = true
	case r.ReportDrift && request.Trigger == resource.NoTrigger && !request.Failed && p.ledger.Applied[it.unit.Ref] == fingerprint(r):
		it.unit.State, it.unit.Reason = protocol.UnitDrifted, difference.Reason+" (drift: report)"
		it.unit.Diff, it.unit.LocalDiff = difference.Diff, difference.LocalDiff
	default:
		it.unit.Action, it.unit.Diff, it.unit.LocalDiff = difference.Action, difference.Diff, difference.LocalDiff
		it.change = &resource.Change{Request: request, Difference: difference}
	}
}

// scriptNotice says what an apply may run of a Script that differs from the last one declared.
func scriptNotice(r *manifest.Resource) string {
	if r.Desired.Footprint().Absent {
		return "it is newly absent, so its remove may run"
	}
	return "it is new or has changed, so its set may run"
}

func (p *pass) lookAtDeclared(ctx context.Context, provider resource.Provider, it *item, request resource.Request) (resource.Difference, error) {
	footprint := &it.node.footprint
	difference, err := provider.Look(ctx, request)
	if (err != nil || needsWork(difference)) && p.files.awaitOwner(it.node) {
		difference, err = provider.Look(ctx, request)
	}
	if len(p.planned) > 0 && !footprint.Absent && (err != nil || !needsWork(difference)) && p.isReplanned(footprint) {
		return resource.Difference{Action: protocol.ActionUpdate, Reason: "it cannot be seen until what is there has been pruned"}, nil
	}
	if veil := p.veil(it.index); veil != nil && p.env.Plan && err == nil && !needsWork(difference) && !footprint.Absent {
		difference = resource.Difference{Action: protocol.ActionUpdate, Reason: "it cannot be seen until " + veil.Ref.String() + " has changed"}
	}
	if err == nil && needsWork(difference) {
		err = p.guard(footprint, p.locate)
	}
	if err == nil && difference.Action == protocol.ActionCreate && footprint.Path != "" && footprint.Form != manifest.FormMount {
		err = p.obstacle(it.node)
	}
	// A repair is spared this, so that its cost does not depend on the other resources.
	if err == nil && needsWork(difference) && difference.Action != protocol.ActionCreate && p.wanted == nil {
		err = p.files.contested(request.Resource)
	}
	return difference, err
}

// veil is the link or mount above a node that the pass changes, so that its path leads elsewhere.
func (p *pass) veil(i int) *manifest.Resource {
	for i = p.nodes[i].container; i >= 0; i = p.nodes[i].container {
		if p.veils[i] {
			return p.nodes[i].Resource
		}
	}
	return nil
}

func applyAll(ctx context.Context, provider resource.Provider, changes []*resource.Change) {
	if batcher, ok := provider.(resource.Batcher); ok && len(changes) > 0 {
		batcher.ApplyAll(ctx, changes)
	} else {
		resource.Together{}.ApplyAll(ctx, changes)
	}
}

func (p *pass) apply(ctx context.Context, provider resource.Provider, work []item) {
	started := time.Now()
	before := p.ledger.clone()
	applyAll(ctx, provider, p.promise(ctx, provider, work))
	synced := cmp.Or(p.env.Host.Relabel(ctx), p.env.Host.Sync())
	p.env.Host.Forget()
	p.recordOutcome(ctx, provider, work)

	// What turned out to change nothing owes nothing.
	p.ledger.debts = before
	for _, it := range work {
		if it.touched() {
			p.ledger.owe(p.Program, it.node)
			p.announce(it)
			p.changed = true
		}
	}
	resource.Parallel(len(work), func(k int) { p.verify(ctx, provider, work[k], synced) })
	share := time.Since(started) / time.Duration(len(work))
	for _, it := range work {
		it.spent(share)
		p.files.report(it.change.Resource, it.unit)
		switch {
		case it.unit.State != protocol.UnitFailed && it.change.Err == nil:
			p.settled(it)
			p.machine.written.note(p.machine.state, it.change.Resource)
		// A stop signal may be the command's own doing, as when it reboots the machine.
		case it.release == nil && it.touched() && it.node.Ref.Type == manifest.TypeExec && !errors.Is(context.Cause(ctx), context.Canceled):
			p.ledger.fail(it.node.Resource)
		}
	}
	// A restart that is settled but not saved is at worst repeated, and the end of the pass tries again.
	_ = p.ledger.save()
}

// touched reports whether the item's change may have altered anything.
func (it item) touched() bool {
	_, untouched := errors.AsType[resource.Untouched](it.change.Err)
	_, partly := errors.AsType[resource.Partly](it.change.Err)
	return partly || !untouched && !resource.IsSkip(it.change.Err)
}

// promise puts on disk how to take the work back and what it will owe, and returns the changes that may go ahead.
func (p *pass) promise(ctx context.Context, provider resource.Provider, work []item) (changes []*resource.Change) {
	unjournaled := p.record(ctx, provider, work)
	var unstocked error
	if p.holdActors(work); p.inventory != nil {
		unstocked = p.inventory.Flush()
	}
	for _, it := range work {
		p.ledger.owe(p.Program, it.node)
	}
	unsaved := p.ledger.save()
	for _, it := range work {
		err := cmp.Or(unjournaled, it.unrecorded)
		// A missing path does more harm than a debt that is only in memory.
		missing := it.change.Action == protocol.ActionCreate && it.node.footprint.Path != ""
		if n := it.node; err == nil && unsaved != nil && !missing && (len(n.triggers) > 0 || n.RebootRequired || n.Sensitive) {
			err = fmt.Errorf("cannot record what the change entails: %w", unsaved)
		}
		if err == nil && unstocked != nil && it.adopted {
			err = fmt.Errorf("cannot record how it was found: %w", unstocked)
		}
		if err != nil {
			it.change.Err = resource.Untouched{Err: err}
		} else {
			changes = append(changes, it.change)
		}
	}
	return changes
}

// announce tells later steps of a change.
func (p *pass) announce(it item) {
	p.env.Changed = append(p.env.Changed, it.node.Resource)
	p.noteSideEffects(it.node)
	if form := it.node.footprint.Form; it.release == nil && (form == manifest.FormLink || form == manifest.FormMount && it.unit.Action != protocol.ActionUpdate) {
		p.veils[it.index] = true
	}
	for _, trigger := range it.node.triggers {
		if ref := p.nodes[trigger.target].Ref.String(); !slices.Contains(it.unit.Triggers, ref) {
			it.unit.Triggers = append(it.unit.Triggers, ref)
		}
		if p.wanted != nil {
			p.wanted.add(p.Program, trigger.target)
		}
	}
	for _, orphan := range it.node.orphans {
		it.unit.Triggers = append(it.unit.Triggers, orphan.Ref.String())
	}
}

func (p *pass) verify(ctx context.Context, provider resource.Provider, it item, synced error) {
	if err := cmp.Or(it.change.Err, synced); err != nil {
		it.fail(err)
		return
	}
	if it.release != nil {
		it.settle(it.change.Reason, resource.Difference{})
		return
	}
	after, err := provider.Look(ctx, resource.Request{Resource: it.change.Resource, Verify: true})
	switch {
	case err != nil:
		it.fail(err)
	case needsWork(after):
		it.fail(fmt.Errorf("it still differs after the change: %s", after.Reason))
	default:
		it.settle(it.change.Reason, after)
	}
}
