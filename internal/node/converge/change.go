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
			p.ledger.settle(p.nodes[it.index].Resource)
		}
	}
	switch {
	case len(work) == 0:
	case p.env.Plan:
		for _, it := range work {
			it.unit.State = protocol.UnitDrifted
			it.unit.Reason = join(it.change.Reason, it.change.Unfixable, it.change.Skipped)
			p.ledger.owe(p.Program, it.index)
			p.announce(it)
			form := p.nodes[it.index].footprint.Form
			p.veils[it.index] = form == manifest.FormLink || form == manifest.FormMount && it.unit.Action != protocol.ActionUpdate
		}
	default:
		p.apply(ctx, provider, work)
	}
}

// look settles a resource, or else sets its change.
func (p *pass) look(ctx context.Context, provider resource.Provider, it *item) {
	if ctx.Err() != nil {
		it.block(fmt.Sprint("the pass was stopped: ", context.Cause(ctx)))
		return
	}
	r, footprint := p.nodes[it.index].Resource, &p.nodes[it.index].footprint
	request := resource.Request{Resource: r, Trigger: p.ledger.Owed[it.unit.Ref]}
	difference, err := provider.Look(ctx, request)
	if veil := p.veil(it.index); veil != nil && err == nil && !needsWork(difference) && !footprint.Absent {
		difference = resource.Difference{Action: protocol.ActionUpdate, Reason: "it cannot be seen until " + veil.Ref.String() + " has changed"}
	}
	if err == nil && needsWork(difference) {
		err = p.machine.guard(footprint, p.machine.throughLinks)
	}
	// A repair is spared this, so that its cost does not depend on the other resources.
	if err == nil && needsWork(difference) && difference.Action != protocol.ActionCreate && p.wanted == nil {
		err = p.files.contested(r)
	}
	switch {
	case err != nil:
		it.fail(err)
	case !needsWork(difference):
		it.settle(difference.Reason, difference)
		it.upToDate = true
	case r.ReportDrift && request.Trigger == resource.NoTrigger && p.ledger.Applied[it.unit.Ref] == fingerprint(r):
		it.unit.State, it.unit.Reason = protocol.UnitDrifted, difference.Reason+" (drift: report)"
		it.unit.Diff, it.unit.LocalDiff = difference.Diff, difference.LocalDiff
	default:
		it.unit.Action, it.unit.Diff, it.unit.LocalDiff = difference.Action, difference.Diff, difference.LocalDiff
		it.change = &resource.Change{Request: request, Difference: difference}
	}
}

// veil is the link or mount above a node that a plan would change, so that its path would lead elsewhere.
func (p *pass) veil(i int) *manifest.Resource {
	for i = p.nodes[i].container; i >= 0; i = p.nodes[i].container {
		if p.veils[i] {
			return p.nodes[i].Resource
		}
	}
	return nil
}

func (p *pass) apply(ctx context.Context, provider resource.Provider, work []item) {
	started := time.Now()
	before := p.ledger.clone()
	changes := p.promise(work)
	if batcher, ok := provider.(resource.Batcher); ok && len(changes) > 0 {
		batcher.ApplyAll(ctx, changes)
	} else {
		resource.Together{}.ApplyAll(ctx, changes)
	}
	synced := cmp.Or(p.env.Host.Relabel(ctx), p.env.Host.Sync())
	p.env.Host.Forget()

	// What turned out to change nothing owes nothing.
	p.ledger.debts = before
	for _, it := range work {
		_, untouched := errors.AsType[resource.Untouched](it.change.Err)
		if _, skipped := errors.AsType[resource.Skip](it.change.Err); !untouched && !skipped {
			p.ledger.owe(p.Program, it.index)
			p.announce(it)
			p.changed = true
		}
	}
	resource.Parallel(len(work), func(k int) { p.verify(ctx, provider, work[k], synced) })
	share := time.Since(started) / time.Duration(len(work))
	for _, it := range work {
		it.spent(share)
		p.files.report(it.change.Resource, it.unit)
		if it.unit.State != protocol.UnitFailed && it.change.Err == nil {
			p.ledger.settle(it.change.Resource)
			p.machine.written.note(p.machine.state, it.change.Resource)
		}
	}
	// A restart that is settled but not saved is at worst repeated, and the end of the pass tries again.
	_ = p.ledger.save()
}

// promise puts on disk what the work will owe, and returns the changes that may go ahead.
func (p *pass) promise(work []item) (changes []*resource.Change) {
	for _, it := range work {
		p.ledger.owe(p.Program, it.index)
	}
	err := p.ledger.save()
	for _, it := range work {
		if n := &p.nodes[it.index]; err != nil && (len(n.triggers) > 0 || n.RebootRequired || n.Sensitive) {
			it.change.Err = resource.Untouched{Err: fmt.Errorf("cannot record what the change entails: %w", err)}
		} else {
			changes = append(changes, it.change)
		}
	}
	return changes
}

// announce tells later steps of a change.
func (p *pass) announce(it item) {
	n := &p.nodes[it.index]
	p.env.Changed = append(p.env.Changed, n.Resource)
	for _, trigger := range n.triggers {
		if ref := p.nodes[trigger.target].Ref.String(); !slices.Contains(it.unit.Triggers, ref) {
			it.unit.Triggers = append(it.unit.Triggers, ref)
		}
		if p.wanted != nil {
			p.wanted.add(p.Program, trigger.target)
		}
	}
}

func (p *pass) verify(ctx context.Context, provider resource.Provider, it item, synced error) {
	if err := cmp.Or(it.change.Err, synced); err != nil {
		it.fail(err)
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
