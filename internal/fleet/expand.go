package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
)

// The limits of what the modules of one host expand to, besides maxResources.
const (
	maxUses        = 10_000
	maxModuleText  = 256 << 20
	maxModuleSteps = 20_000_000
)

// cost is what templates have taken.
type cost struct{ output, steps int }

func costOf(scope *template.Scope) cost {
	output, steps := scope.Spent()
	return cost{output, steps}
}

func (c *cost) add(more cost) { c.output, c.steps = c.output+more.output, c.steps+more.steps }

// expansion makes the instances of one host, and of the modules that they use.
type expansion struct {
	*evaluation
	repository *Repository

	instances []*instance
	// unlisted are the resources whose instances are not all known.
	unlisted []*merged
	// spent is the cost of the modules.
	spent   cost
	stopped bool
}

// expand adds the instances of a host's layers, or of one use. It asks for each rendering in turn, so that a
// limit stops the work at once.
func (x *expansion) expand(resources []*merged, rendered func(i int) *rendering) {
	start := len(x.instances)
	x.instances = slices.Grow(x.instances, len(resources))
	for i, m := range resources {
		rendering := rendered(i)
		x.instances = append(x.instances, rendering.instances...)
		if len(rendering.problems)+len(rendering.unknown) > 0 || rendering.omitted {
			x.report(m.within, m.doubt != nil, rendering.problems)
			x.unknown, x.unlisted = append(x.unknown, rendering.unknown...), append(x.unlisted, m)
		}
		if len(rendering.unknown) > 0 {
			x.leaveOpen(m, rendering.unknown[0])
		}
		if x.charge(m, rendering); x.stopped {
			return
		}
	}
	own := x.splitLists(x.repository.mergeNamesakes(x.evaluation, x.instances[start:]))
	if x.instances = append(x.instances[:start], own...); len(x.instances) > maxResources {
		x.stop(own[len(own)-1].from, "%d resources", maxResources)
	}
	for _, in := range own {
		x.take(in)
	}
	for _, in := range own {
		if in.use != nil && len(in.problems) == 0 && !in.use.module.faulty && !x.stopped {
			x.enter(in)
		}
	}
}

func (x *expansion) enter(in *instance) {
	if x.uses == nil {
		x.uses = make(uses, 32)
	}
	u := in.use
	u.listed.Do(func() {
		u.path = in.ref.String()
		u.members = x.repository.membersOf(in, u.path)
		u.renderings = make([]atomic.Pointer[rendering], len(u.members))
	})
	if x.uses[u.path] = in; len(x.uses) > maxUses {
		x.stop(in.from, "%d uses of modules", maxUses)
		return
	}
	x.expand(u.members, func(i int) *rendering {
		r := u.renderings[i].Load()
		if m := u.members[i]; r == nil {
			if r = m.renderFor(x.host, u); !m.readsHost() {
				u.renderings[i].Store(r)
			}
		}
		return r
	})
}

// take gathers what an instance has to report.
func (x *expansion) take(in *instance) {
	if in.badPath != nil {
		x.refusals.add(in.position("path"), "%s: %v%s", in.ref, in.badPath, x.uses.trail(in.ref.Use))
	}
	if len(in.problems)+len(in.unknown)+len(in.refusals) > 0 {
		x.report(in.ref.Use, in.doubt != nil, in.problems)
		x.unknown, x.refusals = append(x.unknown, in.unknown...), append(x.refusals, x.uses.placed(in.ref.Use, in.refusals)...)
		if in.ref.Use != "" && in.hasUnreadContent() {
			x.leaveOpen(in.from, "")
		}
	}
}

// report only warns of what the data causes in a resource that the machine may leave out.
func (x *expansion) report(use string, doubtful bool, problems Problems) {
	for _, problem := range x.uses.placed(use, problems) {
		if x.stopped = x.stopped || problem.pastLimit && use != ""; doubtful && problem.ofData {
			x.warnings = append(x.warnings, problem.ifIncluded())
		} else {
			x.problems = append(x.problems, problem)
		}
	}
}

