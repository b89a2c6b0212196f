package manifest

import "encoding/json"

// Stored is a resource as a machine remembers it, to take it back without its release.
type Stored struct {
	Ref       Ref  `json:"ref"`
	Sensitive bool `json:"sensitive,omitempty"`
	// Desired is left out where the paths that were changed say it all.
	Desired json.RawMessage `json:"desired,omitempty"`
}

// Stored returns the resource without its desired state.
func (r *Resource) Stored() Stored { return Stored{Ref: r.Ref, Sensitive: r.Sensitive} }

// StoredWhole is Stored with the desired state, for a type that has JSON names.
func (r *Resource) StoredWhole() Stored {
	stored := r.Stored()
	stored.Desired, _ = json.Marshal(r.Desired) // those types hold only texts, numbers and booleans
	return stored
}

// Resource undoes Stored. A desired state that was left out is empty, and one that is damaged sets Err.
func (s Stored) Resource() *Resource {
	r := &Resource{Ref: s.Ref, Sensitive: s.Sensitive, Desired: s.Ref.Type.Definition().Build(nil)}
	if s.Desired != nil {
		r.Err = json.Unmarshal(s.Desired, r.Desired)
	}
	return r
}
