// Command killer runs `killer N PROGRAM ARG...`, and kills the program as it enters its Nth system
// call that changes a file system. It prints "killed" or "finished".
package main

import (
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

var changing = []uint64{
	unix.SYS_WRITE, unix.SYS_FSYNC, unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2, unix.SYS_LINKAT,
	unix.SYS_SYMLINKAT, unix.SYS_UNLINKAT, unix.SYS_FCHOWNAT, unix.SYS_FCHMOD,
}

// syscallInfo is the start of the kernel's struct ptrace_syscall_info.
type syscallInfo struct {
	op     uint8
	_      [23]byte
	number uint64
}

func main() {
	runtime.LockOSThread() // only the thread that started the program may trace it
	left, err := strconv.Atoi(os.Args[1])
	check(err)
	cmd := exec.Command(os.Args[2], os.Args[3:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Ptrace: true}
	check(cmd.Start())
	pid := cmd.Process.Pid
	var status unix.WaitStatus
	_, err = unix.Wait4(pid, &status, 0, nil)
	check(err)
	check(unix.PtraceSetOptions(pid, unix.PTRACE_O_TRACECLONE|unix.PTRACE_O_TRACESYSGOOD))
	check(unix.PtraceSyscall(pid, 0))
	for {
		thread, err := unix.Wait4(-1, &status, unix.WALL, nil)
		check(err)
		signal := status.StopSignal()
		switch {
		case thread == pid && status.Signaled():
			fmt.Println("killed")
			return
		case thread == pid && status.Exited():
			fmt.Println("finished")
			return
		case !status.Stopped():
			continue
		case signal == unix.SIGTRAP|0x80 && entersChange(thread):
			if left--; left == 0 {
				check(cmd.Process.Kill())
			}
		}
		if signal&^0x80 == unix.SIGTRAP || signal == unix.SIGSTOP {
			signal = 0
		}
		_ = unix.PtraceSyscall(thread, int(signal)) // the thread may be gone
	}
}

func entersChange(thread int) bool {
	var info syscallInfo
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GET_SYSCALL_INFO, uintptr(thread), unsafe.Sizeof(info), uintptr(unsafe.Pointer(&info)), 0, 0)
	return errno == 0 && info.op == unix.PTRACE_SYSCALL_INFO_ENTRY && slices.Contains(changing, info.number)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
