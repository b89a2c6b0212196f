package converge

import (
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
)

// orderMounts puts a mount after what it is made from, and then as early as that allows.
func (in *inference) orderMounts() {
	for i := range in.nodes {
		f := &in.nodes[i].footprint
		for _, source := range f.Sources {
			for _, j := range in.atPath[source] {
				if !in.nodes[j].footprint.Absent {
					in.link(j, i)
				}
			}
			in.afterContainer(i, path.Dir(source), false)
		}
		for j := 0; f.Helper != "" && j < len(in.nodes); j++ {
			if other := &in.nodes[j].footprint; other.Target.Type == manifest.TypePackage && !other.Absent && strings.Contains(other.Target.Name, f.Helper) {
				in.link(j, i)
			}
		}
	}
	for i := range in.nodes {
		in.nodes[i].early = in.nodes[i].footprint.Early && in.needsNoPackage(i)
	}
}

// needsNoPackage is false in doubt: a source that nobody declares, or an owner, may come with one.
func (in *inference) needsNoPackage(i int) bool {
	f := &in.nodes[i].footprint
	bare := f.Form == manifest.FormDirectory && !f.Absent && !f.Purges && len(f.Entries) == 0 && isRoots(f.Owners)
	return (f.Early || bare) &&
		!slices.ContainsFunc(f.Sources, func(source string) bool { return in.atPath[source] == nil }) &&
		!slices.ContainsFunc(in.nodes[i].needs, func(j int) bool { return !in.needsNoPackage(j) })
}

func isRoots(o manifest.Ownership) bool {
	return (o.Owner == "" || o.Owner == "root") && (o.Group == "" || o.Group == "root")
}

// orderStops stops a service before the files that say how to stop it are removed.
func (in *inference) orderStops() {
	stopped := map[string][]int{}
	for i := range in.nodes {
		for _, name := range in.nodes[i].footprint.Definitions {
			stopped[name] = append(stopped[name], i)
		}
	}
	for i := range in.nodes {
		for _, j := range slices.Compact(stopped[in.nodes[i].undefines()]) {
			in.link(j, i)
		}
	}
}

// undefines is the unit or script whose file the resource removes, or "".
func (n *node) undefines() string {
	if !n.footprint.Absent || n.footprint.Path == "" {
		return ""
	}
	return manifest.DefinedService(n.footprint.Path)
}
