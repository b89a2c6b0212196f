package schema

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kedge/internal/fleet/suggest"
)

// Kind reads the text of a field. Its errors complete the sentence "the field ...".
type Kind struct {
	// A nil function means that the field cannot have that shape.
	One   func(string) (any, error)
	Many  func([]string) (any, error)
	Pairs func(map[string]string) (any, error)
	// Nested, which excludes the others, takes a value of any depth in JSON's types, with json.Number for
	// numbers. The maps that several layers give it merge key by key first. It must not change the value.
	Nested func(any) (any, error)

	// Scalar and Choices describe the single value to editors. Scalar is a JSON type, or "" for text.
	Scalar  string
	Choices []string
	// IsPath marks a path on the machine.
	IsPath bool
	// IsCommand marks a field whose list is a program and its arguments.
	IsCommand bool
}

// TakesList reports whether the field may be a list.
func (k *Kind) TakesList() bool { return k.Many != nil }

// TakesMap reports whether the field is a map.
func (k *Kind) TakesMap() bool { return k.Pairs != nil }

// Read checks a string, a []string or a map[string]string, and returns its one spelling.
func (k *Kind) Read(written any) (any, error) {
	if k.Nested != nil {
		return k.Nested(written)
	}
	switch written := written.(type) {
	case string:
		if k.One != nil {
			return k.One(written)
		}
	case []string:
		if k.Many != nil {
			return k.Many(written)
		}
	case map[string]string:
		if k.Pairs != nil {
			return k.Pairs(written)
		}
	}
	switch {
	case k.Pairs != nil:
		return nil, errors.New("must be a map of single values")
	case k.Many != nil:
		return nil, errors.New("must be a list of single values")
	}
	return nil, errors.New("must be a single value")
}

// MustBe words the error of a text that is not what it must be.
func MustBe(what, text string) error {
	// Long text is left out rather than cut, since half of a secret would get past redaction.
	if len(text) > 200 {
		return fmt.Errorf("must be %s", what)
	}
	return fmt.Errorf("must be %s, not %q", what, text)
}

// A Rule checks text and returns its one spelling.
type Rule func(string) (string, error)

// Matching is the rule for text that needs no respelling.
func Matching(what string, holds func(string) bool) Rule {
	return func(text string) (string, error) {
		if !holds(text) {
			return "", MustBe(what, text)
		}
		return text, nil
	}
}

// TextOf is the kind of a text that obeys a rule.
func TextOf(check Rule) *Kind {
	return &Kind{One: func(text string) (any, error) { return check(text) }}
}

// PathOf is TextOf for a path on the machine.
func PathOf(check Rule) *Kind {
	kind := TextOf(check)
	kind.IsPath = true
	return kind
}

// ListOf also takes one string, which it splits at the separators.
func ListOf[T any](check func(string) (T, error), separators string) *Kind {
	many := func(texts []string) (any, error) {
		list := make([]T, len(texts))
		for i, text := range texts {
			var err error
			if list[i], err = check(text); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return &Kind{Many: many, One: func(text string) (any, error) {
		return many(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) }))
	}}
}

// NestedMap is the kind of a map of any depth, which check returns in its one spelling.
func NestedMap(check func(map[string]any) (any, error)) *Kind {
	return &Kind{Scalar: "object", Nested: func(value any) (any, error) {
		object, is := value.(map[string]any)
		if !is {
			return nil, errors.New("must be a map")
		}
		return check(object)
	}}
}

// Choice is the kind of one of some words, in any letter case.
func Choice(choices ...string) *Kind {
	return &Kind{Choices: choices, One: func(text string) (any, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return lower, nil
		}
		return nil, fmt.Errorf("%w%s", MustBe(strings.Join(choices, " or "), text), suggest.Hint(text, slices.Values(choices)))
	}}
}

// Integer is the kind of a whole number within bounds.
func Integer(least, most int) *Kind {
	return &Kind{Scalar: "integer", One: func(text string) (any, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < least || number > most {
			return nil, MustBe(fmt.Sprintf("a whole number from %d to %d", least, most), text)
		}
		return number, nil
	}}
}

func readBoolean(text string) (any, error) {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		return true, nil
	case "false", "no", "off":
		return false, nil
	}
	return nil, MustBe("true or false", text)
}
