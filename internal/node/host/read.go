package host

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"kedge/internal/manifest"
)

var errNotRegular = errors.New("it is not a regular file")

// Info describes what is at a path. Its zero value means that nothing is.
type Info struct {
	Mode     manifest.Mode
	UID, GID int
	Size     int64
	// Target is where a link points.
	Target string
	// Device tells file systems apart.
	Device uint64

	format uint32
	// special is the number of a device file, and modified the time of the last write in nanoseconds.
	special  uint64
	modified int64
	inode    uint64
	// names counts the hard links.
	names int
}

// Exists reports whether anything is there.
func (i Info) Exists() bool { return i.format != 0 }

// IsFile reports whether it is a regular file.
func (i Info) IsFile() bool { return i.format == unix.S_IFREG }

// IsDir reports whether it is a directory.
func (i Info) IsDir() bool { return i.format == unix.S_IFDIR }

// IsLink reports whether it is a symbolic link.
func (i Info) IsLink() bool { return i.format == unix.S_IFLNK }

// IsUnchanged reports whether it is the very entry that was described earlier, and has not been written since.
func (i Info) IsUnchanged(earlier Info) bool {
	return i.format == earlier.format && i.Device == earlier.Device && i.inode == earlier.inode && i.modified == earlier.modified && i.Size == earlier.Size
}

// Noun names the sort of thing for a message, such as "a directory".
func (i Info) Noun() string {
	switch {
	case !i.Exists():
		return "nothing"
	case i.IsFile():
		return "a file"
	case i.IsDir():
		return "a directory"
	case i.IsLink():
		return "a link"
	}
	return "a special file"
}

func describe(fd int) (Info, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return Info{}, err
	}
	info := Info{
		Mode: manifest.Mode(stat.Mode & 0o7777), UID: int(stat.Uid), GID: int(stat.Gid), Size: stat.Size,
		Device: stat.Dev, format: stat.Mode & unix.S_IFMT, names: int(stat.Nlink), special: stat.Rdev, modified: stat.Mtim.Nano(),
		inode: stat.Ino,
	}
	if info.IsLink() {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(fd, "", target)
		if err != nil {
			return Info{}, err
		}
		info.Target = string(target[:n])
	}
	return info, nil
}

// Lstat describes what is at name without following a link there. Nothing being there is no error.
func (h *Host) Lstat(name string) (Info, error) { return h.stat(name, unix.O_NOFOLLOW) }

// Stat is Lstat of where a link leads.
func (h *Host) Stat(name string) (Info, error) { return h.stat(name, 0) }

// Exists reports whether name leads to anything that Kedge can see.
func (h *Host) Exists(name string) bool {
	info, _ := h.Stat(name)
	return info.Exists()
}

func (h *Host) stat(name string, flags int) (Info, error) {
	fd, err := h.open(name, unix.O_PATH|flags)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return Info{}, nil
	}
	if err != nil {
		return Info{}, failure("look at", name, err)
	}
	defer unix.Close(fd)
	info, err := describe(fd)
	return info, failure("look at", name, err)
}

// IsMountPoint reports whether something is mounted at name. Before Linux 5.8 it misses a bind
// mount from the same file system, which RemoveAll still does not enter.
func (h *Host) IsMountPoint(name string) (mounted bool) {
	_ = h.inParent(name, func(dir int, base string) error {
		var extended unix.Statx_t
		var inner, outer unix.Stat_t
		mounted = unix.Statx(dir, base, unix.AT_SYMLINK_NOFOLLOW, 0, &extended) == nil && extended.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 ||
			unix.Fstatat(dir, base, &inner, unix.AT_SYMLINK_NOFOLLOW) == nil && unix.Fstat(dir, &outer) == nil &&
				inner.Mode&unix.S_IFMT == unix.S_IFDIR && inner.Dev != outer.Dev
		return nil
	})
	return mounted
}

// openRegular never waits on a pipe, nor reads a device that has no end.
func (h *Host) openRegular(name string, flags int) (int, error) {
	fd, err := h.open(name, flags|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return -1, err
	}
	info, err := describe(fd)
	if err == nil && !info.IsFile() {
		err = errNotRegular
	}
	if err != nil {
		unix.Close(fd)
		return -1, err
	}
	return fd, nil
}

// OpenFile opens a regular file for reading, following links. A missing one is fs.ErrNotExist.
func (h *Host) OpenFile(name string) (*os.File, error) {
	fd, err := h.openRegular(name, unix.O_RDONLY)
	if err != nil {
		return nil, failure("read", name, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// ReadFile reads all of what OpenFile opens.
func (h *Host) ReadFile(name string) ([]byte, error) {
	file, err := h.OpenFile(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var data bytes.Buffer
	if stat, err := file.Stat(); err == nil {
		data.Grow(int(stat.Size()) + bytes.MinRead)
	}
	_, err = data.ReadFrom(file)
	return data.Bytes(), failure("read", name, err)
}

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// sum hashes the regular file at name in constant memory.
// sumOf hashes a file of at most that size. Of a larger one, it hashes enough to differ.
func sumOf(fd int, size int64) (sum [sha256.Size]byte, err error) {
	buffer := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buffer)
	hash := sha256.New()
	for {
		// An os.File would add four system calls to each of thousands of small files.
		n, err := unix.Read(fd, buffer[:])
		hash.Write(buffer[:max(n, 0)])
		// A read that ends at the size with room to spare has seen the end, which saves asking again.
		if size -= int64(n); n <= 0 || size < 0 || size == 0 && n < len(buffer) {
			hash.Sum(sum[:0])
			return sum, err
		}
	}
}

// List returns the sorted names in a directory. A missing directory has none.
func (h *Host) List(name string) ([]string, error) {
	fd, err := h.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, failure("list", name, err)
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	slices.Sort(names)
	return names, failure("list", name, err)
}

// IsEmptyDir reports whether name is a directory that can be read and has no entry.
func (h *Host) IsEmptyDir(name string) bool {
	fd, err := h.open(name, unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	dir := os.NewFile(uintptr(fd), name)
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return errors.Is(err, io.EOF)
}

// Walk visits name and all below it, parents first. It follows no link, and visit may return fs.SkipDir.
func (h *Host) Walk(name string, visit func(name string, info Info) error) error {
	info, err := h.Lstat(name)
	if err != nil || !info.Exists() {
		return err
	}
	if err := visit(name, info); errors.Is(err, fs.SkipDir) {
		return nil
	} else if err != nil || !info.IsDir() {
		return err
	}
	entries, err := h.List(name)
	for _, entry := range entries {
		if err := h.Walk(path.Join(name, entry), visit); err != nil {
			return err
		}
	}
	return err
}

// Holds reports whether the file that info describes, at name, has exactly this content.
// It reads the bytes: a size and a time can be kept by an edit.
func (h *Host) Holds(name string, info Info, content *manifest.Content) (bool, error) {
	if !info.IsFile() || info.Size != content.Size {
		return false, nil
	}
	// What has taken the file's place since is only read, and no further than the content goes.
	fd, err := h.open(name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY)
	if err != nil {
		return false, failure("read", name, err)
	}
	defer unix.Close(fd)
	sum, err := sumOf(fd, content.Size)
	return sum == content.Sum, failure("read", name, err)
}

// Within reports whether name is dir or lies below it. Both are clean and absolute.
func Within(name, dir string) bool {
	return manifest.Within(name, dir)
}
