package converge

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// freePrunes is how many resources a pass may prune whatever maxPrune says.
const freePrunes = 10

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
	node    *node
	aspects []string
}

// identity changes with all that the inventory records of a manifest. The digest leaves out secrets and pruning.
func (p *Program) identity() string {
	hash := sha256.New()
	text := []byte(p.manifest.Digest + p.manifest.Fleet)
	setting := func(text []byte, of *bool) []byte {
		if of == nil {
			return append(text, '-')
		}
		return strconv.AppendBool(text, *of)
	}
	for i := range p.nodes {
		n := &p.nodes[i]
		text = setting(setting(append(text, n.Prune.Layer...), n.Prune.Own), n.Prune.OfLayer)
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
	p.inventory, p.inherited = inv, map[manifest.Ref]bool{}
	p.declared = make(map[manifest.Target]declared, len(p.nodes))
	for i := range p.nodes {
		n := &p.nodes[i]
		for k, s := range p.machine.stakesOf(n.Resource) {
			// A resource of its own overrides an entry of a tree.
			if _, taken := p.declared[s.target]; !taken || k == 0 {
				p.declared[s.target] = declared{n, s.aspects}
			}
		}
		if h := inv.Holdings[inventory.ByName(n.Ref)]; h != nil && h.Inherited {
			p.inherited[n.Ref] = true
		}
	}
	return nil
}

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
		if h.Left == "" || h.Left != inventory.Due && p.options.Prune == engine.PruneLeftovers {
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
		return fmt.Errorf("it would prune %d of this machine's %d resources, and the Fleet's maxPrune is %s; nothing was changed", len(pruned), len(held), limit)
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
		if n := &p.nodes[i]; n.Ref.Type == h.Ref.Type && n.Err == nil && succeeds(n.Resource, old) {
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

func (p *pass) isDeclared(h *inventory.Holding) bool {
	_, is := p.declared[h.Target]
	return is
}

// fate decides about a holding, or an aspect of one, as it leaves.
func (p *pass) fate(h *inventory.Holding, said manifest.Pruning, spared func() bool) inventory.Departure {
	switch setting := p.manifest.Prunes(said); {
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
	if now.node.Err != nil || now.node.footprint.Absent {
		return
	}
	had := h.Aspects
	if p.options.Prune == engine.PruneLeftovers {
		had = h.Managed
	}
	var dropped []string
	for _, aspect := range had {
		// A file that gains content is still that file.
		stays := slices.Contains(now.aspects, aspect) || aspect == manifest.AspectFile && slices.Contains(now.aspects, manifest.AspectContent)
		if !stays && p.fate(h, now.node.Prune, func() bool { return spared()(h.Target, aspect) }) == inventory.Due {
			dropped = append(dropped, aspect)
		}
	}
	if dropped != nil {
		p.unpruned[h.Target] = dropped
		p.addRelease(h, dropped)
	}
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

// remaining lists the holdings that have left and are still there.
func (p *pass) remaining() (left []*inventory.Holding) {
	if p.inventory == nil || p.wanted != nil {
		return p.summary.Leftovers
	}
	for _, h := range p.inventory.Holdings {
		if h.Left != "" && h.Left != inventory.Due && !p.isDeclared(h) && !(h.Inherited && p.inherited[h.Ref] && h.Target.Name == "") {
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
		if h.Inherited {
			why = "Kedge managed it before it kept records, so it is never pruned"
		} else if h.Left == inventory.Unreleased {
			why = "no new release dropped it, so only --prune removes it"
		}
		list = append(list, protocol.Leftover{Ref: h.Ref.String(), Reason: what + " stays: " + why, New: p.departed[h]})
	}
	slices.SortFunc(list, func(a, b protocol.Leftover) int { return strings.Compare(a.Ref, b.Ref) })
	return list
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
