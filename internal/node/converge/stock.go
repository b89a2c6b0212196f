package converge

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/inventory"
	"kedge/internal/protocol"
)

// Data is what a manifest was made with, besides its release.
type Data struct {
	// ID changes with the labels, values and facts that came from outside the repository.
	ID string
	// Earlier resolves the same release with the data that the machine had before. It, or its result, may be nil.
	Earlier func() *manifest.Manifest
}

// stocktaking is a pass's view of the inventory.
type stocktaking struct {
	summary inventory.Summary
	// inventory is nil while the summary will do.
	inventory *inventory.Inventory
	// declared has the targets of the manifest, and inherited the resources whose origin is unknown.
	declared  map[manifest.Target]declared
	inherited map[manifest.Ref]bool
	// renamed has the types of which an inherited resource is leaving. As its target is unknown, it may be any new one.
	renamed map[manifest.Type]bool
	// unsettled means that the next pass has more to record or to prune.
	unsettled bool

	// releases are to be pruned, and unpruned has the dropped aspects that are still owed.
	releases []*release
	unpruned map[manifest.Target][]string
	// departed has the holdings that left with this pass.
	departed map[*inventory.Holding]bool
	// vacated are the paths at and above which something that was only made as a container may now go.
	vacated []string
	// restored has the pruned paths that the running system has yet to hear of, and planned those of a plan.
	restored []string
	planned  map[string]protocol.Action
	needed   map[string]bool
}

type declared struct {
	node *node
	stake
}

// identity changes with all that the inventory records of a manifest. The digest leaves out secrets and pruning.
func (p *Program) identity() string {
	hash := sha256.New()
	text := []byte(p.manifest.Digest + p.manifest.Fleet)
	for _, use := range p.manifest.Retired {
		text = append(text, use.String()...)
	}
	setting := func(text []byte, of *bool) []byte {
		if of == nil {
			return append(text, '-')
		}
		return strconv.AppendBool(text, *of)
	}
	for i := range p.nodes {
		n := &p.nodes[i]
		text = setting(setting(append(text, n.Prune.Layer...), n.Prune.Own), n.Prune.OfLayer)
		if n.Ref.Use != "" {
			text = setting(text, n.Prune.OfUse)
		}
		if n.Sensitive && n.footprint.Form != manifest.FormFile {
			text = append(text, n.StoredWhole().Desired...)
		}
		// Facts can move a target that is not known yet.
		text = strconv.AppendBool(text, n.Err == nil)
		hash.Write(text)
		text = text[:0]
	}
	hash.Write(text)
	return hex.EncodeToString(hash.Sum(nil))
}

// takeStock opens the inventory, unless the summary shows that there is nothing to record or to prune.
func (p *pass) takeStock(ctx context.Context) (err error) {
	if p.summary, err = inventory.ReadSummary(p.machine.state); err != nil {
		return err
	}
	whole := p.wanted == nil
	if p.summary.Settled == p.id() && (!whole || p.summary.Data == p.Data.ID && p.options.Prune != engine.PruneLeftovers &&
		!slices.ContainsFunc(p.summary.Leftovers, func(h *inventory.Holding) bool { return p.isGone(ctx, h) })) {
		return nil
	}
	if !whole && p.env.Plan {
		return nil
	}
	return p.openInventory()
}

func (p *pass) openInventory() (err error) {
	if p.inventory != nil {
		return nil
	}
	inv, err := inventory.Load(p.machine.host, p.machine.state)
	if err != nil {
		return err
	}
	if !p.env.Plan {
		_ = inv.Establish() // on a full disk, each change that needs a record fails for the same reason
	}
	inv.WriteTo(p.env.State)
	p.inventory, p.inherited, p.renamed = inv, map[manifest.Ref]bool{}, map[manifest.Type]bool{}
	p.declared = make(map[manifest.Target]declared, len(p.nodes))
	for i := range p.nodes {
		n := &p.nodes[i]
		for k, s := range p.machine.stakesOf(n.Resource) {
			// A resource of its own overrides an entry of a tree.
			if _, taken := p.declared[s.target]; !taken || k == 0 {
				p.declared[s.target] = declared{n, s}
			}
		}
		if h := inv.Holdings[inventory.ByName(n.Ref)]; h != nil && h.Inherited {
			p.inherited[n.Ref] = true
		}
	}
	for target, h := range inv.Holdings {
		if h.Inherited && h.Left == "" && !p.inherited[h.Ref] && target.Name == "" {
			p.renamed[h.Ref.Type] = true
		}
		p.carryPause(h)
	}
	return nil
}

// carryPause keeps a target paused that has come to go by another reference, as when the first of the uses that
// share it is taken out. A paused resource is not recorded anew, so its holding keeps the reference of the pause.
func (p *pass) carryPause(h *inventory.Holding) {
	if len(p.options.Leave) == 0 {
		return
	}
	_, stillNamed := p.index[h.Ref]
	reason, paused := p.options.Leave[h.Ref.String()]
	if now, declared := p.declared[h.Target]; paused && declared && !stillNamed {
		p.leave[p.index[now.node.Ref]] = reason
	}
}

func (p *pass) isDeclared(h *inventory.Holding) bool {
	_, is := p.declared[h.Target]
	return is
}

// saveStock is harmless to lose: the next pass finds the inventory unsettled, and does the same.
func (p *pass) saveStock() {
	if p.inventory == nil {
		return
	}
	next := p.summary
	if p.wanted == nil {
		p.dropPlaceholders()
		next = inventory.Summary{Data: p.Data.ID, Declared: map[string]string{}, Leftovers: p.remaining()}
		if !p.unsettled {
			next.Settled = p.id()
		}
		for i := range p.nodes {
			if n := &p.nodes[i]; n.footprint.Target.Name == "" {
				next.Declared[n.Ref.String()] = n.Digest
			}
		}
	} else if next.Settled != p.id() {
		next.Settled = ""
	}
	same := next.Settled == p.summary.Settled && next.Data == p.summary.Data && maps.Equal(next.Declared, p.summary.Declared)
	if p.inventory.Changed() || !same {
		_ = p.housekeep(func() error { return p.inventory.Save(next) })
	}
}

// clearLitter looks only in a pass that has the inventory open, since litter comes of a change to the manifest.
func (p *pass) clearLitter() {
	if p.inventory == nil || p.env.Plan {
		return
	}
	for _, kind := range p.machine.kinds {
		if kind.Litter == nil {
			continue
		}
		for _, name := range kind.Litter(p.env) {
			if p.housekeep(func() error { return p.env.State.Remove(name) }) != nil {
				p.unsettled = true
			}
		}
	}
}

// dropPlaceholders forgets the bare references of inherited resources, once their targets are recorded.
func (p *pass) dropPlaceholders() {
	for ref := range p.inherited {
		n := &p.nodes[p.index[ref]]
		first := p.machine.stakesOf(n.Resource)
		if placeholder := p.inventory.Holdings[inventory.ByName(ref)]; placeholder != nil && n.footprint.Target.Name != "" &&
			(len(first) == 0 || n.footprint.Absent || p.inventory.Holdings[first[0].target] != nil) {
			p.inventory.Forget(placeholder)
		}
	}
}
