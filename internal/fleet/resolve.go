package fleet

import (
	"cmp"
	"crypto/sha256"
	"slices"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/values"
)

// Resolve makes the manifest of a machine, with its resources sorted by type and then by name. Faults of the
// repository come as Problems. A secret that cannot be found fails only the resources that need it.
func (r *Repository) Resolve(target Target) (*manifest.Manifest, error) {
	h, err := r.host(target, 0)
	if err != nil {
		return nil, err
	}
	return r.evaluate(h, inParallel).manifest()
}

// Outline is what can be known of a manifest away from its machine.
type Outline struct {
	// Secrets names, sorted, those that the manifest may need.
	Secrets []string
	// Digest differs between two outlines of one machine if their manifests may, the secrets' values aside.
	Digest [sha256.Size]byte
}

// Outline describes a machine's manifest, or says why it has none. It needs neither the machine's own facts,
// which cannot add to the secrets' names, nor any secret. It renders and reads only what earlier calls have not.
func (r *Repository) Outline(target Target) (Outline, error) {
	e, err := r.check(target, unknownMachineFacts|contentUnused)
	if err != nil {
		return Outline{}, err
	}
	encoded := make([]byte, 0, 160*len(e.graph.instances))
	for i, in := range e.graph.instances {
		if summary := e.summary(i); summary != "" {
			encoded = appendList(appendText(appendRef(encoded, in.ref), summary), e.graph.references(i), appendText)
		}
	}
	return Outline{Secrets: e.secrets(), Digest: sha256.Sum256(encoded)}, nil
}

// check evaluates a host that is expected to resolve.
func (r *Repository) check(target Target, mode mode) (*evaluation, error) {
	h, err := r.host(target, mode)
	if err != nil {
		return nil, err
	}
	e := r.evaluate(h, inOrder)
	if err := e.err(); err != nil {
		return nil, err
	}
	return e, nil
}

// evaluation is all that is known of a host before any content is hashed or secret read.
type evaluation struct {
	host               *host
	policy             manifest.Policy
	modules            catalog
	graph              *graph
	problems, warnings Problems
	unknown            []string
	uses               uses
	// open are the uses whose resources only the machine can list.
	open map[*instance]bool
	// refusals are those of the instances.
	refusals Problems
}

func (r *Repository) evaluate(h *host, each func(count int, work func(i int))) *evaluation {
	e := &evaluation{host: h, policy: r.policy, problems: slices.Clone(h.stack.values.problems), modules: r.modules}
	resources := h.stack.resources
	renderings := make([]*rendering, len(resources))
	each(len(resources), func(i int) { renderings[i] = resources[i].renderFor(h, nil) })

	x := expansion{evaluation: e, repository: r}
	if last := h.stack.linked.Load(); last != nil {
		x.instances = make([]*instance, 0, len(last.instances))
	}
	if x.expand(resources, func(i int) *rendering { return renderings[i] }); x.stopped {
		e.graph = &graph{}
		return e
	}
	if len(e.uses) > 0 {
		x.instances = h.stack.sorted(x.instances)
	}
	e.graph = e.link(x.instances, x.unlisted)
	e.problems = append(e.problems, e.graph.problems...)
	return e
}

func byRef(a, b *instance) int { return compareRefs(a.ref, b.ref) }

// mergeNamesakes sorts the instances, and merges those whose names met only when they were rendered.
// That is how a layer overrides one resource of another layer's forEach.
func (r *Repository) mergeNamesakes(e *evaluation, instances []*instance) []*instance {
	slices.SortFunc(instances, byRef)
	distinct := instances[:0]
	for len(instances) > 0 {
		first, count := instances[0], 1
		for count < len(instances) && instances[count].ref == first.ref {
			count++
		}
		if count > 1 {
			first = r.mergeInstances(e, instances[:count])
		}
		distinct, instances = append(distinct, first), instances[count:]
	}
	return distinct
}

func (r *Repository) mergeInstances(e *evaluation, namesakes []*instance) *instance {
	slices.SortFunc(namesakes, func(a, b *instance) int {
		return cmp.Or(a.from.top().layer.id-b.from.top().layer.id, a.from.top().id-b.from.top().id)
	})
	scope := &template.Scope{Data: e.host}
	var declarations []*declaration
	var lists []string
	for _, in := range namesakes {
		declarations, lists = append(declarations, in.from.declarations...), append(lists, in.lists...)
		if in.item != nil {
			scope.Item = in.item
		}
	}
	slices.SortStableFunc(declarations, func(a, b *declaration) int { return a.layer.id - b.layer.id })
	first := namesakes[0]
	for i, d := range declarations[1:] {
		switch previous := declarations[i]; {
		case d == previous:
			e.problems.add(d.at, "forEach makes %s twice; give each its own name, with item.key or item.value%s", first.ref, e.uses.trail(first.ref.Use))
			return first
		case d.layer == previous.layer:
			e.problems.add(d.at, "%s is declared twice in %s; the first is at %s%s", first.ref, d.layer, previous.at, e.uses.trail(first.ref.Use))
			return first
		}
	}
	m := r.merge(declarations).prepared(r.files)
	if lists != nil {
		m = m.asMember()
	}
	merged := m.instantiate(r.files, scope, first.ref.Name, m.when)
	merged.lists = lists
	// A name that any layer spells out is no secret.
	if !slices.ContainsFunc(namesakes, func(in *instance) bool { return in.secretName == nil }) {
		merged.noteSecretName(first.secretName)
	}
	return merged
}

// err keeps the secrets inside values out of the messages that quote a value.
func (e *evaluation) err() error {
	if len(e.problems) == 0 {
		return nil
	}
	redactor := values.NewRedactor(slices.Concat(e.host.target.KnownSecrets, computedBy(e.graph.instances))...)
	for i := range e.problems {
		e.problems[i].Message = redactor.String(e.problems[i].Message)
	}
	return e.problems.err()
}

func (e *evaluation) secrets() []string {
	var names []string
	for _, in := range e.graph.instances {
		names = append(names, e.secretsOf(in)...)
	}
	return sortedSet(names)
}

// secretsOf names those that an instance needs. A use needs its own only if its resources cannot be listed.
func (e *evaluation) secretsOf(in *instance) []string {
	switch {
	case !in.isUse():
		return in.secrets
	case e.open[in]:
		return in.use.secrets()
	}
	return nil
}

func sortedSet(list []string) []string {
	slices.Sort(list)
	return slices.Compact(list)
}
