package manifest

import "kedge/internal/schema"

// File is a regular file.
type File struct {
	Path   string
	Absent bool
	// Content is nil when only the metadata is managed, and when ContentUnknown says that it waits for something.
	Content        *Content
	ContentUnknown bool
	Ownership
	Mode *Mode
	Validation
}

var fileDefinition = Definition{
	About: "A regular file.",
	Fields: []*schema.Field{
		stateField, filePathField,
		{Name: "content", Kind: schema.Text, About: "The text of the file.", Flags: schema.Content},
		{Name: "source", Kind: schema.LayerPath, About: "A file to copy byte for byte, from the layer's directory.", Use: schema.SourceFile, Flags: schema.Content},
		{Name: "template", Kind: schema.LayerPath, About: "A template to render, from the layer's directory.", Use: schema.TemplateFile, Flags: schema.Content},
		{Name: "secretRef", Kind: schema.Secret, About: "The secret that is the content.", Use: schema.SecretName, Flags: schema.Content},
		ownerField, groupField, modeField, privilegedField,
		{Name: "sensitive", Kind: schema.Boolean, About: "Keeps the content out of all output.", Flags: schema.Identity},
		validateField,
	},
	check: checkMode,
	build: func(v schema.Values) Desired {
		file := &File{
			Path: v.Text("path"), Absent: v.Absent(), Content: schema.Get[*Content](v, "content"),
			Ownership: ownership(v), Mode: schema.Optional[Mode](v, "mode"), Validation: validation(v),
		}
		file.ContentUnknown = file.Content == nil && v["content"] != nil
		return file
	},
}

// Footprint implements Desired.
func (d *File) Footprint() Footprint {
	return Footprint{
		Target: PathTarget(d.Path), Absent: d.Absent, Path: d.Path, Form: FormFile, Owners: d.Ownership,
		Whole: d.Absent || d.hasContent(), Content: d.Content,
	}
}

// Aspects implements Desired.
func (d *File) Aspects() []string {
	if d.hasContent() {
		return d.aspects(AspectContent, d.Mode)
	}
	return d.aspects(AspectFile, d.Mode)
}

func (d *File) hasContent() bool { return d.Content != nil || d.ContentUnknown }
