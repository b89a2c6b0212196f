package converge

import (
	"context"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// isGone reports whether somebody has removed a leftover.
func (p *pass) isGone(ctx context.Context, h *inventory.Holding) bool {
	if h.IsPath() {
		info, err := p.machine.host.Lstat(h.Target.Name)
		return err == nil && !info.Exists()
	}
	if h.Desired == nil {
		return false
	}
	provider, _ := p.provider(ctx, h.Ref.Type)
	restorer, can := provider.(resource.Restorer)
	if !can {
		return false
	}
	now, err := restorer.Observe(ctx, h.Resource())
	return err == nil && !now.Exists()
}

// remaining lists the holdings that have left and are still there.
func (p *pass) remaining() (left []*inventory.Holding) {
	if p.inventory == nil || p.wanted != nil {
		return p.summary.Leftovers
	}
	for _, h := range p.inventory.Holdings {
		placeholder := p.inherited[h.Ref] && h.Target == inventory.ByName(h.Ref)
		if h.Left != "" && h.Left != inventory.Due && !p.isDeclared(h) && !placeholder {
			left = append(left, h)
		}
	}
	slices.SortFunc(left, inventory.Compare)
	return left
}

// leftovers words them, one for each resource.
func (p *pass) leftovers() []protocol.Leftover {
	list, index := []protocol.Leftover{}, map[manifest.Ref]int{}
	for _, h := range p.remaining() {
		if i, listed := index[h.Ref]; listed {
			list[i].New = list[i].New || p.departed[h]
			continue
		}
		index[h.Ref] = len(list)
		what, why := "it", "it is no longer declared, and prune is off"
		if h.IsPath() {
			what = h.Target.Name
		}
		switch {
		case h.Inherited:
			why = "Kedge managed it before it kept records, so it is never pruned"
		case h.Left == inventory.Unreleased:
			why = "it left through something other than a new release, so only --prune removes it"
		case h.Left == inventory.Stuck:
			why = h.Obstacle
		}
		list = append(list, protocol.Leftover{Ref: h.Ref.String(), Reason: what + " stays: " + why, New: p.departed[h]})
	}
	slices.SortFunc(list, func(a, b protocol.Leftover) int { return strings.Compare(a.Ref, b.Ref) })
	return list
}
