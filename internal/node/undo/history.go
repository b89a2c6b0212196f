package undo

import (
	"encoding/json"
	"errors"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/protocol"
)

// The types in this file are stored. A newer program may read what an older one wrote, and the reverse.

// record is one line of the log. One field is set.
type record struct {
	Note     *Note     `json:"note,omitempty"`
	Step     *Step     `json:"step,omitempty"`
	Path     *Path     `json:"path,omitempty"`
	Scratch  *place    `json:"scratch,omitempty"`
	Outcome  *Outcome  `json:"outcome,omitempty"`
	Progress *Progress `json:"progress,omitempty"`
}

// History is all that a journal holds.
type History struct {
	Notes []Note
	Steps []*Step
}

// Note is what a pass found or decided, apart from its steps.
type Note struct {
	// Ledger is the engine's own, from before the first pass.
	Ledger json.RawMessage `json:"ledger,omitempty"`
	// Declared has the digest of each Exec, Script and Check of the work before, and Failing those Checks that failed already.
	Declared map[string]string `json:"declared,omitempty"`
	Failing  []string          `json:"failing,omitempty"`
	// Services are those of the manifest, before the first change of a pass.
	Services    []Change `json:"services,omitempty"`
	RestartSelf bool     `json:"restart_self,omitempty"`
	// Deferred is a resource whose pruning is finished when the journal is committed.
	Deferred *manifest.Stored `json:"deferred,omitempty"`
	// Undoing means that an undo has begun.
	Undoing bool `json:"undoing,omitempty"`
}

// Step is changes of one type that were made together. One with none is Kedge's own housekeeping.
type Step struct {
	Changes []Change `json:"changes,omitempty"`
	// Triggers are those that the changes raise.
	Triggers []Trigger `json:"triggers,omitempty"`
	// Census is what a resource.Census listed before the step.
	Census []string `json:"census,omitzero"`
	// Running is what a resource.Supervisor listed before the step.
	Running []string `json:"running,omitzero"`

	Paths []*Path `json:"-"`
	// Outcome is nil for a step that was killed, and Progress until an undo has dealt with it.
	Outcome  *Outcome  `json:"-"`
	Progress *Progress `json:"-"`
	scratch  []place
}

// Change is one resource's share of a step.
type Change struct {
	manifest.Stored
	// Path helps to tell which of the step's paths are its own.
	Path string `json:"path,omitempty"`
	// Before is what its resource.Restorer observed.
	Before resource.State `json:"before,omitempty"`
	Starts bool           `json:"starts,omitempty"`
	Pruned bool           `json:"pruned,omitempty"`
	// Repeats and Earlier are as in resource.Restoration.
	Repeats bool             `json:"repeats,omitempty"`
	Earlier *manifest.Stored `json:"earlier,omitempty"`
}

// Trigger is a restart or a run that a change raises, and so does its undo.
type Trigger struct {
	manifest.Stored
	Kind   resource.Trigger `json:"kind"`
	Digest string           `json:"digest,omitempty"`
}

type place struct {
	Name host.RawText `json:"name"`
	// InState means that it lies in Kedge's state directory.
	InState bool `json:"in_state,omitempty"`
}

// Path is an entry as a step found it.
type Path struct {
	place
	Before host.Snapshot `json:"before"`
	// Replaced means that more than its metadata may have changed. Content then names the copy of a file.
	Replaced bool   `json:"replaced,omitempty"`
	Content  string `json:"content,omitempty"`
	// Edit names a copy of what the step wrote, if that changed only a part of somebody else's file.
	Edit string `json:"edit,omitempty"`
}

// Outcome is how a step left things. Its lists are parallel to the step's.
type Outcome struct {
	States []resource.State `json:"states,omitempty"`
	// Untouched marks the changes that failed before they altered anything, and Failed all that failed.
	Untouched []bool          `json:"untouched,omitempty"`
	Failed    []bool          `json:"failed,omitempty"`
	Triggers  []Trigger       `json:"triggers,omitempty"`
	Census    []string        `json:"census,omitzero"`
	Paths     []host.Snapshot `json:"paths,omitempty"`

	Bystanders []Bystander `json:"bystanders,omitempty"`
}

