package store

import (
	"bytes"
	"encoding/json"
	"sync"

	"github.com/klauspost/compress/s2"
)

type packer struct {
	text   bytes.Buffer
	packed []byte
}

var packers = sync.Pool{New: func() any { return new(packer) }}

// pack stores a value as JSON in the Snappy block format. Results are most of the database, and repeat
// the same keys for every unit.
func pack(value any) ([]byte, error) {
	scratch := packers.Get().(*packer)
	defer packers.Put(scratch)
	scratch.text.Reset()
	if err := json.NewEncoder(&scratch.text).Encode(value); err != nil {
		return nil, err
	}
	scratch.packed = s2.EncodeSnappy(scratch.packed, scratch.text.Bytes())
	return bytes.Clone(scratch.packed), nil
}

func unpack(packed []byte, value any) error {
	text, err := s2.Decode(nil, packed)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}
