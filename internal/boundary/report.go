package boundary

import "slices"

// Report is the result of an audit. It holds no sensitive value.
type Report struct {
	Counts      Counts      `json:"counts"`
	Overlap     []Finding   `json:"overlap"`
	Gap         []Item      `json:"gap"`
	DriftWindow DriftWindow `json:"drift_window"`
	Boundaries  []Boundary  `json:"boundaries"`
	// Unlisted holds what both records claim and the inventory lacks. Counts leaves it out.
	Unlisted []Finding `json:"unlisted"`
	Unknown  []Note    `json:"unknown"`
	Remarks  []Note    `json:"remarks"`
}

// Failed reports whether there is a conflict or a gap.
func (r *Report) Failed() bool {
	return r.Counts.Conflicts+r.Counts.Gap > 0 ||
		slices.ContainsFunc(r.Unlisted, func(f Finding) bool { return f.Conflict })
}

// Counts has the sizes of the inventory and the two records, and sorts the inventory into four boxes.
type Counts struct {
	Inventory        int `json:"inventory"`
	Provisioning     int `json:"provisioning"`
	Config           int `json:"config"`
	ProvisioningOnly int `json:"provisioning_only"`
	ConfigOnly       int `json:"config_only"`
	Overlap          int `json:"overlap"`
	// Conflicts and Unknown are parts of Overlap. The rest of it agrees.
	Conflicts int `json:"conflicts"`
	Unknown   int `json:"unknown"`
	Gap       int `json:"gap"`
}

// Side is one of the two records.
type Side string

// The sides.
const (
	Provisioning Side = "provisioning"
	Config       Side = "config"
)

// Finding is an item that both records claim.
type Finding struct {
	Item string `json:"item"`
	// Host is set when the item is part of a machine that a record describes as a whole.
	Host         string `json:"host,omitempty"`
	Provisioning string `json:"provisioning"`
	Config       string `json:"config"`
	Conflict     bool   `json:"conflict"`
	// Unknown means that the two values can be said neither to agree nor to conflict.
	Unknown             bool     `json:"unknown"`
	AfterProvisioning   string   `json:"after_provisioning"`
	AfterReprovisioning string   `json:"after_reprovisioning"`
	ProvisioningAt      Position `json:"provisioning_at"`
	ConfigAt            Position `json:"config_at"`
	// Change is the side that should give the item up, going by its natural layer.
	Change Side `json:"change"`
	// Detail says why a value is unknown, or where two files differ.
	Detail string `json:"detail,omitempty"`
}

// Attribute is the item without its host.
func (f Finding) Attribute() string {
	if f.Host == "" {
		return f.Item
	}
	return f.Item[len(hostPrefix(f.Host)):]
}

// DriftWindow is how much is wrong, and for how long, between a rebuild and the agent's next pass.
type DriftWindow struct {
	MachineItems   int     `json:"machine_items"`
	Reverted       int     `json:"reverted"`
	Machines       int     `json:"machines"`
	Items          int     `json:"items"`
	AverageMinutes float64 `json:"average_minutes"`
	WorstMinutes   float64 `json:"worst_minutes"`
	ItemMinutes    float64 `json:"item_minutes"`
}

// Boundary is what the inventory would look like with the line between the records drawn in one place.
type Boundary struct {
	Name         string `json:"name"`
	Provisioning int    `json:"provisioning"`
	Config       int    `json:"config"`
	Overlap      int    `json:"overlap"`
	Gap          int    `json:"gap"`
	AppliedTwice int    `json:"applied_twice"`
	HeavyChanges int    `json:"heavy_changes"`
}
