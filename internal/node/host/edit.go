package host

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// ErrBusy means that a file was left as it is, because somebody else is writing it.
var ErrBusy = errors.New("another program is writing it")

const (
	// WriterPatience is how long it is worth waiting for another program to finish a file.
	WriterPatience = 3 * time.Second
	writerPoll     = 5 * time.Millisecond
	// openGrace lets an open(2) that had found the old file just before it was replaced get to its lease.
	openGrace = 10 * time.Millisecond
)

// Version is the content of a file at one moment. Its zero value means that there was no file.
type Version struct {
	Exists bool
	Data   []byte
}

// OnlyOver makes Commit fail with ErrBusy unless the file still is this version and nobody has it open for
// writing. It is for content that was derived from that version, in a file that others write too.
func (s *Staged) OnlyOver(version Version) { s.over = &version }

// BeingWritten reports whether a program has the file at name open for writing, if the kernel tells.
func (h *Host) BeingWritten(name string) bool {
	file, err := h.OpenFile(name)
	if err != nil {
		return false
	}
	held := leased{file}
	defer held.release()
	return held.hasWriter()
}

// AwaitWriters waits until the file at name is not being written, and returns ErrBusy at the deadline.
func (h *Host) AwaitWriters(name string, deadline time.Time) error {
	for h.BeingWritten(name) {
		if time.Now().After(deadline) {
			return failure("edit", name, ErrBusy)
		}
		time.Sleep(writerPoll)
	}
	return nil
}

// leased is an open file on which Kedge takes a lease: see fcntl(2). The kernel grants a read lease only
// while nobody has the file open for writing, and holds up whoever opens it so until the lease is released.
type leased struct{ *os.File }

func openLeased(dir int, base string, access int) (leased, error) {
	fd, err := unix.Openat(dir, base, access|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return leased{}, err
	}
	if info, err := describe(fd); err != nil || !info.IsFile() {
		unix.Close(fd)
		return leased{}, cmp.Or(err, errNotRegular)
	}
	return leased{os.NewFile(uintptr(fd), base)}, nil
}

func (l leased) fd() int { return int(l.Fd()) }

func (l leased) lease(kind int) error {
	_, err := unix.FcntlInt(l.Fd(), unix.F_SETLEASE, kind)
	return err
}

// hasWriter takes or renews the read lease. A program that is being held up counts as a writer.
func (l leased) hasWriter() bool {
	if !errors.Is(l.lease(unix.F_RDLCK), unix.EAGAIN) {
		return false
	}
	// These give the same answer whenever their server has not delegated the file.
	var stat unix.Statfs_t
	_ = unix.Fstatfs(l.fd(), &stat)
	kind := uint32(stat.Type)
	return kind != unix.NFS_SUPER_MAGIC && kind != unix.CIFS_SUPER_MAGIC && kind != unix.SMB2_SUPER_MAGIC
}

func (l leased) content() ([]byte, error) {
	return io.ReadAll(io.NewSectionReader(l, 0, math.MaxInt64))
}

// rests reports whether the file has this content and no writer.
func (l leased) rests(data []byte) bool {
	now, err := l.content()
	return err == nil && bytes.Equal(now, data) && !l.hasWriter()
}

func (l leased) isAt(dir int, base string) bool {
	var open, named unix.Stat_t
	return unix.Fstatat(dir, base, &named, unix.AT_SYMLINK_NOFOLLOW) == nil && unix.Fstat(l.fd(), &open) == nil &&
		open.Dev == named.Dev && open.Ino == named.Ino
}

// release does not rely on the close, as a child that is being started may share the descriptor.
func (l leased) release() {
	if l.File != nil {
		_ = l.lease(unix.F_UNLCK)
		l.Close()
	}
}

// swap is the replacement of a file that others write too. The two files trade names, so that what was
// displaced can still be examined, and trade them again if that turns out to have a writer.
type swap struct {
	*Staged
	dir           int
	base, staging string
}

