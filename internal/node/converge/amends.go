package converge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// makeAmends puts back what has just been purged or pruned beside a new file or link that could not be made.
// That may be an old one under a new name, and then the machine would have neither. A pass that has a
// journal leaves this to its undo.
func (p *pass) makeAmends(ctx context.Context, failed *node) {
	at := &failed.footprint
	if p.journal != nil || p.env.Plan || at.Absent || at.Form != manifest.FormFile && at.Form != manifest.FormLink || p.machine.host.Exists(at.Path) {
		return
	}
	if p.unprune(ctx, failed); failed.container >= 0 {
		p.unpurge(ctx, failed)
	}
}

// unprune leaves the paths due, so that the next pass tries again.
func (p *pass) unprune(ctx context.Context, failed *node) {
	for _, r := range p.releases {
		pruned := p.files.shares[r.node.Resource]
		if pruned == nil || !r.done || !r.IsPath() || r.unit.Action != protocol.ActionRemove || path.Dir(r.Target.Name) != path.Dir(failed.footprint.Path) {
			continue
		}
		if restored, err := p.putBack(ctx, pruned); restored || err != nil {
			r.done, r.unit.Kept = false, ""
			p.inventory.Put(r.Holding)
			item{unit: &r.unit}.fail(cmp.Or[error](err, resource.Skip(r.Target.Name+" stays, since "+failed.Ref.String()+" could not be made")))
		}
	}
}

func (p *pass) putBack(ctx context.Context, s *share) (restored bool, err error) {
	defer p.machine.host.Forget()
	restored, err = p.files.putBack(s)
	return restored, errors.Join(err, p.machine.host.Relabel(ctx), p.machine.host.Sync())
}

func (p *pass) unpurge(ctx context.Context, failed *node) {
	dir := &p.nodes[failed.container]
	purged := p.files.shares[dir.Resource]
	i := slices.IndexFunc(p.units, func(unit protocol.Unit) bool { return unit.Ref == dir.Ref.String() })
	if purged == nil || !dir.footprint.Purges || i < 0 {
		return
	}
	restored, err := p.putBack(ctx, purged)
	switch unit := &p.units[i]; {
	case err != nil:
		unit.State, unit.Reason = protocol.UnitFailed, join(unit.Reason, fmt.Sprint("cannot put it back: ", err))
	case restored:
		unit.Reason = join(unit.Reason, "put back, since "+failed.Ref.String()+" could not be made")
		if unit.State == protocol.UnitConverged {
			unit.State = protocol.UnitDrifted
		}
		if len(purged.copies) == 0 {
			unit.Kept = ""
		}
	}
}

// putBack restores the copies at whose paths nothing is, and drops them.
func (k *keeper) putBack(s *share) (restored bool, err error) {
	var rest, back []keptCopy
	for _, c := range s.copies {
		if now, _ := k.host.Lstat(c.name); now.Exists() {
			rest = append(rest, c)
			continue
		}
		if err := restore(k.host, c); err != nil {
			return false, err
		}
		back = append(back, c)
	}
	for _, c := range slices.Backward(back) {
		k.drop(c)
	}
	s.copies, s.settled = rest, len(rest)
	return back != nil, nil
}

func restore(h *host.Host, c keptCopy) error {
	if !c.info.IsFile() {
		return h.Recreate(c.name, c.found)
	}
	content, err := os.Open(c.at)
	if err != nil {
		return err
	}
	defer content.Close()
	staged, err := h.StageSnapshot(c.name, c.found, content)
	if err != nil {
		return err
	}
	return h.Commit(staged)
}
