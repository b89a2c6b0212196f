// Package tree makes a directory hold a set of files, links and directories.
package tree

import (
	"context"
	"fmt"
	"path"
	"strings"
	"syscall"
	"time"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
	"kedge/internal/phrase"
)

// Tree is what one resource wants in the directory Top. Other resources override its entries.
type Tree struct {
	*resource.Env
	Resource *manifest.Resource
	Top      string
	// Entries has parents before their children.
	Entries []manifest.TreeEntry
	// Owners is the owner and group of every entry.
	Owners host.Attrs
	// Details says more of some entries than git would record.
	Details map[string]Detail
	// Redate has a file written again if only its time differs. Otherwise a time is no drift.
	Redate bool
	// Replace lets an entry displace a directory, and a directory displace a link.
	Replace bool
	// Editable leaves a file as it is if another resource edits it.
	Editable bool
	// Disposable reports whether what is at a path needs no kept copy. It may be nil.
	Disposable func(name string, found host.Info) bool
}

// Detail is what an archive knows of an entry. Each field may be zero.
type Detail struct {
	Mode    manifest.Mode
	ModTime time.Time
	// Private stands in for an unknown Mode: only its owner may read the file when it is new.
	Private bool
	// Renewed marks a file with new content, which replaces even one that a Line has edited.
	Renewed bool
	// Foreign marks a directory that is somebody else's. It keeps its owner and mode, and may be a link.
	Foreign bool
}

// Work is the entries of a tree that are not as they should be.
type Work struct {
	tree  Tree
	stale []stale
}

type stale struct {
	manifest.TreeEntry
	// place is where it lies, with no link before the last element.
	place string
	found host.Info
	attrs host.Attrs
	// onlyAttrs means that the entry itself is right.
	onlyAttrs bool
	// onlyTime means that a file has the right content.
	onlyTime bool
}

func (t Tree) path(entry manifest.TreeEntry) string { return path.Join(t.Top, entry.Path) }

// Compare changes nothing.
func (t Tree) Compare() (Work, error) {
	work := Work{tree: t}
	if len(t.Entries) == 0 {
		return work, nil
	}
	top, err := t.Host.Resolve(t.Top)
	if err != nil {
		return work, err
	}
	// What lies below a directory that is not there yet is missing, whatever a link in its place leads to.
	present, overridden := map[string]bool{".": true}, map[string]bool{}
	places := map[string]string{".": top}
	var wanted []stale
	var claims []resource.Claim
	for _, entry := range t.Entries {
		next := stale{TreeEntry: entry, place: path.Join(places[path.Dir(entry.Path)], path.Base(entry.Path))}
		claim := t.Claim(t.Resource, next.place)
		if claim == resource.Reserved {
			return work, fmt.Errorf("cannot manage %s: it is Kedge's own", t.path(entry))
		}
		if claim == resource.Managed || overridden[path.Dir(entry.Path)] {
			overridden[entry.Path], places[entry.Path] = true, next.place
			continue
		}
		if present[path.Dir(entry.Path)] {
			if err := t.find(&next); err != nil {
				return work, err
			}
		}
		if entry.IsDir() {
			places[entry.Path] = next.place
		}
		if next.found.IsDir() {
			present[entry.Path] = true
		}
		wanted, claims = append(wanted, next), append(claims, claim)
	}
	right, errs := make([]bool, len(wanted)), make([]error, len(wanted))
	resource.Parallel(len(wanted), func(i int) { right[i], errs[i] = t.compare(&wanted[i], claims[i]) })
	for i, entry := range wanted {
		if errs[i] != nil {
			return work, errs[i]
		}
		if !right[i] {
			work.stale = append(work.stale, entry)
		}
	}
	return work, nil
}

// find follows a link only where it stands for somebody else's directory.
func (t Tree) find(entry *stale) (err error) {
	name := t.path(entry.TreeEntry)
	if entry.found, err = t.Host.Lstat(name); err != nil || !entry.found.IsLink() || !t.Details[entry.Path].Foreign {
		return err
	}
	behind, err := t.Host.Stat(name)
	if behind.IsDir() {
		entry.found = behind
		entry.place, err = t.Host.Resolve(name)
	}
	return err
}

