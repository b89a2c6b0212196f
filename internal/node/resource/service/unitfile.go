package service

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

const (
	adminUnits     = "/etc/systemd/system"
	runtimeUnits   = "/run/systemd/system"
	transientUnits = "/run/systemd/transient"
	generatedUnits = "/run/systemd/generator"
)

// unitDirs is systemd's search path, in its order.
var unitDirs = []string{
	transientUnits, generatedUnits + ".early", adminUnits, adminUnits + ".attached", runtimeUnits, generatedUnits,
	"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system", generatedUnits + ".late",
}

// unitFile is the definition of a unit.
type unitFile struct {
	// name is the unit's own, also when it was found by an alias.
	name string
	// path is empty if there is no such unit. For one that is linked into the search path, it is the link.
	path   string
	masked bool
}

func findUnit(h *host.Host, service string) unitFile {
	const mostAliases = 8
	name := manifest.UnitName(service)
	for range mostAliases {
		at, info := firstInPath(h, name)
		if template := manifest.UnitTemplate(name); at == "" && template != name {
			at, info = firstInPath(h, template)
		}
		target := info.Target
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(at), target)
		}
		// A link that leaves the search path brings a file in, and its target's name means nothing.
		own := withInstance(path.Base(target), instanceOf(name))
		if !info.IsLink() || !slices.Contains(unitDirs, path.Dir(target)) || own == name {
			masked := target == "/dev/null" || info.IsFile() && info.Size == 0
			if info.IsLink() && !masked && !h.Exists(at) {
				at = ""
			}
			return unitFile{name: name, path: at, masked: masked}
		}
		name = own
	}
	return unitFile{name: name}
}

func firstInPath(h *host.Host, name string) (string, host.Info) {
	for _, dir := range unitDirs {
		if info, _ := h.Lstat(dir + "/" + name); info.Exists() {
			return dir + "/" + name, info
		}
	}
	return "", host.Info{}
}

func instanceOf(unit string) string {
	_, rest, _ := strings.Cut(unit, "@")
	return strings.TrimSuffix(rest, path.Ext(rest))
}

// withInstance leaves a name that is no template as it is.
func withInstance(unit, instance string) string {
	return strings.Replace(unit, "@.", "@"+instance+".", 1)
}

// install is a unit's [Install] section.
type install struct {
	// unit is the name under which it is enabled, and file what the links point to.
	unit, file string
	// wants and aliases are the links that it asks for.
	wants, aliases []string
	also           []string
}

var linkDirs = map[string]string{"WantedBy": ".wants", "RequiredBy": ".requires", "UpheldBy": ".upholds"}

// readInstall reports false for a section that only systemctl can make sense of.
func readInstall(h *host.Host, u unitFile) (in install, ok bool) {
	settings := map[string][]string{}
	for _, file := range append([]string{u.path}, dropIns(h, u.name)...) {
		text, err := h.ReadFile(file)
		if err != nil && (file == u.path || !isMask(h, file)) {
			return in, false
		}
		readInstallSettings(string(text), settings)
	}
	in = install{unit: u.name, file: u.path}
	if info, _ := h.Lstat(u.path); path.IsAbs(info.Target) {
		in.file = info.Target
	}
	if defaults := settings["DefaultInstance"]; len(defaults) > 0 {
		in.unit = withInstance(u.name, defaults[len(defaults)-1])
	}
	stem, instance := strings.TrimSuffix(in.unit, path.Ext(in.unit)), instanceOf(in.unit)
	prefix, _, _ := strings.Cut(stem, "@")
	specifiers := strings.NewReplacer("%n", in.unit, "%N", stem, "%p", prefix, "%i", instance, "%j", prefix[strings.LastIndex(prefix, "-")+1:])
	ok = !strings.Contains(in.unit, "%")
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		for _, word := range settings[key] {
			name := specifiers.Replace(word)
			ok = ok && !strings.ContainsAny(name, `%/"'`)
			switch {
			case linkDirs[key] != "":
				// A bare template can only be wanted by another.
				ok = ok && (!strings.Contains(in.unit, "@.") || strings.Contains(name, "@"))
				in.wants = append(in.wants, path.Join(adminUnits, name+linkDirs[key], in.unit))
			case key == "Alias" && withInstance(name, instanceOf(u.name)) != u.name:
				in.aliases = append(in.aliases, path.Join(adminUnits, withInstance(name, instanceOf(u.name))))
			case key == "Also":
				in.also = append(in.also, name)
			}
		}
	}
	return in, ok
}

func isMask(h *host.Host, file string) bool {
	info, _ := h.Lstat(file)
	return info.Target == "/dev/null"
}

// dropIns are in the order in which they apply. Of those with one name, the first found hides the others.
func dropIns(h *host.Host, unit string) (files []string) {
	byName := map[string]string{}
	for _, extended := range slices.Compact([]string{unit, manifest.UnitTemplate(unit)}) {
		for _, dir := range unitDirs {
			dir += "/" + extended + ".d"
			names, _ := h.List(dir)
			for _, name := range names {
				if path.Ext(name) == ".conf" {
					byName[name] = cmp.Or(byName[name], path.Join(dir, name))
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		files = append(files, byName[name])
	}
	return files
}

// readInstallSettings adds the words of each setting to those of earlier files. An empty one drops them.
func readInstallSettings(text string, settings map[string][]string) {
	var section, continued string
	for line := range strings.Lines(text + "\n\n") {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") {
			continue
		}
		if start, continues := strings.CutSuffix(line, `\`); continues {
			continued += start + " "
			continue
		}
		line, continued = continued+line, ""
		key, value, assigns := strings.Cut(line, "=")
		switch key = strings.TrimSpace(key); {
		case strings.HasPrefix(line, "["):
			section = line
		case section != "[Install]" || !assigns:
		case strings.TrimSpace(value) == "":
			delete(settings, key)
		default:
			settings[key] = append(settings[key], strings.Fields(value)...)
		}
	}
}
