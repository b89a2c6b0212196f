package fleet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	"kedge/internal/fleet/suggest"
	"kedge/internal/fleet/template"
	"kedge/internal/manifest"
)

// maxLinks is how many symbolic links one path may pass through, as on Linux.
const maxLinks = 40

var errLeavesRoot = errors.New("leaves the fleet root")

// files reads a repository, each thing once. It follows symbolic links itself, so that none leads outside.
type files struct {
	fsys fs.FS
	// root is the fleet root within fsys.
	root string
	// anyHost renders the resources that read nothing of their host.
	anyHost *host

	listings  memo[[]fs.DirEntry]
	contents  memo[*manifest.Content]
	trees     memo[[]treeEntry]
	templates memo[*template.Template]
}

func (f *files) list(dir string) ([]fs.DirEntry, error) {
	return f.listings.try(dir, func() ([]fs.DirEntry, error) { return fs.ReadDir(f.fsys, dir) })
}

// below returns the part of name that follows dir, if name is dir or lies in it.
func below(dir, name string) (string, bool) {
	switch {
	case name == dir:
		return "", true
	case dir == ".":
		return name, fs.ValidPath(name)
	}
	return strings.CutPrefix(name, dir+"/")
}

// locate follows the links in a clean path, and returns a path without any and the type of what is there.
func (f *files) locate(name string) (string, fs.FileMode, error) {
	for range maxLinks {
		rest, inside := below(f.root, name)
		if !inside {
			return "", 0, errLeavesRoot
		}
		found, kind := f.root, fs.ModeDir
		for rest != "" && kind != fs.ModeSymlink {
			var base string
			base, rest, _ = strings.Cut(rest, "/")
			entry, err := f.entry(found, kind, base)
			if err != nil {
				return "", 0, err
			}
			found, kind = strings.TrimSuffix(name[:len(name)-len(rest)], "/"), entry.Type()
		}
		if kind != fs.ModeSymlink {
			return found, kind, nil
		}
		target, err := fs.ReadLink(f.fsys, found)
		if err != nil {
			return "", 0, fmt.Errorf("cannot be read: %w", err)
		}
		if path.IsAbs(target) {
			return "", 0, errLeavesRoot
		}
		name = path.Join(path.Dir(found), target, rest)
	}
	return "", 0, errors.New("is a loop of symbolic links")
}

func (f *files) entry(dir string, kind fs.FileMode, base string) (fs.DirEntry, error) {
	if !kind.IsDir() {
		return nil, errors.New("does not exist")
	}
	entries, err := f.list(dir)
	if err != nil {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if i, found := slices.BinarySearchFunc(entries, base, func(e fs.DirEntry, name string) int { return strings.Compare(e.Name(), name) }); found {
		return entries[i], nil
	}
	return nil, fmt.Errorf("does not exist%s", suggest.Hint(base, func(yield func(string) bool) {
		for i := 0; i < len(entries) && yield(entries[i].Name()); {
			i++
		}
	}))
}

// find is locate for a regular file (kind 0) or a directory.
func (f *files) find(name string, kind fs.FileMode) (string, error) {
	found, actual, err := f.locate(name)
	switch {
	case err != nil:
		return "", fmt.Errorf("%s %w", name, err)
	case actual == kind:
		return found, nil
	case kind.IsDir():
		return "", fmt.Errorf("%s is not a directory", name)
	}
	return "", fmt.Errorf("%s is not a regular file", name)
}

// read returns at most one byte more than limit, so that its caller can tell that the file is too large.
func (f *files) read(name string, limit int64) ([]byte, error) {
	file, err := f.fsys.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, limit+1))
}

func (f *files) template(name string) (*template.Template, error) {
	return f.templates.try(name, func() (*template.Template, error) {
		found, err := f.find(name, 0)
		if err != nil {
			return nil, err
		}
		data, err := f.read(found, template.MaxSize)
		if err != nil {
			return nil, err
		}
		return template.Parse(string(data))
	})
}

var hashBuffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// content hashes a file that find returned, and keeps none of it in memory.
func (f *files) content(name string) (*manifest.Content, error) {
	return f.contents.try(name, func() (*manifest.Content, error) {
		content := &manifest.Content{Open: func() (io.ReadCloser, error) { return f.fsys.Open(name) }}
		file, err := content.Open()
		if err != nil {
			return nil, err
		}
		defer file.Close()
		buffer := hashBuffers.Get().(*[64 << 10]byte)
		defer hashBuffers.Put(buffer)
		hash := sha256.New()
		// The wrapper hides WriteTo, which would bring a buffer of its own.
		content.Size, err = io.CopyBuffer(hash, struct{ io.Reader }{file}, buffer[:])
		hash.Sum(content.Sum[:0])
		return content, err
	})
}

// treeEntry is an entry whose file, if it is one, has not been hashed.
type treeEntry struct {
	manifest.TreeEntry
	file string
}

// tree lists all that lies in a directory which find returned, parents first.
func (f *files) tree(dir string) ([]treeEntry, error) {
	return f.trees.try(dir, func() ([]treeEntry, error) {
		var entries []treeEntry
		err := fs.WalkDir(f.fsys, dir, func(name string, entry fs.DirEntry, err error) error {
			switch {
			case err != nil || name == dir:
				return err
			case entry.Name() == ".git" && entry.IsDir():
				return fs.SkipDir
			}
			next, err := f.describe(name, entry)
			next.Path, _ = below(dir, name)
			entries = append(entries, next)
			return err
		})
		return entries, err
	})
}

func (f *files) describe(name string, entry fs.DirEntry) (described treeEntry, err error) {
	switch entry.Type() {
	case fs.ModeDir:
	case fs.ModeSymlink:
		if _, _, err := f.locate(name); errors.Is(err, errLeavesRoot) {
			return described, fmt.Errorf("%s %w; declare it as a Symlink", name, err)
		}
		described.Target, err = fs.ReadLink(f.fsys, name)
	case 0:
		var info fs.FileInfo
		if info, err = entry.Info(); err == nil {
			described.file, described.Executable = name, info.Mode()&0o100 != 0
		}
	default:
		err = fmt.Errorf("%s is not a regular file", name)
	}
	return described, err
}

func (f *files) hashedTree(entries []treeEntry) ([]manifest.TreeEntry, error) {
	hashed, errs := make([]manifest.TreeEntry, len(entries)), make([]error, len(entries))
	inParallel(len(entries), func(i int) {
		if hashed[i] = entries[i].TreeEntry; entries[i].file != "" {
			hashed[i].Content, errs[i] = f.content(entries[i].file)
		}
	})
	return hashed, errors.Join(errs...)
}
