package release

import (
	"archive/tar"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Tree is the content of a release, in memory. It obeys the rules and limits of a release and never changes.
type Tree struct {
	nodes map[string]*node
	size  int64
}

var _ interface {
	fs.ReadFileFS
	fs.ReadLinkFS
	fs.StatFS
} = (*Tree)(nil)

func newTree() *Tree {
	return &Tree{nodes: map[string]*node{".": {path: ".", mode: fs.ModeDir | 0o755}}}
}

// add admits an entry and keeps its content.
func (t *Tree) add(header *tar.Header, content io.Reader) error {
	entry, err := t.admit(header)
	if err != nil {
		return err
	}
	entry.data = make([]byte, entry.size)
	_, err = io.ReadFull(content, entry.data)
	return err
}

// Size is the number of bytes in all its files.
func (t *Tree) Size() int64 { return t.size }

func (t *Tree) find(op, name string, followLast bool) (*node, error) {
	if entry := t.nodes[name]; entry != nil && entry.target == "" {
		return entry, nil
	}
	if !fs.ValidPath(name) {
		return nil, &fs.PathError{Op: op, Path: name, Err: fs.ErrInvalid}
	}
	entry, err := t.nodes["."].resolve(name, followLast)
	if err != nil {
		return nil, &fs.PathError{Op: op, Path: name, Err: err}
	}
	return entry, nil
}

// Open implements fs.FS.
func (t *Tree) Open(name string) (fs.File, error) {
	entry, err := t.find("open", name, true)
	if err != nil {
		return nil, err
	}
	return &openFile{Reader: bytes.NewReader(entry.data), info: renamed{entry, name}, unread: entry.children}, nil
}

// ReadFile implements fs.ReadFileFS.
func (t *Tree) ReadFile(name string) ([]byte, error) {
	entry, err := t.find("open", name, true)
	if err != nil {
		return nil, err
	}
	if entry.IsDir() {
		return nil, &fs.PathError{Op: "read", Path: name, Err: syscall.EISDIR}
	}
	return bytes.Clone(entry.data), nil
}

// Stat implements fs.StatFS.
func (t *Tree) Stat(name string) (fs.FileInfo, error) {
	entry, err := t.find("stat", name, true)
	if err != nil {
		return nil, err
	}
	return renamed{entry, name}, nil
}

// Lstat implements fs.ReadLinkFS.
func (t *Tree) Lstat(name string) (fs.FileInfo, error) {
	entry, err := t.find("lstat", name, false)
	if err != nil {
		return nil, err
	}
	return entry, nil
}

// ReadLink implements fs.ReadLinkFS.
func (t *Tree) ReadLink(name string) (string, error) {
	entry, err := t.find("readlink", name, false)
	if err != nil {
		return "", err
	}
	if entry.target == "" {
		return "", &fs.PathError{Op: "readlink", Path: name, Err: fs.ErrInvalid}
	}
	return entry.target, nil
}

// node is an entry of a tree, and its own fs.FileInfo.
type node struct {
	path     string
	mode     fs.FileMode
	size     int64
	data     []byte
	target   string // of a link
	parent   *node  // nil at the root
	children []*node
}

func (n *node) Name() string       { return path.Base(n.path) }
func (n *node) Size() int64        { return n.size }
func (n *node) Mode() fs.FileMode  { return n.mode }
func (n *node) ModTime() time.Time { return time.Unix(0, 0) }
func (n *node) IsDir() bool        { return n.mode.IsDir() }
func (n *node) Sys() any           { return nil }

// child needs a sealed tree.
func (n *node) child(name string) *node {
	i, found := slices.BinarySearchFunc(n.children, name, func(child *node, name string) int {
		return strings.Compare(child.Name(), name)
	})
	if !found {
		return nil
	}
	return n.children[i]
}

// walk visits everything below n, each directory before what it holds.
func (n *node) walk(visit func(*node) error) error {
	for _, child := range n.children {
		if err := visit(child); err != nil {
			return err
		}
		if err := child.walk(visit); err != nil {
			return err
		}
	}
	return nil
}

// renamed is a node under the path by which it was reached, which may be a link's.
type renamed struct {
	*node
	as string
}

func (r renamed) Name() string { return path.Base(r.as) }

type openFile struct {
	*bytes.Reader
	info   renamed
	unread []*node
}

func (f *openFile) Stat() (fs.FileInfo, error) { return f.info, nil }
func (f *openFile) Close() error               { return nil }

func (f *openFile) Read(buffer []byte) (int, error) {
	if f.info.IsDir() {
		return 0, &fs.PathError{Op: "read", Path: f.info.as, Err: syscall.EISDIR}
	}
	return f.Reader.Read(buffer)
}

func (f *openFile) ReadDir(count int) ([]fs.DirEntry, error) {
	switch {
	case !f.info.IsDir():
		return nil, &fs.PathError{Op: "readdir", Path: f.info.as, Err: errors.New("not a directory")}
	case count > 0 && len(f.unread) == 0:
		return nil, io.EOF
	case count <= 0 || count > len(f.unread):
		count = len(f.unread)
	}
	entries := make([]fs.DirEntry, count)
	for i, child := range f.unread[:count] {
		entries[i] = fs.FileInfoToDirEntry(child)
	}
	f.unread = f.unread[count:]
	return entries, nil
}
