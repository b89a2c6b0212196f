package converge

import (
	"context"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/phrase"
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
	byRef := map[manifest.Ref][]*inventory.Holding{}
	for _, h := range p.remaining() {
		byRef[h.Ref] = append(byRef[h.Ref], h)
	}
	list := []protocol.Leftover{}
	for ref, holdings := range byRef {
		isNew := slices.ContainsFunc(holdings, func(h *inventory.Holding) bool { return p.departed[h] })
		list = append(list, protocol.Leftover{Ref: ref.String(), Reason: whatStays(holdings) + ": " + whyItStays(holdings[0]), New: isNew})
	}
	slices.SortFunc(list, func(a, b protocol.Leftover) int { return strings.Compare(a.Ref, b.Ref) })
	return list
}

// whatStays names the targets that one resource has left, which are in order. A tree goes by its top.
func whatStays(holdings []*inventory.Holding) string {
	var names []string
	for _, h := range holdings {
		name := h.Target.Name
		if h.Target.Type == manifest.TypeSetting {
			name = h.Target.Key() + " of " + name
		}
		if !slices.ContainsFunc(names, func(top string) bool { return name == top || h.IsPath() && host.Within(name, top) }) {
			names = append(names, name)
		}
	}
	switch {
	case len(names) > 1:
		return phrase.Few(names, 10, ", ") + " stay"
	case holdings[0].IsPath(), holdings[0].Target.Type == manifest.TypeSetting:
		return names[0] + " stays"
	}
	return "it stays"
}

func whyItStays(h *inventory.Holding) string {
	switch {
	case h.Inherited:
		return "Kedge managed it before it kept records, so it is never pruned"
	case h.Left == inventory.Unreleased:
		return "it left through something other than a new release, so only --prune removes it"
	case h.Left == inventory.Stuck:
		return h.Obstacle
	}
	return "it is no longer declared, and prune is off"
}
