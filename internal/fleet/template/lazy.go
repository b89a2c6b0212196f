package template

import "maps"

// Forced returns the part of some facts that starts with keys, or all of them. A fact may be a func() any, so
// that only the fleets which read it pay for finding it; one that gives nil is not there.
func Forced(facts map[string]any, keys []string) map[string]any {
	if len(keys) > 0 {
		lazy, is := facts[keys[0]].(func() any)
		if !is {
			return facts
		}
		facts = map[string]any{keys[0]: lazy}
	}
	forced := maps.Clone(facts)
	for key, fact := range facts {
		if lazy, is := fact.(func() any); is {
			if forced[key] = lazy(); forced[key] == nil {
				delete(forced, key)
			}
		}
	}
	return forced
}
