package rollout

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"kedge/internal/phrase"
)

// roll counts machines, and remembers the first few by hostname for a sentence.
type roll struct {
	count int
	first []string
}

const namedMachines = 3

func (r *roll) add(hostname string) {
	r.count++
	if len(r.first) < namedMachines || hostname < r.first[namedMachines-1] {
		at, _ := slices.BinarySearch(r.first, hostname)
		r.first = slices.Insert(r.first, at, hostname)
		r.first = r.first[:min(len(r.first), namedMachines)]
	}
}

// String gives "a", "a and b" or "a, b, c and 4 more".
func (r *roll) String() string {
	names := r.first
	if more := r.count - len(names); more > 0 {
		names = append(slices.Clip(names), fmt.Sprintf("%d more", more))
	}
	if last := len(names) - 1; last > 0 {
		return strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return strings.Join(names, "")
}

func (r *roll) verb(singular, plural string) string { return phrase.Agree(r.count, singular, plural) }

// does follows the names with the verb that agrees with them.
func (r *roll) does(singular, plural string) string {
	return r.String() + " " + r.verb(singular, plural)
}

// because adds a reason, if there is one, in a form that can stand inside a sentence.
func because(text, reason string) string {
	if reason = strings.TrimRight(strings.Join(strings.Fields(reason), " "), "."); reason == "" {
		return text
	}
	return text + ": " + reason
}

func clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }

func haltedRingsReason(r *Rollout) string {
	var reasons []string
	for _, ring := range slices.Sorted(maps.Keys(r.HaltedRings)) {
		reasons = append(reasons, fmt.Sprintf("ring %s halted because %s", ring, r.HaltedRings[ring]))
	}
	return strings.Join(reasons, "; ")
}

// sentence ends a text with a full stop, unless it ends in a question that it quotes.
func sentence(text string) string {
	if strings.HasSuffix(text, "?") {
		return text
	}
	return text + "."
}
