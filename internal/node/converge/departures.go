package converge

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/inventory"
)

// freePrunes is how many resources a pass may prune whatever maxPrune says.
const freePrunes = 10

// sortDepartures decides what becomes of all that the manifest no longer declares.
func (p *pass) sortDepartures(ctx context.Context) error {
	p.departed, p.unpruned = map[*inventory.Holding]bool{}, map[manifest.Target][]string{}
	spared := sync.OnceValue(p.sparedByData)
	held, pruned := map[manifest.Ref]bool{}, map[manifest.Ref]bool{}
	all := slices.SortedFunc(maps.Values(p.inventory.Holdings), inventory.Compare)
	for _, h := range all {
		if h.PartOf != nil || p.carriesOn(h) {
			held[h.Ref] = true
			continue
		}
		now, still := p.declared[h.Target]
		if held[h.Ref] = held[h.Ref] || h.Left == "" || h.Left == inventory.Due; still {
			p.dropAspects(h, now, spared)
			continue
		}
		if h.Left == "" || h.Left != inventory.Due && p.options.Prune == engine.PruneLeftovers ||
			(h.Left == inventory.Kept || h.Left == inventory.Unreleased) && p.manifest.Retires(h.Ref) {
			p.departed[h] = h.Left == ""
			h.Left = p.fate(h, h.Prune, func() bool { return spared()(h.Target, "") })
			p.inventory.Put(h)
		}
		switch _, declared := p.index[h.Ref]; {
		case h.Left == inventory.Due:
			p.addRelease(h, nil)
			if held[h.Ref] = true; !declared {
				pruned[h.Ref] = true
			}
		case p.isGone(ctx, h):
			p.inventory.Forget(h)
		}
	}
	for _, h := range all {
		if h.PartOf != nil {
			p.followWhole(h)
		}
	}
	maps.DeleteFunc(held, func(_ manifest.Ref, is bool) bool { return !is })
	if limit := p.manifest.MaxPrune; len(pruned) > freePrunes && !limit.Allows(len(pruned), len(held)) {
		var refs []string
		for ref := range pruned {
			refs = append(refs, ref.String())
		}
		slices.Sort(refs)
		return fmt.Errorf("it would prune %d of this machine's %d resources, such as %s, and the Fleet's maxPrune is %s. Nothing was changed; "+
			"if that many are meant to go, raise maxPrune", len(pruned), len(held), strings.Join(refs[:3], ", "), limit)
	}
	return nil
}

// carriesOn reports whether a holding that is not declared by its target has not left either.
func (p *pass) carriesOn(h *inventory.Holding) bool {
	if _, still := p.declared[h.Target]; still {
		return false
	}
	if i, declared := p.index[h.Ref]; declared && h.Left == "" {
		if byName := h.Target == inventory.ByName(h.Ref); byName || p.nodes[i].Err != nil {
			return true
		}
	}
	succeeds := p.machine.kinds[h.Ref.Type].Succeeds
	if succeeds == nil || h.Desired == nil {
		return false
	}
	old := h.Resource()
	for i := range p.nodes {
		if n := &p.nodes[i]; n.Ref.Type == h.Ref.Type && n.Err == nil && succeeds(p.machine.host, n.Resource, old) {
			p.inventory.Forget(h)
			if heir := p.machine.stakesOf(n.Resource)[0].target; p.inventory.Holdings[heir] == nil {
				moved := *h
				moved.Target, moved.Left = heir, ""
				p.inventory.Put(&moved)
			}
			return true
		}
	}
	return false
}

// followWhole has a path that an archive overwrote go back when the archive goes.
func (p *pass) followWhole(part *inventory.Holding) {
	_, declared := p.declared[part.Target]
	switch whole := p.inventory.Holdings[*part.PartOf]; {
	case declared:
	case whole == nil || whole.Left == inventory.Due && !p.isDeclared(whole):
		p.addRelease(part, nil)
	}
}

// fate decides about a holding, or an aspect of one, as it leaves.
func (p *pass) fate(h *inventory.Holding, said manifest.Pruning, spared func() bool) inventory.Departure {
	switch setting := p.manifest.Prunes(said); {
	// An absent use is an order, as an absent resource is. Only what its module marks to be kept stays.
	case p.manifest.Retires(h.Ref) && !p.isDeclared(h) && !h.Inherited && h.Fleet == p.manifest.Fleet && (said.Own == nil || *said.Own):
		return inventory.Due
	case h.Inherited, setting != nil && !*setting:
		return inventory.Kept
	case p.options.Prune == engine.PruneLeftovers:
		return inventory.Due
	case setting == nil:
		return inventory.Kept
	case p.options.Prune == engine.PruneNothing, h.Fleet != p.manifest.Fleet, spared():
		return inventory.Unreleased
	}
	return inventory.Due
}

// dropAspects prunes what a resource that stays no longer declares, such as a mode.
func (p *pass) dropAspects(h *inventory.Holding, now declared, spared func() func(manifest.Target, string) bool) {
	if now.node.Err != nil || now.node.footprint.Absent || now.removes() {
		return
	}
	had := h.Aspects
	if p.options.Prune == engine.PruneLeftovers {
		had = h.Managed
	}
	var dropped []string
	for _, aspect := range had {
		// A file is still that file when its content comes to be declared, or ceases to be.
		stays := slices.Contains(now.aspects, aspect) || meansFile(aspect) && slices.ContainsFunc(now.aspects, meansFile)
		if !stays && p.fate(h, now.node.Prune, func() bool { return spared()(h.Target, aspect) }) == inventory.Due {
			dropped = append(dropped, aspect)
		}
	}
	if dropped != nil {
		p.unpruned[h.Target] = dropped
		p.addRelease(h, dropped)
	}
}

func meansFile(aspect string) bool {
	return aspect == manifest.AspectFile || aspect == manifest.AspectContent
}

// sparedByData tells whether a target, or an aspect of it, left only because the machine's data changed.
func (p *pass) sparedByData() func(manifest.Target, string) bool {
	if p.summary.Data == p.Data.ID {
		return func(manifest.Target, string) bool { return false }
	}
	var earlier *manifest.Manifest
	if p.Data.Earlier != nil {
		earlier = p.Data.Earlier()
	}
	if earlier == nil {
		return func(manifest.Target, string) bool { return true }
	}
	stakes := map[manifest.Target][]string{}
	for _, r := range earlier.Resources {
		for _, s := range p.machine.stakesOf(r) {
			stakes[s.target] = s.aspects
		}
	}
	return func(target manifest.Target, aspect string) bool {
		aspects, there := stakes[target]
		return there && (aspect == "" || slices.Contains(aspects, aspect))
	}
}
