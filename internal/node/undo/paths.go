package undo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"kedge/internal/node/host"
	"kedge/internal/protocol"
)

// Keeper saves a copy of what is at a path of the machine.
type Keeper func(name string) error

// Advance records the progress of an undo. A full disk must not stop that, so an error only means that
// a kill would have the step done again.
func (j *Journal) Advance(progress *Progress) {
	if j.write(true, record{Progress: progress}) != nil {
		j.Steps[progress.Step].Progress = progress
	}
}

// ClearScratch removes the staged files that a kill has left.
func (j *Journal) ClearScratch() error {
	return j.withTrees(func(in trees) error {
		for _, step := range j.Steps {
			step.clearScratch(in)
		}
		return nil
	})
}

func (s *Step) clearScratch(in trees) {
	for _, dir := range s.scratch {
		_ = in.of(dir).ClearScratch(string(dir.Name)) // litter is no reason to stop
	}
}

// PutBack returns a step's paths to how it found them, or on a later try those that were left. It adds to
// progress what stays, or, unless this is the final try, what may yet go. It can be repeated after a kill.
func (j *Journal) PutBack(progress *Progress, final bool, keep Keeper) error {
	step := j.Steps[progress.Step]
	return j.withTrees(func(in trees) error {
		r := &reversal{Journal: j, step: step, in: in, keep: keep, progress: progress, final: final}
		step.clearScratch(in)
		var pending []*restoring
		for _, i := range step.remaining() {
			if p := r.decide(i); p != nil {
				pending = append(pending, p)
			}
		}
		// Sorted by name, each parent comes before its children.
		slices.SortFunc(pending, func(a, b *restoring) int { return cmp.Compare(a.Name, b.Name) })
		for _, p := range slices.Backward(pending) {
			r.clear(p)
		}
		r.rebuild(pending)
		return cmp.Or(in.machine.Relabel(context.Background()), in.machine.Sync(), in.state.Sync())
	})
}

// remaining indexes the latest record of each path that is yet to be put back.
func (s *Step) remaining() (indexes []int) {
	if s.Progress != nil {
		return s.Progress.Paths
	}
	seen := make(map[place]bool, len(s.Paths))
	for i, p := range slices.Backward(s.Paths) {
		if !seen[p.place] && s.altered(i) {
			indexes = append(indexes, i)
		}
		seen[p.place] = true
	}
	return indexes
}

// reversal is one try at the paths of one step.
type reversal struct {
	*Journal
	step     *Step
	in       trees
	keep     Keeper
	progress *Progress
	final    bool
	// occupied is the last directory that could not be removed, which explains those above it.
	occupied string
}

// restoring is a path on its way back.
type restoring struct {
	*Path
	index int
	host  *host.Host
	name  string
	now   host.Snapshot
	// merged, if set, takes the place of the old content.
	merged []byte
	// seen is the version of an edited file that its way back was worked out from.
	seen   host.Version
	failed bool
}

func (r *reversal) stays(p *restoring, reason string) {
	p.failed = true
	r.progress.Remnants = append(r.progress.Remnants, protocol.Remnant{Ref: r.step.owner(p.name), Reason: reason})
}

func (r *reversal) fail(p *restoring, err error) {
	switch {
	case err == nil:
	case r.final:
		r.stays(p, err.Error())
	default:
		p.failed, r.progress.Paths = true, append(r.progress.Paths, p.index)
	}
}

// decide returns nil for a path that needs nothing more, or is no longer the step's to take back.
func (r *reversal) decide(i int) *restoring {
	p := &restoring{Path: r.step.Paths[i], index: i}
	p.host, p.name = r.in.of(p.place), string(p.Name)
	var err error
	if p.now, err = literal(p.host, p.name, p.Replaced); err != nil {
		r.fail(p, err)
		return nil
	}
	var after *host.Snapshot
	if r.step.Outcome != nil {
		after = &r.step.Outcome.Paths[i]
	}
	switch {
	case p.now.SameEntry(p.Before):
		r.restoreMetadata(p, after)
		return nil
	case !p.Replaced:
		return nil // its metadata went with it
	case p.Edit != "" && p.now.IsFile():
		if err := r.merge(p); errors.Is(err, host.ErrBusy) {
			r.fail(p, err)
		} else if err != nil {
			r.stays(p, err.Error())
		}
	case p.InState, !p.now.Exists(), after != nil && p.now.SameEntry(*after):
	case after != nil:
		r.stays(p, p.name+" has been changed by something else since")
	case !p.now.IsDir():
		// The pass was killed, so nothing says who wrote this.
		r.fail(p, r.keep(p.name))
	}
	if p.failed {
		return nil
	}
	return p
}

