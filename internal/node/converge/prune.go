package converge

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// release is the pruning of one holding.
type release struct {
	*inventory.Holding
	// dropped is nil when all of it goes.
	dropped []string
	node    *node
	// unit has no state until it has been tried.
	unit protocol.Unit
	// trigger is set for a service that is only owed a restart.
	trigger resource.Trigger
	// obstacle is why it has to stay for good.
	obstacle string
	// final means that the next try is the last, tried that it has been made, and done that none is needed.
	final, tried, done bool
}

func (p *pass) addRelease(h *inventory.Holding, dropped []string) {
	r := h.Resource()
	r.RebootRequired, p.files.pruned[r] = h.RebootRequired, true
	n := &node{Resource: r, container: -1}
	if n.footprint = r.Desired.Footprint(); h.IsPath() {
		n.footprint = manifest.Footprint{Path: h.Target.Name, Form: manifest.FormDirectory}
	}
	for _, t := range h.Triggers {
		if i, declared := p.findTriggered(t); declared {
			n.triggers = append(n.triggers, trigger{target: i, kind: t.Kind})
		} else if t.Desired != nil {
			n.orphans = append(n.orphans, t)
		}
	}
	p.releases = append(p.releases, &release{Holding: h, dropped: dropped, node: n})
}

// findTriggered also finds a service that has been renamed.
func (p *pass) findTriggered(t undo.Trigger) (int, bool) {
	i, declared := p.index[t.Ref]
	if !declared && t.Desired != nil {
		if now, is := p.declared[t.Resource().Desired.Footprint().Target]; is {
			return p.index[now.node.Ref], true
		}
	}
	return i, declared
}

// pruneEarly comes before the manifest, which may want a path, a port or a uid of what leaves. It goes
// against the order of the types, so that a service stops before its unit goes, and that before its user.
func (p *pass) pruneEarly(ctx context.Context) {
	if len(p.releases) == 0 {
		return
	}
	for _, kind := range slices.Backward(manifest.Types) {
		switch kind {
		case manifest.TypeFile:
			p.prunePaths(ctx, func(r *release) bool { return r.PartOf == nil && !r.removesDirectory() })
		case manifest.TypePackage:
			// They share the transaction of the declared ones, which may need or displace them.
			if slices.ContainsFunc(p.nodes, func(n node) bool { return n.Ref.Type == kind }) {
				continue
			}
		case manifest.TypeMount:
			p.prunePaths(ctx, func(r *release) bool { return r.PartOf != nil && p.inventory.Holdings[*r.PartOf] == nil })
		}
		p.pruneType(ctx, kind)
	}
	p.prunePaths(ctx, func(r *release) bool { return r.PartOf == nil && p.isInTheWay(r.Target.Name) })
	p.sweep(p.isInTheWay)
	p.reread(ctx)
}

// pruneLate takes what was still in use before the manifest was applied, and the directories that are empty now.
func (p *pass) pruneLate(ctx context.Context) {
	if p.inventory == nil {
		return
	}
	p.pruneFormerMembers(ctx) // of an archive whose step was repeated
	for _, r := range p.releases {
		r.final = true
	}
	for _, kind := range slices.Backward(manifest.Types) {
		p.pruneType(ctx, kind)
	}
	p.prunePaths(ctx, func(r *release) bool {
		return r.PartOf == nil || p.inventory.Holdings[*r.PartOf] == nil || p.isDeclared(p.inventory.Holdings[*r.PartOf])
	})
	p.sweep(func(string) bool { return true })
	p.reread(ctx)
	p.payLateTriggers(ctx)
	p.giveUp()
	p.reportReleases()
}

// giveUp makes leftovers of what cannot be pruned, which would otherwise be tried in every pass.
func (p *pass) giveUp() {
	for _, r := range p.releases {
		if r.obstacle != "" && r.dropped == nil {
			r.Left, r.Obstacle, r.done = inventory.Stuck, r.obstacle, true
			r.unit.Action, r.unit.State, r.unit.Reason = protocol.ActionNone, protocol.UnitConverged, ""
			p.inventory.Put(r.Holding)
		}
	}
}

// pruneFormerMembers puts back what an earlier version of an archive overwrote, and this one has no use for.
func (p *pass) pruneFormerMembers(ctx context.Context) {
	if p.inventory == nil || p.env.Plan {
		return
	}
	members, former := sync.OnceValue(p.members), map[*inventory.Holding]bool{}
	tried := map[*inventory.Holding]bool{}
	for _, r := range p.releases {
		tried[r.Holding] = true
	}
	for _, part := range slices.SortedFunc(maps.Values(p.inventory.Holdings), inventory.Compare) {
		if part.PartOf == nil || p.isDeclared(part) || tried[part] {
			continue
		}
		whole, declared := p.declared[*part.PartOf]
		if declared && !whole.node.footprint.Absent && isTrue(p.manifest.Prunes(whole.node.Prune)) && !members()[part.Target.Name] {
			p.addRelease(part, nil)
			former[part] = true
		}
	}
	p.prunePaths(ctx, func(r *release) bool { return former[r.Holding] })
}

// triedTwice are the types whose pruning may have to wait until the manifest has been applied.
var triedTwice = []manifest.Type{manifest.TypeService, manifest.TypeSysctl, manifest.TypeLine, manifest.TypeBlock, manifest.TypeMount, manifest.TypePackage, manifest.TypeUser, manifest.TypeGroup}

