package mount

import (
	"os"
	"slices"
	"strings"

	"kedge/internal/node/host"
)

// mounted maps each mount point to the topmost file system there.
type mounted map[string]entry

func readMounted(h *host.Host) (mounted, error) {
	// This table has the format of fstab, and lists a mount after what it covers.
	data, err := h.ReadFile("/proc/self/mounts")
	table := mounted{}
	for line := range strings.Lines(string(data)) {
		if e := parseEntry(line); e.path != "" {
			table[e.path] = e
		}
	}
	return table, err
}

// at also returns the mount point without links. It touches the path only if it must, as a dead
// network file system hangs whoever does.
func (m mounted) at(h *host.Host, path string) (now entry, point string, err error) {
	if now, ok := m[path]; ok {
		return now, path, nil
	}
	point, err = h.Resolve(path)
	return m[point], point, err
}

var tagDirectories = map[string]string{"UUID": "by-uuid", "LABEL": "by-label", "PARTUUID": "by-partuuid", "PARTLABEL": "by-partlabel"}

// isOther reports whether what is mounted is known to be another file system than the entry's.
func isOther(h *host.Host, now, want entry) bool {
	if want.binds() {
		source, sourceErr := os.Stat(want.device)
		target, targetErr := os.Stat(now.path)
		return sourceErr == nil && targetErr == nil && !os.SameFile(source, target)
	}
	if now.fsType == "autofs" {
		return false
	}
	device := want.device
	if tag, value, _ := strings.Cut(device, "="); tagDirectories[tag] != "" {
		device = "/dev/disk/" + tagDirectories[tag] + "/" + strings.Trim(value, `"`)
	}
	switch {
	case !strings.HasPrefix(now.device, "/dev/"):
		// A virtual file system's source is a mere label. That of a network one has a colon or a slash.
		remote := strings.ContainsAny(now.device, ":/") && !strings.HasPrefix(now.fsType, "fuse")
		return strings.HasPrefix(device, "/dev/") && h.Exists(device) || !sameType(now.fsType, want.fsType) ||
			remote && strings.TrimRight(now.device, "/") != strings.TrimRight(device, "/")
	case strings.HasPrefix(device, "/dev/") && h.Exists(device) && h.Exists(now.device):
		wanted, _ := h.Resolve(device)
		actual, _ := h.Resolve(now.device)
		return wanted != actual
	case strings.HasPrefix(want.device, "/dev/") && h.Exists(now.device):
		return true
	}
	return !sameType(now.fsType, want.fsType)
}

// sameType allows for the kernel's names: nfs4 for nfs, fuse.sshfs for sshfs, fuseblk for many.
func sameType(actual, declared string) bool {
	return declared == "auto" || strings.HasPrefix(actual, "fuse") || slices.ContainsFunc(strings.Split(declared, ","), func(name string) bool {
		return strings.TrimRight(name, "0123456789") == strings.TrimRight(actual, "0123456789")
	})
}

// flags pairs each option that the kernel shows for every file system with the one that undoes it.
var flags = [][2]string{{"ro", "rw"}, {"nosuid", "suid"}, {"nodev", "dev"}, {"noexec", "exec"}, {"noatime", "atime"}}

// unmetFlags lists the declared flags that are not in force. The kernel rewrites other options at
// will, so they cannot be compared.
func unmetFlags(now, want entry) (unmet []string) {
	if now.fsType == "autofs" {
		return nil
	}
	options := strings.Split(want.options, ",")
	for _, flag := range flags {
		for _, option := range slices.Backward(options) {
			if option != flag[0] && option != flag[1] {
				continue
			}
			if now.has(flag[0]) != (option == flag[0]) {
				unmet = append(unmet, option)
			}
			break
		}
	}
	return unmet
}
