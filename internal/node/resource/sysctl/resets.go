package sysctl

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"kedge/internal/manifest"
	"kedge/internal/node/host"
)

// One parameter has both of these names.
const (
	ipForward     = "net.ipv4.ip_forward"
	allForwarding = "net.ipv4.conf.all.forwarding"
)

// resetBy lists the parameters that the kernel sets when this one changes. A * stands for every interface.
func resetBy(name string) []string {
	switch name {
	case ipForward, allForwarding:
		return []string{"net.ipv4.conf.*.forwarding", "net.ipv4.conf.all.accept_redirects"}
	case "net.ipv6.conf.all.forwarding", "net.ipv6.conf.all.disable_ipv6",
		"net.ipv6.conf.all.addr_gen_mode", "net.ipv6.conf.all.ignore_routes_with_linkdown":
		return []string{"net.ipv6.conf.*" + path.Ext(name)}
	case "vm.dirty_ratio", "vm.dirty_background_ratio":
		return []string{strings.TrimSuffix(name, "ratio") + "bytes"}
	case "vm.overcommit_ratio":
		return []string{"vm.overcommit_kbytes"}
	}
	return nil
}

// resets reports whether a change of one parameter overwrites another, which must therefore be set after it.
func resets(name, other string) bool {
	return resetBy(other) == nil && slices.ContainsFunc(resetBy(name), func(pattern string) bool {
		prefix, suffix, _ := strings.Cut(pattern, "*")
		return other == pattern || suffix != "" && strings.HasPrefix(other, prefix) && strings.HasSuffix(other, suffix)
	})
}

// overwrittenBy has the live values of the parameters that a change of this one overwrites.
func overwrittenBy(h *host.Host, name string) map[string]string {
	values := map[string]string{}
	for _, pattern := range resetBy(name) {
		others := []string{pattern}
		if dir, key, each := strings.Cut(manifest.SysctlPath(pattern), "/*/"); each {
			devices, _ := h.List(dir) // without the protocol there are none
			others = nil
			for _, device := range devices {
				others = append(others, manifest.SysctlName(path.Join(strings.TrimPrefix(dir, "/proc/sys/"), device, key)))
			}
		}
		for _, other := range others {
			if value, err := readLive(h, other); err == nil && resets(name, other) {
				values[other] = value
			}
		}
	}
	return values
}

// contradiction is the error of a parameter that has another value under its other name.
func contradiction(m *manifest.Manifest, want *manifest.Sysctl) error {
	if want.Name != ipForward && want.Name != allForwarding {
		return nil
	}
	for _, r := range m.Resources {
		other, is := r.Desired.(*manifest.Sysctl)
		if is && (other.Name == ipForward || other.Name == allForwarding) && !other.Absent && r.Err == nil && !equal(other.Value, want.Value) {
			return fmt.Errorf("cannot set %s to %s: %s is the same parameter, and has the value %s", want.Name, want.Value, r.Ref, other.Value)
		}
	}
	return nil
}

// firstReset is the index of the first line that is lost at boot, since the line of name comes later. It may be -1.
func firstReset(lines []string, name string) int {
	if resetBy(name) == nil {
		return -1
	}
	if own := slices.IndexFunc(lines, sets(name)); own >= 0 {
		lines = lines[:own]
	}
	return slices.IndexFunc(lines, func(line string) bool {
		other, _ := parseSetting(line)
		return resets(name, other)
	})
}
