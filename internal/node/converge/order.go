package converge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
)

// order links the nodes, by what is declared and then by what can be inferred, and cuts them into steps.
func (p *Program) order() error {
	for i := range p.nodes {
		if err := p.linkDeclared(i); err != nil {
			return err
		}
	}
	p.linkInferred()
	return p.schedule()
}

func (p *Program) linkDeclared(i int) error {
	n := &p.nodes[i]
	var runOn []manifest.Ref
	if exec, ok := n.Desired.(*manifest.Exec); ok {
		runOn = exec.RunOn
	}
	for _, list := range []struct {
		refs []manifest.Ref
		kind resource.Trigger
	}{{n.Requires, resource.NoTrigger}, {n.ReloadOn, resource.Reload}, {n.RestartOn, resource.Restart}, {runOn, resource.Restart}} {
		for _, ref := range list.refs {
			j, ok := p.index[ref]
			if !ok {
				return fmt.Errorf("%s refers to %s, which does not exist", n.Ref, ref)
			}
			// A service that is kept down is never restarted, and must stop while its files are still there.
			if list.kind != resource.NoTrigger && slices.Contains(n.footprint.Definitions, p.nodes[j].undefines()) {
				continue
			}
			n.needs = append(n.needs, j)
			if list.kind != resource.NoTrigger {
				p.nodes[j].triggers = append(p.nodes[j].triggers, trigger{target: i, kind: list.kind})
			}
		}
	}
	return nil
}

// schedule makes steps, each of resources that have one type and need nothing of each other.
// Types take turns. A resource goes before its turn only when one of an earlier type needs it.
func (p *Program) schedule() error {
	types := len(manifest.Types)
	rank, turn := make([]int, len(p.nodes)), make([]int, len(p.nodes))
	waiting, dependents := make([]int, len(p.nodes)), make([][]int, len(p.nodes))
	for i, n := range p.nodes {
		rank[i] = slices.Index(manifest.Types, n.Ref.Type)
		if turn[i], waiting[i] = rank[i], len(n.needs); n.early {
			turn[i] = slices.Index(manifest.Types, manifest.TypeGroup)
		}
		for _, j := range n.needs {
			dependents[j] = append(dependents[j], i)
		}
	}
	var advance func(i int)
	advance = func(i int) {
		for _, j := range p.nodes[i].needs {
			if turn[j] > turn[i] {
				turn[j] = turn[i]
				advance(j)
			}
		}
	}
	for i := range p.nodes {
		advance(i)
	}
	ready := make([][]int, types*types)
	enqueue := func(i int) {
		if queue := &ready[turn[i]*types+rank[i]]; waiting[i] == 0 {
			*queue = append(*queue, i)
		}
	}
	for i := range p.nodes {
		enqueue(i)
	}
	for left := len(p.nodes); left > 0; {
		first := slices.IndexFunc(ready, func(queue []int) bool { return queue != nil })
		if first < 0 {
			return errors.New("they form a cycle")
		}
		step := ready[first]
		ready[first], left = nil, left-len(step)
		// An account that goes frees its number for one that comes.
		slices.SortFunc(step, func(a, b int) int { return cmp.Or(p.nodes[b].frees()-p.nodes[a].frees(), a-b) })
		for _, i := range step {
			p.nodes[i].step = len(p.steps)
			for _, j := range dependents[i] {
				waiting[j]--
				enqueue(j)
			}
		}
		p.steps = append(p.steps, step)
	}
	return nil
}

// frees is 1 for an account that is to be absent, and else 0.
func (n *node) frees() int {
	if n.footprint.Absent && n.footprint.IsAccount() {
		return 1
	}
	return 0
}
