package fleet

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"kedge/internal/fleet/yamldoc"
)

// hostLabel holds the name of every host.
const hostLabel = "datum/host"

func isControlPlaneLabel(key string) bool { return strings.HasPrefix(key, "kedge/") }

// term is one condition of a match: that a label is one of values or, if there are none, that it exists.
type term struct {
	label   string
	values  []string
	negated bool
}

func (t term) holds(labels map[string]string) bool {
	value, exists := labels[t.label]
	return t.negated != (exists && (t.values == nil || slices.Contains(t.values, value)))
}

// reason says why a term holds or does not.
func (t term) reason(labels map[string]string) string {
	value, exists := labels[t.label]
	among := slices.Contains(t.values, value)
	switch {
	case !exists:
		return t.label + " is not set"
	case t.values == nil || among && len(t.values) == 1:
		return fmt.Sprintf("%s is %s", t.label, value)
	case among:
		return fmt.Sprintf("%s is %s, one of %s", t.label, value, strings.Join(t.values, ", "))
	}
	return fmt.Sprintf("%s is %s, not %s", t.label, value, strings.Join(t.values, " or "))
}

func (f *documentFile) decodeMatch(match *yaml.Node) []term {
	var terms []term
	for key, operand := range yamldoc.Pairs(match) {
		// An empty term would widen the layer to every host.
		if yamldoc.IsNull(operand) {
			f.fail(key, "the term %q has no value", key.Value)
		}
		switch key.Value {
		case "labels":
			for label, value := range yamldoc.Pairs(f.mapping(operand, key.Value)) {
				terms = append(terms, term{label: label.Value, values: []string{f.scalar(value, "a label to match (oneOf takes a list)")}})
			}
		case "oneOf", "noneOf":
			for label, list := range yamldoc.Pairs(f.mapping(operand, key.Value)) {
				terms = append(terms, term{label.Value, append([]string{}, f.scalars(list, key.Value)...), key.Value == "noneOf"})
			}
		case "has", "missing":
			for _, label := range f.scalars(operand, key.Value) {
				terms = append(terms, term{label: label, negated: key.Value == "missing"})
			}
		default:
			f.failUnknownKey(key, "match", "labels", "oneOf", "noneOf", "has", "missing")
			terms = append(terms, term{values: []string{}})
		}
	}
	return terms
}

func (l *layer) matches(labels map[string]string) bool {
	return !slices.ContainsFunc(l.match, func(t term) bool { return !t.holds(labels) })
}

// layerIndex finds a host's layers without trying them all, since a fleet may have one for each host.
type layerIndex struct {
	// byLabel files a layer under the values of one term that it needs. The others are unfiled.
	byLabel map[labelValue][]*layer
	unfiled []*layer
}

type labelValue struct{ label, value string }

func newLayerIndex(layers []*layer) layerIndex {
	index := layerIndex{byLabel: map[labelValue][]*layer{}}
	for _, layer := range layers {
		var chosen *term
		for i, t := range layer.match {
			if !t.negated && t.values != nil && (chosen == nil || t.label == hostLabel) {
				chosen = &layer.match[i]
			}
		}
		if chosen == nil {
			index.unfiled = append(index.unfiled, layer)
			continue
		}
		for _, value := range chosen.values {
			key := labelValue{chosen.label, value}
			index.byLabel[key] = append(index.byLabel[key], layer)
		}
	}
	return index
}

// matching returns a host's layers in the order of folding.
func (x layerIndex) matching(labels map[string]string) []*layer {
	found := append(make([]*layer, 0, len(x.unfiled)+len(labels)), x.unfiled...)
	for label, value := range labels {
		found = append(found, x.byLabel[labelValue{label, value}]...)
	}
	found = slices.DeleteFunc(found, func(l *layer) bool { return !l.matches(labels) })
	slices.SortFunc(found, func(a, b *layer) int { return a.id - b.id })
	return slices.Compact(found)
}
