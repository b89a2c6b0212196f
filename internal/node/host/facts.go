package host

import (
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// OSRelease is what the distribution says of itself. A root that says nothing has the ID "linux".
type OSRelease struct {
	ID       string
	Like     []string
	Version  string
	Codename string
}

// OSRelease reads the root's os-release.
func (h *Host) OSRelease() OSRelease {
	data, err := h.ReadFile("/etc/os-release")
	if err != nil {
		data, _ = h.ReadFile("/usr/lib/os-release")
	}
	fields := map[string]string{"ID": "linux"}
	for line := range strings.Lines(string(data)) {
		if key, value, ok := strings.Cut(strings.TrimSpace(line), "="); ok {
			fields[key] = strings.Trim(value, `"'`)
		}
	}
	return OSRelease{
		ID: fields["ID"], Like: strings.Fields(fields["ID_LIKE"]),
		Version: fields["VERSION_ID"], Codename: fields["VERSION_CODENAME"],
	}
}

// Facts are the machine's own facts, for templates. The distribution is the root's; the rest is
// the running machine's. One that the machine lacks, as it may an address, is left out.
//
// Those that few fleets read are a func() any, which gives nil for one that the machine lacks.
func (h *Host) Facts() map[string]any {
	release := h.OSRelease()
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // it fails only for a bad pointer
	facts := map[string]any{
		"os_id":       release.ID,
		"os_version":  release.Version,
		"os_codename": release.Codename,
		"arch":        runtime.GOARCH,
		"cpus":        runtime.NumCPU(),
		"memory_mb":   int(system.Totalram * uint64(system.Unit) >> 20),
		"ipv4":        primaryAddress(unix.AF_INET),

		"ipv6":           lazily(func() any { return primaryAddress(unix.AF_INET6) }),
		"interfaces":     lazily(func() any { return interfaces() }),
		"fqdn":           lazily(func() any { return fqdn() }),
		"kernel":         lazily(func() any { return kernelRelease() }),
		"virtualization": lazily(func() any { return Virtualization(os.DirFS("/")) }),
	}
	maps.DeleteFunc(facts, func(_ string, value any) bool { return value == "" })
	return facts
}

func lazily(find func() any) func() any {
	return sync.OnceValue(func() any {
		if fact := find(); fact != "" {
			return fact
		}
		return nil
	})
}

func kernelRelease() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}

// fqdn completes the host's name from /etc/hosts. It asks no name server, which may be slow or down.
func fqdn() string {
	name, _ := os.Hostname()
	if strings.Contains(name, ".") {
		return name
	}
	hosts, _ := os.ReadFile("/etc/hosts")
	for line := range strings.Lines(string(hosts)) {
		line, _, _ = strings.Cut(line, "#")
		names := strings.Fields(line)
		if !slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(other, name) }) {
			continue
		}
		for _, other := range names[1:] {
			if first, domain, _ := strings.Cut(other, "."); domain != "" && strings.EqualFold(first, name) {
				return strings.TrimSuffix(other, ".")
			}
		}
	}
	return name
}

// BootsSystemd reports whether systemd runs the root, or will when it is booted.
func (h *Host) BootsSystemd() bool {
	program, _ := h.Resolve("/sbin/init")
	return path.Base(program) == "systemd" || h.Live() && h.Exists("/run/systemd/system")
}

// BootID changes each time the running machine starts.
func BootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
