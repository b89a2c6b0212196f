// Package protocol holds the wire types of the API and of the agent protocol.
//
// The server stores several of them as JSON, so their field names are a storage format too.
package protocol

import (
	"bytes"
	"encoding/json"
)

// Values is a JSON object whose numbers are json.Number, so that they keep their digits.
type Values map[string]any

// UnmarshalJSON replaces v, whichever decoder calls it.
func (v *Values) UnmarshalJSON(data []byte) error {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	var object map[string]any
	if err := decoder.Decode(&object); err != nil {
		return err
	}
	*v = object
	return nil
}

// Engine is the program that applies a release.
type Engine string

// The engines.
const (
	EngineNative  Engine = "native"
	EngineSalt    Engine = "saltstack"
	EngineAnsible Engine = "ansible"
)

// Problem is the body of every error response.
type Problem struct {
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

// Error returns the detail.
func (p *Problem) Error() string { return p.Detail }
