package host

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// bootFiles are a file of each package that takes a reboot to replace: the kernel, libc, systemd and the bus.
var bootFiles = []string{
	"/usr/lib/modules/*/vmlinuz", "/usr/lib64/libc.so.6", "/usr/lib/systemd/systemd", "/usr/bin/dbus-broker", "/usr/bin/dbus-daemon",
}

// WantsReboot reports whether the distribution asks for a reboot.
func (h *Host) WantsReboot() bool {
	return h.Exists("/run/reboot-required") || h.Exists("/var/run/reboot-required") || h.Exists("/run/reboot-needed") ||
		h.Live() && h.isRedHat() && renewedSinceBoot()
}

func (h *Host) isRedHat() bool {
	release := h.OSRelease()
	return slices.ContainsFunc(append(release.Like, release.ID), func(id string) bool { return id == "fedora" || id == "rhel" || id == "centos" })
}

// renewedSinceBoot asks what dnf needs-restarting does, since Red Hat's packages leave no flag. rpm replaces
// a file with a new one, so its birth is when it was installed.
func renewedSinceBoot() bool {
	booted, known := initStarted()
	for _, pattern := range bootFiles {
		names, _ := filepath.Glob(pattern) // the patterns are valid
		for _, name := range names {
			var stat unix.Statx_t
			if !known || unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_BTIME|unix.STATX_CTIME, &stat) != nil {
				continue
			}
			if stat.Mask&unix.STATX_BTIME == 0 {
				stat.Btime = stat.Ctime
			}
			// A time in the future is that of a wrong clock, and no reboot would mend it.
			if born := time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec)); born.After(booted) && born.Before(time.Now()) {
				return true
			}
		}
	}
	return false
}

// initStarted is when the machine booted, also if it is a container on an older kernel.
func initStarted() (started time.Time, known bool) {
	// The start time is the 20th field after the name, in hundredths of a second since the kernel's.
	const startField, tick = 19, 10 * time.Millisecond
	stat, _ := os.ReadFile("/proc/1/stat")
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
	var uptime unix.Timespec
	if len(fields) <= startField || unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) != nil {
		return started, false
	}
	ticks, err := strconv.ParseInt(fields[startField], 10, 64)
	return time.Now().Add(time.Duration(ticks)*tick - time.Duration(uptime.Nano())), err == nil
}
