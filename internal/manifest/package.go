package manifest

import (
	"path"
	"slices"
	"strings"

	"kedge/internal/schema"
)

// Package is a package of the distribution's package manager.
type Package struct {
	Name    string `json:"name"`
	Absent  bool   `json:"absent,omitempty"`
	Version string `json:"version,omitempty"`
	Hold    *bool  `json:"hold,omitempty"`
	// Recommends says whether installing it brings what it only recommends. If it is nil, the machine's setting does.
	Recommends *bool    `json:"recommends,omitempty"`
	Answers    []Answer `json:"answers,omitempty"`
}

// The aspects of a Package. A version that is no longer declared stays.
const (
	AspectRequested = "requested"
	AspectHold      = "hold"
)

var packageDefinition = Definition{
	About: "A package of apt, dnf or apk.",
	Fields: []*schema.Field{
		stateField, nameField(packageName),
		{Name: "names", Kind: schema.ListOf(packageName, ", \n"), About: "Several packages, each as if it were declared by itself.", Flags: schema.Identity},
		{Name: "version", Kind: schema.TextOf(schema.Matching("an exact version", isVersion)), About: "An exact version, in the package manager's notation."},
		{Name: "hold", Kind: schema.Boolean, About: "Keeps other tools from upgrading it. Declaring it lets Kedge lift a hold.", Flags: schema.Identity},
		{Name: "recommends", Kind: schema.Boolean, About: "Whether installing it also installs what it only recommends."},
		{Name: "debconf", Kind: answers, About: "Answers to its debconf questions. Every user of the machine can read them."},
		{Name: "debconfPasswords", Kind: answers, About: "Answers to its debconf questions of the type password."},
	},
	check: func(v schema.Values) error {
		for _, single := range []string{"name", "version", "debconf", "debconfPasswords"} {
			if v.Count("names", single) == 2 {
				return schema.FieldError{Slot: single, Message: "has both names and " + single + "; declare that package by itself"}
			}
		}
		return checkAnswers(v)
	},
	build: func(v schema.Values) Desired {
		return &Package{
			Name: v.Text("name"), Absent: v.Absent(), Version: v.Text("version"), Hold: schema.Optional[bool](v, "hold"),
			Recommends: schema.Optional[bool](v, "recommends"), Answers: answersOf(v),
		}
	},
}

// Footprint implements Desired.
func (d *Package) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypePackage, Name: d.Name}, Absent: d.Absent}
}

// Aspects implements Desired.
func (d *Package) Aspects() []string {
	aspects := map[string]bool{AspectExists: true, AspectRequested: true, AspectHold: d.Hold != nil}
	for _, answer := range d.Answers {
		aspects[AspectAnswer+answer.Question] = true
	}
	return managed(aspects)
}

// packageName refuses a final - because apt reads it as an order to remove.
func packageName(text string) (string, error) {
	if !schema.MadeOf(text, ".+-:@") || strings.HasSuffix(text, "-") || strings.Count(text, ":") > 1 ||
		slices.Contains([]string{".deb", ".rpm", ".apk"}, path.Ext(text)) {
		return "", schema.MustBe("the name of a package, with no version, pattern or file suffix", text)
	}
	return text, nil
}

func isVersion(text string) bool {
	return text == "" || schema.MadeOf(text, ".+-:~^") && !strings.HasSuffix(text, "-")
}
