package manifest

import "kedge/internal/schema"

// Repository is a source of packages.
type Repository struct {
	ID         string
	Absent     bool
	URL        string
	SigningKey *Content
	Unsigned   bool
	Enabled    *bool
	Suite      string
	Components []string
	Priority   *int
}

var repositoryDefinition = Definition{
	About: "A source of packages.",
	Fields: []*schema.Field{
		stateField,
		{Name: "id", Kind: schema.TextOf(schema.NameOf("a repository's id", ".-@")), About: "Names its files on the machine; the default is the resource's name.", Flags: schema.Named | schema.Identity},
		{Name: "url", Kind: schema.TextOf(schema.URLWith("https", "http", "file")), About: "The base URL.", Flags: schema.Required},
		{Name: "signingKey", Kind: schema.LayerPath, About: "The public key, from the layer's directory.", Use: schema.SourceFile},
		{Name: "unsigned", Kind: schema.Boolean, About: "Trusts it without a key."},
		{Name: "enabled", Kind: schema.Boolean, About: "Whether the package manager uses it."},
		{Name: "suite", Kind: schema.TextOf(schema.Matching("one word", schema.IsWord)), About: "apt: the suite, or a path that ends in /."},
		{Name: "components", Kind: schema.ListOf(schema.NameOf("a component", "./+-"), ", "), About: "apt: the components."},
		{Name: "priority", Kind: schema.Integer(1, 999), About: "dnf: lower wins."},
	},
	check: checkRepository,
	build: func(v schema.Values) Desired {
		return &Repository{
			ID: v.Text("id"), Absent: v.Absent(), URL: v.Text("url"), SigningKey: schema.Get[*Content](v, "signingKey"),
			Unsigned: schema.Get[bool](v, "unsigned"), Enabled: schema.Optional[bool](v, "enabled"),
			Suite: v.Text("suite"), Components: v.List("components"), Priority: schema.Optional[int](v, "priority"),
		}
	},
}

// Footprint implements Desired.
func (d *Repository) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeRepository, Name: d.ID}, Absent: d.Absent}
}

// Aspects implements Desired.
func (d *Repository) Aspects() []string {
	return nil // it is its files, which differ from machine to machine
}

func checkRepository(v schema.Values) error {
	switch signed := v["signingKey"] != nil; {
	case v.Absent():
	case signed && v["unsigned"] == true:
		return schema.FieldError{Slot: "unsigned", Message: "has both a signingKey and unsigned: true"}
	case !signed && (v["unsigned"] == nil || v["unsigned"] == false):
		return schema.Incomplete("desired.signingKey, or unsigned: true")
	}
	return nil
}
