package fleet

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
	"kedge/internal/schema"
	"kedge/internal/values"
)

// manifest hashes the content, reads the secrets and types the result.
func (e *evaluation) manifest() (*manifest.Manifest, error) {
	if err := e.err(); err != nil {
		return nil, err
	}
	b := &builder{evaluation: e, redactor: values.NewRedactor(e.host.target.KnownSecrets...)}
	instances := e.graph.instances
	resources, problems := make([]*manifest.Resource, len(instances)), make([]Problems, len(instances))
	inParallel(len(instances), func(i int) {
		if !instances[i].dropped() {
			resources[i] = b.resource(i, &problems[i])
		}
	})
	if err := slices.Concat(problems...).err(); err != nil {
		return nil, err
	}
	resources = slices.DeleteFunc(resources, func(r *manifest.Resource) bool { return r == nil })
	return &manifest.Manifest{
		Host: e.host.target.Host, Digest: manifestDigest(resources), Resources: resources, Secrets: e.secrets(), Policy: e.policy,
	}, nil
}

// builder turns the instances of one host into resources.
type builder struct {
	*evaluation
	redactor *values.Redactor
	// secrets makes every resource see one value of each, and lookup guards Target.Secret.
	secrets memo[string]
	lookup  sync.Mutex
}

func (b *builder) resource(i int, problems *Problems) *manifest.Resource {
	in := b.graph.instances[i]
	resource := &manifest.Resource{
		Ref:            in.ref,
		Requires:       b.graph.refs(i, "requires"),
		RestartOn:      b.graph.refs(i, "restartOn"),
		ReloadOn:       b.graph.refs(i, "reloadOn"),
		RebootRequired: schema.Get[bool](in.values, "rebootRequired"),
		ReportDrift:    in.values["drift"] == "report",
		Prune:          in.pruning(),
	}
	public, redacted := b.redact(in.values)
	resource.Sensitive = in.isSensitive() || redacted
	public = b.complete(i, public, problems)
	resource.Digest = resourceDigest(in, public)

	actual := public
	if len(in.secrets) > 0 || redacted {
		var revealed schema.Values
		revealed, resource.Err = b.reveal(in)
		actual = b.complete(i, revealed, problems)
	}
	if len(in.unknown) > 0 {
		resource.Err = fmt.Errorf("it depends on %s, which is not known here", strings.Join(sortedSet(slices.Clone(in.unknown)), ", "))
	}
	resource.Desired = in.from.fields.Build(actual)
	return resource
}

func (in *instance) pruning() manifest.Pruning {
	decides := in.from.top().layer
	for _, d := range in.from.declarations {
		if d.layer.prune != nil {
			decides = d.layer
		}
	}
	return manifest.Pruning{Own: schema.Optional[bool](in.values, "prune"), Layer: decides.name, OfLayer: decides.prune}
}

func (in *instance) isSensitive() bool {
	declared := in.values["sensitive"]
	return in.sensitive || declared != nil && declared != false
}

// complete returns values with their content hashed and their patterns expanded.
func (b *builder) complete(i int, v schema.Values, problems *Problems) schema.Values {
	v, faults := b.host.files.hashed(b.graph.instances[i], v)
	*problems = append(*problems, faults...)
	if v["runOn"] != nil {
		v["runOn"] = append([]manifest.Ref{}, b.graph.refs(i, "runOn")...)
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

// redact hides the secrets that came inside the target's values, and reports whether there were any.
func (b *builder) redact(v schema.Values) (schema.Values, bool) {
	if b.redactor == nil {
		return v, false
	}
	public, redacted := maps.Clone(v), false
	hide := func(text string) string {
		hidden := b.redactor.String(text)
		redacted = redacted || hidden != text
		return hidden
	}
	for slot, value := range v {
		public[slot] = mapTexts(value, hide)
	}
	return public, redacted
}

// mapTexts copies the value of a field, with each text in it changed.
func mapTexts(value any, change func(string) string) any {
	switch value := value.(type) {
	case string:
		return change(value)
	case schema.Pending:
		return schema.Pending{Written: mapTexts(value.Written, change)}
	case []string:
		list := slices.Clone(value)
		for i := range list {
			list[i] = change(list[i])
		}
		return list
	case map[string]string:
		pairs := maps.Clone(value)
		for key := range pairs {
			pairs[key] = change(pairs[key])
		}
		return pairs
	}
	return value
}

// revealing is a host's data with its real secrets, for one resource.
type revealing struct {
	*host
	builder *builder
	err     error
}

func (r *revealing) Secret(name string) (string, error) {
	secret, err := r.builder.secrets.try(name, func() (string, error) {
		if r.target.Secret == nil {
			return "", errors.New("there are no secrets here")
		}
		r.builder.lookup.Lock()
		defer r.builder.lookup.Unlock()
		return r.target.Secret(name)
	})
	if err != nil {
		r.err = fmt.Errorf("cannot read the secret %s: %w", name, err)
	}
	return secret, err
}

// reveal renders an instance again with its secrets. After an error, the fields that need one stay pending.
func (b *builder) reveal(in *instance) (schema.Values, error) {
	if len(in.secrets) == 0 {
		return in.values, nil
	}
	data := &revealing{host: b.host, builder: b}
	revealed := in.from.instantiate(b.host.files, &template.Scope{Data: data, Item: in.item}, in.ref.Name)
	switch {
	case data.err != nil:
		return in.values, data.err
	case len(revealed.problems) > 0:
		// A message quotes the value only after this, and even part of a secret must not show.
		message, _, _ := strings.Cut(revealed.problems[0].Message, `, not "`)
		return in.values, fmt.Errorf("cannot use the secret: %s: %s", revealed.problems[0].Position, message)
	}
	return revealed.values, nil
}
