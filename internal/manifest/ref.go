package manifest

import (
	"fmt"
	"slices"
	"strings"
)

// Type is a kind of resource.
type Type string

// The resource types.
const (
	TypeRepository Type = "Repository"
	TypeGroup      Type = "Group"
	TypeUser       Type = "User"
	TypePackage    Type = "Package"
	TypeMount      Type = "Mount"
	TypeDirectory  Type = "Directory"
	TypeArchive    Type = "Archive"
	TypeFile       Type = "File"
	TypeSymlink    Type = "Symlink"
	TypeLine       Type = "Line"
	TypeBlock      Type = "Block"
	TypeSysctl     Type = "Sysctl"
	TypeExec       Type = "Exec"
	TypeScript     Type = "Script"
	TypeService    Type = "Service"
	TypeCheck      Type = "Check"
)

// Types lists every type, in the order in which unrelated resources are applied.
var Types = []Type{
	TypeRepository, TypeGroup, TypeUser, TypePackage, TypeMount, TypeDirectory, TypeArchive,
	TypeFile, TypeSymlink, TypeLine, TypeBlock, TypeSysctl, TypeExec, TypeScript, TypeService, TypeCheck,
}

// ParseType finds a type by its name in any letter case.
func ParseType(name string) (Type, bool) {
	i := slices.IndexFunc(Types, func(t Type) bool { return strings.EqualFold(string(t), name) })
	if i < 0 {
		return "", false
	}
	return Types[i], true
}

// Ref names one resource of a manifest.
type Ref struct {
	Type Type
	Name string
}

// ParseRef reads the form Type[name].
func ParseRef(text string) (Ref, error) {
	typeName, rest, _ := strings.Cut(strings.TrimSpace(text), "[")
	name, closed := strings.CutSuffix(rest, "]")
	if !closed || name == "" {
		return Ref{}, fmt.Errorf("%q is not a reference: write Type[name]", text)
	}
	kind, known := ParseType(typeName)
	if !known {
		return Ref{}, fmt.Errorf("%q names the unknown type %q", text, typeName)
	}
	return Ref{Type: kind, Name: name}, nil
}

func (r Ref) String() string { return string(r.Type) + "[" + r.Name + "]" }

// MarshalText writes the form Type[name].
func (r Ref) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// UnmarshalText is ParseRef.
func (r *Ref) UnmarshalText(text []byte) (err error) {
	*r, err = ParseRef(string(text))
	return err
}