// leaveOpen notes that only the machine can tell what a module makes of a use. There, a missing fact must
// fail the manifest: the resources would otherwise be pruned.
func (x *expansion) leaveOpen(m *merged, key string) {
	if m.within == "" {
		return
	}
	if x.host.mode == 0 && key != "" {
		x.problems.add(m.top().at, "%s depends on %s, which is not known here%s", m.top(), key, x.uses.trail(m.within))
	}
	if x.open == nil {
		x.open = map[*instance]bool{}
	}
	x.open[x.uses[m.within]] = true
}

func (x *expansion) charge(m *merged, r *rendering) {
	if m.within != "" || m.top().module != nil {
		x.spent.add(r.cost)
	}
	switch {
	case len(x.instances) > maxResources:
		x.stop(m, "%d resources", maxResources)
	case x.spent.output > maxModuleText:
		x.stop(m, "%d MiB of text in modules", maxModuleText>>20)
	case x.spent.steps > maxModuleSteps:
		x.stop(m, "%d template steps in modules", maxModuleSteps)
	}
}

func (x *expansion) stop(m *merged, limit string, amount int) {
	x.problems.addError(m.top().at, fmt.Errorf("the host is past the %w of %s%s", template.ErrLimit, fmt.Sprintf(limit, amount), x.uses.trail(m.within)))
	x.stopped = true
}

// membersOf returns the resources of a module as one use has them. All hosts with that use share them.
func (r *Repository) membersOf(in *instance, path string) []*merged {
	key := path
	if in.doubt != nil {
		key += "\x00" + in.doubt.Key + in.doubt.Basis
	}
	return r.members.get(key, func() []*merged {
		declarations := in.use.module.declarations
		members := make([]*merged, len(declarations))
		for i := range declarations {
			members[i] = newMerged(declarations[i : i+1])
			members[i].within, members[i].doubt = path, in.doubt
		}
		return members
	})
}

// uses has the instances whose modules were expanded for a host, by their references as text.
type uses map[string]*instance

// trail names a use and those around it, each with its place, to end a message.
func (u uses) trail(path string) (text string) {
	for in := u[path]; in != nil; in = u[in.ref.Use] {
		text += in.mention()
	}
	return text
}

func (in *instance) mention() string {
	return fmt.Sprintf("; in %s[%s] at %s", in.ref.Type, in.ref.Name, in.from.top().at)
}

// placed copies problems of a module, and adds the uses that led there.
func (u uses) placed(path string, problems Problems) Problems {
	if path == "" || len(problems) == 0 {
		return problems
	}
	problems = slices.Clone(problems)
	for i := range problems {
		problems[i].Message += u.trail(path)
	}
	return problems
}

// within adds a use to problems of its own module's document.
func (p Problems) within(in *instance) {
	for i := range p {
		p[i].Message += in.mention()
	}
}

// pruning has the settings of a resource, of the nearest use around it that has one, and of the layers.
func (u uses) pruning(in *instance) manifest.Pruning {
	pruning := manifest.Pruning{Own: in.prune()}
	for in.ref.Use != "" {
		in = u[in.ref.Use]
		pruning.OfUse = cmp.Or(pruning.OfUse, in.prune())
	}
	decides := in.from.top().layer
	for _, d := range in.from.declarations {
		if d.layer.prune != nil {
			decides = d.layer
		}
	}
	pruning.Layer, pruning.OfLayer = decides.name, decides.prune
	return pruning
}

// openSummary stands for all that a use's resources can depend on, where they cannot be listed.
func (e *evaluation) openSummary(in *instance) string {
	encoded := in.use.module.digestOf(e.host.files)
	for _, root := range []string{template.Name, template.Params, template.Locals} {
		encoded = in.use.appendInput(encoded, template.Ref{Root: root})
	}
	if in.doubt != nil {
		encoded = appendText(encoded, in.doubt.Basis)
	}
	return digestOf(appendPart(encoded, e.host.target.Facts, nil))
}

// digestOf covers the module's folder, and those of the modules that it uses.
func (m *module) digestOf(files *files) []byte {
	m.digested.Do(func() {
		entries, listErr := files.tree(m.folder)
		hashed, readErr := files.hashedTree(entries)
		encoded := fmt.Append(appendValue(nil, hashed), listErr, readErr)
		for _, d := range m.declarations {
			if d.module != nil && !m.faulty {
				encoded = append(encoded, d.module.digestOf(files)...)
			}
		}
		m.digest = []byte(digestOf(encoded))
	})
	return slices.Clone(m.digest)
}
