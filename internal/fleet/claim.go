package fleet

import (
	"path"
	"slices"
	"strings"

	"kedge/internal/fleet/schema"
	"kedge/internal/manifest"
)

// target is something on a machine that only one resource may manage.
type target struct {
	// kind is File for all that takes up a path.
	kind         manifest.Type
	name, detail string
}

// claim is a target, and what its resource does there that others cannot work with.
type claim struct {
	target
	absent bool
	// whole marks a file whose every line is decided, and sealed a path that can have nothing below it.
	whole, sealed bool
}

func (in *instance) findClaims() []claim {
	v, kind := in.values, in.ref.Type
	own := claim{target: target{kind: kind, name: schema.Get[string](v, "path")}, absent: v.Absent()}
	var more []claim
	switch kind {
	case manifest.TypeExec, manifest.TypeCheck, manifest.TypeArchive, manifest.TypeMount:
	case manifest.TypeFile:
		own.whole, own.sealed = own.absent || v["content"] != nil, !own.absent
	case manifest.TypeSymlink:
		own.kind = manifest.TypeFile
	case manifest.TypeDirectory:
		own.kind, own.whole, own.sealed = manifest.TypeFile, true, own.absent
		for _, entry := range schema.Get[[]treeEntry](v, "source") {
			if isFile := entry.file != ""; isFile || entry.Target != "" {
				more = append(more, claim{target: target{kind: own.kind, name: own.name + "/" + entry.Path}, whole: isFile, sealed: isFile})
			}
		}
	case manifest.TypeLine:
		if match := schema.Get[string](v, "match"); match != "" && !own.absent {
			more = []claim{{target: target{kind, own.name, "match " + match}}}
		}
		// A line that is pending or not given can be told from others only by its resource.
		own.detail = in.ref.String()
		if line := schema.Get[string](v, "line"); line != "" {
			own.detail = "line " + line
		}
	case manifest.TypeRepository:
		own.name = schema.Get[string](v, "id")
	case manifest.TypeService:
		own.name = strings.TrimSuffix(schema.Get[string](v, "name"), ".service")
	default:
		own.name = schema.Get[string](v, "name")
	}
	if own.name == "" {
		return nil
	}
	return append(more, own)
}

type claimant struct {
	*claim
	*instance
}

// findClashes reports the resources that would undo each other's work on every pass.
func (g *graph) findClashes() {
	claimed := make(map[target]claimant, len(g.instances))
	for _, in := range g.instances {
		for i, c := range in.claims {
			if first, taken := claimed[c.target]; taken {
				g.failClash(in, first.instance, "both manage "+c.name)
				break
			}
			claimed[c.target] = claimant{&in.claims[i], in}
		}
	}
	// sealedBy remembers for each directory the claim at or above it that seals it.
	sealedBy := map[string]claimant{"/": {}}
	var seal func(dir string) claimant
	seal = func(dir string) claimant {
		found, known := sealedBy[dir]
		if !known {
			if found = claimed[target{kind: manifest.TypeFile, name: dir}]; found.claim == nil || !found.sealed {
				found = seal(path.Dir(dir))
			}
			sealedBy[dir] = found
		}
		return found
	}
	for _, in := range g.instances {
		for _, c := range in.claims {
			if c.absent || !path.IsAbs(c.name) {
				continue
			}
			if above := seal(path.Dir(c.name)); above.claim != nil {
				g.failClash(in, above.instance, "cannot both hold: "+c.name+" lies below "+above.name)
				break
			}
			if c.kind != manifest.TypeLine {
				continue
			}
			if file := claimed[target{kind: manifest.TypeFile, name: c.name}]; file.claim != nil && file.whole {
				g.failClash(in, file.instance, "both manage the content of "+c.name)
				break
			}
		}
	}
}

func mentionedBy(instances []*instance) map[string]bool {
	mentioned := map[string]bool{"/": true, ".": true}
	for _, in := range instances {
		for _, c := range in.claims {
			for name := c.name; !mentioned[name]; name = path.Dir(name) {
				mentioned[name] = true
			}
		}
	}
	for _, in := range instances {
		for _, c := range in.claims {
			mentioned[c.detail] = true
		}
	}
	return mentioned
}

// clashesAlike reports whether another host's instances are sure to clash just as the graph's do. That
// is so if their claims are the same, or if nothing clashed and all that differs is new, as a path or
// a line with the host's name in it is.
func (g *graph) clashesAlike(instances []*instance) bool {
	fresh := map[string]bool{}
	isNew := func(text string) bool {
		was := fresh[text] || g.mentioned()[text]
		fresh[text] = true
		return !was
	}
	alike := func(old, c claim) bool {
		return old == c || len(g.problems) == 0 && old.absent == c.absent && old.whole == c.whole && old.sealed == c.sealed &&
			(old.name == c.name || path.Dir(old.name) == path.Dir(c.name) && isNew(c.name)) &&
			(old.detail == c.detail || isNew(c.detail))
	}
	return slices.EqualFunc(g.instances, instances, func(a, b *instance) bool { return a == b || slices.EqualFunc(a.claims, b.claims, alike) })
}

func (g *graph) failClash(in, other *instance, how string) {
	g.problems.addMendable(in.position("path"), "%s and %s (%s) %s", in.ref, other.ref, other.position("path"), how)
}
