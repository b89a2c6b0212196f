package manifest

import (
	"strings"

	"kedge/internal/schema"
)

// Mount is a file system, mounted and in fstab.
type Mount struct {
	Path    string   `json:"path"`
	Absent  bool     `json:"absent,omitempty"`
	Device  string   `json:"device,omitempty"`
	FSType  string   `json:"fstype,omitempty"`
	Options []string `json:"options,omitempty"`
}

// AspectOptions is the options of a Mount.
const AspectOptions = "options"

var mountDefinition = Definition{
	About: "A file system, mounted and in fstab.",
	Fields: []*schema.Field{
		stateField, directoryPathField,
		{Name: "device", Kind: schema.TextOf(schema.Matching("a device", isDevice)), About: "A device, UUID=, LABEL= or remote path.", Flags: schema.Required},
		{Name: "fstype", Kind: schema.TextOf(schema.NameOf("a file system type", ".-")), About: "The type of file system.", Flags: schema.Required},
		{Name: "options", Kind: schema.ListOf(schema.Matching("one word that does not start with - or #", isMountOption), ", "), About: "The mount options."},
	},
	build: func(v schema.Values) Desired {
		return &Mount{Path: v.Text("path"), Absent: v.Absent(), Device: v.Text("device"), FSType: v.Text("fstype"), Options: v.List("options")}
	},
}

// Footprint implements Desired.
func (d *Mount) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeMount, Name: d.Path}, Absent: d.Absent, Path: d.Path, Form: FormMount}
}

// Aspects implements Desired.
func (d *Mount) Aspects() []string {
	return managed(map[string]bool{AspectSaved: true, AspectLive: true, AspectOptions: len(d.Options) > 0})
}

func isDevice(text string) bool {
	return text != "" && schema.IsLine(text) && !strings.ContainsAny(text[:1], "-# ")
}

func isMountOption(text string) bool {
	return schema.IsWord(text) && !strings.ContainsAny(text[:1], "-#")
}
