//go:build system

package conformance_test

import (
	"slices"
	"testing"

	"kedge/internal/protocol"
	"kedge/internal/testbed"
)

func TestMountsAmongOtherMounts(t *testing.T) {
	const tmpfs = "device: tmpfs, fstype: tmpfs"
	prune := func(n *node) pass { n.t.Helper(); n.declare(); return n.apply() }
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"a plan names the flags that a remount takes off": func(n *node) {
			n.sh(`mkdir /mnt/shm; mount -t tmpfs -o nosuid,nodev tmpfs /mnt/shm`)
			n.declare(memoryAt("/mnt/shm", "noexec, nodev"))
			n.plan().has("Mount[/mnt/shm]", "create drifted", "takes off nosuid")
			n.apply().succeeded()
			n.sh(`findmnt -O +noexec,+nodev /mnt/shm; not findmnt -O +nosuid /mnt/shm`)
		},
		"an rbind goes with its copies, and the originals stay": func(n *node) {
			n.sh(`mkdir /srv/rb; mount -t tmpfs --make-shared tmpfs /srv/rb; mkdir /srv/rb/sub; mount -t tmpfs tmpfs /srv/rb/sub; echo data >/srv/rb/sub/f`)
			bound := declare("Mount[rb]", "path: /mnt/rb, device: /srv/rb, fstype: none, options: rbind", "prune: true")
			const gone = `not grep /mnt/rb /proc/self/mounts; same "$(cat /srv/rb/sub/f)" data`
			n.apply(bound).succeeded()
			n.declare(declare("Mount[rb]", "path: /mnt/rb, state: absent"))
			n.kedge("cd /mnt/rb; kedge apply").has("Mount[rb]", "remove failed", "busy")
			n.sh(`same "$(cat /mnt/rb/sub/f)" data; mkdir /mnt/rb/own; mount -t tmpfs tmpfs /mnt/rb/own`)
			n.apply().has("Mount[rb]", "remove failed", "/mnt/rb/own is mounted below it")
			n.sh(`umount /mnt/rb/own`)
			n.apply().succeeded()
			n.sh(gone)
			n.apply(bound).succeeded()
			prune(n).succeeded()
			n.sh(gone)
		},
		"a covered mount is pruned too, or is a leftover": func(n *node) {
			inner := declare("Mount[in]", "path: /mnt/k/in, "+tmpfs, "prune: true")
			outer := declare("Mount[k]", "path: /mnt/k, allowHiding: true, "+tmpfs, "prune: true")
			n.apply(inner).succeeded()
			n.apply(inner, outer).succeeded()
			prune(n).succeeded()
			n.sh(`not grep /mnt/k /proc/self/mounts`)

			n.apply(inner).succeeded()
			n.apply(inner, outer).succeeded()
			left := n.apply(outer).succeeded().Leftovers
			if !slices.ContainsFunc(left, func(l protocol.Leftover) bool { return l.Ref == "Mount[in]" }) {
				n.t.Errorf("the hidden mount is not among the leftovers: %v", left)
			}
			n.sh(`same "$(grep -c /mnt/k/in /proc/self/mounts)" 1; not grep /mnt/k/in /etc/fstab`)
			prune(n)
		},
		"an undo binds again what was bound by hand, and names a stack": func(n *node) {
			n.sh(`mkdir /srv/hand /mnt/hand /mnt/stack; echo data >/srv/hand/f; mount -o bind,ro /srv/hand /mnt/hand
				mount -t tmpfs tmpfs /mnt/stack; mount -t tmpfs tmpfs /mnt/stack`)
			n.undone([]document{declare("Mount[hand]", "path: /mnt/hand, state: absent"), declare("Mount[stack]", "path: /mnt/stack, state: absent")}, "Mount[stack]").
				has("Mount[hand]", "remove converged")
			n.sh(`same "$(cat /mnt/hand/f)" data; findmnt -O +ro /mnt/hand; same "$(grep -c /mnt/stack /proc/self/mounts)" 1`)
		},
		"another source of a bind is named": func(n *node) {
			n.sh(`mkdir /srv/src /srv/src2`)
			n.apply(declare("Mount[b]", "path: /mnt/b, device: /srv/src, fstype: none, options: bind")).succeeded()
			n.apply(declare("Mount[b]", "path: /mnt/b, device: /srv/src2, fstype: none, options: bind")).has("Mount[b]", "none failed", "/srv/src is bound there")
		},
	})
}
