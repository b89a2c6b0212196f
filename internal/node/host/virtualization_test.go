package host_test

import (
	"testing"
	"testing/fstest"

	"kedge/internal/node/host"
)

func TestVirtualization(t *testing.T) {
	const vendor, product, clocks = "sys/class/dmi/id/sys_vendor", "sys/class/dmi/id/product_name", "sys/devices/system/clocksource/clocksource0/available_clocksource"
	for _, c := range []struct {
		want  string
		files map[string]string
	}{
		{"none", map[string]string{vendor: "Dell Inc.\n", "proc/cpuinfo": "flags : fpu vmx\n"}},
		{"none", map[string]string{vendor: "Amazon EC2\n", product: "m5.metal\n"}},
		{"none", map[string]string{vendor: "Microsoft Corporation\n", product: "Surface Laptop\n"}},
		{"none", map[string]string{"sys/hypervisor/type": "xen\n", "proc/xen/capabilities": "control_d\n"}},
		{"amazon", map[string]string{vendor: "Amazon EC2\n", product: "m5.large\n", clocks: "tsc kvm-clock\n"}},
		{"kvm", map[string]string{vendor: "QEMU\n", clocks: "kvm-clock tsc\n"}},
		{"qemu", map[string]string{vendor: "QEMU\n", clocks: "tsc\n"}},
		{"vm-other", map[string]string{"proc/cpuinfo": "flags : fpu hypervisor\n"}},
		{"docker", map[string]string{".dockerenv": "", vendor: "VMware, Inc.\n"}},
		{"podman", map[string]string{"proc/1/environ": "TERM=xterm\x00container=oci\x00", "run/.containerenv": ""}},
		{"lxc", map[string]string{"proc/1/environ": "container=lxc\x00", ".dockerenv": ""}},
	} {
		root := fstest.MapFS{}
		for name, text := range c.files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := host.Virtualization(root); got != c.want {
			t.Errorf("%q gives %s, want %s", c.files, got, c.want)
		}
	}
}