// Bystander is a resource.Bystander, and how the step left it.
type Bystander struct {
	manifest.Stored
	WasRunning bool           `json:"was_running,omitempty"`
	After      resource.State `json:"after,omitempty"`
}

// Progress is how far the undo of a step has got.
type Progress struct {
	Step int `json:"step"`
	// Remnants stay for good.
	Remnants []protocol.Remnant `json:"remnants,omitempty"`
	// Changes and Paths index what is worth another try, once the services are back as they were.
	Changes []int `json:"changes,omitempty"`
	Paths   []int `json:"paths,omitempty"`
}

func (h *History) take(r record) error {
	switch {
	case r.Note != nil:
		h.Notes = append(h.Notes, *r.Note)
		return nil
	case r.Step != nil:
		h.Steps = append(h.Steps, r.Step)
		return nil
	case len(h.Steps) == 0:
		return errors.New("a record belongs to no step")
	}
	switch last := h.Steps[len(h.Steps)-1]; {
	case r.Path != nil:
		last.Paths = append(last.Paths, r.Path)
	case r.Scratch != nil:
		last.scratch = append(last.scratch, *r.Scratch)
	case r.Outcome != nil:
		last.Outcome = r.Outcome
	case r.Progress != nil && r.Progress.Step < len(h.Steps):
		h.Steps[r.Progress.Step].Progress = r.Progress
	}
	return nil
}

// Touched reports whether the change i may have altered anything.
func (s *Step) Touched(i int) bool { return s.Outcome == nil || !s.Outcome.Untouched[i] }

// Raised lists the triggers of the changes that were made, or may have been.
func (s *Step) Raised() []Trigger {
	if s.Outcome != nil {
		return s.Outcome.Triggers
	}
	return s.Triggers
}

// Changed reports whether the passes have changed the machine, or begun to.
func (h *History) Changed() bool {
	return slices.ContainsFunc(h.Steps, func(s *Step) bool {
		return len(s.Changes) > 0 && (s.Outcome == nil || slices.Contains(s.Outcome.Untouched, false))
	})
}

// Refs lists the resources that the steps may have changed, some perhaps twice.
func (h *History) Refs() (refs []string) {
	for _, step := range h.Steps {
		for i, c := range step.Changes {
			if step.Touched(i) {
				refs = append(refs, c.Ref.String())
			}
		}
	}
	return refs
}

// Undoing reports whether an undo has begun.
func (h *History) Undoing() bool {
	return slices.ContainsFunc(h.Notes, func(n Note) bool { return n.Undoing })
}

// RestartSelf reports whether a pass has held back the restart of Kedge's own service.
func (h *History) RestartSelf() bool {
	return slices.ContainsFunc(h.Notes, func(n Note) bool { return n.RestartSelf })
}

// Paths lists those of the machine that the steps may have changed.
func (h *History) Paths() (names []string) {
	for _, step := range h.Steps {
		for i, p := range step.Paths {
			if !p.InState && step.altered(i) {
				names = append(names, string(p.Name))
			}
		}
	}
	return names
}

// altered is false for a path that was announced and then left as it was.
func (s *Step) altered(i int) bool {
	before := s.Paths[i].Before
	return s.Outcome == nil || !before.SameEntry(s.Outcome.Paths[i]) || !before.SameMetadata(s.Outcome.Paths[i])
}

// owner names the change that a path most likely belongs to.
func (s *Step) owner(name string) string {
	if len(s.Changes) == 0 {
		return name
	}
	best, longest := s.Changes[0], 0
	for _, c := range s.Changes {
		if c.Path == name {
			return c.Ref.String()
		}
		if len(c.Path) > longest && (host.Within(name, c.Path) || longest == 0 && host.Within(c.Path, name)) {
			best, longest = c, len(c.Path)
		}
	}
	return best.Ref.String()
}
