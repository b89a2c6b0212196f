package manifest

import (
	"path"

	"kedge/internal/schema"
)

// Symlink is a symbolic link.
type Symlink struct {
	Path   string
	Absent bool
	Target string
	Ownership
}

var symlinkDefinition = Definition{
	About: "A symbolic link.",
	Fields: []*schema.Field{
		stateField, filePathField,
		{Name: "target", Kind: schema.TextOf(schema.FilledLine), About: "What the link points to.", Flags: schema.Required},
		ownerField, groupField,
	},
	build: func(v schema.Values) Desired {
		return &Symlink{Path: v.Text("path"), Absent: v.Absent(), Target: v.Text("target"), Ownership: ownership(v)}
	},
}

// Footprint implements Desired.
func (d *Symlink) Footprint() Footprint {
	f := Footprint{Target: PathTarget(d.Path), Absent: d.Absent, Path: d.Path, Form: FormLink, Owners: d.Ownership}
	// A link must not switch to something that failed to arrive.
	if !d.Absent {
		if f.After = path.Clean(d.Target); !path.IsAbs(f.After) {
			f.After = path.Join(path.Dir(d.Path), f.After)
		}
	}
	return f
}

// Aspects implements Desired.
func (d *Symlink) Aspects() []string {
	return d.aspects(AspectLink, nil)
}
