package template

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"strconv"
)

// Marked is Value for a result that other templates will read, such as a module's parameter. Its text keeps
// its origin, and a list or a map may hold entries that are Unknown.
func (t *Template) Marked(scope *Scope) (any, error) {
	s := state{Scope: scope, included: &origin{}}
	if t.only == nil {
		err := t.body(&s, nil)
		return s.included.of(s.out.String()), err
	}
	value, err := t.only(&s, nil)
	if err != nil {
		return nil, err
	}
	// Values may share their entries, so handing one on must cost what writing it out would.
	v := survey{Scope: scope}
	if err = v.walk(value, 0); err == nil {
		err = scope.spend(v.size)
	}
	return value, t.errorAt(0, err)
}

// IsAction reports whether the template is one placeholder, whose value keeps its type.
func (t *Template) IsAction() bool { return t.only != nil }

// Deferred stands for a value that can only be computed with its secrets.
func Deferred(basis string) Unknown { return Unknown{Key: Secrets, Basis: basis, ofSecret: true} }

// IsMarked reports whether a value is text with an origin, which it would lose if it were respelt.
func IsMarked(value any) bool {
	_, is := value.(*traced)
	return is
}

// Put sets an entry of a map, whose key keeps its origin.
func Put(object map[string]any, key, value any) error {
	text, err := Text(key)
	if err != nil {
		return err
	}
	if from, is := key.(*traced); is && from.secret {
		return errors.New("a key cannot be a secret")
	} else if is {
		value = outsideKey{value, from.outside[0].source}
	}
	object[text] = value
	return nil
}

// SecretPlaces lists where a value, which lies at place, holds a secret or waits for one.
func SecretPlaces(value any, place []string) (places [][]string) {
	switch value := value.(type) {
	case *traced:
		if value.secret {
			return [][]string{place}
		}
	case Unknown:
		return [][]string{place}
	case []any, map[string]any:
		entries, _ := Entries(value)
		for _, entry := range entries {
			key, _ := Text(entry.Key)
			places = append(places, SecretPlaces(entry.Value, append(slices.Clip(place), key))...)
		}
	}
	return places
}

// AppendMarked encodes a value with its origins. Templates cannot tell two values with one encoding apart.
func AppendMarked(out []byte, value any) []byte {
	text := func(kind byte, texts ...string) []byte {
		out = append(out, kind)
		for _, text := range texts {
			out = append(binary.AppendUvarint(out, uint64(len(text))), text...)
		}
		return out
	}
	switch value := value.(type) {
	case nil:
		return text('-')
	case string:
		return text('s', value)
	case Unknown:
		return text('u', value.Key, value.Basis)
	case outsideKey:
		return AppendMarked(text('k', value.source), value.entry)
	case *traced:
		for _, p := range value.outside {
			text('o', p.text, p.source)
		}
		return text('t', value.text, value.standIn, strconv.FormatBool(value.secret), strconv.FormatBool(value.computed))
	case []any:
		text('[')
		for _, item := range value {
			out = AppendMarked(out, item)
		}
		return text(']')
	case map[string]any:
		text('{')
		for _, key := range slices.Sorted(maps.Keys(value)) {
			out = AppendMarked(text(':', key), value[key])
		}
		return text('}')
	}
	spelt, _ := Text(value)
	return text('v', spelt)
}

// Spent returns the bytes and the steps that the scope's templates have taken.
func (s *Scope) Spent() (output, steps int) { return s.output, s.steps }

// noteWithin notes the unknown entries of a list or a map that is used whole, and returns the first.
func (s *Scope) noteWithin(collection any) (first any) {
	switch collection.(type) {
	case []any, map[string]any:
		mapScalars(collection, func(scalar any) any {
			if isUnknown(s.note(scalar)) && (first == nil || scalar.(Unknown).Key < first.(Unknown).Key) {
				first = scalar
			}
			return nil
		})
	}
	return first
}

// Shown copies a value for people: without marks, and with each entry that is unknown as a placeholder.
func Shown(value any) any {
	return mapScalars(unmarked(value), func(scalar any) any {
		if isUnknown(scalar) {
			scalar, _ = Text(scalar)
		}
		return scalar
	})
}
