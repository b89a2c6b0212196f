package watch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

const maxLinks = 40 // the kernel's own limit for one path

// interest is who cares about the contents of one directory.
type interest struct {
	// leaves maps an entry's name to the keys that watch it.
	leaves map[string][]string
	// entries are the keys that watch every entry.
	entries []string
}

func (i *interest) keys() []string {
	keys := slices.Clone(i.entries)
	for _, leaf := range i.leaves {
		keys = append(keys, leaf...)
	}
	return keys
}

// dir is one watched directory.
type dir struct {
	interest
	// below maps an entry's name to the interests whose path goes through it.
	below map[string][]*interest
}

type place struct{ root, path string }

// arm watches each target's directory and every step on the way to it, and drops all other watches.
func (w *Watcher) arm() error {
	old := w.dirs
	w.dirs = map[int32]*dir{}
	var failure error
	for where, wanted := range interests(w.targets) {
		err := w.descend(where, wanted)
		switch {
		case err == nil, errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
			// The deepest directory that exists tells when the rest appears.
		case errors.Is(err, unix.ENOSPC):
			failure = fmt.Errorf("cannot watch %s: fs.inotify.max_user_watches is used up", where.path)
		default:
			failure = fmt.Errorf("cannot watch %s: %w", where.path, err)
		}
	}
	for descriptor := range old {
		if w.dirs[descriptor] == nil {
			_, _ = unix.InotifyRmWatch(w.fd, uint32(descriptor)) // it is gone already if its directory is
		}
	}
	return failure
}

func interests(targets []Target) map[place]*interest {
	all := map[place]*interest{}
	in := func(root, path string) *interest {
		where := place{root, path}
		if all[where] == nil {
			all[where] = &interest{leaves: map[string][]string{}}
		}
		return all[where]
	}
	for _, target := range targets {
		path := filepath.Clean(target.Path)
		parent, name := in(target.Root, filepath.Dir(path)), filepath.Base(path)
		parent.leaves[name] = append(parent.leaves[name], target.Key)
		if target.Entries {
			self := in(target.Root, path)
			self.entries = append(self.entries, target.Key)
		}
	}
	return all
}

// descend resolves a path step by step, since a change to any directory or link on the way moves its end.
// Each step is watched before it is read.
func (w *Watcher) descend(where place, wanted *interest) error {
	reached, rest, links := "/", strings.Split(where.path, "/"), 0
	for len(rest) > 0 {
		name := rest[0]
		rest = rest[1:]
		if name == "" || name == "." || name == ".." {
			reached = filepath.Join(reached, name)
			continue
		}
		step, err := w.add(filepath.Join(where.root, reached), nameEvents)
		if err == nil {
			step.below[name] = append(step.below[name], wanted)
		} else if !errors.Is(err, unix.EACCES) { // one may pass through a directory that one cannot read
			return err
		}
		link, err := os.Readlink(filepath.Join(where.root, reached, name))
		if err != nil {
			reached = filepath.Join(reached, name)
			continue
		}
		if links++; links > maxLinks {
			return unix.ELOOP
		}
		if filepath.IsAbs(link) {
			reached = "/"
		}
		rest = append(strings.Split(link, "/"), rest...)
	}
	end, err := w.add(filepath.Join(where.root, reached), contentEvents)
	if err != nil {
		return err
	}
	end.entries = append(end.entries, wanted.entries...)
	for name, keys := range wanted.leaves {
		end.leaves[name] = append(end.leaves[name], keys...)
	}
	return nil
}

func (w *Watcher) add(path string, events uint32) (*dir, error) {
	descriptor, err := unix.InotifyAddWatch(w.fd, path, events|unix.IN_MASK_ADD|unix.IN_ONLYDIR|unix.IN_EXCL_UNLINK)
	if err != nil {
		return nil, err
	}
	watched := w.dirs[int32(descriptor)]
	if watched == nil {
		watched = &dir{interest: interest{leaves: map[string][]string{}}, below: map[string][]*interest{}}
		w.dirs[int32(descriptor)] = watched
	}
	return watched, nil
}
