package template

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxDepth bounds how deeply the lists and maps that a template makes are nested.
const maxDepth = 64

// survey walks a value. Lists may share their entries, so a few steps could otherwise make one that takes
// years to write out.
type survey struct {
	*Scope
	size int
	// unknown is the first unknown entry.
	unknown any
}

// made returns a new list or map, or else the unknown entry that it holds at any depth.
func (s *Scope) made(collection any) (any, error) {
	v := survey{Scope: s}
	if err := v.walk(collection, 0); err != nil {
		return nil, err
	}
	if v.unknown != nil {
		return s.note(v.unknown), nil
	}
	return collection, s.affords(v.size)
}

func (v *survey) walk(value any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("the value is past the nesting %w of %d", ErrLimit, maxDepth)
	}
	v.size += depth
	switch value.(type) {
	case nil:
	case Unknown:
		if v.unknown == nil {
			v.unknown = value
		}
	case []any, map[string]any:
		entries, _ := Entries(value)
		for _, entry := range entries {
			if _, isIndex := entry.Key.(int); !isIndex {
				key, _ := Text(entry.Key)
				v.size += len(key)
			}
			if err := v.walk(entry.Value, depth+1); err != nil {
				return err
			}
		}
	default:
		text, _ := Text(value)
		v.size += len(text)
	}
	return v.step()
}

// asList and asMap take what get yields for a missing key as empty.
func asList(value any) ([]any, error) {
	list, is := value.([]any)
	if !is && value != absent {
		return nil, fmt.Errorf("%s is not a list", describe(value))
	}
	return list, nil
}

func asMap(value any) (map[string]any, error) {
	object, is := value.(map[string]any)
	if !is && value != absent {
		return nil, fmt.Errorf("%s is not a map", describe(value))
	}
	return object, nil
}

func makeList(s *Scope, args []any) (any, error) { return s.made(args) }

func concat(s *Scope, args []any) (any, error) {
	all := []any{}
	for _, arg := range args {
		list, err := asList(arg)
		if err == nil {
			err = s.work(len(list))
		}
		if err != nil {
			return nil, err
		}
		all = append(all, list...)
	}
	return s.made(all)
}

func appendTo(s *Scope, args []any) (any, error) { return concat(s, []any{args[0], args[1:]}) }

func makeDict(s *Scope, args []any) (any, error) {
	if len(args)%2 != 0 {
		return nil, errors.New("its last key has no value")
	}
	object := make(map[string]any, len(args)/2)
	for pair := range slices.Chunk(args, 2) {
		if err := Put(object, pair[0], pair[1]); err != nil {
			return nil, err
		}
	}
	return s.made(object)
}

// keys lists, in order, the keys that range would.
func keys(s *Scope, args []any) (any, error) {
	object, err := asMap(args[0])
	if err != nil {
		return nil, err
	}
	list := make([]any, 0, len(object))
	for _, key := range slices.Sorted(maps.Keys(object)) {
		list = append(list, entryOf(object, key).Key)
	}
	return list, s.work(len(list))
}

func hasKey(s *Scope, args []any) (any, error) {
	object, err := asMap(args[0])
	if err != nil {
		return nil, err
	}
	key, err := Text(args[1])
	if err != nil {
		return nil, err
	}
	value, found := s.child(object, key)
	if isUnknown(value) {
		return value, nil
	}
	return found, nil
}

// has compares text, as eq does.
func has(s *Scope, args []any) (any, error) {
	list, err := asList(args[1])
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(list, isUnknown) {
		return s.noteWithin(list), nil
	}
	words, err := texts(append([]any{args[0]}, list...))
	if err != nil {
		return nil, err
	}
	return slices.Contains(words[1:], words[0]), s.work(len(list))
}

func kindIs(_ *Scope, args []any) (any, error) {
	kinds := []string{"string", "bool", "int", "float64", "slice", "map"}
	if kind, _ := args[0].(string); !slices.Contains(kinds, kind) {
		return nil, fmt.Errorf("the kind must be one of %s", strings.Join(kinds, ", "))
	}
	return args[0] == kindOf(args[1]), nil
}

func kindOf(value any) string {
	switch value.(type) {
	case nil:
		return ""
	case string, *traced:
		return "string"
	case bool:
		return "bool"
	case []any:
		return "slice"
	case map[string]any:
		return "map"
	case json.Number, float64:
		if text, _ := Text(value); strings.ContainsAny(text, ".eE") {
			return "float64"
		}
	}
	return "int"
}

func ternary(_ *Scope, args []any) (any, error) {
	if Truth(args[2]) {
		return args[0], nil
	}
	return args[1], nil
}
