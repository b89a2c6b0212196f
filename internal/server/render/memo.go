package render

import "sync/atomic"

// Summary is what is worth remembering of a machine's work.
type Summary struct {
	ValuesHash string
	// Manifest differs between two summaries of one machine and release if the machine would notice: for the native
	// engine if its manifests differ, and for the others if its values do. It is never stored or shown.
	Manifest string
}

// Memo remembers the summaries of one machine. It is safe for concurrent use. Take a new one whenever the
// Machine changes.
type Memo struct{ entries atomic.Pointer[[]*entry] }

type entry struct {
	release, variant, group string
	// renderer is the last one that was seen to have this group, which spares the next caller the comparison.
	renderer atomic.Uint64
	summary  Summary
	err      error
}

// Summary is Work for those who ask again and again. It survives a new revision that gives the machine the same.
// The memo keeps the last size of them.
func (r *Renderer) Summary(m *Machine, release Release, memo *Memo, size int) (Summary, error) {
	e := r.recall(m, release.UUID, memo)
	if e == nil {
		e = &entry{release: release.UUID, variant: m.Variant, group: r.group(m).hash}
		_, e.summary, e.err = r.render(m, release)
		known := memo.all()
		memo.entries.Store(new(append([]*entry{e}, known[:min(len(known), size-1)]...)))
	}
	return e.summary, e.err
}

func (r *Renderer) recall(m *Machine, release string, memo *Memo) *entry {
	known := memo.all()
	for _, e := range known {
		if e.release == release && e.variant == m.Variant && e.renderer.Load() == r.id {
			return e
		}
	}
	group := r.group(m).hash
	for _, e := range known {
		if e.release == release && e.variant == m.Variant && e.group == group {
			e.renderer.Store(r.id)
			return e
		}
	}
	return nil
}

func (m *Memo) all() []*entry {
	if known := m.entries.Load(); known != nil {
		return *known
	}
	return nil
}
