package fleet

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/schema"
)

// claim is a target, and what its resource does there that others cannot work with.
type claim struct {
	manifest.Target
	absent bool
	// whole marks a file whose every line is decided, and sealed a path that can have nothing below it.
	whole, sealed bool
	// edits marks a part of a file.
	edits bool
}

func (in *instance) findClaims() (claims []claim) {
	desired := in.from.fields.Build(in.values)
	f := desired.Footprint()
	if f.Target.Name == "" {
		return nil
	}
	in.badPath = f.CheckPath()
	if whole, divisible := desired.(manifest.Divisible); divisible {
		for _, part := range whole.Parts() {
			claims = append(claims, claim{Target: part.Footprint().Target, edits: true})
		}
		return claims
	}
	// The footprint has no entries until their files are hashed.
	for _, entry := range schema.Get[[]treeEntry](in.values, "source") {
		if name := f.Path + "/" + entry.Path; in.badPath == nil {
			in.badPath = manifest.Footprint{Path: name, Form: manifest.FormDirectory}.Trespass(manifest.OwnDirs, name)
		}
		if isFile := entry.file != ""; isFile || entry.Target != "" {
			claims = append(claims, claim{Target: manifest.PathTarget(f.Path + "/" + entry.Path), whole: isFile, sealed: isFile})
		}
	}
	own := claim{Target: f.Target, absent: f.Absent}
	switch f.Form {
	case manifest.FormFile:
		own.whole, own.sealed = f.Whole, !f.Absent
	case manifest.FormDirectory:
		own.whole, own.sealed = true, f.Absent
	case manifest.FormEdit:
		// A line that is pending or not given can be told from others only by its resource.
		own.Detail, own.edits = cmp.Or(own.Detail, in.ref.String()), true
	}
	if claims = append(claims, own); f.Alias.Name != "" {
		claims = append(claims, claim{Target: f.Alias})
	}
	return claims
}

type claimant struct {
	*claim
	*instance
}

// noun names a claim's target in a message. The detail of a line is left out, as it may hold a secret.
func (c claim) noun() string {
	if c.Type == manifest.TypeSetting {
		return "the key " + c.Key() + " of " + c.Name
	}
	return c.Name
}

// outerDetail is the key that holds a nested one, or "".
func outerDetail(detail string) string {
	return detail[:max(strings.LastIndex(detail, manifest.DetailSeparator), 0)]
}

// outerKey finds the claim to a key that holds this one.
func (c claim) outerKey(claimed map[manifest.Target]claimant) (outer claimant) {
	for c.Detail = outerDetail(c.Detail); c.Detail != "" && outer.claim == nil; c.Detail = outerDetail(c.Detail) {
		outer = claimed[c.Target]
	}
	return outer
}

// findClashes reports the resources that would undo each other's work on every pass.
func (g *graph) findClashes(uses uses) {
	instances := g.claimants()
	claimed := make(map[manifest.Target]claimant, len(instances))
	for _, in := range instances {
		for i, c := range in.claims {
			if first, taken := claimed[c.Target]; taken {
				how := "both manage " + c.noun()
				if in.ref.Use != "" && in.ref.Type == first.ref.Type && in.target() == first.target() {
					how += ", and can share it only if their desired is the same"
				}
				g.failClash(uses, in, first.instance, how)
				break
			}
			claimed[c.Target] = claimant{&in.claims[i], in}
		}
	}
	g.findOverlaps(uses, instances, claimed)
}

// findOverlaps reports the claims that lie inside another resource's.
func (g *graph) findOverlaps(uses uses, instances []*instance, claimed map[manifest.Target]claimant) {
	// sealedBy remembers for each directory the claim at or above it that seals it.
	sealedBy := map[string]claimant{"/": {}}
	var seal func(dir string) claimant
	seal = func(dir string) claimant {
		found, known := sealedBy[dir]
		if !known {
			if found = claimed[manifest.PathTarget(dir)]; found.claim == nil || !found.sealed {
				found = seal(path.Dir(dir))
			}
			sealedBy[dir] = found
		}
		return found
	}
	for _, in := range instances {
		for _, c := range in.claims {
			if c.absent || !path.IsAbs(c.Name) {
				continue
			}
			if above := seal(path.Dir(c.Name)); above.claim != nil {
				g.failClash(uses, in, above.instance, "cannot both hold: "+c.Name+" lies below "+above.Name)
				break
			}
			if !c.edits {
				continue
			}
			if outer := c.outerKey(claimed); outer.claim != nil {
				g.failClash(uses, in, outer.instance, "both manage "+outer.noun())
				break
			}
			if file := claimed[manifest.PathTarget(c.Name)]; file.claim != nil && file.whole {
				g.failClash(uses, in, file.instance, "both manage the content of "+c.Name)
				break
			}
		}
	}
}

func mentionedBy(instances []*instance) map[string]bool {
	mentioned := map[string]bool{"/": true, ".": true}
	for _, in := range instances {
		for _, c := range in.claims {
			for name := c.Name; !mentioned[name]; name = path.Dir(name) {
				mentioned[name] = true
			}
		}
	}
	for _, in := range instances {
		for _, c := range in.claims {
			mentioned[c.Detail] = true
			for key := outerDetail(c.Detail); key != ""; key = outerDetail(key) {
				mentioned[key] = true
			}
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
			(old.Name == c.Name || path.Dir(old.Name) == path.Dir(c.Name) && isNew(c.Name)) &&
			(old.Detail == c.Detail || outerDetail(old.Detail) == outerDetail(c.Detail) && isNew(c.Detail))
	}
	return slices.EqualFunc(g.instances, instances, func(a, b *instance) bool { return a == b || slices.EqualFunc(a.claims, b.claims, alike) })
}

func (g *graph) failClash(uses uses, in, other *instance, how string) {
	g.problems.addMendable(in.position("path"), "%s and %s (%s) %s%s", in.ref, other.ref, other.position("path"), how, uses.trail(in.ref.Use)+uses.trail(other.ref.Use))
}
