package host

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
)

const (
	accessACL = "system.posix_acl_access"
	// maxXattr is the kernel's limit on a value, and on the list of names.
	maxXattr = 64 << 10
)

// Attrs is the declared metadata of a path. What is nil stays as it is.
type Attrs struct {
	UID, GID *int
	Mode     *manifest.Mode
	// NewMode is the mode of a new path when Mode is nil. Zero means 0644, or 0755 for a directory, or
	// what a default ACL gives. One for the owner alone also keeps that ACL from a new file, whatever its Mode.
	NewMode manifest.Mode

	// names are what Owners was asked for, to word a difference.
	names manifest.Ownership
}

// Differences says how info falls short of the attributes, such as "mode 0600 → 0644".
func (a Attrs) Differences(info Info) []string {
	var differences []string
	if a.UID != nil && *a.UID != info.UID {
		differences = append(differences, fmt.Sprintf("owner %d → %s", info.UID, cmp.Or(a.names.Owner, strconv.Itoa(*a.UID))))
	}
	if a.GID != nil && *a.GID != info.GID {
		differences = append(differences, fmt.Sprintf("group %d → %s", info.GID, cmp.Or(a.names.Group, strconv.Itoa(*a.GID))))
	}
	if a.Mode != nil && *a.Mode != info.Mode {
		differences = append(differences, fmt.Sprintf("mode %s → %s", info.Mode, *a.Mode))
	}
	return differences
}

func (a Attrs) newMode(dir int, widest manifest.Mode) manifest.Mode {
	if a.NewMode != 0 || a.Mode != nil {
		return a.NewMode
	}
	return placeMode(dir, widest)
}

func (a Attrs) isPrivate() bool { return a.NewMode != 0 && a.NewMode&0o077 == 0 }

func dropACL(fd int) error {
	if err := unix.Fremovexattr(fd, accessACL); err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
		return fmt.Errorf("cannot remove the ACL that it has from its directory: %w", err)
	}
	return nil
}

// over returns old with the declared attributes laid over it.
func (a Attrs) over(old Info) Info {
	next := old
	if a.UID != nil {
		next.UID = *a.UID
	}
	if a.GID != nil {
		next.GID = *a.GID
	}
	if a.Mode != nil {
		next.Mode = *a.Mode
	} else if old.IsFile() && (next.UID != old.UID || next.GID != old.GID) {
		// As with chown: a user's setuid program must not become root's.
		next.Mode &^= unix.S_ISUID | unix.S_ISGID
	}
	return next
}

// setMetadata sets the owner first, since that clears setuid and setgid.
func setMetadata(fd int, now, next Info) error {
	chown := now.UID != next.UID || now.GID != next.GID
	if chown {
		if err := unix.Fchownat(fd, "", next.UID, next.GID, unix.AT_EMPTY_PATH); err != nil {
			return fmt.Errorf("cannot give it to %d:%d: %w", next.UID, next.GID, err)
		}
	}
	if now.IsLink() || !chown && now.Mode == next.Mode {
		return nil
	}
	return unix.Fchmod(fd, uint32(next.Mode))
}

// SetAttrs changes the metadata of a file, directory or link in place, never through a link.
func (h *Host) SetAttrs(name string, attrs Attrs) error {
	return h.adjust(name, func(now Info) bool { return attrs.over(now) != now }, func(fd int, now Info) error {
		return setMetadata(fd, now, attrs.over(now))
	})
}

// adjust opens an entry for a change of its metadata, which is announced if alters says that it is one.
func (h *Host) adjust(name string, alters func(Info) bool, change func(fd int, now Info) error) error {
	return failure("set the owner and mode of", name, h.inParent(name, func(dir int, base string) error {
		fd, err := unix.Openat(dir, base, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
		if errors.Is(err, unix.ELOOP) {
			fd, err = unix.Openat(dir, base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		}
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		info, err := describe(fd)
		if err != nil {
			return err
		}
		holder, err := describe(dir)
		if err != nil {
			return err
		}
		exposed := holder.Mode&unix.S_IWOTH != 0 || !h.trusts(holder.UID) && holder.UID != info.UID
		if exposed && info.names > 1 && !info.IsDir() {
			return fmt.Errorf("%w: it is a hard link in a directory that another user can write to", ErrUnsafeLink)
		}
		if alters(info) {
			if err := h.expectAdjustment(name); err != nil {
				return err
			}
		}
		if info.IsLink() {
			name, _ = split(name)
		}
		h.touch(name)
		return change(fd, info)
	}))
}

// readXattrs returns nil on a file system that has none.
func readXattrs(fd int) (all map[string][]byte, err error) {
	buffer := buffers.Get().(*[maxXattr]byte)
	defer buffers.Put(buffer)
	n, err := unix.Flistxattr(fd, buffer[:])
	if errors.Is(err, unix.ENOTSUP) || err == nil && n == 0 {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	all = map[string][]byte{}
	for name := range strings.SplitSeq(string(buffer[:n-1]), "\x00") {
		if n, err = unix.Fgetxattr(fd, name, buffer[:]); err == nil {
			all[name] = bytes.Clone(buffer[:n])
		} else if !errors.Is(err, unix.ENOTSUP) {
			return nil, fmt.Errorf("cannot read the attribute %s: %w", name, err)
		}
	}
	return all, nil
}

// copyXattrs carries the ACL, the SELinux label and other extended attributes to a replacement.
// Those that vouch for the old content stay behind, as they would if it were overwritten.
func copyXattrs(from, to int) error {
	// The directory's default ACL may have given the replacement one that the original lacks.
	_ = dropACL(to)
	all, err := readXattrs(from)
	for name, value := range all {
		if name == "security.capability" || name == "security.ima" || name == "security.evm" {
			continue
		}
		if err := unix.Fsetxattr(to, name, value, 0); err != nil && !errors.Is(err, unix.ENOTSUP) {
			return fmt.Errorf("cannot keep the attribute %s: %w", name, err)
		}
	}
	return err
}

// Or fills in an undeclared owner and group from info.
func (a Attrs) Or(info Info) Attrs {
	a.UID, a.GID = cmp.Or(a.UID, &info.UID), cmp.Or(a.GID, &info.GID)
	return a
}