func (s *Staged) swapIn(dir int, base string) error {
	w := swap{s, dir, base, stagingName(base)}
	if !s.over.Exists {
		return w.rename(unix.RENAME_NOREPLACE)
	}
	next, err := openLeased(dir, w.staging, unix.O_RDWR)
	if errors.Is(err, unix.EACCES) {
		next, err = openLeased(dir, w.staging, unix.O_RDONLY) // without privilege, and it is read-only
	}
	if err != nil {
		return err
	}
	defer next.release()
	written, err := next.content()
	if err != nil {
		return err
	}
	old, err := openLeased(dir, base, unix.O_RDONLY)
	if err != nil {
		return busyIfGone(err)
	}
	defer func() { old.release() }()
	if old.hasWriter() || !old.rests(s.over.Data) || !old.isAt(dir, base) {
		return ErrBusy
	}

	// The write lease keeps even readers from the new file, until it is known to have displaced the right one.
	_ = next.lease(unix.F_WRLCK)
	if err := w.rename(unix.RENAME_EXCHANGE); err != nil || w.stagingIsGone() {
		return err
	}
	displaced, outcome := s.over.Data, error(nil)
	if !old.isAt(dir, w.staging) {
		// Another file was renamed into place at the last moment. Whoever is held up must find its content.
		old.release()
		outcome = ErrBusy
		if old, err = openLeased(dir, w.staging, unix.O_RDONLY); err == nil {
			displaced, err = next.become(old)
			written = displaced
		}
	}
	if err == nil && !old.hasWriter() {
		next.release()
		time.Sleep(openGrace)
		if old.rests(displaced) {
			s.Discard()
			return outcome
		}
	}
	err = unix.Renameat2(dir, w.staging, dir, base, unix.RENAME_EXCHANGE)
	old.release()
	next.release()
	if err != nil {
		return w.setAside()
	}
	return w.salvage(written)
}

func busyIfGone(err error) error {
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EEXIST) {
		return ErrBusy
	}
	return err
}

// rename does without the flag on a file system that lacks it, such as NFS.
func (w swap) rename(flag uint) error {
	err := unix.Renameat2(w.dir, w.staging, w.dir, w.base, flag)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.ENOSYS) {
		return busyIfGone(err)
	}
	if flag == unix.RENAME_NOREPLACE && unix.Faccessat(w.dir, w.base, unix.F_OK, unix.AT_SYMLINK_NOFOLLOW) == nil {
		return ErrBusy
	}
	return unix.Renameat(w.dir, w.staging, w.dir, w.base)
}

func (w swap) stagingIsGone() bool {
	return errors.Is(unix.Fstatat(w.dir, w.staging, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW), unix.ENOENT)
}

// become gives the file the content and the metadata of another, and returns that content.
func (l leased) become(other leased) ([]byte, error) {
	data, readErr := other.content()
	theirs, theirErr := describe(other.fd())
	if err := cmp.Or(readErr, theirErr, copyXattrs(other.fd(), l.fd())); err != nil {
		return nil, err
	}
	now, err := describe(l.fd())
	if err = cmp.Or(err, setMetadata(l.fd(), now, theirs)); err == nil {
		_, err = l.WriteAt(data, 0)
	}
	return data, cmp.Or(err, l.Truncate(int64(len(data))), l.Sync())
}

// salvage looks after what a second writer did to the new file, in the moment for which that had the name.
func (w swap) salvage(written []byte) error {
	if w.host.AwaitWriters(w.Path(), time.Now().Add(WriterPatience)) != nil {
		return w.setAside()
	}
	now, err := w.host.ReadFile(w.Path())
	added, appended := bytes.CutPrefix(now, written)
	if err != nil || !appended || len(added) > 0 && w.host.appendTo(w.target, added) != nil {
		return w.setAside()
	}
	return ErrBusy
}

func (h *Host) appendTo(name string, data []byte) error {
	fd, err := h.openRegular(name, unix.O_WRONLY|unix.O_APPEND|unix.O_NOFOLLOW)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(data)
	return cmp.Or(err, file.Sync(), file.Close())
}

// setAside gives one of two rival versions a name that is no scratch, and that include patterns still skip.
func (w swap) setAside() error {
	aside := fmt.Sprintf(".kedge-rival-%d~", time.Now().UnixNano())
	if err := unix.Renameat(w.dir, w.staging, w.dir, aside); err != nil {
		return err
	}
	return fmt.Errorf("two programs wrote it at once, and the version of one is beside it as %s", aside)
}

// claimInPlace is the check of swapIn for a file that must be overwritten. It keeps others out if it can.
func (s *Staged) claimInPlace(target leased) error {
	_ = target.lease(unix.F_WRLCK)
	if now, err := target.content(); err != nil || !bytes.Equal(now, s.over.Data) {
		return cmp.Or(err, ErrBusy)
	}
	return nil
}
