// Package schema says which fields each resource type has, checks their values, and builds the typed
// desired state from them. What passes here is safe to hand to a provider.
package schema

import (
	"errors"
	"fmt"
	"slices"

	"kedge/internal/manifest"
)

// Type describes one type of resource.
type Type struct {
	About  string
	Fields []*Field
	// check looks at fields in combination. It may be nil.
	check func(Values) error
	build func(Values) manifest.Desired
}

// For describes a type.
func For(t manifest.Type) *Type { return types()[t] }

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

// Field finds a field by name, or returns nil.
func (t *Type) Field(name string) *Field {
	if i := slices.IndexFunc(t.Fields, func(f *Field) bool { return f.Name == name }); i >= 0 {
		return t.Fields[i]
	}
	return nil
}

// Values holds one resource's fields by slot, each as its Kind returned it, or Pending.
type Values map[string]any

// Pending is a field that waits for a secret or for data that is not known here.
type Pending struct {
	// Written is a string, a []string or a map[string]string, with stand-ins for what is missing.
	Written any
}

// Get returns a field, or the zero value if it is unset or pending.
func Get[T any](v Values, slot string) T {
	value, _ := v[slot].(T)
	return value
}

func optional[T any](v Values, slot string) *T {
	if value, set := v[slot].(T); set {
		return &value
	}
	return nil
}

func (v Values) text(slot string) string   { return Get[string](v, slot) }
func (v Values) list(slot string) []string { return Get[[]string](v, slot) }

func (v Values) count(slots ...string) (n int) {
	for _, slot := range slots {
		if v[slot] != nil {
			n++
		}
	}
	return n
}

func (v Values) ownership() manifest.Ownership {
	return manifest.Ownership{Owner: v.text("owner"), Group: v.text("group")}
}

// Absent reports whether the resource is to be removed.
func (v Values) Absent() bool { return v.text("state") == "absent" }

// ErrIncomplete marks a fault that another layer could mend by setting a field.
var ErrIncomplete = errors.New("is incomplete")

// FieldError is a fault of one field in the company of the others.
type FieldError struct{ Slot, Message string }

func (e FieldError) Error() string { return e.Message }

func incomplete(needs string) error { return fmt.Errorf("%w: it needs %s", ErrIncomplete, needs) }

// Check looks at the merged fields of a resource as a whole.
func (t *Type) Check(v Values) error {
	for _, field := range t.Fields {
		if field.Is(Required) && v[field.Name] == nil && (field.Is(Identity) || !v.Absent()) {
			return incomplete("desired." + field.Name)
		}
	}
	if t.check == nil {
		return nil
	}
	return t.check(v)
}

// Build types checked values, in which content is a *manifest.Content and a tree a []manifest.TreeEntry.
func (t *Type) Build(v Values) manifest.Desired { return t.build(v) }
