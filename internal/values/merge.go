// Package values merges layers of configuration data, expands their references to secrets and
// variables, and hides secrets in output.
//
// A value is what encoding/json decodes with UseNumber: map[string]any, []any, or a scalar. No function
// here changes its arguments or returns a map or list that shares memory with them.
package values

import (
	"maps"
	"slices"
)

// ListMerge says what happens when two layers both set a list.
type ListMerge string

// The ways to merge lists. The zero value replaces.
const (
	Replace ListMerge = "replace"
	Concat  ListMerge = "concat"
)

// Layer is one named source of values.
type Layer struct {
	Name   string
	Values map[string]any
}

// Merge folds layers, lowest precedence first. Maps merge key by key; anywhere else the higher layer wins.
// Null is a scalar like any other: it replaces what lies below, and its key stays. The result is never nil.
func Merge(lists ListMerge, layers ...Layer) map[string]any {
	merged := map[string]any{}
	for _, layer := range layers {
		mergeInto(merged, layer.Values, lists)
	}
	return merged
}

func mergeInto(lower, higher map[string]any, lists ListMerge) {
	for key, value := range higher {
		if !combines(lower[key], value, lists) {
			lower[key] = Clone(value)
		} else if object, ok := value.(map[string]any); ok {
			mergeInto(lower[key].(map[string]any), object, lists)
		} else {
			lower[key] = append(lower[key].([]any), Clone(value).([]any)...)
		}
	}
}

// combines reports whether higher adds to lower instead of replacing it.
func combines(lower, higher any, lists ListMerge) bool {
	switch higher.(type) {
	case map[string]any:
		_, ok := lower.(map[string]any)
		return ok
	case []any:
		_, ok := lower.([]any)
		return ok && lists == Concat
	}
	return false
}

// Clone copies a value with all its maps and lists.
func Clone(value any) any { return MapScalars(value, func(scalar any) any { return scalar }) }

// MapStrings copies a value, passing each string that is not a key through change.
func MapStrings[T any](value any, change func(string) T) any {
	return MapScalars(value, func(scalar any) any {
		if text, is := scalar.(string); is {
			return change(text)
		}
		return scalar
	})
}

// MapScalars copies a value, passing all that is no list, map or key through change.
func MapScalars(value any, change func(any) any) any {
	switch typed := value.(type) {
	case map[string]any:
		object := make(map[string]any, len(typed))
		for key, member := range typed {
			object[key] = MapScalars(member, change)
		}
		return object
	case []any:
		list := make([]any, len(typed))
		for i, item := range typed {
			list[i] = MapScalars(item, change)
		}
		return list
	}
	return change(value)
}

// Leaf is a merged scalar, list or empty map, and where it came from.
type Leaf struct {
	Path  []string
	Value any
	// Layers set the value, lowest first. There are several only for a concatenated list or an empty map.
	Layers []string
	// Overrode is what lower layers had at this path, lowest first.
	Overrode []Origin
}

// Origin is the value that one layer gave to a path.
type Origin struct {
	Layer string
	Value any
}

// Explain lists the leaves of what Merge returns for the same arguments, ordered by path.
func Explain(lists ListMerge, layers ...Layer) []Leaf {
	origins := make([]Origin, len(layers))
	for i, layer := range layers {
		origins[i] = Origin{layer.Name, layer.Values}
	}
	return explain(nil, nil, Merge(lists, layers...), origins, 0, lists)
}

// explain appends the leaves below path. The origins before index live were cut off at or above path.
func explain(leaves []Leaf, path []string, merged map[string]any, origins []Origin, live int, lists ListMerge) []Leaf {
	for _, key := range slices.Sorted(maps.Keys(merged)) {
		below, winner := descend(origins, live, key, lists)
		keyPath := append(slices.Clip(path), key)
		if object, ok := merged[key].(map[string]any); ok && len(object) > 0 {
			leaves = explain(leaves, keyPath, object, below, winner, lists)
			continue
		}
		leaf := Leaf{Path: keyPath, Value: merged[key]}
		for _, origin := range below[:winner] {
			leaf.Overrode = append(leaf.Overrode, Origin{origin.Layer, Clone(origin.Value)})
		}
		for _, origin := range below[winner:] {
			leaf.Layers = append(leaf.Layers, origin.Layer)
		}
		leaves = append(leaves, leaf)
	}
	return leaves
}

// descend returns the origins that set key, and the index of the first that is part of the merged value.
func descend(origins []Origin, live int, key string, lists ListMerge) (below []Origin, winner int) {
	for i, origin := range origins {
		object, _ := origin.Value.(map[string]any)
		value, ok := object[key]
		switch {
		case !ok:
			continue
		case i < live:
			winner = len(below) + 1
		case len(below) > 0 && !combines(below[len(below)-1].Value, value, lists):
			winner = len(below)
		}
		below = append(below, Origin{origin.Layer, value})
	}
	return below, winner
}
