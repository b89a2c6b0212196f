package host

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// Staged is a file's next content, complete and beside it, but not yet in its place.
type Staged struct {
	// Err is set by Commit.
	Err error
	// InPlace is set by Commit when the file is a mount point, as /etc/hosts is in a container.
	// It cannot be replaced, so it was overwritten, which is not atomic.
	InPlace bool

	host   *Host
	target string
	// over is set by OnlyOver.
	over *Version
}

// StagingPath is where the next version of name is prepared. It is hidden from the patterns with
// which programs include a directory, and always the same, so a pass clears what a killed one left.
func StagingPath(name string) string {
	parent, base := split(name)
	return path.Join(parent, stagingName(base))
}

func stagingName(base string) string {
	hash := fnv.New64a()
	hash.Write([]byte(base))
	return fmt.Sprintf(".kedge-%016x~", hash.Sum64())
}

// WriteFile replaces name atomically and durably. See Stage.
func (h *Host) WriteFile(name string, data []byte, attrs Attrs) error {
	staged, err := h.Stage(name, bytes.NewReader(data), attrs)
	if err != nil {
		return err
	}
	return h.Commit(staged)
}

// Stage prepares a replacement for name, to be given to Commit or discarded. It makes missing
// parents, and keeps the metadata of a file that is there unless attrs declares it.
// A link at name will be replaced, not written through.
func (h *Host) Stage(name string, content io.Reader, attrs Attrs) (*Staged, error) {
	return h.stage(name, content, func(fd, dir int) error { return h.inherit(fd, dir, name, attrs) })
}

// stage leaves the metadata of the new file to dress.
func (h *Host) stage(name string, content io.Reader, dress func(fd, dir int) error) (*Staged, error) {
	err := h.changeIn(name, func(dir int, base string) error {
		const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_EXCL | unix.O_CLOEXEC
		staging := stagingName(base)
		fd, err := unix.Openat(dir, staging, flags, 0o600)
		if errors.Is(err, unix.EEXIST) && unix.Unlinkat(dir, staging, 0) == nil {
			fd, err = unix.Openat(dir, staging, flags, 0o600)
		}
		if err != nil {
			return err
		}
		file := os.NewFile(uintptr(fd), name)
		if err = fill(file, content); err == nil {
			err = dress(fd, dir)
		}
		if err = cmp.Or(err, file.Close()); err != nil {
			_ = unix.Unlinkat(dir, staging, 0)
		}
		return err
	})
	if err != nil {
		return nil, failure("write", name, err)
	}
	return &Staged{host: h, target: name}, nil
}

// fill copies through a shared buffer, where io.Copy would allocate one for every file.
func fill(file *os.File, content io.Reader) error {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	_, err := io.CopyBuffer(struct{ io.Writer }{file}, struct{ io.Reader }{content}, buffer[:])
	if pathErr, ok := errors.AsType[*os.PathError](err); ok && pathErr.Op == "write" {
		return pathErr.Err
	}
	return err
}

// inherit gives the new file fd the declared attributes, and the rest from the file that it replaces.
func (h *Host) inherit(fd, dir int, name string, attrs Attrs) error {
	_, base := split(name)
	now, err := describe(fd)
	if err != nil {
		return err
	}
	old := now
	var stat unix.Stat_t
	if unix.Fstatat(dir, base, &stat, unix.AT_SYMLINK_NOFOLLOW) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
		h.noteNew(name)
		old.Mode = attrs.newMode(dir, 0o666)
		if attrs.isPrivate() {
			// A mode that admits the group would also admit whoever the directory's default ACL names.
			if err := dropACL(fd); err != nil {
				return err
			}
		}
		return setMetadata(fd, now, attrs.over(old))
	}
	original, err := unix.Openat(dir, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(original)
	if old, err = describe(original); err != nil {
		return err
	}
	if err := copyXattrs(original, fd); err != nil {
		return err
	}
	// An ACL carries a mode of its own.
	if now, err = describe(fd); err != nil {
		return err
	}
	return setMetadata(fd, now, attrs.over(old))
}

// Path is where the staged content is, within the root.
func (s *Staged) Path() string { return StagingPath(s.target) }

// Discard drops the staged content. The next Stage of the same file clears what this could not.
func (s *Staged) Discard() {
	_ = s.host.inParent(s.Path(), func(dir int, base string) error { return unix.Unlinkat(dir, base, 0) })
}

// Commit puts staged files in their places, sets the Err of each and returns the first. All content
// reaches the disk before any name changes, so after a power cut each file is wholly old or wholly new.
func (h *Host) Commit(files ...*Staged) (err error) {
	paths, targets := make([]string, len(files)), make([]string, len(files))
	for i, file := range files {
		paths[i], targets[i] = file.Path(), file.target
	}
	flushed := cmp.Or(h.Expect(targets...), h.flush(paths))
	for _, file := range files {
		if file.Err = flushed; file.Err == nil {
			file.Err = failure("write", file.target, file.install())
		}
		if file.Err != nil || file.InPlace {
			file.Discard()
		}
	}
	synced := h.Sync()
	for _, file := range files {
		file.Err = cmp.Or(file.Err, synced)
		err = cmp.Or(err, file.Err)
	}
	return err
}

func (s *Staged) install() error {
	err := s.host.changeIn(s.target, func(dir int, base string) error {
		if s.over != nil {
			return s.swapIn(dir, base)
		}
		return unix.Renameat(dir, stagingName(base), dir, base)
	})
	if errors.Is(err, unix.EBUSY) && s.host.Live() {
		s.InPlace = true
		return s.overwrite()
	}
	return err
}

func (s *Staged) overwrite() error {
	from, err := s.host.openRegular(s.Path(), unix.O_RDONLY|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	source := os.NewFile(uintptr(from), s.Path())
	defer source.Close()
	to, err := s.host.openRegular(s.target, unix.O_RDWR|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	target := os.NewFile(uintptr(to), s.target)
	defer leased{target}.release()
	if s.over != nil {
		if err := s.claimInPlace(leased{target}); err != nil {
			return err
		}
	}
	next, nextErr := describe(from)
	now, nowErr := describe(to)
	if err := cmp.Or(nextErr, nowErr); err != nil {
		return err
	}
	// Reserving the space first keeps a full disk from leaving half a file.
	if err := unix.Fallocate(to, unix.FALLOC_FL_KEEP_SIZE, 0, next.Size); errors.Is(err, unix.ENOSPC) {
		return err
	}
	if err := cmp.Or(setMetadata(to, now, next), fill(target, source)); err != nil {
		return err
	}
	return cmp.Or(target.Truncate(next.Size), target.Sync())
}

// WriteKernel writes to an existing file of /proc or /sys, which can be neither staged nor renamed.
func (h *Host) WriteKernel(name string, data []byte) error {
	fd, err := h.openRegular(name, unix.O_WRONLY)
	if err != nil {
		return failure("write", name, err)
	}
	defer unix.Close(fd)
	_, err = unix.Write(fd, data)
	return failure("write", name, err)
}
