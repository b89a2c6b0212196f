package host

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"math"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
)

// Snapshot is all that it takes to put an entry back, but for the bytes of a file. Its zero value means
// that nothing was there. Machines store it.
type Snapshot struct {
	// Format is the type bits of the entry's mode.
	Format uint32            `json:"format,omitempty"`
	Mode   manifest.Mode     `json:"mode,omitempty"`
	UID    int               `json:"uid,omitempty"`
	GID    int               `json:"gid,omitempty"`
	Xattrs map[string][]byte `json:"xattrs,omitempty"`

	Target RawText `json:"target,omitempty"`
	Device uint64  `json:"device,omitempty"`
	// Sum is the SHA-256 of a file, in hex, if its content was asked for.
	Sum     string `json:"sum,omitempty"`
	ModTime int64  `json:"mtime_ns,omitempty"`
}

// RawText is text that keeps its bytes in JSON, which a name that is not UTF-8 otherwise would not.
type RawText string

// MarshalText writes a Go string literal without its quotes.
func (t RawText) MarshalText() ([]byte, error) {
	quoted := strconv.AppendQuote(nil, string(t))
	return quoted[1 : len(quoted)-1], nil
}

// UnmarshalText undoes MarshalText.
func (t *RawText) UnmarshalText(text []byte) error {
	plain, err := strconv.Unquote(`"` + string(text) + `"`)
	*t = RawText(plain)
	return err
}

// Exists reports whether anything was there.
func (s Snapshot) Exists() bool { return s.Format != 0 }

// IsFile reports whether it was a regular file.
func (s Snapshot) IsFile() bool { return s.Format == unix.S_IFREG }

// IsDir reports whether it was a directory.
func (s Snapshot) IsDir() bool { return s.Format == unix.S_IFDIR }

// IsLink reports whether it was a symbolic link.
func (s Snapshot) IsLink() bool { return s.Format == unix.S_IFLNK }

// SameEntry reports whether two snapshots differ in their metadata at most.
func (s Snapshot) SameEntry(other Snapshot) bool {
	return s.Format == other.Format && s.Target == other.Target && s.Device == other.Device && s.Sum == other.Sum
}

// SameMetadata compares the owner, the mode and the attributes.
func (s Snapshot) SameMetadata(other Snapshot) bool {
	return s.Mode == other.Mode && s.UID == other.UID && s.GID == other.GID && maps.EqualFunc(s.Xattrs, other.Xattrs, bytes.Equal)
}

// Snapshot describes what is at name, with the hash of a file if content is set.
func (h *Host) Snapshot(name string, content bool) (Snapshot, error) {
	info, err := h.Lstat(name)
	if err != nil || !info.Exists() {
		return Snapshot{}, err
	}
	s := Snapshot{Format: info.format, Mode: info.Mode, UID: info.UID, GID: info.GID, Target: RawText(info.Target), Device: info.special}
	if !info.IsFile() && !info.IsDir() {
		return s, nil
	}
	fd, err := h.open(name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return s, failure("read", name, err)
	}
	defer unix.Close(fd)
	if s.Xattrs, err = readXattrs(fd); err == nil && content && info.IsFile() {
		var sum [sha256.Size]byte
		sum, err = sumOf(fd, math.MaxInt64)
		s.Sum, s.ModTime = hex.EncodeToString(sum[:]), info.modified
	}
	return s, failure("read", name, err)
}

// StageSnapshot is Stage for a file as it once was. Nothing comes from the file that it replaces.
func (h *Host) StageSnapshot(name string, s Snapshot, content io.Reader) (*Staged, error) {
	return h.stage(name, content, func(fd, dir int) error {
		if err := s.dress(fd); err != nil || s.ModTime == 0 {
			return err
		}
		times := []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(s.ModTime)}
		return unix.UtimesNanoAt(dir, path.Base(StagingPath(name)), times, unix.AT_SYMLINK_NOFOLLOW)
	})
}

// StageLink is Stage for a file that Save has kept at the real path outside. It takes no space, and works
// only within one file system.
func (h *Host) StageLink(name, outside string) (*Staged, error) {
	err := h.changeIn(name, func(dir int, base string) error {
		return unix.Linkat(unix.AT_FDCWD, outside, dir, stagingName(base), 0)
	})
	if err != nil {
		return nil, failure("write", name, err)
	}
	return &Staged{host: h, target: name}, nil
}

// Recreate puts back anything but a regular file, in place of anything but a directory.
func (h *Host) Recreate(name string, s Snapshot) (err error) {
	attrs := Attrs{UID: &s.UID, GID: &s.GID}
	switch {
	case s.IsLink():
		return h.Symlink(name, string(s.Target), attrs)
	case s.IsDir():
		attrs.Mode = &s.Mode
		return cmp.Or(h.Mkdir(name, attrs), h.RestoreMetadata(name, s))
	}
	if err := cmp.Or(h.Expect(name), h.Remove(name)); err != nil {
		return err
	}
	return failure("make", name, h.changeIn(name, func(dir int, base string) error {
		// The umask is left to narrow the mode: setting it afterwards would follow a link that was swapped in.
		if err := unix.Mknodat(dir, base, s.Format|uint32(s.Mode), int(s.Device)); err != nil {
			return err
		}
		return unix.Fchownat(dir, base, s.UID, s.GID, unix.AT_SYMLINK_NOFOLLOW)
	}))
}

// RestoreMetadata gives what is at name the owner, the mode and the attributes of a snapshot.
func (h *Host) RestoreMetadata(name string, s Snapshot) error {
	if !s.IsFile() && !s.IsDir() {
		return h.SetAttrs(name, Attrs{UID: &s.UID, GID: &s.GID})
	}
	return h.adjust(name, func(Info) bool { return true }, func(fd int, _ Info) error { return s.dress(fd) })
}

// dress sets the attributes last, since a change of owner drops a file's capabilities.
func (s Snapshot) dress(fd int) error {
	now, err := describe(fd)
	if err != nil {
		return err
	}
	next := now
	next.UID, next.GID, next.Mode = s.UID, s.GID, s.Mode
	if err := setMetadata(fd, now, next); err != nil {
		return err
	}
	have, err := readXattrs(fd)
	for name := range have {
		// A label cannot be removed, only replaced.
		if _, wanted := s.Xattrs[name]; !wanted && name != "security.selinux" {
			err = cmp.Or(err, unix.Fremovexattr(fd, name))
		}
	}
	for name, value := range s.Xattrs {
		if had, set := have[name]; !set || !bytes.Equal(had, value) {
			err = cmp.Or(err, unix.Fsetxattr(fd, name, value, 0))
		}
	}
	return err
}
