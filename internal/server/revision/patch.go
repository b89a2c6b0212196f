package revision

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"kedge/internal/phrase"
)

// Key is the path to a scalar, a list or an empty map in a document, or to a map that has replaced one of those.
type Key []string

// String names a value by its path in its layer, and anything else by its field.
func (k Key) String() string {
	if len(k) > 1 && k[0] == fieldValues {
		k = k[1:]
	}
	return strings.Join(k, ".")
}

// ValueKey is the key of an environment's own value of a secret. Without an environment it is that of the
// secret's default, and of a variable's value.
func ValueKey(environment string) Key {
	if environment == "" {
		return Key{fieldValue}
	}
	return Key{fieldEnvironments, environment}
}

// Keys are sorted, and none lies below another.
type Keys []Key

// Names returns the first keys in words, each cut to a length that a sentence can hold.
func (keys Keys) Names(limit int) []string {
	const maxNameBytes = 200
	names := make([]string, min(len(keys), limit))
	for i := range names {
		names[i] = phrase.Clip(keys[i].String(), maxNameBytes)
	}
	return names
}

// Diff lists the keys at which two documents differ.
func Diff(before, after Document) Keys { return diff(nil, nil, before, after) }

func diff(keys Keys, path Key, before, after map[string]any) Keys {
	names := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		was, had := before[name]
		is, has := after[name]
		if had == has && reflect.DeepEqual(was, is) {
			continue
		}
		key := append(slices.Clip(path), name)
		wasMap, wasOne := was.(map[string]any)
		isMap, isOne := is.(map[string]any)
		if (wasOne || !had) && (isOne || !has) && len(wasMap)+len(isMap) > 0 {
			keys = diff(keys, key, wasMap, isMap)
		} else {
			keys = append(keys, key)
		}
	}
	return keys
}

func (k Key) covers(other Key) bool { return len(k) <= len(other) && slices.Equal(k, other[:len(k)]) }

// covers reports whether key is one of keys, or lies below one.
func (keys Keys) covers(key Key) bool {
	at, found := slices.BinarySearchFunc(keys, key, slices.Compare)
	return found || at > 0 && keys[at-1].covers(key)
}

// Overlaps reports whether an edit of keys touches one of others.
func (keys Keys) Overlaps(others Keys) bool {
	return slices.ContainsFunc(others, keys.covers) || slices.ContainsFunc(keys, others.covers)
}

// Union returns the keys that cover both.
func (keys Keys) Union(others Keys) (union Keys) {
	all := slices.Concat(keys, others)
	slices.SortFunc(all, slices.Compare)
	for _, key := range all {
		if len(union) == 0 || !union[len(union)-1].covers(key) {
			union = append(union, key)
		}
	}
	return union
}

// MissingFrom returns those keys at which a document has nothing.
func (keys Keys) MissingFrom(d Document) Keys {
	return slices.DeleteFunc(slices.Clone(keys), func(key Key) bool {
		level := map[string]any(d)
		for _, name := range key[:len(key)-1] {
			level, _ = level[name].(map[string]any)
		}
		_, has := level[key[len(key)-1]]
		return has
	})
}

// Graft returns the document with what from has, or lacks, at these keys. It shares the rest with both.
func (d Document) Graft(from Document, keys Keys) Document { return graft(d, from, keys, 0) }

func graft(into, from map[string]any, keys Keys, depth int) map[string]any {
	grafted := make(map[string]any, len(into))
	maps.Copy(grafted, into)
	for len(keys) > 0 {
		name, count := keys[0][depth], 1
		for count < len(keys) && keys[count][depth] == name {
			count++
		}
		value, has := from[name]
		if len(keys[0]) > depth+1 {
			below, wasMap := into[name].(map[string]any)
			source, isMap := value.(map[string]any)
			if below = graft(below, source, keys[:count], depth+1); len(below) > 0 || isMap {
				value, has = below, true
			} else if value, has = into[name]; wasMap {
				has = false // it was there only to hold these keys
			}
		}
		if grafted[name] = value; !has {
			delete(grafted, name)
		}
		keys = keys[count:]
	}
	return grafted
}

// Only returns what the document has at these keys.
func (d Document) Only(keys Keys) Document { return Document(nil).Graft(d, keys) }

// Patch is an edit of one document. Its field names are a storage format.
type Patch struct {
	Scope Scope `json:"scope"`
	Keys  Keys  `json:"keys"`
	// Before and After hold only those keys.
	Before Document `json:"before,omitempty"`
	After  Document `json:"after,omitempty"`
}

// NewPatch describes an edit of these keys.
func NewPatch(scope Scope, keys Keys, before, after Document) Patch {
	return Patch{Scope: scope, Keys: keys, Before: before.Only(keys), After: after.Only(keys)}
}

// Under returns what is left of the patch once a later one has taken effect everywhere.
func (p Patch) Under(later Patch) Patch {
	keys := slices.DeleteFunc(slices.Clone(p.Keys), later.Keys.covers)
	return NewPatch(p.Scope, keys, p.Before.Graft(later.After, later.Keys), p.After.Graft(later.After, later.Keys))
}

// Overlay is one side of a patch, to lay over the stored document.
type Overlay struct {
	// Number tells the patch from the others of its account.
	Number int64
	*Patch
	// Reverse lays the earlier values.
	Reverse bool
}

// View is how what one machine is given differs from what is stored. The overlays apply in order.
type View []Overlay

// Of returns a stored document as the view has it.
func (v View) Of(scope Scope, stored Document) Document {
	seen := stored
	for _, o := range v {
		switch {
		case o.Scope != scope:
		case o.Reverse:
			seen = seen.Graft(o.Before, o.Keys)
		default:
			seen = seen.Graft(o.After, o.Keys)
		}
	}
	if stored == nil && len(seen) == 0 {
		return nil
	}
	return seen
}
