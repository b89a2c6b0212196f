package template

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/fleet/suggest"
)

const (
	// MaxSize is the size of the largest template.
	MaxSize = 16 << 20
	// maxOutput and maxSteps bound all that is rendered in one Scope.
	maxOutput = 32 << 20
	maxSteps  = 5_000_000
	// maxCalls bounds how deeply defined templates call each other.
	maxCalls = 64
)

// ErrLimit marks a template that is too large, writes too much or runs too long.
var ErrLimit = errors.New("limit")

// Unknown stands for data that will exist only where the template is really used. All that is computed
// from it is unknown too, and a branch or a loop that depends on it is left out.
type Unknown struct {
	Key string
	// Basis, for one that a template has made, changes with all that is known of it.
	Basis string
	// ofSecret means that it waits only for a secret, which every real use has.
	ofSecret bool
}

// StandIn is what Data gives for a secret where that must not or cannot be read.
func StandIn(name string) string { return "<secret " + name + ">" }

// Data is what templates read. Its values have JSON's types, or are Unknown, and may have been through a Marker.
type Data interface {
	// Root returns any root but secrets and item.
	Root(name string) any
	Secret(name string) (string, error)
	// MayExist reports whether a key that is absent here is unknown, rather than a mistake.
	MayExist(ref Ref) bool
}

// Scope is one use of some templates, which share its limits.
type Scope struct {
	Data Data
	// Item is the entry of a forEach, or nil.
	Item map[string]any
	// Unknown gains a key each time that an unknown one is read.
	Unknown []string
	// Deferred counts the helpers that had no answer for a StandIn.
	Deferred int
	// Blank is where in its template's output the last placeholder stood that wrote nothing.
	Blank int
	// Secrets counts the placeholders that have written something secret, and Computed has the lines among
	// those that a helper made.
	Secrets  int
	Computed []string
	// Outside gains the places of text from outside the repository, while Locate is set.
	Outside []Span
	Locate  bool

	output, steps int
}

// spend accounts for text before it is made.
func (s *Scope) spend(size int) error {
	if s.output += size; s.output > maxOutput {
		return fmt.Errorf("the template is past the output %w of %d MiB", ErrLimit, maxOutput>>20)
	}
	return nil
}

func (s *Scope) step() error { return s.work(1) }

func (s *Scope) work(steps int) error {
	if s.steps += steps; s.steps > maxSteps {
		return fmt.Errorf("the template is past the %w of %d steps", ErrLimit, maxSteps)
	}
	return nil
}

// Lookup reads a reference that starts at a root.
func (s *Scope) Lookup(ref Ref) (any, error) {
	switch {
	case ref.Root == Secrets:
		secret, err := s.Data.Secret(ref.Keys[0])
		value := Marker{Root: Secrets, Secret: func([]string) bool { return true }}.text(secret, ref.Keys)
		if secret == StandIn(ref.Keys[0]) {
			value.(*traced).standIn = ref.String()
		}
		return value, err
	case ref.Root == Facts:
		facts, _ := s.Data.Root(Facts).(map[string]any)
		return s.follow(Forced(facts, ref.Keys), ref)
	case ref.Root != Item:
		return s.follow(s.Data.Root(ref.Root), ref)
	case s.Item == nil:
		return nil, errors.New("item exists only in a resource with forEach")
	}
	return s.follow(s.Item, ref)
}

type missingKeyError struct {
	ref    Ref
	key    string
	parent any
}

func (e missingKeyError) Error() string {
	object, _ := e.parent.(map[string]any)
	if _, null := object[e.key]; null {
		return e.ref.String() + " is not set: it is null"
	}
	return e.ref.String() + " is not set" + suggest.Hint(e.key, maps.Keys(object))
}

// Missing returns the reference that an error found no value for, if that is its cause.
func Missing(err error) Ref {
	missing, _ := errors.AsType[missingKeyError](err)
	return missing.ref
}

func (s *Scope) follow(value any, ref Ref) (any, error) {
	for _, key := range ref.Keys {
		next, found := s.child(value, key)
		if !found {
			if _, isMap := value.(map[string]any); isMap && s.Data.MayExist(ref) {
				return s.note(Unknown{Key: ref.String()}), nil
			}
			return nil, missingKeyError{ref, key, value}
		}
		value = next
	}
	return value, nil
}

// child finds an entry of a map or a list. A null entry is not there.
func (s *Scope) child(parent any, key string) (any, bool) {
	var value any
	switch parent := parent.(type) {
	case Unknown:
		return parent, true
	case map[string]any:
		value = entryOf(parent, key).Value
	case []any:
		if i, err := strconv.Atoi(key); err == nil && 0 <= i && i < len(parent) {
			value = parent[i]
		}
	}
	return s.note(value), value != nil
}

func (s *Scope) note(value any) any {
	if unknown, is := value.(Unknown); is && unknown.ofSecret {
		s.Deferred++
	} else if is {
		s.Unknown = append(s.Unknown, unknown.Key)
	}
	return value
}

// Entry is one element of a list, with its index, or of a map.
type Entry struct{ Key, Value any }

// Entries lists a list in order, or a map in the order of its keys.
func Entries(collection any) ([]Entry, error) {
	var entries []Entry
	switch collection := collection.(type) {
	case []any:
		for i, value := range collection {
			entries = append(entries, Entry{i, value})
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(collection)) {
			entries = append(entries, entryOf(collection, key))
		}
	default:
		if collection != nil && collection != absent {
			return nil, fmt.Errorf("%s is not a list or a map", describe(collection))
		}
	}
	return entries, nil
}

// state is one run of a template.
type state struct {
	*Scope
	out       strings.Builder
	variables []variable
	calls     int
	// included gains the origin of the output, while that is for include and does not leave the template yet.
	included *origin
}

type variable struct {
	name  string
	value any
}

func (s *state) write(text string) error {
	if err := s.spend(len(text)); err != nil {
		return err
	}
	s.out.WriteString(text)
	return nil
}

func (s *state) variable(name string) (*variable, error) {
	for i := len(s.variables) - 1; i >= 0; i-- {
		if s.variables[i].name == name {
			return &s.variables[i], nil
		}
	}
	return nil, fmt.Errorf("%s is not set here; start at %s", name, strings.Join(roots, ", "))
}
