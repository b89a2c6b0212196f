package control

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
)

// previewedEdit is an edit that is not stored. A running preview keeps it, so its field names are a storage format.
type previewedEdit struct {
	// Number is below zero, and so is no change's.
	Number int64          `json:"number"`
	Patch  revision.Patch `json:"patch"`
	layer  string
}

// newPreviewedEdit returns nil for an edit with no keys.
func newPreviewedEdit(layer string, patch revision.Patch) *previewedEdit {
	if len(patch.Keys) == 0 {
		return nil
	}
	return &previewedEdit{Number: -1 - rand.Int64(), Patch: patch, layer: layer}
}

// jobs renders a machine on the release that it runs, without the edit and with it. ok is false if it runs none,
// or one that it may not pull, or if the edit is another machine's.
func (e *previewedEdit) jobs(s *model, m *machine) (without, with renderJob, ok bool) {
	release, view := s.rules.Given(m.UUID, s.plane.now())
	r, scope := s.releases.Rows[release], e.Patch.Scope
	if r == nil || r.Yanked || m.Retired || scope.Kind == revision.Machine && scope.Name != m.UUID {
		return without, with, false
	}
	return s.renderJob(m, r, view), s.renderJob(m, r, append(slices.Clip(view), revision.Overlay{Number: e.Number, Patch: &e.Patch})), true
}

// machinesPerLook is how many machines are looked at before writers get their turn.
const machinesPerLook = 2000

// alteredBy maps the UUID of each machine that an edit would alter to why it would not render, if it would not.
// It renders outside the account's lock.
func (s *Session) alteredBy(ctx context.Context, edit *previewedEdit) (map[string]error, error) {
	ids, err := reading(ctx, s, func(s *model) ([]string, error) { return slices.Collect(maps.Keys(s.machines.Rows)), nil })
	if err != nil {
		return nil, err
	}
	altered := map[string]error{}
	for some := range slices.Chunk(ids, machinesPerLook) {
		pairs, err := reading(ctx, s, func(s *model) (pairs [][2]renderJob, _ error) {
			for _, id := range some {
				if m := s.machines.Rows[id]; m == nil {
					continue
				} else if without, with, ok := edit.jobs(s, m); ok {
					pairs = append(pairs, [2]renderJob{without, with})
				}
			}
			return pairs, nil
		})
		if err != nil {
			return nil, err
		}
		for _, pair := range pairs {
			before, wasErr := pair[0].summary()
			after, cause := pair[1].summary()
			if before.Manifest == after.Manifest && (wasErr == nil) == (cause == nil) {
				continue
			}
			if err := checkExecution(pair[1].release.Engine, s.editing.AllowExecution); err != nil {
				return nil, err
			}
			altered[pair[1].machine.UUID] = cause
		}
	}
	return altered, nil
}

// previewEdit has the machines plan the edit that stage has kept back.
func (s *Session) previewEdit(ctx context.Context) error {
	edit := s.editing.previewed
	altered, err := s.alteredBy(ctx, edit)
	if err != nil {
		return err
	}
	started, err := writing(ctx, s, func(c *txn) (protocol.Preview, error) {
		p := c.newPreview(protocol.PreviewRequest{AllowExecution: s.editing.AllowExecution})
		p.Layer, p.Edit = edit.layer, edit
		return c.startPreview(p, func(m *machine) (bool, error) {
			cause, asked := altered[m.UUID]
			return asked, cause
		})
	})
	s.editing.PreviewUUID = started.UUID
	return err
}
