package undo

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"kedge/internal/node/host"
)

// Machine is the witness of the managed tree.
func (j *Journal) Machine() host.Witness { return witness{j, false} }

// State is the witness of the files in the state directory that must go back with the machine.
func (j *Journal) State() host.Witness { return witness{j, true} }

type witness struct {
	*Journal
	inState bool
}

var errNoStep = errors.New("cannot record how to undo it: the journal did not take its step")

func (w witness) Replacing(names ...string) error { return w.add(names, true, nil) }

func (w witness) Adjusting(name string) error { return w.add([]string{name}, false, nil) }

// Editing is Replacing for a file whose other parts are somebody else's. With the text that is about to
// be written, an undo can take the edit out from among later ones. Each try at an edit is recorded anew,
// since the file's owner has changed it after the last.
func (j *Journal) Editing(name string, text []byte) error {
	return witness{j, false}.add([]string{name}, true, text)
}

func (w witness) Staging(dir string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	at := place{host.RawText(dir), w.inState}
	if w.current == nil {
		return errNoStep
	}
	// No path ends in a slash, so this key is apart from theirs.
	key := place{at.Name + "/", at.InState}
	if _, known := w.recorded[key]; known {
		return nil
	}
	w.recorded[key] = nil
	return w.write(false, record{Scratch: &at})
}

// add records the paths that the step has yet to, and their missing parents, with one sync for all.
func (w witness) add(names []string, replaced bool, edit []byte) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.current == nil {
		return errNoStep
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		known := w.recorded[w.place(name)]
		return known != nil && (known.Replaced || !replaced) && (edit == nil || known.Before.Exists() && known.Content == "")
	})
	if len(names) == 0 {
		return nil
	}
	return w.withTrees(func(in trees) error {
		paths, err := w.capture(in.of(w.place("")), names, replaced)
		if err == nil && edit != nil {
			paths[0].Edit = w.nextName()
			err = w.state.WriteFile(path.Join(w.dir, paths[0].Edit), edit)
		}
		if err = cmp.Or(err, w.syncDirectory()); err != nil {
			return fmt.Errorf("cannot record how to undo it: %w", err)
		}
		records := make([]record, len(paths))
		for i, p := range paths {
			records[i].Path = p
		}
		if err := w.write(true, records...); err != nil {
			return err
		}
		for _, p := range paths {
			w.recorded[p.place] = p
		}
		return nil
	})
}

func (w witness) place(name string) place { return place{host.RawText(name), w.inState} }

func (w witness) capture(h *host.Host, names []string, replaced bool) (paths []*Path, err error) {
	seen := make(map[string]bool, len(names))
	for i, asked := 0, len(names); i < len(names); i++ {
		name := names[i]
		if seen[name] {
			continue
		}
		seen[name] = true
		p := &Path{place: w.place(name), Replaced: replaced}
		if p.Before, err = literal(h, name, replaced && i < asked); err != nil {
			return nil, err
		}
		switch parent := path.Dir(name); {
		case p.Before.Exists() && i >= asked:
			continue
		case !p.Before.Exists() && w.recorded[w.place(parent)] == nil:
			names = append(names, parent)
		case p.Before.IsFile() && replaced:
			p.Content = w.nextName()
			if err := h.Save(name, w.path(p.Content)); err != nil {
				return nil, err
			}
		}
		// An earlier record of only its metadata knows that better.
		if earlier := w.recorded[p.place]; earlier != nil && !earlier.Replaced {
			p.Before.Mode, p.Before.UID, p.Before.GID, p.Before.Xattrs = earlier.Before.Mode, earlier.Before.UID, earlier.Before.GID, earlier.Before.Xattrs
		}
		paths = append(paths, p)
	}
	return paths, nil
}

// nextName is free, although a killed pass may have saved more than its log says.
func (j *Journal) nextName() string {
	for {
		j.saved++
		name := strconv.Itoa(j.saved)
		if _, err := os.Lstat(j.path(name)); err != nil {
			return name
		}
	}
}

func (j *Journal) syncDirectory() error {
	dir, err := os.Open(j.path(""))
	if err != nil {
		return err
	}
	return cmp.Or(dir.Sync(), dir.Close())
}
