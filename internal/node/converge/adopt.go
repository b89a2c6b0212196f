package converge

import (
	"context"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"unicode/utf8"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
)

// stake is a target of a resource, and the aspects of it that are declared.
type stake struct {
	target  manifest.Target
	aspects []string
	// part is the resource cut down to this target, if it is divisible.
	part *manifest.Resource
}

// removes reports whether the stake is a part that is to be absent.
func (s stake) removes() bool { return s.part != nil && s.aspects == nil }

// stakesOf lists all that a resource manages on this machine.
func (m *Machine) stakesOf(r *manifest.Resource) (stakes []stake) {
	if files := m.kinds[r.Ref.Type].Files; files != nil {
		for _, name := range files(m.host, r) {
			stakes = append(stakes, stake{target: manifest.PathTarget(name), aspects: []string{manifest.AspectContent}})
		}
		return stakes
	}
	if whole, divisible := r.Desired.(manifest.Divisible); divisible {
		for _, desired := range whole.Parts() {
			part := *r
			part.Desired = desired
			stakes = append(stakes, stake{desired.Footprint().Target, desired.Aspects(), &part})
		}
		return stakes
	}
	f := r.Desired.Footprint()
	if f.Target.Name == "" {
		return []stake{{target: inventory.ByName(r.Ref)}}
	}
	stakes = []stake{{target: f.Target, aspects: r.Desired.Aspects()}}
	for _, entry := range f.Entries {
		stakes = append(stakes, stake{target: manifest.PathTarget(path.Join(f.Path, entry.Path)), aspects: f.Owners.EntryAspects(entry)})
	}
	return stakes
}

// declaration is what a holding remembers of its resource.
func (p *pass) declaration(n *node, whole bool) inventory.Declaration {
	d := inventory.Declaration{Stored: n.Stored(), Fleet: p.manifest.Fleet, Prune: n.Prune, RebootRequired: n.RebootRequired}
	if whole {
		d.Stored = n.StoredWhole()
	}
	for _, t := range n.triggers {
		// A command that has left the manifest too is not run again, so its name will do.
		target := &p.nodes[t.target]
		stored := target.Stored()
		if target.Ref.Type == manifest.TypeService {
			stored = target.StoredWhole()
		}
		d.Triggers = append(d.Triggers, undo.Trigger{Stored: stored, Kind: t.kind})
	}
	return d
}

// adopt records how the targets of a step are, the first time that a pass reaches them. It does not wait
// for a change: a later repair would otherwise take the drift for the origin.
func (p *pass) adopt(ctx context.Context, provider resource.Provider, items []item) {
	if p.inventory == nil || p.env.Plan {
		return
	}
	a := adoption{pass: p, present: map[string]bool{"/": true}, empty: map[string]bool{}}
	a.restorer, _ = provider.(resource.Restorer)
	for k := range items {
		switch it := &items[k]; {
		case it.release != nil, it.node.footprint.Absent, p.repaired[it.index]:
		case it.unit.State != "" || ctx.Err() != nil:
			p.unsettled = true
		default:
			if it.unrecorded = a.take(ctx, it); it.unrecorded != nil {
				p.unsettled = true
			}
		}
	}
}

// adoption is that of one step.
type adoption struct {
	*pass
	// restorer is nil for a type that is nothing but paths.
	restorer resource.Restorer
	// present has the directories that are known to exist, or to be among those made.
	present map[string]bool
	// empty says which directories have no entry, so that a new tree takes one look for each and none for its files.
	empty map[string]bool
	// unpacked has the members of the archives, once that is needed.
	unpacked map[string]bool
}

