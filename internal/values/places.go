package values

import (
	"slices"
	"strconv"
	"strings"
)

// Places lists strings in values, sorted, each by its keys. The key of an entry of a list is its index.
type Places = [][]string

// SecretPlaces finds the strings that Expand would put a secret into. The result is never nil.
func SecretPlaces(values map[string]any) Places {
	return placesWhere(values, func(text string) bool {
		return strings.Contains(text, "{{") && slices.ContainsFunc(referenceSyntax().FindAllStringSubmatch(text, -1), func(match []string) bool {
			return Kind(match[1]) == Secret
		})
	})
}

// Holding stands in for SecretPlaces when only the expanded values are at hand. It misses none, since a
// secret is inserted whole, but it also finds a string that has the same text by chance.
func Holding(values map[string]any, secrets []string) Places {
	if len(secrets) == 0 {
		return nil
	}
	return placesWhere(values, func(text string) bool {
		return slices.ContainsFunc(secrets, func(secret string) bool { return secret != "" && strings.Contains(text, secret) })
	})
}

func placesWhere(values map[string]any, holds func(string) bool) Places {
	places := Places{}
	var visit func(value any, keys []string)
	visit = func(value any, keys []string) {
		switch value := value.(type) {
		case map[string]any:
			for key, member := range value {
				visit(member, append(keys, key))
			}
		case []any:
			for i, item := range value {
				visit(item, append(keys, strconv.Itoa(i)))
			}
		case string:
			if holds(value) {
				places = append(places, slices.Clone(keys))
			}
		}
	}
	visit(values, nil)
	slices.SortFunc(places, slices.Compare)
	return places
}
