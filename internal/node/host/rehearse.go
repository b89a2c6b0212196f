package host

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// rehearsedLevels is how many of a file's directories are imitated, which lets it refer to ../other.
const rehearsedLevels = 2

// Rehearse lends use a path at which the staged content has its real name, for a program that goes by that.
// The path lies in a scratch directory, where links stand in for the file's neighbours.
func (s *Staged) Rehearse(use func(name string) error) error {
	h := s.host
	parent, base := split(s.target)
	parent, err := h.Resolve(parent)
	if err != nil {
		return err
	}
	// No name has a slash, so this is no other file's staging name.
	scratch := path.Join(parent, stagingName(base+"/"))
	elements := strings.Split(path.Join(parent, base)[1:], "/")
	elements = elements[max(len(elements)-rehearsedLevels, 0):]
	if err := h.RemoveAll(scratch); err != nil {
		return err
	}
	err = h.inParent(scratch, func(dir int, name string) error { return s.imitate(dir, dir, name, parent, "..", elements) })
	if err = failure("prepare the validation of", s.target, err); err == nil {
		err = use(path.Join(scratch, path.Join(elements...)))
	}
	return errors.Join(err, h.RemoveAll(scratch))
}

// imitate makes the directory name in dir, in the likeness of the one from which elements lead to the file.
// home is the file's real directory, open and by its path, and back is the way there from the new one.
func (s *Staged) imitate(home, dir int, name, homePath, back string, elements []string) error {
	if err := makeDirectory(dir, name, 0o755); err != nil {
		return err
	}
	fd, err := openDirectory(dir, name)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	up := strings.Repeat("../", len(elements)-1)
	neighbours, err := s.host.List(path.Join(homePath, up))
	if errors.Is(err, unix.EACCES) {
		err = nil // without privilege, a directory above may be closed
	}
	for _, neighbour := range neighbours {
		if neighbour != elements[0] && !isScratch(neighbour) {
			err = cmp.Or(err, unix.Symlinkat(back+"/"+up+neighbour, fd, neighbour))
		}
	}
	switch {
	case err != nil:
		return err
	case len(elements) > 1:
		return s.imitate(home, fd, elements[0], homePath, back+"/..", elements[1:])
	}
	return unix.Linkat(home, stagingName(elements[0]), fd, elements[0], 0)
}
