package host

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
)

const defaultACL = "system.posix_acl_default"

// placeMode is the mode of a new entry in dir for which none is declared. As for any program, a default
// ACL on its directory takes the place of the umask, and narrows the widest mode instead.
func placeMode(dir int, widest manifest.Mode) manifest.Mode {
	const umask = 0o022
	// The layout of an ACL's attribute, and the tags of its entries, are in the kernel's posix_acl_xattr.h.
	const headerSize, entrySize = 4, 8
	const tagOwner, tagGroup, tagMask, tagOthers = 0x01, 0x04, 0x10, 0x20

	fd, err := openDirectory(dir, ".")
	if err != nil {
		return widest &^ umask
	}
	defer unix.Close(fd)
	buffer := buffers.Get().(*[maxXattr]byte)
	defer buffers.Put(buffer)
	n, err := unix.Fgetxattr(fd, defaultACL, buffer[:])
	if err != nil || n <= headerSize {
		return widest &^ umask
	}
	var owner, group, others manifest.Mode
	for entry := buffer[headerSize:n]; len(entry) >= entrySize; entry = entry[entrySize:] {
		switch permissions := manifest.Mode(binary.LittleEndian.Uint16(entry[2:])); binary.LittleEndian.Uint16(entry) {
		case tagOwner:
			owner = permissions
		case tagGroup, tagMask: // a mask comes later, and wins
			group = permissions
		case tagOthers:
			others = permissions
		}
	}
	return widest & (owner<<6 | group<<3 | others)
}

// makeParent makes a missing directory on the way to a target. Within a user's home it is that user's, whose
// programs would otherwise be shut out of ~/.config and the like.
func (w *walk) makeParent(name string) error {
	holder, err := describe(w.top())
	if err == nil {
		err = makeDirectory(w.top(), name, placeMode(w.top(), 0o777))
	}
	if err != nil || !w.host.Privileged() || w.host.trusts(holder.UID) {
		return err
	}
	user, err := w.host.User(context.Background(), strconv.Itoa(holder.UID))
	if err != nil {
		return nil // it is nobody's home
	}
	if home, err := w.host.Resolve(user.Home); err != nil || home == "/" || !Within(w.path(), home) {
		return nil
	}
	fd, err := openDirectory(w.top(), name)
	if err != nil {
		return err
	}
	made := os.NewFile(uintptr(fd), name)
	defer made.Close()
	// The user may have put another directory in its place.
	if _, err := made.Readdirnames(1); !errors.Is(err, io.EOF) {
		return err
	}
	if holder.Mode&unix.S_ISGID != 0 {
		user.GID = holder.GID
	}
	return made.Chown(user.ID, user.GID)
}
