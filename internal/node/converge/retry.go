package converge

import (
	"context"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// clearers are the types whose change can clear the way for a resource of an earlier type, in a way that no
// manifest shows: a package or a command makes a group, a service that stops lets go of a user or a mount, and one
// kernel parameter bounds another.
var clearers = []manifest.Type{manifest.TypePackage, manifest.TypeSysctl, manifest.TypeExec, manifest.TypeScript, manifest.TypeService}

var unpackers = []manifest.Type{manifest.TypeArchive, manifest.TypeCheckout}

// runSteps goes through the manifest in order.
func (p *pass) runSteps(ctx context.Context) {
	services := slices.IndexFunc(p.steps, func(step []int) bool { return p.nodes[step[0]].Ref.Type == manifest.TypeService })
	var arrive func()
	if services >= 0 {
		arrive = p.connectAhead(ctx)
	}
	lastChecks := len(p.steps)
	for lastChecks > 0 && p.nodes[p.steps[lastChecks-1][0]].Ref.Type == manifest.TypeCheck {
		lastChecks--
	}
	lastArchives := len(p.steps) - 1
	for lastArchives >= 0 && !slices.Contains(unpackers, p.nodes[p.steps[lastArchives][0]].Ref.Type) {
		lastArchives--
	}
	for number, step := range p.steps {
		if number == lastChecks {
			p.recheck(ctx, p.steps[:number]) // so that they judge the machine as the pass leaves it
		}
		if number == services {
			arrive()
		}
		changes := len(p.env.Changed)
		if p.step(ctx, step); len(p.env.Changed) > changes && slices.Contains(clearers, p.nodes[step[0]].Ref.Type) {
			p.retry(ctx, p.steps[:number+1])
		}
		if number == lastArchives && len(p.env.Changed) > 0 {
			p.pruneFormerMembers(ctx) // before what they trigger, which would otherwise run twice
		}
	}
}

// retry gives the accounts, the sysctls and the absent mounts that have failed another try, and then what they blocked or trigger.
func (p *pass) retry(ctx context.Context, steps [][]int) {
	waits := func(i int) bool {
		f := &p.nodes[i].footprint
		return p.reached[i] && (f.IsAccount() || f.Target.Type == manifest.TypeSysctl || f.Absent && f.Form == manifest.FormMount)
	}
	if !slices.ContainsFunc(steps, func(step []int) bool { return slices.ContainsFunc(step, waits) }) {
		return
	}
	units := p.unitIndexes()
	for _, step := range steps {
		p.repeat(ctx, units, slices.DeleteFunc(slices.Clone(step), func(i int) bool {
			ref := p.nodes[i].Ref.String()
			state := p.units[units[ref]].State
			triggered := state == protocol.UnitConverged && p.ledger.Owed[ref] != resource.NoTrigger
			return !waits(i) && state != protocol.UnitBlocked && !triggered
		}))
	}
}

func (p *pass) unitIndexes() map[string]int {
	indexes := make(map[string]int, len(p.units))
	for k, unit := range p.units {
		indexes[unit.Ref] = k
	}
	return indexes
}

// repeat makes a step of resources that have had their turn, and adds what it did to their units.
func (p *pass) repeat(ctx context.Context, units map[string]int, step []int) {
	if len(step) == 0 {
		return
	}
	for _, i := range step {
		delete(p.reached, i)
	}
	had := len(p.units)
	p.step(ctx, step)
	for _, again := range p.units[had:] {
		first := &p.units[units[again.Ref]]
		if first.State == protocol.UnitFailed || first.State == protocol.UnitBlocked {
			*first = again
		} else {
			mergeUnit(first, again)
		}
	}
	p.units = p.units[:had]
}
