package host

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"
)

// Virtualization names the container manager or else the hypervisor of the machine whose root directory
// is given, in the words of systemd-detect-virt. It is "none" on bare metal.
func Virtualization(root fs.FS) string {
	read := func(name string) string {
		data, _ := fs.ReadFile(root, name)
		return strings.TrimSpace(string(data))
	}
	return cmp.Or(containerManager(root, read), hypervisor(read), "none")
}

func containerManager(root fs.FS, read func(string) string) string {
	named := cmp.Or(read("run/host/container-manager"), read("run/systemd/container"))
	for variable := range strings.SplitSeq(read("proc/1/environ"), "\x00") {
		if name, is := strings.CutPrefix(variable, "container="); is {
			named = cmp.Or(named, name)
		}
	}
	exists := func(name string) bool {
		_, err := fs.Stat(root, name)
		return err == nil
	}
	switch {
	case named != "" && named != "oci":
		return named
	case exists("run/.containerenv"):
		return "podman"
	case exists(".dockerenv"):
		return "docker"
	case named != "":
		return "container-other"
	case exists("proc/vz") && !exists("proc/bc"):
		return "openvz"
	case strings.Contains(strings.ToLower(read("proc/sys/kernel/osrelease")), "microsoft"):
		return "wsl"
	}
	return ""
}

func hypervisor(read func(string) string) string {
	const dmi = "sys/class/dmi/id/"
	vendor, product := read(dmi+"sys_vendor"), read(dmi+"product_name")
	switch {
	case strings.Contains(read("proc/xen/capabilities"), "control_d"), vendor == "Amazon EC2" && strings.Contains(product, ".metal"):
		return "" // Xen's own domain, and a cloud's bare metal, look like guests
	case vendor == "Amazon EC2":
		return "amazon"
	case product == "Google Compute Engine":
		return "google"
	case product == "VirtualBox":
		return "oracle"
	case strings.HasPrefix(vendor, "Parallels"):
		return "parallels"
	case strings.HasPrefix(vendor, "VMware"):
		return "vmware"
	case vendor == "Microsoft Corporation" && product == "Virtual Machine":
		return "microsoft"
	case vendor == "Xen", read("sys/hypervisor/type") == "xen":
		return "xen"
	case strings.HasPrefix(product, "KVM"), strings.Contains(read("sys/devices/system/clocksource/clocksource0/available_clocksource"), "kvm-clock"):
		return "kvm"
	case vendor == "QEMU":
		return "qemu"
	case slices.Contains(strings.Fields(read("proc/cpuinfo")), "hypervisor"):
		return "vm-other"
	}
	return ""
}
