package software

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"kedge/internal/node/host"
)

// Busy names the package manager that is at work on the machine, or returns "". It starts no
// process. The kernel drops these locks with their holder, so a crash leaves none behind.
func Busy(h *host.Host) string {
	family := familyOf(h)
	if family == nil {
		return ""
	}
	for _, path := range family.locks {
		lock := unix.Flock_t{Type: unix.F_WRLCK}
		err := probe(h, path, func(fd uintptr) error { return unix.FcntlFlock(fd, unix.F_GETLK, &lock) })
		if err != nil || lock.Type == unix.F_UNLCK {
			continue
		}
		comm, err := os.ReadFile(fmt.Sprintf("/proc/%d/comm", lock.Pid))
		if err != nil {
			return family.name
		}
		return fmt.Sprintf("%s (process %d)", strings.TrimSpace(string(comm)), lock.Pid)
	}
	for _, path := range family.flocks {
		err := probe(h, path, func(fd uintptr) error { return unix.Flock(int(fd), unix.LOCK_SH|unix.LOCK_NB) })
		if errors.Is(err, unix.EWOULDBLOCK) {
			return family.name
		}
	}
	return ""
}

func probe(h *host.Host, path string, ask func(fd uintptr) error) error {
	file, err := h.OpenFile(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return ask(file.Fd())
}
