package manifest

import (
	"fmt"
	"time"
)

// Desired is the wanted state of one resource. In every type, a nil or empty field is not managed.
type Desired interface{ desired() }

// Mode is the twelve permission bits as chmod takes them. fs.FileMode would drop setuid and setgid.
type Mode uint32

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

// Ownership is an owner and a group, each a name or a number.
type Ownership struct {
	Owner string
	Group string
}

// File is a regular file.
type File struct {
	Path   string
	Absent bool
	// Content is nil when only the metadata is managed.
	Content *Content
	Ownership
	Mode *Mode
	// Validator names a built-in check of the staged file: nginx, sshd, sudoers or systemd-unit.
	Validator string
	// ValidateCommand checks the staged file, whose path replaces %s.
	ValidateCommand []string
}

// Directory is a directory, and optionally what is in it.
type Directory struct {
	Path   string
	Absent bool
	Ownership
	Mode *Mode
	// Tree is copied into the directory. Parents come before their children.
	Tree []TreeEntry
	// Purge removes entries that nothing manages.
	Purge bool
}

// TreeEntry is a file (Content is set), a link (Target is set) or else a directory.
type TreeEntry struct {
	// Path is relative to the Directory.
	Path       string
	Content    *Content
	Target     string
	Executable bool
}

// Symlink is a symbolic link.
type Symlink struct {
	Path   string
	Absent bool
	Target string
	Ownership
}

// Line is one line in a file whose other lines belong to somebody else.
type Line struct {
	Path   string
	Absent bool
	Line   string
	// Match is a valid regular expression for the line to replace.
	Match string
}

// Archive is a download, unpacked or placed at Path.
type Archive struct {
	Path            string
	Absent          bool
	URL             string
	SHA256          string
	StripComponents int
	Ownership
}

// Package is a package of the distribution's package manager.
type Package struct {
	Name    string
	Absent  bool
	Version string
	Hold    *bool
}

// Repository is a source of packages.
type Repository struct {
	ID         string
	Absent     bool
	URL        string
	SigningKey *Content
	Unsigned   bool
	Enabled    *bool
	Suite      string
	Components []string
	Priority   *int
}

// Service is a service of the init system.
type Service struct {
	Name    string
	Running *bool
	Enabled *bool
}

// Sysctl is a kernel parameter, live and persisted.
type Sysctl struct {
	Name   string
	Absent bool
	Value  string
}

// User is a local account.
type User struct {
	Name         string
	Absent       bool
	UID          *int
	PrimaryGroup string
	// Groups is the whole supplementary set: empty means none, and nil that it is not managed.
	Groups   []string
	MemberOf []string
	Home     string
	Shell    string
	Comment  *string
	System   bool
	// PasswordHash comes from a secret: never print it.
	PasswordHash string
	// AuthorizedKeys is the whole set: empty means none, and nil that it is not managed.
	AuthorizedKeys []string
	Locked         *bool
}

// Group is a local group.
type Group struct {
	Name   string
	Absent bool
	GID    *int
	System bool
}

// Mount is a file system, mounted and in fstab.
type Mount struct {
	Path    string
	Absent  bool
	Device  string
	FSType  string
	Options []string
}

// Exec is a command that runs when its guards allow. Commands are argument lists; a string in the
// repository arrives as /bin/sh -c.
type Exec struct {
	Command []string
	User    string
	Cwd     string
	Env     map[string]string
	// Timeout is zero for the default.
	Timeout time.Duration
	Creates string
	Unless  []string
	OnlyIf  []string
	RunOn   []Ref
}

// Check is a probe that must pass. Exactly one of HTTP, TCP and Command is set.
type Check struct {
	HTTP     string
	Status   int
	Contains string
	TCP      string
	Command  []string
	// Timeout is zero for the default.
	Timeout time.Duration
}

func (*File) desired()       {}
func (*Directory) desired()  {}
func (*Symlink) desired()    {}
func (*Line) desired()       {}
func (*Archive) desired()    {}
func (*Package) desired()    {}
func (*Repository) desired() {}
func (*Service) desired()    {}
func (*Sysctl) desired()     {}
func (*User) desired()       {}
func (*Group) desired()      {}
func (*Mount) desired()      {}
func (*Exec) desired()       {}
func (*Check) desired()      {}

// IsDir reports whether the entry is neither a file nor a link.
func (e TreeEntry) IsDir() bool { return e.Content == nil && e.Target == "" }
