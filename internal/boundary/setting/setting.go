// Package setting names what can be set on a machine, so that user-data and a manifest spell each item and
// each value the same way, by whichever route they reach it.
package setting

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/boundary"
	"kedge/internal/boundary/source"
)

// List collects the settings of one machine, in the order in which they are made.
type List struct {
	Definitions []*boundary.Definition
	Unknown     []boundary.Note
	// Sensitive applies to all that is set while it is true.
	Sensitive bool
	// Doubt, while it is not empty, is why the settings being made may never happen.
	Doubt string

	latest map[string]*boundary.Definition
	// sysctlFiles names, for each kernel parameter, the file that is loaded last of those that set it.
	sysctlFiles map[string]string
}

// Set defines an item. A value with a source.Hole is unknown.
func (l *List) Set(item, value string, at boundary.Position) *boundary.Definition {
	d := &boundary.Definition{Item: item, Value: value, At: at, Sensitive: l.Sensitive}
	switch {
	case source.HasHole(item):
		kind, _, _ := strings.Cut(item, ".")
		l.Unreadable(at, "which "+kind+" this is will not be known until apply")
		return d
	case l.Doubt != "":
		d.Value, d.Unknown, d.Tentative = "", l.Doubt, true
	case source.HasHole(value):
		d.Value, d.Unknown = "", source.UntilApply
	}
	if l.latest == nil {
		l.latest = map[string]*boundary.Definition{}
	}
	l.latest[item] = d
	l.Definitions = append(l.Definitions, d)
	return d
}

// Vague defines an item whose value cannot be known, for a reason.
func (l *List) Vague(item, why string, at boundary.Position) { l.Set(item, "", at).Unknown = why }

// exists defines an item that is sure to exist, though its value cannot be known.
func (l *List) exists(item, why string, at boundary.Position) {
	if d := l.Set(item, boundary.Present, at); d.Unknown == "" {
		d.Unknown = why
	}
}

// Doubtful runs set, and marks all that it defines as something that may happen.
func (l *List) Doubtful(why string, set func()) {
	before := l.Doubt
	l.Doubt = why
	set()
	l.Doubt = before
}

// Unreadable notes a place that could set anything.
func (l *List) Unreadable(at boundary.Position, text string) {
	l.Unknown = append(l.Unknown, boundary.Note{At: at, Text: text})
}

// Quote returns a piece of the record for a message, or else a stand-in when that could leak a secret.
func (l *List) Quote(text, standIn string) string {
	if l.Sensitive || text == "" || source.HasHole(text) {
		return standIn
	}
	return text
}

// The items that a machine has only one of.
const (
	Timezone = "timezone"
	Hostname = "hostname"
)

// Package defines a package, at a version or else Present or Absent.
func (l *List) Package(name, version string, at boundary.Position) {
	d := l.Set("package."+name, version, at)
	d.Judge = func(provisioned *boundary.Definition) boundary.Verdict {
		switch {
		case version == boundary.Absent || provisioned.Value == boundary.Absent:
			return boundary.Conflict
		case version == boundary.Present:
			return boundary.Agree
		}
		// apt takes a pattern, and dnf a version without its epoch or release.
		_, bare, _ := strings.Cut(version, ":")
		matches, _ := path.Match(provisioned.Value, version)
		if matches || strings.HasPrefix(version, provisioned.Value+"-") || strings.HasPrefix(bare+"-", provisioned.Value+"-") {
			return boundary.Unknown
		}
		return boundary.Conflict
	}
}

// Install defines a package from the way it is named to a package manager: nginx, nginx=1.22 or nginx-1.22.
func (l *List) Install(spec string, at boundary.Position) {
	name, version, pinned := strings.Cut(spec, "=")
	// An architecture that a server is likely to have names the same package.
	for _, architecture := range []string{":amd64", ":arm64", ":all", ".x86_64", ".aarch64", ".noarch"} {
		name = strings.TrimSuffix(name, architecture)
	}
	switch {
	case strings.HasPrefix(name, "@") || strings.ContainsAny(name, "*<>~") || strings.HasSuffix(name, ".deb") || strings.HasSuffix(name, ".rpm"):
		l.Unreadable(at, "packages are chosen by a pattern, a group or a file")
	case pinned && !source.HasHole(version):
		l.Package(name, version, at)
	case pinned:
		l.exists("package."+name, "the version is not known until apply", at)
	default:
		name, _, _ = strings.Cut(name, "/")
		l.exists("package."+name, "provisioning installs whichever version is the newest at boot", at)
		// Only the package manager knows whether java-1.8 is a name, or a name and a version.
		for i := 1; i+1 < len(name) && !source.HasHole(name); i++ {
			if name[i] == '-' && '0' <= name[i+1] && name[i+1] <= '9' && strings.Contains(name[i:], ".") {
				l.Set("package."+name[:i], name[i+1:], at).Tentative = true
				break
			}
		}
	}
}

// Service defines a field of a service: its state, running or stopped, or whether it is enabled.
func (l *List) Service(name, field, value string, at boundary.Position) {
	l.Set("service."+strings.TrimSuffix(name, ".service")+"."+field, value, at)
}

// Sysctl defines a kernel parameter, in either of its spellings.
func (l *List) Sysctl(name, value string, at boundary.Position) {
	l.Set(sysctlItem(name), strings.Join(strings.Fields(value), " "), at)
}

func sysctlItem(name string) string {
	if i := strings.IndexAny(name, "./"); i >= 0 && name[i] == '/' {
		name = strings.NewReplacer("/", ".", ".", "/").Replace(name)
	}
	return "sysctl." + name
}

// Repository defines a field of a source of packages. A variable such as $RELEASE is filled in at boot.
func (l *List) Repository(id, field, value string, at boundary.Position) {
	item := "repository." + id + "." + field
	if field == "url" {
		value = strings.TrimRight(value, "/")
	}
	for _, variable := range []string{"$RELEASE", "$MIRROR", "$PRIMARY", "$SECURITY"} {
		if strings.Contains(value, variable) {
			l.Vague(item, "cloud-init fills in "+variable+" at boot", at)
			return
		}
	}
	l.Set(item, value, at)
}

// Members spells a set, such as a user's groups.
func Members(members []string) string {
	if len(members) == 0 {
		return "none"
	}
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(members))), ", ")
}

// identity defines an item whose value is the name or the number of a user or a group.
func (l *List) identity(item, value string, at boundary.Position) {
	if value == "0" {
		value = "root"
	}
	l.Set(item, value, at).Judge = func(provisioned *boundary.Definition) boundary.Verdict {
		if isNumber(value) != isNumber(provisioned.Value) && value != "root" && provisioned.Value != "root" {
			return boundary.Unknown
		}
		return boundary.Conflict
	}
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 32)
	return err == nil
}
