package agent

import (
	"debug/elf"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"golang.org/x/sys/unix"
)

// trimAfter is how long the agent must be idle before it gives memory back.
const trimAfter = 2 * time.Second

// trim keeps the process small while the agent is idle, which is nearly always.
func trim() {
	runtime.GC() // pooled buffers outlive one collection
	debug.FreeOSMemory()
	unmapCode()
}

// unmapCode leaves the program's code and constants to the page cache, from which those in use come
// straight back. The kernel maps them in large runs, so nearly all are resident although a wait for
// drift needs few. The next repair pays for this with about a hundred minor page faults.
func unmapCode() {
	// Only what was never written is safe to drop, and the headers say which that is: a region that is
	// read-only now may hold relocations. A position-independent program is left as it is.
	program, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer program.Close()
	for _, segment := range program.Progs {
		if program.Type == elf.ET_EXEC && segment.Type == elf.PT_LOAD && segment.Flags&elf.PF_W == 0 {
			page := uint64(os.Getpagesize())
			start, end := (segment.Vaddr+page-1)/page*page, (segment.Vaddr+segment.Filesz)/page*page
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(start), uintptr(end-start), unix.MADV_DONTNEED) // only advice
		}
	}
}
