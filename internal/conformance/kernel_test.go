//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

// Only parameters of the container's own network appear here.
func TestSysctl(t *testing.T) {
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"what the kernel does not take is neither kept nor saved": func(n *node) {
			before := n.sh(`cat /proc/sys/net/ipv4/tcp_rmem`)
			n.apply(
				declare("Sysctl[net.ipv4.no_such_thing]", "value: 1"),
				declare("Sysctl[net.ipv4.ip_default_ttl]", "value: 999"),
				declare("Sysctl[net.ipv4.tcp_rmem]", "value: 5000 90000"),
				declare("Sysctl[net.ipv4.tcp_available_congestion_control]", "value: none"),
			).has("Sysctl[net.ipv4.no_such_thing]", "none failed", "no such parameter").
				has("Sysctl[net.ipv4.ip_default_ttl]", "create failed", "rejects").
				has("Sysctl[net.ipv4.tcp_rmem]", "create failed", "reads it back").
				has("Sysctl[net.ipv4.tcp_available_congestion_control]", "create failed", "read-only")
			n.sh(`not grep -rE 'such|ttl|rmem|available' /etc/sysctl.d; same "$(cat /proc/sys/net/ipv4/tcp_rmem)" '` + before + `'`)
		},
		"a list of ranges is set once": func(n *node) {
			n.apply(declare("Sysctl[net.ipv4.ip_local_reserved_ports]", `value: "1-5,10-20"`)).succeeded()
			n.sh(`same "$(sysctl -n net.ipv4.ip_local_reserved_ports)" 1-5,10-20`)
			n.apply().isSilent()
		},
		"a read-only /proc/sys is named": func(n *node) {
			n.declare(declare("Sysctl[net.ipv4.tcp_fin_timeout]", "value: 17"))
			n.kedge(`unshare --mount sh -c 'mount --bind -o ro /proc/sys/net /proc/sys/net && exec "$@"' sh kedge apply`).
				has("Sysctl[net.ipv4.tcp_fin_timeout]", "create failed", "/proc/sys is read-only")
		},
		"an interface may have a dot in its name": func(n *node) {
			n.declare(declare("Sysctl[rp]", "name: net.ipv4.conf.lo/100.rp_filter, value: 2"))
			// The image has no ip, and 0x8923 is SIOCSIFNAME.
			n.Write("/tmp/rename", "#!/usr/bin/perl\nsocket(S, 2, 2, 0); ioctl(S, 0x8923, $names = pack('a16 a24', 'lo', 'lo.100')) or die $!;\n")
			n.kedge(`unshare --net --mount sh -ec '/tmp/rename; "$@"; grep -qx 2 /proc/sys/net/ipv4/conf/lo.100/rp_filter' sh kedge apply`).succeeded()
		},
	})
}

func TestMount(t *testing.T) {
	const tmpfs = "device: tmpfs, fstype: tmpfs"
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"what does not mount stays out of fstab": func(n *node) {
			n.apply(
				declare("Mount[a]", "path: /mnt/bad-option, options: [size=much], "+tmpfs),
				declare("Mount[b]", "path: /mnt/bad-device, device: /dev/nothing, fstype: ext4, options: [nofail]"),
			).has("Mount[a]", "create failed", "cannot mount").has("Mount[b]", "create failed", "cannot mount")
			n.sh(`not grep bad- /etc/fstab`)
		},
		"another file system is not swapped out": func(n *node) {
			n.sh(`mkdir /mnt/taken; mount -t ramfs ramfs /mnt/taken`)
			n.apply(declare("Mount[a]", "path: /mnt/taken, "+tmpfs)).has("Mount[a]", "none failed", "ramfs")
			n.apply(declare("Mount[a]", "path: /mnt/taken, device: /srv, fstype: none, options: [bind]")).has("Mount[a]", "none failed", "ramfs")
		},
		"new options keep the content, and a busy one stays": func(n *node) {
			n.apply(declare("Mount[a]", "path: /mnt/kept, options: [noexec], "+tmpfs), declare("File[a]", "path: /mnt/kept/file, content: x")).succeeded()
			n.apply(declare("Mount[a]", "path: /mnt/kept, options: [nosuid], "+tmpfs)).succeeded()
			n.sh(`findmnt -O +nosuid /mnt/kept; not findmnt -O +noexec /mnt/kept; test -f /mnt/kept/file`)
			n.declare(declare("Mount[a]", "path: /mnt/kept, state: absent"))
			n.kedge("cd /mnt/kept; kedge apply").has("Mount[a]", "remove failed", "busy")
			n.sh(`findmnt -s /mnt/kept`)
		},
	})
}
