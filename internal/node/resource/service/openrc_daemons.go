package service

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"kedge/internal/node/host"
)

// daemonsOf finds the processes of a service that is on record as started, by OpenRC's own rule:
// each recorded daemon is known by its pid file, or else by its command line.
func daemonsOf(h *host.Host, service string) (now phase, pids []int) {
	records, options := path.Join(openRCState, "daemons", service), path.Join(openRCState, "options", service)
	names, _ := h.List(records)
	for _, name := range names {
		record, _ := h.ReadFile(path.Join(records, name))
		pid := 0
		if pidFile, commandLine := parseDaemon(string(record)); pidFile != "" {
			chroot, _ := h.ReadFile(path.Join(options, "chroot"))
			pid = readPID(h, path.Join("/", string(bytes.TrimSpace(chroot)), pidFile))
		} else {
			pid = findProcess(h, commandLine)
		}
		if !lives(h, pid) {
			return crashed, nil
		}
		pids = append(pids, pid)
	}
	// Under supervise-daemon, the recorded daemon is only the supervisor.
	if child := readPID(h, path.Join(options, "child_pid")); child != 0 {
		if !lives(h, child) {
			return respawning, nil
		}
		pids = append(pids, child)
	}
	return running, pids
}

// orphanOf is the child of a supervise-daemon that has died, if it still lives, and else 0.
func orphanOf(h *host.Host, service string) int {
	record := path.Join(openRCState, "options", service, "child_pid")
	pid := readPID(h, record)
	if !lives(h, pid) {
		return 0
	}
	// A process that is younger than the record has only been given the same number.
	const ticksPerSecond, startField, slack = 100, 19, 2 * time.Second
	var uptime unix.Timespec
	info, err := h.Lstat(record)
	fields := processStatus(h, pid)
	if err != nil || len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return 0
	}
	ticks, _ := strconv.ParseInt(fields[startField], 10, 64)
	if age := time.Duration(uptime.Nano()) - time.Duration(ticks)*(time.Second/ticksPerSecond); age+slack < time.Since(info.ModTime()) {
		return 0
	}
	return pid
}

// endProcess asks a process to end, and kills it if it does not.
func endProcess(ctx context.Context, h *host.Host, pid int) error {
	const patience = 30 * time.Second
	for _, signal := range []unix.Signal{unix.SIGTERM, unix.SIGKILL} {
		_ = unix.Kill(pid, signal) // what counts is whether it ends
		for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(retryPause) {
			if !lives(h, pid) || ctx.Err() != nil {
				return context.Cause(ctx)
			}
		}
	}
	return fmt.Errorf("its process %d has outlived its supervisor, and does not end", pid)
}

// parseDaemon reads a record. The command line is in the kernel's form, with a NUL after each argument.
func parseDaemon(record string) (pidFile, commandLine string) {
	var program string
	var arguments strings.Builder
	for line := range strings.Lines(record) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "="); {
		case key == "pidfile":
			pidFile = value
		case key == "exec":
			program = value + "\x00"
		case strings.HasPrefix(key, "argv_"):
			arguments.WriteString(value + "\x00")
		}
	}
	return pidFile, cmp.Or(arguments.String(), program)
}

// readPID returns 0 for a file that is missing or holds no number.
func readPID(h *host.Host, name string) (pid int) {
	if file, err := h.OpenFile(name); err == nil {
		defer file.Close()
		_, _ = fmt.Fscan(io.LimitReader(file, 32), &pid)
	}
	return pid
}

func findProcess(h *host.Host, commandLine string) int {
	// The oldest match is the daemon, and younger ones are its workers.
	oldest := 0
	names, _ := h.List("/proc")
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil && (oldest == 0 || pid < oldest) {
			if actual, _ := h.ReadFile("/proc/" + name + "/cmdline"); bytes.HasPrefix(actual, []byte(commandLine)) {
				oldest = pid
			}
		}
	}
	return oldest
}

// lives is false for a zombie, which lingers where process 1 is slow to reap.
func lives(h *host.Host, pid int) bool {
	if pid <= 0 || errors.Is(unix.Kill(pid, 0), unix.ESRCH) {
		return false
	}
	fields := processStatus(h, pid)
	return len(fields) == 0 || fields[0] != "Z"
}

// processStatus has the fields of /proc/PID/stat that follow the name.
func processStatus(h *host.Host, pid int) []string {
	stat, _ := h.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
}
