package fleet

import (
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/yamldoc"
	"kedge/internal/manifest"
	"kedge/internal/values"
)

// stack is what all hosts that match the same layers have in common.
type stack struct {
	layers []*layer
	// resources is sorted by the names as they are declared.
	resources []*merged
	values    *layerValues
	// linked is the last set of instances that was linked, which the next host's is likely to resemble.
	linked atomic.Pointer[graph]
	// order is the permutation that last sorted the instances of the layers and their modules.
	order atomic.Pointer[[]int]
}

// idsKey makes a memo's key from a list of things with ids.
func idsKey[T any](list []T, id func(T) int) string {
	key := make([]byte, 0, 32)
	for _, item := range list {
		key = binary.AppendUvarint(key, uint64(id(item)))
	}
	return string(key)
}

func layersKey(layers []*layer) string { return idsKey(layers, func(l *layer) int { return l.id }) }

func compareRefs(a, b manifest.Ref) int {
	if a.Type == b.Type {
		if a.Use != b.Use {
			return cmp.Compare(a.Use, b.Use)
		}
		return cmp.Compare(a.Name, b.Name)
	}
	if order := slices.Index(manifest.Types, a.Type) - slices.Index(manifest.Types, b.Type); order != 0 {
		return order
	}
	return cmp.Compare(a.Type, b.Type)
}

func (r *Repository) stack(labels map[string]string) *stack {
	layers := r.index.matching(labels)
	return r.stacks.get(layersKey(layers), func() *stack {
		s := &stack{layers: layers, values: r.layerValues(layers)}
		var all []*declaration
		for _, layer := range layers {
			all = append(all, layer.declarations...)
		}
		slices.SortFunc(all, func(a, b *declaration) int { return cmp.Or(compareRefs(a.key(), b.key()), a.layer.id-b.layer.id) })
		for len(all) > 0 {
			count := 1
			for count < len(all) && all[count].key() == all[0].key() {
				count++
			}
			s.resources, all = append(s.resources, r.merge(all[:count])), all[count:]
		}
		return s
	})
}

// sorted tries the order of the last host first, since checking it is much quicker than sorting.
func (s *stack) sorted(instances []*instance) []*instance {
	sorted := make([]*instance, len(instances))
	arrange := func(order []int) {
		for i, from := range order {
			sorted[i] = instances[from]
		}
	}
	if last := s.order.Load(); last != nil && len(*last) == len(instances) {
		if arrange(*last); slices.IsSortedFunc(sorted, byRef) {
			return sorted
		}
	}
	order := make([]int, len(instances))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return byRef(instances[a], instances[b]) })
	s.order.Store(&order)
	arrange(order)
	return sorted
}

// layerValues is the merged values of some layers.
type layerValues struct {
	key      string
	layers   []*layer
	merged   map[string]any
	problems Problems
}

func (r *Repository) layerValues(layers []*layer) *layerValues {
	layers = slices.DeleteFunc(slices.Clone(layers), func(l *layer) bool { return len(l.values) == 0 })
	key := layersKey(layers)
	return r.values.get(key, func() *layerValues {
		v := &layerValues{key: key, layers: layers}
		v.merged = values.Merge(values.Replace, v.named()...)
		for i := 1; i < len(layers); i++ {
			if layers[i].precedence == layers[i-1].precedence {
				v.findConflicts()
				break
			}
		}
		return v
	})
}

// named calls each layer by its directory, which unlike its name is unique even in a faulty repository.
func (v *layerValues) named() []values.Layer {
	named := make([]values.Layer, len(v.layers))
	for i, layer := range v.layers {
		named[i] = values.Layer{Name: layer.dir, Values: layer.values}
	}
	return named
}

func (v *layerValues) layer(dir string) *layer {
	return v.layers[slices.IndexFunc(v.layers, func(l *layer) bool { return l.dir == dir })]
}

func (v *layerValues) findConflicts() {
	for _, leaf := range values.Explain(values.Replace, v.named()...) {
		winner := v.layer(leaf.Layers[len(leaf.Layers)-1])
		for _, origin := range leaf.Overrode {
			if rival := v.layer(origin.Layer); rival.precedence == winner.precedence && !reflect.DeepEqual(origin.Value, leaf.Value) {
				v.problems.addConflict("values."+strings.Join(leaf.Path, "."), winner, winner.valueAt(leaf.Path), rival, rival.valueAt(leaf.Path))
			}
		}
	}
}

func (p *Problems) addConflict(what string, one *layer, oneAt Position, other *layer, otherAt Position) {
	p.addMendable(oneAt, "layers %s and %s (%s) give %s different values at precedence %d; raise the one that should win",
		one.name, other.name, otherAt, what, one.precedence)
}

// valueAt finds where a layer sets a value.
func (l *layer) valueAt(keys []string) Position {
	at, node := l.at, l.valuesNode
	for _, name := range keys {
		parent := node
		node = &yaml.Node{}
		for key, value := range yamldoc.Pairs(parent) {
			if key.Value == name {
				at.Line, at.Column, node = key.Line, key.Column, value
			}
		}
	}
	return at
}