func (a *adoption) take(ctx context.Context, it *item) error {
	n := it.node
	declaration := a.declaration(n, a.restorer != nil)
	for _, s := range a.machine.stakesOf(n.Resource) {
		old := a.inventory.Holdings[s.target]
		// What has no target is held only once it has acted, except a Script, to which an undo may go back.
		if s.target.Name == "" && old == nil && n.Ref.Type != manifest.TypeScript || a.declared[s.target].node != n || s.removes() {
			continue
		}
		observed := n.Resource
		if s.part != nil {
			observed, declaration.Stored = s.part, s.part.StoredWhole()
		}
		h := inventory.Holding{Target: s.target, Inherited: a.inherited[n.Ref]}
		if old != nil && old.IsPath() && !old.Inherited && a.leadsElsewhere(it) {
			old = nil
		}
		if old != nil {
			h, it.earlier = *old, old
		}
		// Content that is no longer declared is somebody else's from now on.
		if slices.Contains(h.Aspects, manifest.AspectContent) && slices.Contains(s.aspects, manifest.AspectFile) {
			h.Found.Sum, h.Managed = "", slices.DeleteFunc(slices.Clone(h.Managed), func(aspect string) bool { return aspect == manifest.AspectContent })
		}
		h.Declaration, h.PartOf, h.Left, h.Obstacle = declaration, nil, "", ""
		h.Aspects = slices.Concat(s.aspects, a.unpruned[s.target])
		fresh := slices.DeleteFunc(slices.Clone(s.aspects), h.Manages)
		if !h.Inherited && (old == nil || len(fresh) > 0) {
			if err := a.observe(ctx, observed, &h, old == nil, fresh); err != nil {
				return fmt.Errorf("cannot record how it was found: %w", err)
			}
			it.adopted = true
			h.Inherited = old == nil && a.renamed[n.Ref.Type] && (h.Found.Exists() || h.Origin.Exists())
		}
		if h.Managed = slices.Concat(h.Managed, fresh); old == nil || !reflect.DeepEqual(h, *old) {
			a.inventory.Put(&h)
		}
	}
	return nil
}

// leadsElsewhere reports whether this pass has changed a link or a mount above a resource, so that what is
// on record is of another place. A file that has the declared content is taken for Kedge's own.
func (a *adoption) leadsElsewhere(it *item) bool {
	f := &it.node.footprint
	if a.veil(it.index) == nil || f.Content == nil {
		return a.veil(it.index) != nil
	}
	info, _ := a.machine.host.Lstat(f.Path) // observe has the same error
	own, _ := a.machine.host.Holds(f.Path, info, f.Content)
	return !own
}

// observe fills in the origin of a new holding, or of the aspects that an old one has gained.
func (a *adoption) observe(ctx context.Context, r *manifest.Resource, h *inventory.Holding, isNew bool, aspects []string) error {
	if h.IsPath() {
		return a.observePath(h, isNew, aspects)
	}
	a.noteMissing(r.Desired.Footprint().Path)
	a.noteMissing(a.machine.kinds[r.Ref.Type].Edits)
	if a.restorer == nil {
		return nil
	}
	now, err := a.restorer.Observe(ctx, r)
	if isNew || err != nil {
		h.Origin = now
		return err
	}
	origin := resource.State{}
	maps.Copy(origin, h.Origin)
	for _, aspect := range aspects {
		origin[aspect] = now[aspect]
	}
	h.Origin = origin
	return nil
}

func (a *adoption) observePath(h *inventory.Holding, isNew bool, aspects []string) error {
	name := h.Target.Name
	replaces := slices.Contains(aspects, manifest.AspectContent) || slices.Contains(aspects, manifest.AspectLink)
	if !isNew && (!replaces || !h.Found.IsFile() || h.Found.Sum != "") {
		return nil
	}
	if isNew && a.isEmpty(path.Dir(name)) && name != "/" {
		return nil
	}
	now, err := a.machine.host.Snapshot(name, replaces)
	switch {
	case err != nil:
		return err
	case !isNew:
		h.Found.Sum, h.Found.ModTime = now.Sum, now.ModTime
	case !now.Exists():
		a.noteMissing(path.Dir(name))
	case replaces && a.isUnpacked(name):
	// The archive puts its member back by itself, if it is still there by then.
	default:
		h.Found = now
	}
	if h.Found.Sum != "" {
		a.inventory.KeepOriginal(name, h.Found.Sum)
	}
	return nil
}

func (a *adoption) isEmpty(dir string) bool {
	empty, known := a.empty[dir]
	if !known {
		empty = a.machine.host.IsEmptyDir(dir)
		a.empty[dir] = empty
	}
	return empty
}

