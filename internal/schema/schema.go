// Package schema describes the fields of a resource and checks their values. What passes here is safe to
// hand to a provider.
package schema

import (
	"errors"
	"fmt"
)

// Field is a key of desired, or of the document around it.
type Field struct {
	Name  string
	Kind  *Kind
	About string
	Use   Use
	Flags Flags
}

// Use says what a field's value stands for.
type Use int

// The uses.
const (
	Literal Use = iota
	// SourceFile, SourceTree and TemplateFile are paths from the directory of the layer.
	SourceFile
	SourceTree
	TemplateFile
	SecretName
)

// Flags are a field's part in merging.
type Flags int

// The flags.
const (
	// Required fields must be set by some layer, unless state: absent drops them.
	Required Flags = 1 << iota
	// Identity fields say what is managed, so they outlast state: absent and may hold no secret.
	Identity
	// MaySecret lets an Identity field hold a secret after all.
	MaySecret
	// Named fields default to the name of the resource.
	Named
	// Content fields are the alternative ways to give a file's bytes.
	Content
	// Outer fields stand beside desired.
	Outer
	// United fields gather what every layer lists.
	United
)

// Is reports whether the field has any of the flags.
func (f *Field) Is(flags Flags) bool { return f.Flags&flags != 0 }

// Slot is the name under which the field merges, and its key in Values.
func (f *Field) Slot() string {
	if f.Is(Content) {
		return "content"
	}
	return f.Name
}

// Values holds one resource's fields by slot, each as its Kind returned it, or Pending.
type Values map[string]any

// Pending is a field that waits for a secret or for data that is not known here.
type Pending struct {
	// Written is a string, a []string, a map[string]string or a nested value, with stand-ins for what is missing.
	Written any
}

// Get returns a field, or the zero value if it is unset or pending.
func Get[T any](v Values, slot string) T {
	value, _ := v[slot].(T)
	return value
}

// Optional returns a field, or nil if it is unset or pending.
func Optional[T any](v Values, slot string) *T {
	if value, set := v[slot].(T); set {
		return &value
	}
	return nil
}

// Text is Get for a text.
func (v Values) Text(slot string) string { return Get[string](v, slot) }

// List is Get for a list of texts.
func (v Values) List(slot string) []string { return Get[[]string](v, slot) }

// Count says how many of the fields are set.
func (v Values) Count(slots ...string) (n int) {
	for _, slot := range slots {
		if v[slot] != nil {
			n++
		}
	}
	return n
}

// Absent reports whether the resource is to be removed.
func (v Values) Absent() bool { return v.Text("state") == "absent" }

// ErrIncomplete marks a fault that another layer could mend by setting a field.
var ErrIncomplete = errors.New("is incomplete")

// FieldError is a fault of one field in the company of the others.
type FieldError struct{ Slot, Message string }

func (e FieldError) Error() string { return e.Message }

// Incomplete is the error of a resource that lacks something.
func Incomplete(needs string) error { return fmt.Errorf("%w: it needs %s", ErrIncomplete, needs) }
