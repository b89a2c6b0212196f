package converge

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/engine"
	"kedge/internal/node/host"
	"kedge/internal/node/inventory"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// pass is one run of a program.
type pass struct {
	*Program
	stocktaking
	recording
	rechecking
	options   engine.Options
	env       *resource.Env
	files     *files
	ledger    *ledger
	providers map[manifest.Type]resource.Provider
	// wanted is nil when the pass covers everything.
	wanted *selection
	leave  map[int]string
	// reached has the nodes that this pass found broken, or mended.
	reached map[int]bool
	veils   map[int]bool
	units   []protocol.Unit
	changed bool
	// parents has where each directory leads, for locate.
	parents sync.Map
}

// item is a resource on its way through a step. It is settled once its unit has a state.
type item struct {
	node *node
	unit *protocol.Unit
	// index is the node's, unless release is set: then the item is one that is pruned.
	index   int
	release *release
	// adopted means that its origin has yet to reach the disk, and unrecorded says why it has none.
	adopted    bool
	unrecorded error
	// earlier is the record of a command from before this pass.
	earlier *inventory.Holding
	// change is set when the resource needs work.
	change *resource.Change
	// upToDate means that it needed none.
	upToDate bool
}

func (p *Program) begin(options engine.Options) (*pass, error) {
	m := p.machine
	m.host.Forget()
	ledger, err := readLedger(m.state)
	if err != nil {
		return nil, err
	}
	ledger.takeUp(m.unsaved)
	for _, r := range p.shared {
		ledger.share(r)
	}
	run := &pass{
		Program: p, options: options, ledger: ledger, providers: map[manifest.Type]resource.Provider{},
		leave: map[int]string{}, reached: map[int]bool{}, veils: map[int]bool{},
	}
	if options.Only != nil {
		run.wanted = p.selection(options.Only)
	} else {
		run.units = make([]protocol.Unit, 0, len(p.nodes))
		m.written = written{} // another process may have made a pass since
	}
	for ref, reason := range options.Leave {
		if i, ok := p.find(ref); ok {
			run.leave[i] = reason
		}
	}
	for _, path := range p.sensitive {
		ledger.markSensitive(path)
		if resolved, err := m.host.Resolve(path); err == nil {
			ledger.markSensitive(resolved)
		}
	}
	run.env = &resource.Env{
		Host: m.host, State: m.state, Manifest: p.manifest,
		Plan: options.Plan, NoExecution: options.NoExecution, Revert: options.Revert,
		ByHand: options.New && options.Journal == "",
	}
	run.files = &files{keeper: &keeper{host: m.host, state: m.state, wrote: m.wrote, pruned: map[*manifest.Resource]bool{}}, pass: run}
	run.env.Files, run.planned = run.files, map[string]protocol.Action{}
	if options.Journal != "" && !options.Plan {
		if run.journal, err = undo.Open(m.host, m.state, options.Journal); err != nil {
			return nil, err
		}
		run.env.Host, run.env.State = m.host.Witnessed(run.journal.Machine()), m.state.Witnessed(run.journal.State())
		run.env.HoldRestart, run.env.OnTrial = true, options.Journal == engine.AgentJournal
		run.env.Defer = func(r *manifest.Resource) error { return run.journal.Note(undo.Note{Deferred: new(r.StoredWhole())}) }
		run.opening, _ = json.Marshal(ledger) // it has only texts and numbers
	}
	return run, nil
}

// step converges resources of one type, none of which needs another.
func (p *pass) step(ctx context.Context, indexes []int) {
	start := len(p.units)
	p.units = slices.Grow(p.units, len(indexes))[:start+len(indexes)]
	provider, err := p.provider(ctx, p.nodes[indexes[0]].Ref.Type)
	items := make([]item, len(indexes))
	for k, i := range indexes {
		items[k] = item{node: &p.nodes[i], index: i, unit: &p.units[start+k]}
		*items[k].unit = protocol.Unit{Ref: p.nodes[i].Ref.String(), Action: protocol.ActionNone}
		p.admit(items[k], provider, err)
	}
	p.adopt(ctx, provider, items)
	if kind := items[0].node.Ref.Type; kind == manifest.TypePackage && err == nil {
		items = append(items, p.dueOfType(kind)...)
	}
	p.convergeAll(ctx, provider, items)
	kept := p.units[:start]
	for _, it := range items[:len(indexes)] {
		it.unit.FailedBefore = it.unit.State == protocol.UnitFailed && p.failedBefore(it.node)
		broken := it.unit.State == protocol.UnitFailed || it.unit.State == protocol.UnitBlocked
		if broken || p.nodes[it.index].broken {
			p.reached[it.index] = broken
		}
		if broken {
			p.makeAmends(ctx, it.node)
		}
		// A container that was only looked at for the sake of its contents is no news.
		if p.wanted == nil || p.wanted.asked[it.index] || broken || it.unit.Changed() {
			kept = append(kept, *it.unit)
		}
	}
	p.units = kept
}

