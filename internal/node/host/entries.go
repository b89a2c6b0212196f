package host

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
)

// Mkdir makes a directory and its missing parents. One that exists only gets the attributes.
func (h *Host) Mkdir(name string, attrs Attrs) error {
	err := h.changeIn(name, func(dir int, base string) error {
		if unix.Faccessat(dir, base, unix.F_OK, unix.AT_SYMLINK_NOFOLLOW) == nil {
			return unix.EEXIST
		}
		if err := h.Expect(name); err != nil {
			return err
		}
		return makeDirectory(dir, base, *cmp.Or(attrs.Mode, new(attrs.newMode(dir, 0o777))))
	})
	if err == nil {
		h.noteNew(name)
	} else if errors.Is(err, unix.EEXIST) {
		var info Info
		if info, err = h.Lstat(name); err == nil && !info.IsDir() {
			err = fmt.Errorf("%s is there", info.Noun())
		}
	}
	if err != nil {
		return failure("make the directory", name, err)
	}
	return h.SetAttrs(name, attrs)
}

// makeDirectory gives a new directory its permissions whatever the umask, and keeps an inherited setgid.
func makeDirectory(dir int, base string, mode manifest.Mode) error {
	if err := unix.Mkdirat(dir, base, uint32(mode|0o700)); err != nil {
		return err
	}
	fd, err := openDirectory(dir, base)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	now, err := describe(fd)
	if err != nil {
		return err
	}
	next := now
	next.Mode = now.Mode&unix.S_ISGID | mode
	return setMetadata(fd, now, next)
}

func openDirectory(dir int, base string) (int, error) {
	return unix.Openat(dir, base, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// Symlink atomically makes name a link to target, in place of anything but a directory.
func (h *Host) Symlink(name, target string, attrs Attrs) error {
	return failure("make the link", name, h.changeIn(name, func(dir int, base string) error {
		if err := h.Expect(name); err != nil {
			return err
		}
		staging := stagingName(base)
		_ = unix.Unlinkat(dir, staging, 0) // left by a killed pass
		if err := unix.Symlinkat(target, dir, staging); err != nil {
			return err
		}
		owner := attrs.over(Info{UID: -1, GID: -1})
		err := unix.Fchownat(dir, staging, owner.UID, owner.GID, unix.AT_SYMLINK_NOFOLLOW)
		if err == nil {
			err = unix.Renameat(dir, staging, dir, base)
		}
		if err != nil {
			_ = unix.Unlinkat(dir, staging, 0)
		}
		h.noteNew(name)
		return err
	}))
}

// Rename moves an entry within one file system, making missing parents.
func (h *Host) Rename(from, to string) error {
	if err := cmp.Or(h.expectTree(from), h.Expect(to)); err != nil {
		return err
	}
	return failure("move "+from+" to", to, h.changeIn(from, func(fromDir int, fromBase string) error {
		return h.changeIn(to, func(toDir int, toBase string) error {
			return unix.Renameat(fromDir, fromBase, toDir, toBase)
		})
	}))
}

// Remove removes a file, a link or an empty directory. Nothing being there is no error.
func (h *Host) Remove(name string) error {
	if err := h.Expect(name); err != nil {
		return err
	}
	return h.remove(name, func(dir int, base string) error {
		err := unix.Unlinkat(dir, base, 0)
		if errors.Is(err, unix.EISDIR) {
			return unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
		}
		return err
	})
}

// RemoveAll is Remove for a whole tree. It follows no link and enters no mount point.
func (h *Host) RemoveAll(name string) error {
	if err := h.expectTree(name); err != nil {
		return err
	}
	return h.remove(name, removeAll)
}

func (h *Host) remove(name string, do func(dir int, base string) error) error {
	err := h.inParent(name, do)
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	parent, _ := split(name)
	h.touch(parent)
	return failure("remove", name, err)
}

func removeAll(dir int, base string) error {
	err := unix.Unlinkat(dir, base, 0)
	if errors.Is(err, unix.EISDIR) {
		// A mount point answers EBUSY here, before anything in it is touched.
		err = unix.Unlinkat(dir, base, unix.AT_REMOVEDIR)
	}
	if errors.Is(err, unix.ENOENT) {
		return nil
	}
	if !errors.Is(err, unix.ENOTEMPTY) {
		return err
	}
	fd, err := openDirectory(dir, base)
	if err != nil {
		return err
	}
	opened := os.NewFile(uintptr(fd), base)
	defer opened.Close()
	names, err := opened.Readdirnames(0)
	for _, name := range names {
		err = cmp.Or(err, removeAll(fd, name))
	}
	return cmp.Or(err, unix.Unlinkat(dir, base, unix.AT_REMOVEDIR))
}

// Save gives the file at name a second name, the real path outside, or where that cannot be, copies it there.
// A second name takes no space, and also catches what a program that has the file open writes later.
func (h *Host) Save(name, outside string) error {
	err := h.inParent(name, func(dir int, base string) error { return unix.Linkat(dir, base, unix.AT_FDCWD, outside, 0) })
	if err == nil {
		return nil
	}
	source, err := h.OpenFile(name)
	if err != nil {
		return err
	}
	defer source.Close()
	return copyTo(outside, source)
}

func copyTo(outside string, source io.Reader) error {
	target, err := os.OpenFile(outside, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = target.ReadFrom(source)
	if err = cmp.Or(err, target.Sync(), target.Close()); err != nil {
		os.Remove(outside)
	}
	return err
}

// Detach makes a file that Save has kept a true copy of at most size bytes, if it could still change: if it has
// more than the given number of names, or a program has it open for writing.
func Detach(outside string, size int64, names int) error {
	file, err := os.Open(outside)
	if err != nil {
		return err
	}
	saved := leased{file}
	var stat unix.Stat_t
	err = unix.Fstat(saved.fd(), &stat)
	sole := int64(stat.Nlink) <= int64(names) && stat.Size <= size && !saved.hasWriter()
	_ = saved.lease(unix.F_UNLCK)
	defer file.Close()
	if err != nil || sole {
		return err
	}
	if err := copyTo(StagingPath(outside), io.LimitReader(file, size)); err != nil {
		return err
	}
	return os.Rename(StagingPath(outside), outside)
}
