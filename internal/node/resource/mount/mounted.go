package mount

import (
	"os"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// mounted maps each mount point to the topmost file system there. It lacks those that a mount further up hides.
type mounted map[string]entry

func readMounted(h *host.Host) (mounted, error) {
	// This table has the format of fstab, and lists a mount after what it covers.
	data, err := h.ReadFile("/proc/self/mounts")
	table := mounted{}
	later := map[string]bool{}
	for _, line := range slices.Backward(slices.Collect(strings.Lines(string(data)))) {
		e := parseEntry(line)
		if e.path == "" || later[e.path] {
			continue
		}
		// The order alone proves nothing, since a mount can be moved.
		covered := false
		for dir := path.Dir(e.path); len(dir) > 1 && !covered; dir = path.Dir(dir) {
			covered = later[dir]
		}
		if later[e.path] = true; !covered || h.IsMountPoint(e.path) {
			table[e.path] = e
		}
	}
	return table, err
}

// at also returns the mount point without links. It touches the path only if it must, as a dead
// network file system hangs whoever does.
func (m mounted) at(h *host.Host, name string) (now entry, point string, err error) {
	if now, ok := m[name]; ok {
		return now, name, nil
	}
	point, err = h.Resolve(name)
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
	case isOpaque(now, want):
		return strings.HasPrefix(device, "/dev/") && h.Exists(device)
	case !strings.HasPrefix(now.device, "/dev/"):
		// A virtual file system's source is a mere label.
		return strings.HasPrefix(device, "/dev/") && h.Exists(device) || !sameType(now.fsType, want.fsType) ||
			now.isForeign() && (manifest.IsLocalFileSystem(want.fsType) || shareOf(now.device) != shareOf(device))
	case strings.HasPrefix(device, "/dev/") && h.Exists(device) && h.Exists(now.device):
		wanted, _ := h.Resolve(device)
		actual, _ := h.Resolve(now.device)
		return wanted != actual
	case strings.HasPrefix(want.device, "/dev/") && h.Exists(now.device):
		return true
	}
	return !sameType(now.fsType, want.fsType)
}

// isForeign reports whether the kernel's entry is that of a network or FUSE file system.
func (e entry) isForeign() bool {
	return strings.HasPrefix(e.fsType, "fuse") || !strings.HasPrefix(e.device, "/dev/") && strings.ContainsAny(e.device, `:/\`)
}

// isOpaque reports whether the kernel's entry cannot be traced to a declared one. Most helpers mount
// another type or source than they are given: that of EFS mounts NFS from a tunnel on 127.0.0.1.
func isOpaque(now, want entry) bool {
	literal := slices.Contains([]string{"nfs", "nfs4", "cifs", "smb3"}, want.fsType) || want.fsType == "auto" && !strings.HasPrefix(now.fsType, "fuse")
	return now.isForeign() && !strings.HasPrefix(now.device, "/dev/") && !literal && !want.binds() && !manifest.IsLocalFileSystem(want.fsType)
}

// shareOf is a remote source without the differences that mean nothing.
func shareOf(device string) string {
	return strings.TrimRight(path.Clean(strings.ReplaceAll(device, `\`, "/")), "/")
}

// sameType allows for the kernel's names: nfs4 for nfs, fuse.sshfs for sshfs, fuseblk for many.
func sameType(actual, declared string) bool {
	return declared == "auto" || strings.HasPrefix(actual, "fuse") || slices.ContainsFunc(strings.Split(declared, ","), func(name string) bool {
		return family(name) == family(actual)
	})
}

func family(fsType string) string {
	return strings.TrimRight(strings.Replace(fsType, "smb3", "cifs", 1), "0123456789")
}
