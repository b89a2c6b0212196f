package manifest

import "kedge/internal/schema"

// Directory is a directory, and optionally what is in it.
type Directory struct {
	Path   string
	Absent bool
	Ownership
	Mode *Mode
	// Tree is copied into the directory. Parents come before their children.
	Tree []TreeEntry
	// Purge removes entries that nothing manages.
	Purge bool
}

// TreeEntry is a file (Content is set), a link (Target is set) or else a directory.
type TreeEntry struct {
	// Path is relative to the Directory.
	Path       string
	Content    *Content
	Target     string
	Executable bool
}

// IsDir reports whether the entry is neither a file nor a link.
func (e TreeEntry) IsDir() bool { return e.Content == nil && e.Target == "" }

var directoryDefinition = Definition{
	About: "A directory.",
	Fields: []*schema.Field{
		stateField, directoryPathField, ownerField, groupField, modeField, privilegedField,
		{Name: "source", Kind: schema.LayerPath, About: "A tree to copy, from the layer's directory.", Use: schema.SourceTree},
		{Name: "purge", Kind: schema.Boolean, About: "Removes entries that nothing manages."},
	},
	check: checkMode,
	build: func(v schema.Values) Desired {
		return &Directory{
			Path: v.Text("path"), Absent: v.Absent(), Ownership: ownership(v), Mode: schema.Optional[Mode](v, "mode"),
			Tree: schema.Get[[]TreeEntry](v, "source"), Purge: schema.Get[bool](v, "purge"),
		}
	},
}

// Footprint implements Desired.
func (d *Directory) Footprint() Footprint {
	return Footprint{
		Target: PathTarget(d.Path), Absent: d.Absent, Path: d.Path, Form: FormDirectory, Owners: d.Ownership,
		Entries: d.Tree, Purges: d.Purge,
	}
}

// Aspects implements Desired.
func (d *Directory) Aspects() []string {
	return d.aspects(AspectDirectory, d.Mode)
}

// EntryAspects is Aspects for an entry of a tree with these owners.
func (o Ownership) EntryAspects(e TreeEntry) []string {
	switch {
	case e.IsDir():
		return o.aspects(AspectDirectory, nil)
	case e.Target != "":
		return o.aspects(AspectLink, nil)
	}
	return o.aspects(AspectContent, nil)
}
