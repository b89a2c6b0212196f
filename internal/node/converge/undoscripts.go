package converge

import (
	"bytes"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/undo"
)

// earlierVersion is a Script as the work before declared it, which an undo applies again. It may be nil.
func (p *pass) earlierVersion(it item) *manifest.Stored {
	if it.node.Ref.Type != manifest.TypeScript || it.release != nil {
		return nil
	}
	held := p.heldBefore(it)
	if held == nil || held.Left != "" || held.Resource().Desired.Footprint().Absent {
		return nil
	}
	// A try of this very work may have put its version on record, and got no further.
	if bytes.Equal(held.Desired, it.node.StoredWhole().Desired) && !p.wasDeclared(it.node) {
		return nil
	}
	return &held.Stored
}

// ranInEarlierTry reports whether a Script has run before in the same work. The undo of that run goes back further.
func (r *reversal) ranInEarlierTry(step int, c undo.Change) bool {
	return c.Ref.Type == manifest.TypeScript && slices.ContainsFunc(r.history.Steps[:step], func(earlier *undo.Step) bool {
		return len(earlier.Changes) == 1 && earlier.Touched(0) && earlier.Changes[0].Ref == c.Ref
	})
}
