package inventory

import (
	"kedge/internal/manifest"
	"kedge/internal/protocol"
)

// lastPassFile is where a Kedge that kept no inventory noted its last pass, by the agent or by hand.
const lastPassFile = "agent/last-pass.json"

// inherit lists what such a Kedge managed. Only the references are known, until a manifest gives their targets.
func (inv *Inventory) inherit() {
	var last struct {
		Resources []protocol.Unit `json:"resources"`
	}
	// Without this, what was managed counts as found the way that it is now, which pruning does not remove either.
	_, _ = inv.state.Read(lastPassFile, &last)
	for _, unit := range last.Resources {
		if ref, err := manifest.ParseRef(unit.Ref); err == nil && ref.Type.Definition() != nil && ref.Type != manifest.TypeCheck {
			h := &Holding{Target: ByName(ref), Inherited: true}
			h.Ref = ref
			inv.Holdings[h.Target] = h
		}
	}
}
