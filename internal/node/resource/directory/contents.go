package directory

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
	"kedge/internal/node/resource"
)

// contents is the work to do inside one directory.
type contents struct {
	*resource.Env
	resource *manifest.Resource
	dir      *manifest.Directory
	owners   host.Attrs

	// top is the directory's path without links, as claims are made.
	top       string
	stale     []stale
	strangers []string
}

// stale is an entry of the tree that is not as it should be.
type stale struct {
	manifest.TreeEntry
	found host.Info
	attrs host.Attrs
	// onlyAttrs means that the entry itself is right.
	onlyAttrs bool
}

func isDirectory(entry manifest.TreeEntry) bool { return entry.Content == nil && entry.Target == "" }

func (c *contents) path(entry manifest.TreeEntry) string { return path.Join(c.dir.Path, entry.Path) }

func (c *contents) compare(exists bool) (err error) {
	if len(c.dir.Tree) == 0 && !c.dir.Purge {
		return nil
	}
	if c.top, err = c.Host.Resolve(c.dir.Path); err != nil {
		return err
	}
	// What lies below a directory that is not there yet is missing, whatever a link in its place leads to.
	present := map[string]bool{".": exists}
	for _, entry := range c.dir.Tree {
		// A resource of its own overrides the tree's entry.
		if !isDirectory(entry) && c.Claim(c.resource, path.Join(c.top, entry.Path)) == resource.Managed {
			continue
		}
		var found host.Info
		if present[path.Dir(entry.Path)] {
			if found, err = c.Host.Lstat(c.path(entry)); err != nil {
				return err
			}
		}
		if found.IsDir() {
			present[entry.Path] = true
		}
		if err := c.compareEntry(entry, found); err != nil {
			return err
		}
	}
	if c.dir.Purge && exists {
		return c.findStrangers()
	}
	return nil
}

func (c *contents) compareEntry(entry manifest.TreeEntry, found host.Info) (err error) {
	attrs, right := c.owners, false
	switch {
	case found.IsDir() && !isDirectory(entry) && !c.dir.Purge:
		return resource.InTheWay(c.path(entry), found)
	case entry.Content != nil:
		attrs.Mode = fileMode(entry, found)
		if right, err = c.Host.Holds(c.path(entry), found, entry.Content); err != nil {
			return err
		}
	case entry.Target != "":
		right = found.Target == entry.Target
	case found.IsDir() && c.Claim(c.resource, path.Join(c.top, entry.Path)) == resource.Managed:
		return nil
	default:
		right = found.IsDir()
	}
	if !right || len(attrs.Differences(found)) > 0 {
		c.stale = append(c.stale, stale{TreeEntry: entry, found: found, attrs: attrs, onlyAttrs: right})
	}
	return nil
}

// fileMode manages only whether a file is executable, which is all that git records of a mode.
func fileMode(entry manifest.TreeEntry, found host.Info) *manifest.Mode {
	mode := manifest.Mode(0o644)
	if found.IsFile() {
		mode = found.Mode
	}
	switch executable := mode&0o100 != 0; {
	case entry.Executable == executable:
		return nil
	case entry.Executable:
		mode |= mode&0o444>>2 | 0o100
	default:
		mode &^= 0o111
	}
	return &mode
}

// findStrangers lists what neither the tree nor another resource has a use for. It leaves mounts alone.
func (c *contents) findStrangers() error {
	own := make(map[string]bool, len(c.dir.Tree))
	for _, entry := range c.dir.Tree {
		own[path.Join(c.top, entry.Path)] = isDirectory(entry)
	}
	var device uint64
	return c.Host.Walk(c.top, func(name string, info host.Info) error {
		if name == c.top {
			device = info.Device
			return nil
		}
		claim := c.Claim(c.resource, name)
		descend, inTree := own[name]
		switch {
		case claim == resource.Managed || info.IsDir() && (info.Device != device || path.Base(name) == "lost+found"):
		case descend || claim == resource.Holds:
			return nil
		case !inTree:
			c.strangers = append(c.strangers, strings.TrimPrefix(name[len(c.top):], "/"))
		}
		return fs.SkipDir
	})
}

func (c *contents) summary() (ways []string) {
	copied := make([]string, len(c.stale))
	for i, entry := range c.stale {
		copied[i] = entry.Path
	}
	if len(copied) > 0 {
		ways = append(ways, "copy "+few(copied))
	}
	if len(c.strangers) > 0 {
		ways = append(ways, "purge "+few(c.strangers))
	}
	return ways
}

func few(names []string) string {
	const most = 10
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], " "), len(names)-most)
	}
	return strings.Join(names, " ")
}

// addDiffs leaves out what is purged: nothing says that a stranger's content is fit to be shown.
func (c *contents) addDiffs(to *resource.Difference) {
	var all strings.Builder
	for _, entry := range c.stale {
		if entry.Content != nil && !entry.onlyAttrs {
			var one resource.Difference
			c.Diff(c.resource, c.path(entry.TreeEntry), entry.Content, &one)
			all.WriteString(one.Diff)
			to.LocalDiff = to.LocalDiff || one.LocalDiff
		}
	}
	to.Diff = all.String()
}

// apply purges last, so that a failed copy leaves the old set whole.
func (c *contents) apply(ctx context.Context) error {
	var files []*host.Staged
	for _, entry := range c.stale {
		err := context.Cause(ctx)
		if err == nil {
			files, err = c.prepare(entry, files)
		}
		if err != nil {
			for _, file := range files {
				file.Discard()
			}
			return err
		}
	}
	if len(files) > 0 {
		if err := c.Host.Commit(files...); err != nil {
			return err
		}
	}
	var err error
	for _, name := range c.strangers {
		err = cmp.Or(err, c.Displace(c.resource, path.Join(c.dir.Path, name)))
	}
	return err
}

// prepare makes a directory or a link at once, and adds a file to those that are staged.
func (c *contents) prepare(entry stale, files []*host.Staged) ([]*host.Staged, error) {
	name := c.path(entry.TreeEntry)
	var err error
	switch {
	case entry.onlyAttrs:
		return files, c.Host.SetAttrs(name, entry.attrs)
	case !entry.found.Exists():
	case entry.found.IsDir() || isDirectory(entry.TreeEntry):
		err = c.Displace(c.resource, name)
	default:
		err = c.Keep(c.resource, name)
	}
	switch {
	case err != nil:
		return files, err
	case isDirectory(entry.TreeEntry):
		return files, c.Host.Mkdir(name, entry.attrs)
	case entry.Target != "":
		return files, c.Host.Symlink(name, entry.Target, entry.attrs)
	}
	staged, err := c.Stage(name, entry.Content, entry.attrs)
	if err != nil {
		return files, err
	}
	return append(files, staged), nil
}