// due makes the items of the releases that are to be tried now.
func (p *pass) due(matches func(*release) bool) (items []item) {
	for _, r := range p.releases {
		if r.done || r.unit.State != "" && (r.tried || !r.final || !slices.Contains(triedTwice, r.Target.Type)) || !matches(r) {
			continue
		}
		r.tried = r.final
		r.unit = protocol.Unit{Ref: r.Ref.String(), Action: protocol.ActionNone}
		it := item{node: r.node, unit: &r.unit, release: r}
		if reason, paused := p.options.Leave[r.unit.Ref]; paused {
			it.fail(resource.Skip(reason))
		}
		items = append(items, it)
	}
	return items
}

func (p *pass) dueOfType(kind manifest.Type) []item {
	items := p.due(func(r *release) bool { return !r.IsPath() && r.Ref.Type == kind })
	slices.Reverse(items) // the deepest first
	return items
}

func (p *pass) pruneType(ctx context.Context, kind manifest.Type) {
	items := p.dueOfType(kind)
	if len(items) == 0 {
		return
	}
	provider, err := p.provider(ctx, kind)
	for _, it := range items {
		if err != nil {
			it.fail(err)
		}
	}
	p.convergeAll(ctx, provider, items)
}

func (p *pass) prunePaths(ctx context.Context, matches func(*release) bool) {
	items := p.due(func(r *release) bool { return r.IsPath() && matches(r) })
	if len(items) > 0 {
		// A path goes before the link that it lies behind. What an archive overwrote comes back parents first.
		parts := slices.DeleteFunc(slices.Clone(items), func(it item) bool { return it.release.PartOf == nil })
		items = slices.DeleteFunc(items, func(it item) bool { return it.release.PartOf != nil })
		slices.Reverse(items)
		p.convergeAll(ctx, p.newPathPruner(), append(items, parts...))
	}
}

// lookAtRelease is Look for what is pruned.
func (p *pass) lookAtRelease(ctx context.Context, provider resource.Provider, r *release) (resource.Difference, error) {
	r.unit.Provider = provider.Name()
	if pruner, is := provider.(*pathPruner); is {
		return pruner.look(r)
	}
	restorer, can := provider.(resource.Restorer)
	if !can || r.node.Err != nil {
		return resource.Difference{}, r.node.Err
	}
	to := resource.Restoration{Resource: r.node.Resource, Former: r.Origin, Aspects: r.dropped, Pruning: true, Final: r.final, Trigger: r.trigger}
	if r.dropped == nil {
		to.Aspects = r.Managed
	}
	return restorer.Restore(ctx, to)
}

// released takes a holding, or its dropped aspects, off the books.
func (p *pass) released(r *release) {
	if r.done = true; r.trigger != resource.NoTrigger {
		return
	}
	delete(p.unpruned, r.Target)
	if r.dropped == nil || r.replacesEntry() {
		p.inventory.Forget(r.Holding)
		if r.removesDirectory() {
			// If it had to stay, it goes with the last thing that is pruned from it.
			p.inventory.SetMade(r.Target.Name, true)
		}
		if r.IsPath() && r.unit.Changed() {
			p.restored = append(p.restored, r.Target.Name)
		}
		p.vacated = append(p.vacated, p.placesOf(r.Holding)...)
		return
	}
	dropped := func(aspect string) bool { return slices.Contains(r.dropped, aspect) }
	r.Aspects, r.Managed = slices.DeleteFunc(slices.Clone(r.Aspects), dropped), slices.DeleteFunc(slices.Clone(r.Managed), dropped)
	p.inventory.Put(r.Holding)
}

// placesOf lists the paths that a holding lay at or in.
func (p *pass) placesOf(h *inventory.Holding) []string {
	if h.IsPath() {
		return []string{h.Target.Name}
	}
	return []string{h.Resource().Desired.Footprint().Path, p.machine.kinds[h.Ref.Type].Edits}
}

// reread tells the running system of the paths that have been pruned since the last call.
func (p *pass) reread(ctx context.Context) {
	if len(p.restored) > 0 && !p.env.Plan {
		// A service that needs this does it again, and fails then.
		_ = p.machine.reread(ctx, p.restored)
	}
	p.restored = nil
}

// payLateTriggers restarts what the manifest's own steps could not: the services that have left it too,
// and those for which a change came too late.
func (p *pass) payLateTriggers(ctx context.Context) {
	orphans, late := map[manifest.Ref]undo.Trigger{}, []int{}
	for _, r := range p.releases {
		if !r.done || !r.unit.Changed() {
			continue
		}
		for _, t := range r.node.orphans {
			t.Kind = max(t.Kind, orphans[t.Ref].Kind)
			orphans[t.Ref] = t
		}
		for _, t := range r.node.triggers {
			if p.ledger.Owed[p.nodes[t.target].Ref.String()] != resource.NoTrigger && !p.isBroken(t.target) {
				late = append(late, t.target)
			}
		}
	}
	slices.SortFunc(late, func(a, b int) int { return cmp.Or(p.nodes[a].step-p.nodes[b].step, a-b) })
	units := p.unitIndexes()
	for _, i := range slices.Compact(late) {
		p.repeat(ctx, units, []int{i})
	}
	for _, t := range slices.SortedFunc(maps.Values(orphans), func(a, b undo.Trigger) int { return strings.Compare(a.Ref.Name, b.Ref.Name) }) {
		r := &release{Holding: &inventory.Holding{}, dropped: []string{}, node: &node{Resource: t.Resource(), container: -1}, trigger: t.Kind, final: true}
		if r.Ref = t.Ref; !p.env.Plan || !p.stops(t.Ref) {
			p.releases = append(p.releases, r)
		}
	}
	p.pruneType(ctx, manifest.TypeService)
}

// stops reports whether pruning stops a service, which a plan still sees running.
func (p *pass) stops(service manifest.Ref) bool {
	return slices.ContainsFunc(p.releases, func(r *release) bool {
		return r.Ref == service && r.Manages(manifest.AspectRunning) && !r.Origin.Has(manifest.AspectRunning)
	})
}
