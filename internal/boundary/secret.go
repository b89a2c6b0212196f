package boundary

import (
	"slices"
	"strings"
)

// NamedLikeSecret reports whether an attribute's name says that it is sensitive. It stands in for a schema.
func NamedLikeSecret(attribute string) bool {
	attribute = strings.ToLower(attribute)
	return slices.ContainsFunc([]string{"password", "secret", "token", "private_key", "api_key", "access_key", "connection_string"},
		func(word string) bool { return strings.Contains(attribute, word) })
}

// holdsCredential reports whether a value has a URL with a user or a query, where credentials are put.
func holdsCredential(value string) bool {
	_, rest, isURL := strings.Cut(value, "://")
	return isURL && strings.ContainsAny(rest, "@?")
}
