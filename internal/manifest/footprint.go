package manifest

import (
	"maps"
	"slices"
	"strings"
)

// Footprint is what a resource owns and needs on any machine. Ordering, conflicts, guards, watches, undo
// and pruning read it, and so need not know the types.
type Footprint struct {
	// Target is zero for a resource that leaves nothing which could be named. Alias is a second name for it.
	Target, Alias Target
	// Absent means that the target is to be removed.
	Absent bool

	// Path is where the resource lies in the file system, if it does, and Form is how.
	Path string
	Form Form
	// Whole means that it decides every byte of the file at Path. Content is those bytes, once they are known.
	Whole   bool
	Content *Content
	// Validation is what the file must pass after an edit.
	Validation Validation
	// Entries are the paths below Path that it owns too, and Purges says that it removes all others.
	Entries []TreeEntry
	Purges  bool

	// Uses is a path that it has a use for and does not manage, and After one that must be in place first.
	Uses, After string
	// Owners and Groups are the accounts that it needs.
	Owners Ownership
	Groups []string

	// Sources are the paths that a file system is mounted from, or with.
	Sources []string
	// Helper is a word in the name of the package that can mount it.
	Helper string
	// Early means that it needs nothing of any package, and so can be there before one writes to it.
	Early bool
	// Definitions are the names of the files that a service needs in order to stop, wherever they lie.
	Definitions []string
}

// Target is something on a machine that only one resource may manage.
type Target struct {
	// Type is File for all that takes up a path.
	Type Type   `json:"type"`
	Name string `json:"name"`
	// Detail tells apart the lines of one file. It may hold a secret.
	Detail string `json:"detail,omitempty"`
}

// DetailSeparator stands between the names of a nested key in a Detail. A key holds those below it.
const DetailSeparator = "\x00"

// Key is the Detail of a Setting's target, for a message.
func (t Target) Key() string { return strings.ReplaceAll(t.Detail, DetailSeparator, ".") }

// PathTarget is the target of whatever takes up a path.
func PathTarget(path string) Target { return Target{Type: TypeFile, Name: path} }

// Form is how a resource occupies its path.
type Form int

// The forms.
const (
	FormNone Form = iota
	FormFile
	FormLink
	FormDirectory
	FormMount
	// FormUnpacked puts members at the path, among whatever else is there.
	FormUnpacked
	// FormEdit changes a part of the file that the path leads to.
	FormEdit
)

// MayHold reports whether other things can go on lying below the path.
func (f Footprint) MayHold() bool {
	return f.Form == FormMount || f.Form == FormUnpacked || f.Form == FormDirectory && !f.Absent
}

// IsAccount reports whether the target is a user or a group.
func (f Footprint) IsAccount() bool { return f.Target.Type == TypeUser || f.Target.Type == TypeGroup }

// The aspects that several types have. Their names are stored on machines.
const (
	AspectExists = "exists"
	AspectOwner  = "owner"
	AspectGroup  = "group"
	AspectMode   = "mode"

	// AspectSaved is what the next boot will do, and AspectLive what the kernel does now.
	AspectSaved = "saved"
	AspectLive  = "live"

	// A path has one of these. AspectFile is a file whose content is somebody else's.
	AspectContent   = "content"
	AspectFile      = "file"
	AspectLink      = "link"
	AspectDirectory = "directory"
)

// managed lists, sorted, the aspects that are true.
func managed(aspects map[string]bool) []string {
	maps.DeleteFunc(aspects, func(_ string, declared bool) bool { return !declared })
	return slices.Sorted(maps.Keys(aspects))
}
