package converge

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// unpurge puts back what a directory has just purged, when a new file or link in it could not be made.
// That may be a purged one under a new name, and then the directory would have neither. A pass that has a
// journal leaves this to its undo.
func (p *pass) unpurge(ctx context.Context, failed *node) {
	at := &failed.footprint
	if p.journal != nil || failed.container < 0 || at.Absent || at.Form != manifest.FormFile && at.Form != manifest.FormLink {
		return
	}
	dir := &p.nodes[failed.container]
	purged := p.files.shares[dir.Resource]
	i := slices.IndexFunc(p.units, func(unit protocol.Unit) bool { return unit.Ref == dir.Ref.String() })
	if purged == nil || !dir.footprint.Purges || i < 0 || p.machine.host.Exists(at.Path) {
		return
	}
	restored, err := p.files.putBack(purged)
	err = cmp.Or(err, p.machine.host.Relabel(ctx), p.machine.host.Sync())
	p.machine.host.Forget()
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
