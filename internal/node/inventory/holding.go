package inventory

import (
	"cmp"
	"slices"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/node/undo"
)

// Holding is one thing on the machine that a resource manages or managed, and how Kedge found it. It is stored.
type Holding struct {
	Target manifest.Target `json:"target"`
	Declaration
	// PartOf is the Archive that overwrote this path.
	PartOf *manifest.Target `json:"part_of,omitempty"`

	// Aspects are those that are declared, and Managed all that have been and were not put back.
	Aspects []string `json:"aspects,omitempty"`
	Managed []string `json:"managed,omitempty"`
	// Found is how a path was at first, and Origin how anything else was. A Sum in Found names its original content.
	Found  host.Snapshot  `json:"found,omitzero"`
	Origin resource.State `json:"origin,omitempty"`
	// Inherited means that Kedge managed it before it kept these records, so that its origin is unknown.
	Inherited bool `json:"inherited,omitempty"`

	Left Departure `json:"left,omitempty"`
	// Obstacle is why it is Stuck.
	Obstacle string `json:"obstacle,omitempty"`
}

// Declaration is what the resource last said that matters once it is gone.
type Declaration struct {
	manifest.Stored
	Fleet          string           `json:"fleet,omitempty"`
	Prune          manifest.Pruning `json:"prune,omitzero"`
	Triggers       []undo.Trigger   `json:"triggers,omitempty"`
	RebootRequired bool             `json:"reboot_required,omitempty"`
}

// Departure is what became of a holding when it left the manifest. It is empty until then.
type Departure string

// The departures. All but Due make a leftover.
const (
	// Due is to be pruned, and each whole pass tries.
	Due Departure = "due"
	// Kept had no prune: true.
	Kept Departure = "kept"
	// Unreleased left through something other than a new release of its fleet.
	Unreleased Departure = "unreleased"
	// Stuck was due, and could not go.
	Stuck Departure = "stuck"
)

// IsPath reports whether the holding is an entry of the file system.
func (h *Holding) IsPath() bool { return h.Target.Type == manifest.TypeFile }

// Manages reports whether an aspect has been declared, and not been put back.
func (h *Holding) Manages(aspect string) bool { return slices.Contains(h.Managed, aspect) }

// ByName is the target of a resource that is known only by its reference, as an Exec is.
func ByName(ref manifest.Ref) manifest.Target { return manifest.Target{Detail: ref.String()} }

// Compare orders holdings by their targets, so that a directory comes before what is in it.
func Compare(a, b *Holding) int {
	return cmp.Or(cmp.Compare(a.Target.Type, b.Target.Type), cmp.Compare(a.Target.Name, b.Target.Name), cmp.Compare(a.Target.Detail, b.Target.Detail))
}