// convergeAll makes one batch of the items if the provider takes that.
func (p *pass) convergeAll(ctx context.Context, provider resource.Provider, items []item) {
	for batch := range slices.Chunk(items, batchSize(provider, len(items))) {
		p.converge(ctx, provider, batch)
	}
}

func batchSize(provider resource.Provider, all int) int {
	if _, ok := provider.(resource.Batcher); ok {
		return all
	}
	return 1
}

// admit settles a resource that is not even to be looked at.
func (p *pass) admit(it item, provider resource.Provider, noProvider error) {
	n := &p.nodes[it.index]
	if provider != nil {
		it.unit.Provider = provider.Name()
	}
	reason, left := p.leave[it.index]
	blocker := slices.IndexFunc(n.needs, p.isBroken)
	switch {
	case left:
		it.fail(resource.Skip(reason))
	case blocker >= 0:
		it.block("it needs " + p.nodes[n.needs[blocker]].Ref.String())
	case noProvider != nil:
		it.fail(noProvider)
	case n.Err != nil:
		it.fail(n.Err)
	default:
		if err := p.guard(&n.footprint, asWritten); err != nil {
			it.fail(err)
		}
	}
}

// isBroken also knows of the resources that a partial pass leaves out, from the passes before it.
func (p *pass) isBroken(i int) bool {
	if broken, ok := p.reached[i]; ok {
		return broken
	}
	return p.nodes[i].broken
}

func (it item) block(reason string) {
	it.unit.Action, it.unit.State, it.unit.Reason = protocol.ActionSkip, protocol.UnitBlocked, reason
}

func (it item) fail(err error) {
	it.unit.State, it.unit.Reason = protocol.UnitFailed, err.Error()
	if obstacle, stays := errors.AsType[resource.Stays](err); stays && it.release != nil {
		it.release.obstacle = string(obstacle)
	}
	if resource.IsSkip(err) {
		it.unit.Action, it.unit.State, it.unit.Diff = protocol.ActionSkip, protocol.UnitSkipped, ""
	}
}

// settle records a look that found nothing, or nothing more, for Apply to do.
func (it item) settle(reason string, last resource.Difference) {
	it.unit.State, it.unit.Reason = protocol.UnitConverged, join(reason, last.Unfixable, last.Skipped)
	switch {
	case last.Unfixable != "":
		it.unit.State = protocol.UnitDrifted
	case last.Skipped != "":
		if it.unit.State = protocol.UnitSkipped; it.unit.Action == protocol.ActionNone {
			it.unit.Action = protocol.ActionSkip
		}
	}
}

func (it item) spent(duration time.Duration) {
	microseconds := int64(it.unit.DurationMS*1000+0.5) + duration.Microseconds()
	it.unit.DurationMS = float64(microseconds) / 1000
}

func join(reasons ...string) string {
	return strings.Join(slices.DeleteFunc(reasons, func(reason string) bool { return reason == "" }), "; ")
}

// end saves what the pass has learned, and sums it up.
func (p *pass) end() protocol.Pass {
	// A plan tells what is broken too, so that it stands in for the passes that an observer never makes.
	for i, broken := range p.reached {
		p.nodes[i].broken = broken
	}
	m := p.machine
	if !p.env.Plan {
		p.saveStock()
		// Nothing that is lost here is unsafe to lose: at worst a restart is repeated, or a diff withheld.
		_, _ = p.ledger.save(), m.written.save(m.state)
		m.remember(p.ledger)
	}
	reboot := p.ledger.ChangedInBoot != "" && p.ledger.ChangedInBoot == host.BootID() || m.host.WantsReboot()
	result := protocol.NewPass(p.manifest.Host, p.manifest.Digest, p.units, reboot)
	if p.changed && result.Outcome != protocol.OutcomeFailed {
		result.Outcome = protocol.OutcomeChanged
	}
	if p.wanted == nil {
		result.Leftovers = p.leftovers()
	}
	return result
}

// close comes after all is saved, since it may restart Kedge's own service.
func (p *pass) close() {
	p.files.finish()
	for kind := range p.providers {
		p.closeProvider(kind)
	}
	if p.journal != nil {
		p.journal.Close()
	}
}
