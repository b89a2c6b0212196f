// Package suggest finds what a misspelt word was meant to be.
package suggest

import (
	"fmt"
	"iter"
	"strings"

	"github.com/agext/levenshtein"
)

// Hint is the end of an error message that names the candidate nearest to word, or "" if none is near.
func Hint(word string, candidates iter.Seq[string]) string {
	word = strings.ToLower(word)
	best, bestDistance := "", min(max(len(word)/2, 1), 3)
	for candidate := range candidates {
		if len(candidate) > len(word)+bestDistance || len(word) > len(candidate)+bestDistance {
			continue
		}
		distance := levenshtein.Distance(word, strings.ToLower(candidate), nil)
		// The tie-break keeps the hint the same whatever order a map is read in.
		if distance < bestDistance || distance == bestDistance && (best == "" || candidate < best) {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