func (t Tree) compare(entry *stale, claim resource.Claim) (right bool, err error) {
	name, found, directory := t.path(entry.TreeEntry), entry.found, entry.IsDir()
	detail := t.Details[entry.Path]
	if !detail.Foreign {
		entry.attrs = t.Owners
	}
	switch {
	case !t.Replace && (directory && found.IsLink() || !directory && found.IsDir()):
		return false, resource.InTheWay(name, found)
	case claim == resource.Edited && found.Exists() && (entry.Content == nil || t.Editable && !detail.Renewed), detail.Foreign && found.IsDir():
		return true, nil
	case directory:
		if entry.onlyAttrs = found.IsDir(); !entry.onlyAttrs {
			entry.attrs.NewMode = detail.Mode
		} else if detail.Mode != 0 {
			entry.attrs.Mode = new(detail.Mode | found.Mode&syscall.S_ISGID) // which it has from its parent
		}
	case entry.Target != "":
		entry.onlyAttrs = found.Target == entry.Target
	default:
		entry.attrs.Mode = t.fileMode(entry.TreeEntry, found)
		if entry.onlyAttrs, err = t.Host.Holds(name, found, entry.Content); err != nil {
			return false, err
		}
		if t.Redate && entry.onlyAttrs && !detail.ModTime.IsZero() && !detail.ModTime.Equal(found.ModTime()) {
			entry.onlyAttrs, entry.onlyTime = false, true
		}
	}
	if claim == resource.Shared && found.Exists() {
		entry.attrs = host.Attrs{}
	}
	return entry.onlyAttrs && len(entry.attrs.Differences(found)) == 0, nil
}

// fileMode manages only whether a file is executable, which is all that git records, unless the mode is known.
func (t Tree) fileMode(entry manifest.TreeEntry, found host.Info) *manifest.Mode {
	detail, mode := t.Details[entry.Path], manifest.Mode(0o644)
	if detail.Mode != 0 {
		return &detail.Mode
	}
	if found.IsFile() {
		if mode = found.Mode; entry.Executable == (mode&0o100 != 0) {
			return nil
		}
	} else if detail.Private {
		mode = 0o600
	}
	if mode &^= 0o111; entry.Executable {
		mode |= mode&0o444>>2 | 0o100
	}
	return &mode
}

// Paths names the entries that need work.
func (w Work) Paths() []string {
	paths := make([]string, len(w.stale))
	for i, entry := range w.stale {
		paths[i] = strings.ToValidUTF8(entry.Path, "?")
	}
	return paths
}

// Summary is a verb and the first few of its objects, or nothing without any.
func Summary(verb string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{verb + " " + phrase.Few(names, 10, " ")}
}

// AddDiffs gives a difference the diffs of the files that need work.
func (w Work) AddDiffs(to *resource.Difference) {
	var all strings.Builder
	for _, entry := range w.stale {
		if entry.Content != nil && !entry.onlyAttrs {
			var one resource.Difference
			w.tree.Diff(w.tree.Resource, w.tree.path(entry.TreeEntry), entry.Content, &one)
			all.WriteString(one.Diff)
			to.LocalDiff = to.LocalDiff || one.LocalDiff
		}
	}
	to.Diff = all.String()
}

// Apply changes no file until all of them are staged.
func (w Work) Apply(ctx context.Context) error {
	var files []*host.Staged
	var replaced []string
	for _, entry := range w.stale {
		if !entry.onlyAttrs {
			replaced = append(replaced, entry.place)
		}
	}
	if err := w.tree.Host.ExpectBelow("/", replaced); err != nil {
		return err
	}
	for _, entry := range w.stale {
		err := context.Cause(ctx)
		if err == nil {
			files, err = w.tree.prepare(entry, files)
		}
		if err != nil {
			for _, file := range files {
				file.Discard()
			}
			return err
		}
	}
	if len(files) == 0 {
		return nil
	}
	return w.tree.Host.Commit(files...)
}

// prepare makes a directory or a link at once, and adds a file to those that are staged.
func (t Tree) prepare(entry stale, files []*host.Staged) ([]*host.Staged, error) {
	name := t.path(entry.TreeEntry)
	var err error
	switch {
	case entry.onlyAttrs:
		return files, t.Host.SetAttrs(name, entry.attrs)
	case !entry.found.Exists(), entry.onlyTime:
	case entry.found.IsDir() || entry.IsDir():
		err = t.Displace(t.Resource, name)
	case t.Disposable == nil || !t.Disposable(name, entry.found):
		err = t.Keep(t.Resource, name)
	}
	switch {
	case err != nil:
		return files, err
	case entry.IsDir():
		return files, t.Host.Mkdir(name, entry.attrs)
	case entry.Target != "":
		return files, t.Host.Symlink(name, entry.Target, entry.attrs)
	}
	staged, err := t.Stage(name, entry.Content, entry.attrs)
	if err != nil {
		return files, err
	}
	if modified := t.Details[entry.Path].ModTime; !modified.IsZero() {
		err = staged.SetModTime(modified)
	}
	return append(files, staged), err
}
