package converge

import (
	"context"
	"fmt"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/phrase"
	"kedge/internal/protocol"
)

// rechecking is what a pass knows of the resources that its own later changes may have altered.
type rechecking struct {
	// sideEffects lists the changes that may reach past their own targets, such as a package's scripts, or an
	// edit of a file that others edit too.
	sideEffects []*node
	// seen is how many of those each node has been looked at after. It is nil until there is one.
	seen []int
	// repaired has the nodes that have had their one repair.
	repaired map[int]bool
}

// noteSideEffects takes note of a change that may alter another resource.
func (p *pass) noteSideEffects(n *node) {
	form := n.footprint.Form
	if p.env.Plan || p.wanted != nil || form != manifest.FormNone && form != manifest.FormMount && form != manifest.FormUnpacked && form != manifest.FormEdit {
		return
	}
	if p.sideEffects = append(p.sideEffects, n); p.seen == nil {
		p.seen, p.repaired = make([]int, len(p.nodes)), map[int]bool{}
	}
}

// isReachedBy reports whether the side effects of a change may have altered the node.
func (n *node) isReachedBy(change *node) bool {
	return change.footprint.Form != manifest.FormEdit || n.footprint.Form == manifest.FormEdit && n.footprint.Path == change.footprint.Path
}

func (p *pass) noteSeen(it item) {
	if p.seen != nil && it.release == nil {
		p.seen[it.index] = len(p.sideEffects)
	}
}

// recheck looks again at what had converged before a change with side effects. What differs now is repaired once,
// and fails if it is altered again.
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
				case p.repaired[i]:
					p.reached[i] = true
					item{unit: u}.fail(fmt.Errorf("it was repaired, and differs again after %s: %s", p.suspects(i), difference))
					return true
				}
				p.repaired[i], u.Reason = true, join(u.Reason, "it differed after "+p.suspects(i))
				return false
			})
			changes := len(p.sideEffects)
			p.repeat(ctx, units, due)
			again = again || len(p.sideEffects) > changes
		}
	}
}

// lookAgain says how the nodes of one step differ that have not been seen since the last side effect.
// An Exec and a Check have no state that could be altered.
func (p *pass) lookAgain(ctx context.Context, step []int) map[int]string {
	stale := slices.DeleteFunc(slices.Clone(step), func(i int) bool {
		kind := p.nodes[i].Ref.Type
		return !slices.ContainsFunc(p.sideEffects[p.seen[i]:], p.nodes[i].isReachedBy) || kind == manifest.TypeExec || kind == manifest.TypeCheck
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
		switch {
		case ctx.Err() != nil, resource.IsSkip(errs[k]), errs[k] == nil && !needsWork(found[k]):
			p.seen[i] = len(p.sideEffects)
		case errs[k] != nil:
			differences[i] = errs[k].Error()
		default:
			differences[i] = found[k].Reason
		}
	}
	return differences
}

// suspects names the changes with side effects since a node was last seen.
func (p *pass) suspects(i int) string {
	var names []string
	for _, change := range p.sideEffects[p.seen[i]:] {
		if name := change.Ref.String(); p.nodes[i].isReachedBy(change) && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return phrase.Few(names, 3, ", ") + " had changed"
}
