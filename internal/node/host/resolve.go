package host

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// maxLinks is the kernel's own limit on links in one path.
const maxLinks = 40

// ErrUnsafeLink means that a user could have planted a link to lead Kedge to what is not theirs.
var ErrUnsafeLink = errors.New("unsafe link")

// open opens a path within the root. With O_NOFOLLOW, a link in its last place is not followed.
// The kernel resolves a path without links in one call; the rest, and all on a kernel without
// openat2, take the walk, which judges each link.
func (h *Host) open(name string, flags int) (int, error) {
	fd, err := unix.Openat2(h.rootFD, name, &unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC),
		Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_SYMLINKS,
	})
	if err == nil || errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	w := walk{host: h}
	defer w.close()
	last := "."
	if flags&unix.O_NOFOLLOW != 0 {
		name, last = split(name)
	}
	if err := w.follow(name); err != nil {
		return -1, err
	}
	from := w.top()
	if depth := len(w.names); last == "." && depth > 0 {
		from, last = w.at(depth-1), w.names[depth-1]
	}
	return unix.Openat(from, last, flags|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

// inParent calls do with the directory that holds name, and name's last element.
func (h *Host) inParent(name string, do func(dir int, base string) error) error {
	parent, base := split(name)
	dir, err := h.open(parent, unix.O_PATH|unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	return do(dir, base)
}

// changeIn is inParent for a new entry: it makes missing parents, and leaves the directory to Sync.
func (h *Host) changeIn(name string, do func(dir int, base string) error) error {
	parent, base := split(name)
	dir, err := h.open(parent, unix.O_PATH|unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		w := walk{host: h, create: true}
		defer w.close()
		h.making.Lock()
		err = w.follow(parent)
		h.making.Unlock()
		if err == nil {
			dir, err = h.open(parent, unix.O_PATH|unix.O_DIRECTORY)
		}
	}
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if err := h.expectScratch(parent); err != nil {
		return err
	}
	h.touch(parent)
	return do(dir, base)
}

// Resolve returns name with every link in it followed, still within the root. It need not exist.
func (h *Host) Resolve(name string) (string, error) {
	w := walk{host: h, imagine: true}
	defer w.close()
	if err := w.follow(name); err != nil {
		return "", failure("resolve", name, err)
	}
	return w.path(), nil
}

func split(name string) (parent, base string) {
	if parent, base = path.Split(path.Clean("/" + name)); base == "" {
		return "/", "."
	}
	return path.Clean(parent), base
}

// walk resolves a path one element at a time, holding each open so that none can be swapped.
type walk struct {
	host *Host
	// create makes missing directories, and imagine goes on as if they were there.
	create, imagine bool

	names []string
	// fds has one descriptor for each name, or -1 for an imagined one.
	fds   []int
	links int
}

func (w *walk) at(depth int) int {
	if depth == 0 {
		return w.host.rootFD
	}
	return w.fds[depth-1]
}

func (w *walk) top() int     { return w.at(len(w.fds)) }
func (w *walk) path() string { return "/" + strings.Join(w.names, "/") }
func (w *walk) close()       { w.climb(0) }

func (w *walk) climb(depth int) {
	for _, fd := range w.fds[depth:] {
		if fd >= 0 {
			unix.Close(fd)
		}
	}
	w.fds, w.names = w.fds[:depth], w.names[:depth]
}

func (w *walk) follow(name string) error {
	if path.IsAbs(name) {
		w.climb(0)
	}
	for element := range strings.SplitSeq(name, "/") {
		switch element {
		case "", ".":
		case "..":
			w.climb(max(len(w.fds)-1, 0))
		default:
			if err := w.enter(element); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *walk) enter(element string) error {
	const flags = unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC
	fd, err := unix.Openat(w.top(), element, flags, 0)
	if errors.Is(err, unix.ENOENT) && w.create {
		if err := w.host.Expect(path.Join(w.path(), element)); err != nil {
			return err
		}
		w.host.touch(w.path())
		w.host.noteNew(path.Join(w.path(), element))
		if err = w.makeParent(element); err == nil || errors.Is(err, unix.EEXIST) {
			fd, err = unix.Openat(w.top(), element, flags, 0)
		}
	}
	if w.imagine && (errors.Is(err, unix.ENOENT) || w.top() < 0) {
		w.fds, w.names = append(w.fds, -1), append(w.names, element)
		return nil
	}
	if err != nil {
		return err
	}
	info, err := describe(fd)
	if err == nil && !info.IsLink() {
		w.fds, w.names = append(w.fds, fd), append(w.names, element)
		return nil
	}
	unix.Close(fd)
	if err != nil {
		return err
	}
	return w.followLink(element, info)
}

// followLink goes where a link leads. One that an unprivileged user could have put there may lead
// only to something that exists and is that user's own.
func (w *walk) followLink(element string, link Info) error {
	if w.links++; w.links > maxLinks {
		return unix.ELOOP
	}
	where := path.Join(w.path(), element)
	holder, err := describe(w.top())
	if err != nil {
		return err
	}
	planters := slices.DeleteFunc([]int{link.UID, holder.UID}, w.host.trusts)
	if holder.Mode&(unix.S_IWOTH|unix.S_ISVTX) == unix.S_IWOTH {
		return fmt.Errorf("%w: anyone can replace %s", ErrUnsafeLink, where)
	}
	if len(planters) == 0 {
		return w.follow(link.Target)
	}
	create, imagine := w.create, w.imagine
	w.create, w.imagine = false, false
	err = w.follow(link.Target)
	w.create, w.imagine = create, imagine
	if errors.Is(err, unix.ENOENT) && (create || imagine) {
		return fmt.Errorf("%w: user %d controls %s, which leads to nothing", ErrUnsafeLink, planters[0], where)
	}
	if err != nil {
		return err
	}
	reached, err := describe(w.top())
	if err != nil {
		return err
	}
	for _, uid := range planters {
		if uid != reached.UID {
			return fmt.Errorf("%w: user %d controls %s and does not own %s", ErrUnsafeLink, uid, where, w.path())
		}
	}
	return nil
}

func (h *Host) trusts(uid int) bool { return uid == 0 || uid == h.self }
