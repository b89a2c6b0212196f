package store

import (
	"encoding/json"

	"github.com/klauspost/compress/s2"
)

// pack stores a value as JSON in the Snappy block format. Results are most of the database, and repeat
// the same keys for every unit.
func pack(value any) ([]byte, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	return s2.EncodeSnappy(nil, text), nil
}

func unpack(packed []byte, value any) error {
	text, err := s2.Decode(nil, packed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
