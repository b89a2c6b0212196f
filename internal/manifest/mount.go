package manifest

import (
	"path"
	"slices"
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
	// AllowHiding lets it cover the files and mounts that are at Path.
	AllowHiding bool `json:"allow_hiding,omitempty"`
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
		{Name: "allowHiding", Kind: schema.Boolean, About: "Permits mounting over files, or over other mounts."},
	},
	build: func(v schema.Values) Desired {
		return &Mount{
			Path: v.Text("path"), Absent: v.Absent(), Device: v.Text("device"), FSType: v.Text("fstype"), Options: v.List("options"),
			AllowHiding: v["allowHiding"] == true,
		}
	},
}

// Footprint implements Desired.
func (d *Mount) Footprint() Footprint {
	f := Footprint{Target: Target{Type: TypeMount, Name: d.Path}, Absent: d.Absent, Path: d.Path, Form: FormMount}
	if d.Absent {
		return f
	}
	sources, binds := []string{d.Device}, false
	for option := range strings.SplitSeq(strings.Join(d.Options, ","), ",") {
		key, value, _ := strings.Cut(option, "=")
		switch isName := strings.Trim(value, "0123456789") != ""; {
		case key == "bind", key == "rbind":
			binds = true
		case key == "uid" && isName:
			f.Owners.Owner = value
		case key == "gid" && isName:
			f.Owners.Group = value
		default:
			sources = append(sources, strings.Split(value, ":")...) // as in credentials= and lowerdir=
		}
	}
	for _, source := range sources {
		if path.IsAbs(source) && !strings.HasPrefix(source, "//") && !strings.HasPrefix(source, "/dev/") {
			f.Sources = append(f.Sources, path.Clean(source))
		}
	}
	if binds || IsLocalFileSystem(d.FSType) {
		f.Early = f.Owners == Ownership{}
	} else if f.Helper = strings.TrimRight(strings.TrimPrefix(d.FSType, "fuse."), "0123456789"); f.Helper == "smb" {
		f.Helper = "cifs"
	}
	return f
}

// IsLocalFileSystem reports whether a type is a usual one of disks or memory, which mounts without a helper.
func IsLocalFileSystem(fsType string) bool {
	return slices.Contains([]string{"tmpfs", "ramfs", "ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat"}, fsType)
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