// noteMissing records that a path and its missing parents are about to be made for something else's sake.
func (a *adoption) noteMissing(name string) {
	for ; name != "" && !a.present[name]; name = path.Dir(name) {
		a.present[name] = true
		if info, err := a.machine.host.Lstat(name); err != nil || info.Exists() {
			return
		}
		a.inventory.SetMade(name, true)
	}
}

func (a *adoption) isUnpacked(name string) bool {
	if a.unpacked == nil {
		a.unpacked = a.members()
	}
	return a.unpacked[name]
}

// members has what the manifest's archives have put on the machine.
func (p *pass) members() map[string]bool {
	members := map[string]bool{}
	for i := range p.nodes {
		n := &p.nodes[i]
		if brings := p.machine.kinds[n.Ref.Type].Brings; brings != nil && n.footprint.Form == manifest.FormUnpacked {
			members[n.footprint.Path] = true
			for _, name := range brings(p.env, n.Resource) {
				members[name] = true
			}
		}
	}
	return members
}

// holdActors records the commands that are about to run.
func (p *pass) holdActors(work []item) {
	for k := range work {
		it := &work[k]
		if it.release != nil || it.node.footprint.Target.Name != "" {
			continue
		}
		if target := inventory.ByName(it.node.Ref); p.openInventory() == nil && p.inventory.Holdings[target] == nil {
			p.inventory.Put(&inventory.Holding{Target: target, Declaration: p.declaration(it.node, true)})
		}
	}
}

// takeOver implements resource.Files.
func (p *pass) takeOver(r *manifest.Resource, names []string) error {
	f := r.Desired.Footprint()
	// The pass that adopted the resource may have failed before it got this far.
	if err := p.openInventory(); err != nil || p.inventory.Holdings[f.Target] == nil {
		return err
	}
	whole := p.inventory.Holdings[f.Target]
	for _, name := range names {
		target := manifest.PathTarget(name)
		// The records are JSON, in which a name that is not UTF-8 would become another.
		if whole.Inherited || p.inventory.Holdings[target] != nil || p.inventory.Made[name] || !utf8.ValidString(name) {
			continue
		}
		found, err := p.machine.host.Snapshot(name, true)
		if err != nil {
			return err
		}
		if found.IsFile() {
			p.inventory.KeepOriginal(name, found.Sum)
		}
		if found.Exists() {
			part := &inventory.Holding{Target: target, Declaration: whole.Declaration, PartOf: &whole.Target, Found: found}
			p.inventory.Put(part)
		}
	}
	return p.inventory.Flush()
}

// made implements resource.Files.
func (p *pass) made(name string) bool {
	if p.openInventory() != nil {
		return false
	}
	h := p.inventory.Holdings[manifest.PathTarget(name)]
	return p.inventory.Made[name] || h != nil && !h.Inherited && !h.Found.IsDir()
}

// disown implements resource.Files.
func (p *pass) disown(names []string) {
	for _, name := range names {
		if p.inventory == nil {
			return
		}
		if h := p.inventory.Holdings[manifest.PathTarget(name)]; h != nil && h.Found.Exists() {
			h.Found = host.Snapshot{}
			p.inventory.Put(h)
		}
	}
}

// forgetAbsent drops the holdings of what a resource has removed: nothing is put back in their place.
func (p *pass) forgetAbsent(n *node) {
	_, divisible := n.Desired.(manifest.Divisible)
	if p.inventory == nil || p.env.Plan || !n.footprint.Absent && !divisible {
		return
	}
	for _, s := range p.machine.stakesOf(n.Resource) {
		h := p.inventory.Holdings[s.target]
		if h == nil || divisible && !s.removes() {
			continue
		}
		p.inventory.Forget(h)
		if isTrue(p.manifest.Prunes(n.Prune)) {
			p.vacated = append(p.vacated, p.placesOf(h)...)
		}
		if n.footprint.Form == manifest.FormUnpacked {
			for _, part := range p.inventory.Holdings {
				if part.PartOf != nil && *part.PartOf == s.target {
					p.inventory.Forget(part)
				}
			}
		}
	}
}

func isTrue(setting *bool) bool { return setting != nil && *setting }
