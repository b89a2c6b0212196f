package render

import (
	"cmp"
	"crypto/sha256"
	"reflect"
	"slices"
	"strings"
	"sync"

	"kedge/internal/protocol"
	"kedge/internal/server/revision"
	"kedge/internal/values"
)

// sharedLayers returns the layers below the machine's own, lowest first.
func (r *Renderer) sharedLayers(m *Machine) []values.Layer {
	layers := []values.Layer{{Name: "account", Values: r.revision.Get(revision.Account, "").Values()}}
	add := func(kind revision.Kind, name string) {
		if document := r.revision.Get(kind, name); document != nil {
			layers = append(layers, values.Layer{Name: string(kind) + " " + name, Values: document.Values()})
		}
	}
	add(revision.Environment, m.Environment)
	add(revision.Ring, m.Ring)
	for _, role := range slices.SortedFunc(slices.Values(m.RoleNames), func(a, b string) int {
		return cmp.Or(cmp.Compare(r.revision.Get(revision.Role, a).Priority(), r.revision.Get(revision.Role, b).Priority()), strings.Compare(a, b))
	}) {
		add(revision.Role, role)
	}
	return layers
}

func ownLayer(m *Machine) values.Layer { return values.Layer{Name: "machine", Values: m.ConfigValues} }

func (r *Renderer) listMerge() values.ListMerge {
	return r.revision.Get(revision.Account, "").ListMerge()
}

// group is what the machines with one placement and one set of roles have in common.
type group struct {
	merged map[string]any
	// hash is the same in two revisions only if they give these machines the same.
	hash string
	// composed is for those that have no values of their own.
	composed func() *composed
}

type groupKey struct{ environment, ring, roles string }

func (r *Renderer) group(m *Machine) *group {
	key := groupKey{m.Environment, m.Ring, strings.Join(m.RoleNames, " ")}
	known, ok := r.groups.Load(key)
	if !ok {
		g := &group{merged: values.Merge(r.listMerge(), r.sharedLayers(m)...)}
		g.hash = r.hash(r.common(), key.environment, key.ring, key.roles, g.merged)
		g.composed = sync.OnceValue(func() *composed { return r.expand(g.merged, key.environment) })
		known, _ = r.groups.LoadOrStore(key, g)
	}
	return known.(*group)
}

func (r *Renderer) hashCommon() string {
	common := map[string]revision.Document{}
	for scope, document := range r.revision.All() {
		switch name := string(scope.Kind) + " " + scope.Name; scope.Kind {
		case revision.Secret, revision.Variable:
			common[name] = document
		case revision.Environment:
			common[name] = nil // a label is checked against the slugs
		}
	}
	return r.hash(r.listMerge(), common)
}

// composed is merged and expanded values. It is shared, and never changes.
type composed struct {
	values  protocol.Values
	secrets map[string]string
	places  values.Places
	hash    string
	err     error
}

func (r *Renderer) compose(m *Machine) *composed {
	g := r.group(m)
	if len(m.ConfigValues) == 0 {
		return g.composed()
	}
	return r.expand(values.Merge(r.listMerge(), values.Layer{Values: g.merged}, ownLayer(m)), m.Environment)
}

func (r *Renderer) expand(merged map[string]any, environment string) *composed {
	result := &composed{secrets: map[string]string{}, places: values.SecretPlaces(merged)}
	result.values, result.err = values.Expand(merged, func(ref values.Reference) (string, bool) {
		text, found := r.lookUp(ref, environment)
		if found && ref.Kind == values.Secret {
			result.secrets[ref.Name] = text
		}
		return text, found
	})
	if result.err == nil {
		result.hash = r.hash(result.values)
	}
	return result
}

func (r *Renderer) lookUp(ref values.Reference, environment string) (string, bool) {
	if ref.Kind == values.Secret {
		secret := r.secret(ref.Name, environment)
		return secret.text, secret.found
	}
	return r.revision.Get(revision.Variable, ref.Name).Value()
}

type (
	secretKey  struct{ name, environment string }
	openSecret struct {
		text  string
		sum   [sha256.Size]byte
		found bool
	}
)

// secret prefers the environment's own value.
func (r *Renderer) secret(name, environment string) openSecret {
	key := secretKey{name, environment}
	if known, ok := r.secrets.Load(key); ok {
		return known.(openSecret)
	}
	versions := r.revision.Get(revision.Secret, name).Versions()
	version, found := versions[environment]
	if !found {
		version, found = versions[""]
	}
	var secret openSecret
	if found {
		secret.text, secret.found = r.account.Unseal(name, version)
		secret.sum = sha256.Sum256([]byte(secret.text))
	}
	r.secrets.Store(key, secret)
	return secret
}

// Explain returns a machine's values and the layer of each, with secrets masked.
func (r *Renderer) Explain(m *Machine) protocol.MergedValues {
	result := protocol.MergedValues{Sources: []protocol.ValueSource{}, Waiting: []protocol.WaitingChange{}}
	if err := r.compose(m).err; err != nil {
		result.Error = err.Error()
	}
	layers := append(r.sharedLayers(m), ownLayer(m))
	for i, layer := range layers {
		masked, err := values.Expand(layer.Values, func(ref values.Reference) (string, bool) {
			text, found := r.lookUp(ref, m.Environment)
			switch {
			case !found:
				return "{{ " + ref.String() + " }}", true
			case ref.Kind == values.Secret:
				return values.Mask, true
			}
			return text, true
		})
		if err == nil {
			layers[i].Values = masked
		}
	}
	result.Values = values.Merge(r.listMerge(), layers...)
	for _, leaf := range values.Explain(r.listMerge(), layers...) {
		result.Sources = append(result.Sources, protocol.ValueSource{
			Path: strings.Join(leaf.Path, "."), Value: leaf.Value, Layer: strings.Join(leaf.Layers, " + "),
		})
	}
	return result
}

// Altered lists the merged values that differ between two renderings of one machine, as the second has them.
// One that it lacks has no layer.
func Altered(from *Renderer, was *Machine, to *Renderer, is *Machine) []protocol.ValueSource {
	// The values are compared before their secrets are masked, or a rotation would not show.
	before, after := from.compose(was).values, to.compose(is).values
	shown, altered := to.Explain(is), []protocol.ValueSource{}
	if before == nil || after == nil {
		before, after = from.Explain(was).Values, shown.Values
	}
	leaves := func(merged protocol.Values) map[string]any {
		byPath := map[string]any{}
		for _, leaf := range values.Explain(values.Replace, values.Layer{Values: merged}) {
			byPath[strings.Join(leaf.Path, ".")] = leaf.Value
		}
		return byPath
	}
	old, current := leaves(before), leaves(after)
	for _, source := range shown.Sources {
		if value, had := old[source.Path]; !had || !reflect.DeepEqual(value, current[source.Path]) {
			altered = append(altered, source)
		}
		delete(old, source.Path)
	}
	for path := range old {
		altered = append(altered, protocol.ValueSource{Path: path})
	}
	slices.SortFunc(altered, func(a, b protocol.ValueSource) int { return strings.Compare(a.Path, b.Path) })
	return altered
}
