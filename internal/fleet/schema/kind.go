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
	one   func(string) (any, error)
	many  func([]string) (any, error)
	pairs func(map[string]string) (any, error)

	// Scalar and Choices describe the single value to editors. Scalar is a JSON type, or "" for text.
	Scalar  string
	Choices []string
	// IsPath marks a path on the machine.
	IsPath bool
}

// TakesList reports whether the field may be a list.
func (k *Kind) TakesList() bool { return k.many != nil }

// TakesMap reports whether the field is a map.
func (k *Kind) TakesMap() bool { return k.pairs != nil }

// Read checks a string, a []string or a map[string]string, and returns its one spelling.
func (k *Kind) Read(written any) (any, error) {
	switch written := written.(type) {
	case string:
		if k.one != nil {
			return k.one(written)
		}
	case []string:
		if k.many != nil {
			return k.many(written)
		}
	case map[string]string:
		if k.pairs != nil {
			return k.pairs(written)
		}
	}
	switch {
	case k.pairs != nil:
		return nil, errors.New("must be a map of single values")
	case k.many != nil:
		return nil, errors.New("must be a list of single values")
	}
	return nil, errors.New("must be a single value")
}

func mustBe(what, text string) error {
	// Long text is left out rather than cut, since half of a secret would get past redaction.
	if len(text) > 200 {
		return fmt.Errorf("must be %s", what)
	}
	return fmt.Errorf("must be %s, not %q", what, text)
}

// A rule checks text and returns its one spelling.
type rule func(string) (string, error)

// matching is the rule for text that needs no respelling.
func matching(what string, holds func(string) bool) rule {
	return func(text string) (string, error) {
		if !holds(text) {
			return "", mustBe(what, text)
		}
		return text, nil
	}
}

func textOf(check rule) *Kind {
	return &Kind{one: func(text string) (any, error) { return check(text) }}
}

func pathOf(check rule) *Kind {
	kind := textOf(check)
	kind.IsPath = true
	return kind
}

// listOf also takes one string, which it splits at the separators.
func listOf[T any](check func(string) (T, error), separators string) *Kind {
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
	return &Kind{many: many, one: func(text string) (any, error) {
		return many(strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(separators, r) }))
	}}
}

func choice(choices ...string) *Kind {
	return &Kind{Choices: choices, one: func(text string) (any, error) {
		if lower := strings.ToLower(text); slices.Contains(choices, lower) {
			return lower, nil
		}
		return nil, fmt.Errorf("%w%s", mustBe(strings.Join(choices, " or "), text), suggest.Hint(text, slices.Values(choices)))
	}}
}

func integer(least, most int) *Kind {
	return &Kind{Scalar: "integer", one: func(text string) (any, error) {
		number, err := strconv.Atoi(text)
		if err != nil || number < least || number > most {
			return nil, mustBe(fmt.Sprintf("a whole number from %d to %d", least, most), text)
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
	return nil, mustBe("true or false", text)
}
