package converge

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// rechecking is what a pass knows of the resources that its own later changes may have spoilt.
type rechecking struct {
	// sweeping lists the changes whose effects no footprint bounds, such as a package's scripts, and the
	// edits of a part of a file, which may reach its other parts.
	sweeping []*node
	// seen is how many of those each node has been looked at after. It is nil until there is one.
	seen []int
	// spoilt has the nodes that have had their one repair.
	spoilt map[int]bool
}

// noteSweeping takes note of a change that may spoil another resource.
func (p *pass) noteSweeping(n *node) {
	form := n.footprint.Form
	if p.env.Plan || p.wanted != nil || form != manifest.FormNone && form != manifest.FormMount && form != manifest.FormUnpacked && form != manifest.FormEdit {
		return
	}
	if p.sweeping = append(p.sweeping, n); p.seen == nil {
		p.seen, p.spoilt = make([]int, len(p.nodes)), map[int]bool{}
	}
}

// isReachedBy reports whether a sweeping change may have spoilt the node.
func (n *node) isReachedBy(change *node) bool {
	return change.footprint.Form != manifest.FormEdit || n.footprint.Form == manifest.FormEdit && n.footprint.Path == change.footprint.Path
}

func (p *pass) noteSeen(it item) {
	if p.seen != nil && it.release == nil {
		p.seen[it.index] = len(p.sweeping)
	}
}

// recheck looks again at what had converged before a sweeping change. What differs now is repaired once,
// and fails if it is spoilt again.
func (p *pass) recheck(ctx context.Context, steps [][]int) {
	if p.seen == nil {
		return
	}
	units := p.unitIndexes()
	unit := func(i int) *protocol.Unit { return &p.units[units[p.nodes[i].Ref.String()]] }
	for again := true; again && ctx.Err() == nil; {
		again = false
		for _, step := range steps {
			due := slices.DeleteFunc(slices.Clone(step), func(i int) bool { return unit(i).State != protocol.UnitConverged })
			differences := p.lookAgain(ctx, due)
			due = slices.DeleteFunc(due, func(i int) bool {
				u := unit(i)
				difference, differs := differences[i]
				switch {
				case !differs:
					return p.ledger.Owed[u.Ref] == resource.NoTrigger
				case p.spoilt[i]:
					p.reached[i] = true
					item{unit: u}.fail(fmt.Errorf("it was repaired, and differs again after %s: %s", p.suspects(i), difference))
					return true
				}
				p.spoilt[i], u.Reason = true, join(u.Reason, "it differed after "+p.suspects(i))
				return false
			})
			changes := len(p.sweeping)
			p.repeat(ctx, units, due)
			again = again || len(p.sweeping) > changes
		}
	}
}

// lookAgain says how the nodes of one step differ that have not been seen since the last sweeping change.
// An Exec and a Check have no state that could be spoilt.
func (p *pass) lookAgain(ctx context.Context, step []int) map[int]string {
	stale := slices.DeleteFunc(slices.Clone(step), func(i int) bool {
		kind := p.nodes[i].Ref.Type
		return !slices.ContainsFunc(p.sweeping[p.seen[i]:], p.nodes[i].isReachedBy) || kind == manifest.TypeExec || kind == manifest.TypeCheck
	})
	if len(stale) == 0 {
		return nil
	}
	provider, noProvider := p.provider(ctx, p.nodes[stale[0]].Ref.Type)
	found, errs := make([]resource.Difference, len(stale)), make([]error, len(stale))
	for first, size := 0, batchSize(provider, len(stale)); first < len(stale); first += size {
		resource.Parallel(size, func(k int) {
			if errs[first+k] = noProvider; noProvider == nil {
				found[first+k], errs[first+k] = provider.Look(ctx, resource.Request{Resource: p.nodes[stale[first+k]].Resource})
			}
		})
	}
	differences := map[int]string{}
	for k, i := range stale {
		switch _, skipped := errors.AsType[resource.Skip](errs[k]); {
		case ctx.Err() != nil, skipped, errs[k] == nil && !needsWork(found[k]):
			p.seen[i] = len(p.sweeping)
		case errs[k] != nil:
			differences[i] = errs[k].Error()
		default:
			differences[i] = found[k].Reason
		}
	}
	return differences
}

// suspects names the sweeping changes since a node was last seen.
func (p *pass) suspects(i int) string {
	const most = 3
	var names []string
	for _, change := range p.sweeping[p.seen[i]:] {
		if name := change.Ref.String(); p.nodes[i].isReachedBy(change) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) > most {
		return fmt.Sprintf("%s and %d more had changed", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ") + " had changed"
}
