package release

import (
	"archive/tar"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// Limits on a release. Building and unpacking enforce the same ones.
const (
	MaxTarballBytes = 64 << 20
	MaxContentBytes = 256 << 20 // all files together
	MaxEntries      = 50_000    // files, directories and links
	MaxPathBytes    = 1024      // also for the target of a link
	MaxNameBytes    = 255       // one element of a path
)

// The files at the root of a release that the outside engines start from.
const (
	SaltTop         = "top.sls"
	AnsiblePlaybook = "site.yml"
)

// Bounds on following one path: as many links as Linux follows, and as much text in them as a real tree needs.
const (
	maxLinkHops  = 40
	maxLinkBytes = 2 * MaxPathBytes
)

var (
	errEscapes = errors.New("it leads out of the release")
	errLoop    = errors.New("it leads through too many links")
)

// admit adds an entry to the tree, without its content, if the rules allow it there.
func (t *Tree) admit(header *tar.Header) (*node, error) {
	name := header.Name
	if header.Typeflag == tar.TypeDir {
		name = strings.TrimSuffix(name, "/")
	}
	entry, err := newNode(name, header)
	if err != nil {
		return nil, fmt.Errorf("%.200q %w", name, err)
	}
	parent := t.nodes[path.Dir(name)]
	switch {
	case t.nodes[name] != nil:
		return nil, fmt.Errorf("%q appears twice", name)
	case parent == nil || !parent.IsDir():
		return nil, fmt.Errorf("%q is not in a directory of the release", name)
	case len(t.nodes) > MaxEntries:
		return nil, fmt.Errorf("it has more than the limit of %d files, directories and links", MaxEntries)
	case entry.size > MaxContentBytes-t.size:
		return nil, fmt.Errorf("%q takes its files past the limit of %d MiB", name, MaxContentBytes>>20)
	}
	t.size += entry.size
	t.nodes[name] = entry
	entry.parent = parent
	parent.children = append(parent.children, entry)
	return entry, nil
}

// newNode keeps only what git records: the kind of entry, and whether a file is executable.
func newNode(name string, header *tar.Header) (*node, error) {
	elements := strings.Split(name, "/")
	switch {
	case len(name) > MaxPathBytes || len(header.Linkname) > MaxPathBytes:
		return nil, fmt.Errorf("has a path longer than the limit of %d bytes", MaxPathBytes)
	case slices.ContainsFunc(elements, func(element string) bool { return len(element) > MaxNameBytes }):
		return nil, fmt.Errorf("has a name longer than the limit of %d bytes", MaxNameBytes)
	case !fs.ValidPath(name) || name == ".":
		return nil, errors.New("is not a plain relative path in UTF-8")
	}
	switch header.Typeflag {
	case tar.TypeDir:
		return &node{path: name, mode: fs.ModeDir | 0o755}, nil
	case tar.TypeSymlink:
		if header.Linkname == "" {
			return nil, errors.New("is a link to nothing")
		}
		return &node{path: name, mode: fs.ModeSymlink | 0o777, target: header.Linkname}, nil
	case tar.TypeReg:
		if header.Mode&0o100 != 0 {
			return &node{path: name, mode: 0o755, size: header.Size}, nil
		}
		return &node{path: name, mode: 0o644, size: header.Size}, nil
	}
	return nil, errors.New("is not a file, a directory or a symbolic link")
}

// seal orders the tree and checks its links, which needs all of it.
func (t *Tree) seal() error {
	for _, entry := range t.nodes {
		slices.SortFunc(entry.children, func(a, b *node) int { return strings.Compare(a.path, b.path) })
	}
	return t.nodes["."].walk(func(entry *node) error {
		if entry.target == "" {
			return nil
		}
		if _, err := entry.parent.resolve(entry.Name(), true); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("the link %q points to %q: %w", entry.path, entry.target, err)
		}
		return nil
	})
}

// resolve follows name from the directory n as the kernel would. Past an element that is missing it goes
// on by the text alone, so that a dangling link cannot point outside either.
func (n *node) resolve(name string, followLast bool) (*node, error) {
	missing, dangling, hops, expanded := 0, false, 0, 0
	for more := true; more; {
		var element string
		element, name, more = strings.Cut(name, "/")
		dangling = dangling || !n.IsDir()
		next := n.child(element)
		switch {
		case element == "" || element == ".":
		case element == ".." && missing > 0:
			missing--
		case element == ".." && n.parent == nil:
			return nil, errEscapes
		case element == "..":
			n = n.parent
		case next == nil || missing > 0:
			missing, dangling = missing+1, true
		case next.target == "" || !more && !followLast:
			n = next
		case path.IsAbs(next.target):
			return nil, errEscapes
		case hops == maxLinkHops || expanded > maxLinkBytes:
			return nil, errLoop
		default:
			if more {
				name = "/" + name
			}
			name, more, hops, expanded = next.target+name, true, hops+1, expanded+len(next.target)
		}
	}
	if dangling {
		return nil, fs.ErrNotExist
	}
	return n, nil
}
