package host

import (
	"errors"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// syncEach is the most paths that are flushed one by one. Flushing their whole file system is far
// quicker for more, but waits for what other programs have written too.
const syncEach = 32

func (h *Host) touch(name string) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.unsynced == nil {
		h.unsynced = map[string]struct{}{}
	}
	h.unsynced[name] = struct{}{}
}

// Sync makes every change so far durable. Commit and WriteFile call it, and so does a pass after each step.
func (h *Host) Sync() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	names := slices.Collect(maps.Keys(h.unsynced))
	h.unsynced = nil
	return h.flush(names)
}

func (h *Host) flush(names []string) error {
	whole := len(names) > syncEach
	if whole {
		names = h.onePerFileSystem(names)
	}
	for _, name := range names {
		fd, err := h.open(name, unix.O_RDONLY|unix.O_NONBLOCK)
		if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
			continue // removed since
		}
		if err != nil {
			return failure("sync", name, err)
		}
		if whole {
			err = unix.Syncfs(fd)
		} else {
			err = unix.Fsync(fd)
		}
		unix.Close(fd)
		// EINVAL comes from a file system that has nothing to flush.
		if err != nil && !errors.Is(err, unix.EINVAL) {
			return failure("sync", name, err)
		}
	}
	return nil
}

func (h *Host) onePerFileSystem(names []string) []string {
	byDevice := map[uint64]string{}
	for _, name := range names {
		if info, _ := h.Stat(name); info.Exists() {
			byDevice[info.Device] = name
		}
	}
	return slices.Collect(maps.Values(byDevice))
}
