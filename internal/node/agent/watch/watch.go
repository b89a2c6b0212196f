// Package watch turns inotify events into hints that something may have changed.
//
// It watches directories, not files, so a file that is replaced, deleted or not there yet stays covered.
package watch

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	nameEvents    = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	contentEvents = nameEvents | unix.IN_ATTRIB | unix.IN_MODIFY | unix.IN_CLOSE_WRITE
	// After these the writer has usually more to do.
	openingEvents = unix.IN_CREATE | unix.IN_MODIFY
)

// Target is a path to watch on behalf of Key.
type Target struct {
	Key string
	// Root is the directory that Path and absolute symbolic links start from.
	Root string
	Path string
	// Entries extends Path to what is directly in that directory.
	Entries bool
}

// Hints maps the keys of targets that may have changed to whether the change is complete.
// One that is not, such as a write to a file that is still open, may be followed by no other event.
type Hints map[string]bool

// Watcher watches one set of targets.
type Watcher struct {
	file   *os.File
	notify func(Hints)
	done   chan struct{}

	mu      sync.Mutex
	fd      int // -1 once closed
	targets []Target
	dirs    map[int32]*dir // by watch descriptor
}

// New starts a watcher with no targets. It calls notify from one goroutine of its own.
func New(notify func(Hints)) (*Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, fmt.Errorf("cannot start inotify (see fs.inotify.max_user_instances): %w", err)
	}
	w := &Watcher{file: os.NewFile(uintptr(fd), "inotify"), fd: fd, notify: notify, done: make(chan struct{})}
	go w.read()
	return w, nil
}

// Set replaces the targets. After an error it still watches all that it can.
func (w *Watcher) Set(targets []Target) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.targets = targets
	return w.arm()
}

// Close returns after the last call of notify.
func (w *Watcher) Close() {
	w.mu.Lock()
	w.fd = -1
	w.mu.Unlock()
	w.file.Close()
	<-w.done
}

func (w *Watcher) read() {
	defer close(w.done)
	buffer := make([]byte, 32<<10)
	for {
		n, err := w.file.Read(buffer)
		if err != nil {
			return
		}
		if hints := w.digest(buffer[:n]); len(hints) > 0 {
			w.notify(hints)
		}
	}
}

// digest moves the watches before it returns, so whatever a hint's check misses raises another event.
func (w *Watcher) digest(events []byte) Hints {
	w.mu.Lock()
	defer w.mu.Unlock()
	hints, stale := Hints{}, false
	for len(events) >= unix.SizeofInotifyEvent {
		var event unix.InotifyEvent
		_, _ = binary.Decode(events, binary.NativeEndian, &event) // the length is checked above
		end := unix.SizeofInotifyEvent + int(event.Len)
		name := unix.ByteSliceToString(events[unix.SizeofInotifyEvent:end])
		events = events[end:]

		dir := w.dirs[event.Wd]
		switch {
		case event.Mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
			stale = true
			for _, target := range w.targets {
				hints[target.Key] = true
			}
		case dir != nil:
			complete := event.Mask&openingEvents == 0
			hints.add(dir.leaves[name], complete)
			hints.add(dir.entries, complete)
			if event.Mask&nameEvents != 0 {
				for _, group := range dir.below[name] {
					stale = true
					hints.add(group.keys(), complete)
				}
			}
		}
	}
	if stale && w.fd >= 0 {
		_ = w.arm() // the next Set reports a lasting problem
	}
	return hints
}

func (h Hints) add(keys []string, complete bool) {
	for _, key := range keys {
		h[key] = complete // the latest event knows best
	}
}
