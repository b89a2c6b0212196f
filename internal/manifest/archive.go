package manifest

import (
	"encoding/hex"
	"strings"

	"kedge/internal/schema"
)

// Archive is a download, unpacked or placed at Path.
type Archive struct {
	Path   string `json:"path"`
	Absent bool   `json:"absent,omitempty"`
	// URL may hold a token.
	URL             string `json:"-"`
	SHA256          string `json:"sha256,omitempty"`
	StripComponents int    `json:"strip_components,omitempty"`
	Ownership
}

var archiveDefinition = Definition{
	About: "A tarball, zip or single file, fetched once.",
	Fields: []*schema.Field{
		stateField, directoryPathField,
		{Name: "url", Kind: schema.TextOf(schema.URLWith("https", "http", "file")), About: "Where to fetch it.", Flags: schema.Required},
		{Name: "sha256", Kind: schema.TextOf(checksum), About: "The hash of the download.", Flags: schema.Required},
		{Name: "stripComponents", Kind: schema.Integer(0, 64), About: "How many leading directories to drop."},
		ownerField, groupField,
	},
	build: func(v schema.Values) Desired {
		return &Archive{
			Path: v.Text("path"), Absent: v.Absent(), URL: v.Text("url"), SHA256: v.Text("sha256"),
			StripComponents: schema.Get[int](v, "stripComponents"), Ownership: ownership(v),
		}
	},
}

// Footprint implements Desired.
func (d *Archive) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeArchive, Name: d.Path}, Absent: d.Absent, Path: d.Path, Form: FormUnpacked, Owners: d.Ownership}
}

// Aspects implements Desired.
func (d *Archive) Aspects() []string {
	return d.aspects(AspectExists, nil)
}

func checksum(text string) (string, error) {
	sum, err := hex.DecodeString(strings.TrimPrefix(text, "sha256:"))
	if err != nil || len(sum) != 32 {
		return "", schema.MustBe("64 hexadecimal digits", text)
	}
	return hex.EncodeToString(sum), nil
}
