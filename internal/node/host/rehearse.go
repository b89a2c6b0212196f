package host

import (
	"cmp"
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// rehearsedLevels is how many of a file's directories get their other entries too, which lets it refer to ../other.
const rehearsedLevels = 2

// RehearsalPath is the scratch directory of Rehearse. No name has a slash, so it is no other file's StagingPath.
func RehearsalPath(name string) string {
	parent, base := split(name)
	return path.Join(parent, stagingName(base+"/"))
}

// Rehearse lends use a path at which the staged content has its real name, for a program that goes by that.
// It is the file's whole path below a scratch directory, where links stand in for the file's neighbours.
func (s *Staged) Rehearse(use func(name string) error) error {
	h := s.host
	parent, base := split(s.target)
	parent, err := h.Resolve(parent)
	if err != nil {
		return err
	}
	name := path.Join(parent, base)
	scratch, elements := RehearsalPath(name), strings.Split(name[1:], "/")
	if err := h.RemoveAll(scratch); err != nil {
		return err
	}
	err = h.inParent(scratch, func(dir int, top string) error { return s.imitate(dir, dir, top, parent, "..", elements) })
	if err = failure("prepare the validation of", s.target, err); err == nil {
		err = use(scratch + name)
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
	var neighbours []string
	if len(elements) <= rehearsedLevels {
		neighbours, err = s.host.List(path.Join(homePath, up))
	}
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
