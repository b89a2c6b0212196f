package converge

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
	"kedge/internal/protocol"
)

// recording is a pass's share of a journal.
type recording struct {
	// journal is nil for a pass that will not be undone.
	journal *undo.Journal
	// opening is the ledger as the pass found it.
	opening json.RawMessage
	// surveyed means that the pass has noted the services, as it does before its first change.
	surveyed bool
}

// beginStep opens a step of the journal, which it starts if need be.
func (p *pass) beginStep(step *undo.Step) error {
	if len(p.journal.Notes) == 0 {
		if err := p.journal.Note(undo.Note{Ledger: p.opening, Declared: p.summary.Declared}); err != nil {
			return err
		}
	}
	return p.journal.Begin(step)
}

// housekeep makes changes that belong to no resource, and must be undone with the others.
func (p *pass) housekeep(change func() error) error {
	if p.journal == nil {
		return change()
	}
	if err := p.beginStep(&undo.Step{}); err != nil {
		return err
	}
	defer p.journal.End(undo.Outcome{})
	return change()
}

// record notes how the resources of a batch are. The journal's witness notes each path as it is changed.
func (p *pass) record(ctx context.Context, provider resource.Provider, work []item) error {
	if p.journal == nil {
		return nil
	}
	if err := p.survey(ctx); err != nil {
		return err
	}
	step := &undo.Step{Triggers: p.raisedBy(work)}
	restorer, _ := provider.(resource.Restorer)
	var created []string
	for _, it := range work {
		n := it.node
		change := undo.Change{Stored: n.Stored(), Path: n.footprint.Path, Starts: it.change.Starts, Pruned: it.release != nil}
		if restorer != nil {
			before, err := restorer.Observe(ctx, n.Resource)
			if err != nil {
				return fmt.Errorf("cannot record how to undo it: %w", err)
			}
			change.Stored, change.Before, change.Repeats = n.StoredWhole(), before, p.repeatsEarlierWork(ctx, restorer, it)
			change.Earlier = p.earlierVersion(it)
		} else if it.change.Action == protocol.ActionCreate && change.Path != "" {
			created = append(created, change.Path)
		}
		step.Changes = append(step.Changes, change)
	}
	var err error
	switch all := provider.(type) {
	case resource.Census:
		step.Census, err = all.Names(ctx)
	case resource.Supervisor:
		step.Running, err = all.Running(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot record how to undo it: %w", err)
	}
	if err := p.beginStep(step); err != nil {
		return err
	}
	return p.env.Host.Expect(created...)
}

// recordOutcome ends the step that record began.
func (p *pass) recordOutcome(ctx context.Context, provider resource.Provider, work []item) {
	if p.journal == nil {
		return
	}
	ctx = context.WithoutCancel(ctx)
	var outcome undo.Outcome
	var touched []item
	restorer, _ := provider.(resource.Restorer)
	for _, it := range work {
		outcome.Untouched, outcome.Failed = append(outcome.Untouched, !it.touched()), append(outcome.Failed, it.change.Err != nil)
		if it.touched() {
			touched = append(touched, it)
		}
		if restorer != nil {
			// Without this state, an undo takes all that has changed for the step's work.
			after, _ := restorer.Observe(ctx, it.node.Resource)
			outcome.States = append(outcome.States, after)
		}
	}
	if census, has := provider.(resource.Census); has {
		outcome.Census, _ = census.Names(ctx)
	}
	outcome.Triggers, outcome.Bystanders = p.raisedBy(touched), bystandersOf(ctx, provider, p.journal.Current())
	p.journal.End(outcome)
}

// raisedBy lists the triggers of some changes, each once.
func (p *pass) raisedBy(work []item) (raised []undo.Trigger) {
	kinds := map[int]resource.Trigger{}
	for _, it := range work {
		raised = append(raised, it.node.orphans...)
		for _, t := range it.node.triggers {
			kinds[t.target] = max(kinds[t.target], t.kind)
		}
	}
	for _, i := range slices.Sorted(maps.Keys(kinds)) {
		raised = append(raised, undo.Trigger{Stored: p.nodes[i].StoredWhole(), Kind: kinds[i], Digest: p.nodes[i].Digest})
	}
	return raised
}

// survey notes the services, since a package or a command may start or break them long before their own
// step. Before the first change of all, it also finds the Checks that fail already.
func (p *pass) survey(ctx context.Context) error {
	if p.surveyed {
		return nil
	}
	var note undo.Note
	if len(p.journal.Notes) == 0 {
		note.Ledger, note.Declared = p.opening, p.summary.Declared
	}
	if !p.journal.Changed() {
		note.Failing = p.failingChecks(ctx)
	}
	note.Services = p.observeServices(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err := p.journal.Note(note); err != nil {
		return err
	}
	p.surveyed = true
	return nil
}

// observeServices has a provider of its own, since the init system may yet be installed, or executed anew,
// before the step of the services. What cannot be seen now is noted at that step.
func (p *pass) observeServices(ctx context.Context) (observed []undo.Change) {
	nodes := p.nodesOf(manifest.TypeService)
	if len(nodes) == 0 {
		return nil
	}
	provider, _ := p.open(ctx, manifest.TypeService)
	if closer, is := provider.(io.Closer); is {
		defer closer.Close()
	}
	restorer, can := provider.(resource.Restorer)
	for i := 0; can && i < len(nodes); i++ {
		if before, err := restorer.Observe(ctx, nodes[i].Resource); err == nil {
			observed = append(observed, undo.Change{Stored: nodes[i].StoredWhole(), Before: before})
		}
	}
	return observed
}

// wasDeclared reports whether the work before had the very same Exec, Script or Check.
func (p *pass) wasDeclared(n *node) bool {
	declared := p.summary.Declared
	if len(p.journal.Notes) > 0 {
		declared = p.journal.Notes[0].Declared
	}
	digest, known := declared[n.Ref.String()]
	return known && digest == n.Digest
}

// failingChecks probes once. A Check that is new is left out: it may well fail until the work has been applied.
func (p *pass) failingChecks(ctx context.Context) (failing []string) {
	var checks []*node
	for i := range p.nodes {
		if n := &p.nodes[i]; n.Ref.Type == manifest.TypeCheck && n.Err == nil && p.wasDeclared(n) {
			checks = append(checks, n)
		}
	}
	for _, unit := range p.probe(ctx, checks, true) {
		failing = append(failing, unit.Ref)
	}
	return failing
}

// failedBefore reports whether a Check that fails is no news.
func (p *pass) failedBefore(n *node) bool {
	if p.journal == nil || n.Ref.Type != manifest.TypeCheck || !p.wasDeclared(n) {
		return false
	}
	return !p.journal.Changed() || slices.ContainsFunc(p.journal.Notes, func(note undo.Note) bool { return slices.Contains(note.Failing, n.Ref.String()) })
}
