package host

import (
	"time"

	"golang.org/x/sys/unix"
)

// ModTime is the time of the last write.
func (i Info) ModTime() time.Time { return time.Unix(0, i.modified) }

// SetModTime dates the staged content.
func (s *Staged) SetModTime(t time.Time) error {
	return failure("set the time of", s.target, s.host.inParent(s.Path(), func(dir int, base string) error {
		return unix.UtimesNanoAt(dir, base, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, unix.NsecToTimespec(t.UnixNano())}, unix.AT_SYMLINK_NOFOLLOW)
	}))
}
