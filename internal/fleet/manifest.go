package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kedge/internal/manifest"
	"kedge/internal/schema"
	"kedge/internal/values"
)

// manifest hashes the content, reads the secrets and types the result.
func (e *evaluation) manifest() (*manifest.Manifest, error) {
	if err := e.err(); err != nil {
		return nil, err
	}
	instances := e.graph.instances
	b := &builder{
		evaluation: e, aliases: e.graph.aliases(), revealed: slices.Clone(instances),
		concealed: concealing{host: e.host, redactor: values.NewRedactor(e.host.target.KnownSecrets...)},
	}
	resources, problems := make([]*manifest.Resource, len(instances)), make([]Problems, len(instances))
	inParallel(len(instances), func(i int) {
		if e.graph.listed(i) {
			resources[i] = b.resource(i, &problems[i])
		}
	})
	if err := slices.Concat(problems...).err(); err != nil {
		return nil, err
	}
	resources = slices.DeleteFunc(resources, func(r *manifest.Resource) bool { return r == nil })
	if len(b.aliases) > 0 {
		slices.SortFunc(resources, func(a, b *manifest.Resource) int { return compareRefs(a.Ref, b.Ref) })
	}
	return &manifest.Manifest{
		Host: e.host.target.Host, Digest: manifestDigest(resources), Resources: resources, Policy: e.policy,
		Secrets: e.secrets(), Computed: computedBy(b.revealed), Retired: e.retired(),
	}, nil
}

// builder turns the instances of one host into resources.
type builder struct {
	*evaluation
	aliases   map[manifest.Ref]manifest.Ref
	concealed concealing
	// revealed has each instance as it is with its secrets.
	revealed []*instance
	// secrets makes every resource see one value of each, and lookup guards Target.Secret.
	secrets memo[string]
	lookup  sync.Mutex
}

func (b *builder) resource(i int, problems *Problems) *manifest.Resource {
	in := b.graph.instances[i]
	resource := &manifest.Resource{
		Ref:            cmp.Or(b.aliases[in.ref], in.ref),
		Requires:       b.refs(i, "requires"),
		RestartOn:      b.refs(i, "restartOn"),
		ReloadOn:       b.refs(i, "reloadOn"),
		RebootRequired: schema.Get[bool](in.values, "rebootRequired"),
		ReportDrift:    in.values["drift"] == "report",
		Prune:          b.uses.pruning(in),
		Sensitive:      in.isSensitive(),
		WritesSecret:   in.writesSecret(),
	}
	for _, other := range b.graph.others(i) {
		b.unite(resource, other)
	}
	public, concealed := in.values, len(in.secretSlots) > 0 && len(b.host.secretValues) > 0
	if concealed {
		public = b.public(in)
	}
	actual := b.complete(i, public, problems)
	resource.Digest = resourceDigest(in, actual)

	if len(in.secrets) > 0 || concealed {
		b.revealed[i], resource.Err = b.reveal(in)
		actual = b.complete(i, b.revealed[i].values, problems)
	}
	if refusals := b.revealed[i].refusals; len(refusals) > 0 {
		resource.Err = errors.New(refusals[0].Error() + b.uses.trail(in.ref.Use))
	}
	if len(in.unknown) > 0 {
		resource.Err = fmt.Errorf("it depends on %s, which is not known here", strings.Join(sortedSet(slices.Clone(in.unknown)), ", "))
	}
	resource.Desired = in.from.fields.Build(actual)
	return resource
}

// refs is graph.refs by the names that the manifest uses.
func (b *builder) refs(i int, field string) []manifest.Ref {
	refs := b.graph.refs(i, field)
	if len(b.aliases) > 0 {
		for k, ref := range refs {
			refs[k] = cmp.Or(b.aliases[ref], ref)
		}
		slices.SortFunc(refs, compareRefs)
	}
	return refs
}

// retired lists the uses that are absent.
func (e *evaluation) retired() (refs []manifest.Ref) {
	for _, in := range e.graph.instances {
		if in.isUse() && in.values.Absent() && in.doubt == nil {
			refs = append(refs, in.ref)
		}
	}
	return refs
}

// complete returns values with their content hashed and their patterns expanded.
func (b *builder) complete(i int, v schema.Values, problems *Problems) schema.Values {
	v, faults := b.host.files.hashed(b.graph.instances[i], v)
	*problems = append(*problems, faults...)
	if v["runOn"] != nil {
		v["runOn"] = append([]manifest.Ref{}, b.refs(i, "runOn")...)
	}
	return v
}

// hashed copies an instance's values, with a *manifest.Content for each file.
func (f *files) hashed(in *instance, v schema.Values) (_ schema.Values, problems Problems) {
	v = maps.Clone(v)
	for slot, value := range v {
		var err error
		switch value := value.(type) {
		case string:
			if slot == "content" {
				v[slot] = manifest.ContentOf([]byte(value))
			}
		case sourceFile:
			v[slot], err = f.content(string(value))
		case []treeEntry:
			v[slot], err = f.hashedTree(value)
		}
		if err != nil {
			delete(v, slot)
			problems.add(in.position(slot), "cannot read the content: %v", err)
		}
	}
	return v, problems
}
