package values

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Kind is the namespace of a reference.
type Kind string

// The kinds of reference.
const (
	Secret   Kind = "secrets"
	Variable Kind = "vars"
)

// Reference is a {{ secrets.NAME }} or {{ vars.NAME }} in a string value. Keys hold none.
type Reference struct {
	Kind Kind
	Name string
}

// String returns the reference as it is written between the braces.
func (r Reference) String() string { return string(r.Kind) + "." + r.Name }

const namePattern = `[A-Za-z0-9_][A-Za-z0-9_./-]{0,127}`

var (
	nameSyntax = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^` + namePattern + `$`) })
	// The name is optional, so that a reference that only begins well is found too.
	referenceSyntax = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`\{\{\s*(secrets|vars)\.(?:(` + namePattern + `)\s*\}\})?`)
	})
)

// CheckName refuses a name for a secret or variable that no reference could spell.
func CheckName(name string) error {
	if !nameSyntax().MatchString(name) {
		return fmt.Errorf("the name %q must be 1 to 128 letters, digits and _ . / -, and begin with a letter, digit or _", name)
	}
	return nil
}

// References lists the distinct references in values, sorted. A malformed one is an error.
func References(values map[string]any) ([]Reference, error) {
	found := map[Reference]bool{}
	_, err := substitute(values, func(reference Reference) string {
		found[reference] = true
		return ""
	})
	return sorted(found), err
}

// UndefinedError lists the references that have no value.
type UndefinedError struct{ References []Reference }

func (e *UndefinedError) Error() string {
	names := make([]string, len(e.References))
	for i, reference := range e.References {
		names[i] = reference.String()
	}
	return "cannot expand the values: undefined " + strings.Join(names, ", ")
}

// Expand returns merged values with each reference replaced by what lookup gives for it. Inserted text is
// never expanded again, and a string stays a string. Missing names give an *UndefinedError.
func Expand(values map[string]any, lookup func(Reference) (string, bool)) (map[string]any, error) {
	undefined, inserted := map[Reference]bool{}, 0
	expanded, err := substitute(values, func(reference Reference) string {
		text, ok := lookup(reference)
		if !ok {
			undefined[reference] = true
		}
		if inserted += len(text); inserted > MaxInsertedBytes {
			return ""
		}
		return text
	})
	switch {
	case err != nil:
		return nil, fmt.Errorf("cannot expand the values: %w", err)
	case len(undefined) > 0:
		return nil, &UndefinedError{sorted(undefined)}
	case inserted > MaxInsertedBytes:
		return nil, fmt.Errorf("cannot expand the values: their references add more than the limit of %d MiB", MaxInsertedBytes>>20)
	}
	return expanded, nil
}

func substitute(values map[string]any, replace func(Reference) string) (map[string]any, error) {
	var malformed []string
	result := MapStrings(values, func(text string) string {
		if !strings.Contains(text, "{{") {
			return text
		}
		var out strings.Builder
		done := 0
		for _, at := range referenceSyntax().FindAllStringSubmatchIndex(text, -1) {
			if at[4] < 0 {
				malformed = append(malformed, text[at[0]:min(len(text), at[0]+40)])
				continue
			}
			out.WriteString(text[done:at[0]])
			out.WriteString(replace(Reference{Kind(text[at[2]:at[3]]), text[at[4]:at[5]]}))
			done = at[1]
		}
		return out.String() + text[done:]
	})
	if malformed != nil {
		return nil, fmt.Errorf("the reference at %q is malformed: write {{ secrets.NAME }} or {{ vars.NAME }}", slices.Min(malformed))
	}
	return result.(map[string]any), nil
}

func sorted(set map[Reference]bool) []Reference {
	return slices.SortedFunc(maps.Keys(set), func(a, b Reference) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
}
