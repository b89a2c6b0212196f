package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"
)

var jsonFormat = huma.Format{Marshal: huma.DefaultJSONFormat.Marshal, Unmarshal: decodeBody}

// decodeBody refuses what encoding/json would silently change or ignore.
func decodeBody(data []byte, target any) error {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if !utf8.Valid(data) {
		return errors.New("it is not UTF-8")
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			return fmt.Errorf("it is not JSON: %w, at byte %d", err, syntax.Offset)
		}
		return errors.New("it must be a JSON object")
	}
	for name, value := range fields {
		if string(value) == "null" {
			return fmt.Errorf("%.80q is null: leave it out to keep it as it is, or send an empty value to clear it", name)
		}
	}
	return json.Unmarshal(data, target)
}
