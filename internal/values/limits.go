package values

import (
	"encoding/json"
	"fmt"
)

// Limits on values.
const (
	// MaxBytes bounds one layer, as compact JSON without escapes.
	MaxBytes = 1 << 20
	// MaxDepth bounds the nesting of maps and lists.
	MaxDepth = 32
	// MaxInsertedBytes bounds the text that references add to one machine's values.
	MaxInsertedBytes = 4 << 20
)

// Check refuses a layer that is past a limit or holds a malformed reference.
func Check(layer map[string]any) error {
	budget := MaxBytes
	if err := measure(layer, 1, &budget); err != nil {
		return err
	}
	_, err := References(layer)
	return err
}

func measure(value any, depth int, budget *int) error {
	switch typed := value.(type) {
	case map[string]any:
		*budget -= len("{}")
		for key, member := range typed {
			*budget -= len(key) + len(`"":`)
			if err := measureMember(member, depth, budget); err != nil {
				return err
			}
		}
	case []any:
		*budget -= len("[]")
		for _, item := range typed {
			if err := measureMember(item, depth, budget); err != nil {
				return err
			}
		}
	case string:
		*budget -= len(typed) + len(`""`)
	case json.Number:
		*budget -= len(typed)
	default:
		*budget -= len("null")
	}
	if *budget < 0 {
		return fmt.Errorf("the values are larger than the limit of %d MiB", MaxBytes>>20)
	}
	return nil
}

func measureMember(member any, depth int, budget *int) error {
	if depth > MaxDepth {
		return fmt.Errorf("the values are nested deeper than the limit of %d levels", MaxDepth)
	}
	*budget -= len(",")
	return measure(member, depth+1, budget)
}
