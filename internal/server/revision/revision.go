// Package revision describes what an account gives its machines beside releases: layers of values, secrets,
// variables, and what is said of each machine. Nothing in it changes once it is made, and it does no I/O.
package revision

import (
	"iter"
	"maps"
	"strings"
)

// Kind is a type of object that machines are given something of.
type Kind string

// The kinds.
const (
	Account     Kind = "account"
	Environment Kind = "environment"
	Ring        Kind = "ring"
	Role        Kind = "role"
	Variable    Kind = "variable"
	Secret      Kind = "secret"
	Machine     Kind = "machine"
)

// Scope names one object. Name is a slug or a name, a machine's UUID, or empty for the account.
type Scope struct {
	Kind Kind   `json:"kind"`
	Name string `json:"name,omitempty"`
}

// String names the object in a sentence.
func (s Scope) String() string { return strings.TrimSpace(string(s.Kind) + " " + s.Name) }

// Revision is one version of all that machines share. It leaves out the machines' own documents, so that
// making one costs nothing for each machine.
type Revision struct {
	documents map[Scope]Document
}

// New keeps the map, which the caller must not change afterwards.
func New(documents map[Scope]Document) *Revision { return &Revision{documents} }

// Through returns the revision as a view has it.
func (r *Revision) Through(view View) *Revision {
	documents := maps.Clone(r.documents)
	for _, o := range view {
		if o.Scope.Kind == Machine {
			continue
		}
		if documents[o.Scope] = view.Of(o.Scope, r.documents[o.Scope]); documents[o.Scope] == nil {
			delete(documents, o.Scope)
		}
	}
	return New(documents)
}

// Get returns nil for an object that does not exist.
func (r *Revision) Get(kind Kind, name string) Document { return r.documents[Scope{kind, name}] }

// All visits every document, in no order.
func (r *Revision) All() iter.Seq2[Scope, Document] { return maps.All(r.documents) }
