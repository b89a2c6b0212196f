package manifest

import "kedge/internal/schema"

// Group is a local group.
type Group struct {
	Name   string `json:"name"`
	Absent bool   `json:"absent,omitempty"`
	GID    *int   `json:"gid,omitempty"`
	System bool   `json:"system,omitempty"`
}

var groupDefinition = Definition{
	About: "A local group.",
	Fields: []*schema.Field{
		stateField, nameField(schema.AccountName),
		{Name: "gid", Kind: schema.Integer(0, schema.MaxID), About: "Set at creation. A differing one is reported, never changed."},
		systemField,
	},
	build: func(v schema.Values) Desired {
		return &Group{Name: v.Text("name"), Absent: v.Absent(), GID: schema.Optional[int](v, "gid"), System: schema.Get[bool](v, "system")}
	},
}

// Footprint implements Desired.
func (d *Group) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeGroup, Name: d.Name}, Absent: d.Absent}
}

// Aspects implements Desired.
func (d *Group) Aspects() []string {
	return []string{AspectExists}
}