func (r *reversal) restoreMetadata(p *restoring, after *host.Snapshot) {
	switch {
	case !p.now.Exists() || p.now.SameMetadata(p.Before):
	case after != nil && after.SameEntry(p.now) && !after.SameMetadata(p.now):
		r.stays(p, "the owner or mode of "+p.name+" has been changed by something else since")
	default:
		r.fail(p, p.host.RestoreMetadata(p.name, p.Before))
	}
}

// merge takes an edit out of a file that others have edited since.
func (r *reversal) merge(p *restoring) error {
	if err := p.host.AwaitWriters(p.name, time.Now().Add(host.WriterPatience)); err != nil {
		return err
	}
	written, err := os.ReadFile(r.path(p.Edit))
	now, nowErr := p.host.ReadFile(p.name)
	p.seen = host.Version{Exists: true, Data: now}
	var before []byte
	if err = cmp.Or(err, nowErr); err == nil && p.Content != "" {
		before, err = os.ReadFile(r.path(p.Content))
	}
	if err != nil || bytes.Equal(now, written) {
		return err
	}
	// A kill may have come after an earlier merge, or before the edit.
	base, back := string(written), udiff.Lines(string(written), string(before))
	edits, clean := udiff.Merge(back, udiff.Lines(base, string(now)))
	if !clean {
		return fmt.Errorf("the same lines of %s have been changed by something else since", p.name)
	}
	merged, err := udiff.Apply(base, edits)
	p.merged = append([]byte{}, merged...)
	return err
}

// clear removes what was not there before, and what cannot be replaced in one move.
func (r *reversal) clear(p *restoring) {
	if !p.now.Exists() || p.merged != nil || p.Before.Exists() && !p.Before.IsDir() && !p.now.IsDir() {
		return
	}
	err := p.host.Remove(p.name)
	if errors.Is(err, syscall.ENOTEMPTY) {
		explained := host.Within(r.occupied, p.name) && r.occupied != ""
		r.occupied, err = p.name, errors.New(p.name+" holds what something else put there")
		if p.InState || r.final && explained {
			p.failed, err = true, nil
		}
	}
	r.fail(p, err)
}

func (r *reversal) rebuild(pending []*restoring) {
	staged := map[*host.Host][]*host.Staged{}
	files := map[*restoring]*host.Staged{}
	for _, p := range pending {
		var file *host.Staged
		var err error
		switch {
		case p.failed:
		case p.merged != nil:
			file, err = p.host.Stage(p.name, bytes.NewReader(p.merged), host.Attrs{})
		case p.Before.IsFile():
			file, err = r.stageOld(p)
		case p.Before.Exists():
			err = p.host.Recreate(p.name, p.Before)
		}
		if r.fail(p, err); file != nil {
			if p.Edit != "" && (p.seen.Exists || !p.now.Exists()) {
				file.OnlyOver(p.seen)
			}
			staged[p.host], files[p] = append(staged[p.host], file), file
		}
	}
	for tree, all := range staged {
		_ = tree.Commit(all...) // each file has its own error
	}
	for _, p := range pending {
		if file := files[p]; file != nil {
			r.fail(p, file.Err)
		}
	}
}

func (r *reversal) stageOld(p *restoring) (*host.Staged, error) {
	old, err := os.Open(r.path(p.Content))
	if err != nil {
		return nil, fmt.Errorf("cannot put %s back: %w", p.name, err)
	}
	defer old.Close()
	staged, err := p.host.StageSnapshot(p.name, p.Before, old)
	if errors.Is(err, syscall.ENOSPC) {
		// The failed work may be what filled the disk. The copy is the very file, if it is on this one.
		if linked, linkErr := p.host.StageLink(p.name, old.Name()); linkErr == nil {
			return linked, nil
		}
	}
	return staged, err
}
