package manifest

import (
	"slices"
	"strings"

	"kedge/internal/schema"
)

// Sysctl is a kernel parameter, live and persisted.
type Sysctl struct {
	Name   string `json:"name"`
	Absent bool   `json:"absent,omitempty"`
	Value  string `json:"value,omitempty"`
}

var sysctlDefinition = Definition{
	About: "A kernel parameter, live and persisted.",
	Fields: []*schema.Field{
		stateField, nameField(sysctlName),
		{Name: "value", Kind: schema.TextOf(sysctlValue), About: "The value.", Flags: schema.Required},
	},
	spell: SysctlName,
	build: func(v schema.Values) Desired {
		return &Sysctl{Name: v.Text("name"), Absent: v.Absent(), Value: v.Text("value")}
	},
}

// Footprint implements Desired.
func (d *Sysctl) Footprint() Footprint {
	return Footprint{Target: Target{Type: TypeSysctl, Name: d.Name}, Absent: d.Absent}
}

// Aspects implements Desired.
func (d *Sysctl) Aspects() []string {
	return []string{AspectSaved, AspectLive}
}

// SysctlName returns the dotted spelling of a kernel parameter. As in sysctl.d, if the first separator
// is a slash, dots and slashes change places.
func SysctlName(name string) string {
	if first := strings.IndexAny(name, "./"); first < 0 || name[first] == '.' {
		return name
	}
	return swapSeparators(name)
}

// SysctlPath is the file of a kernel parameter.
func SysctlPath(name string) string { return "/proc/sys/" + swapSeparators(SysctlName(name)) }

func swapSeparators(name string) string { return strings.NewReplacer(".", "/", "/", ".").Replace(name) }

func sysctlName(text string) (string, error) {
	name := SysctlName(text)
	parts := strings.Split(name, ".")
	if !schema.MadeOf(name, "./-@:+") || len(parts) < 2 || slices.ContainsFunc(parts, func(part string) bool { return strings.Trim(part, "/") == "" }) {
		return "", schema.MustBe("a kernel parameter such as net.ipv4.ip_forward", text)
	}
	return name, nil
}

func sysctlValue(text string) (string, error) {
	line, err := schema.OneLine(text)
	return strings.Join(strings.Fields(line), " "), err
}
