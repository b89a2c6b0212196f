//go:build system

package conformance_test

import (
	"strings"
	"testing"

	"kedge/internal/testbed"
)

func memoryAt(path, options string) document {
	return declare("Mount["+path+"]", "path: "+path+", device: tmpfs, fstype: tmpfs, options: ["+options+"]")
}

func TestAMountHidesNothing(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"it comes before the users and packages that fill it": func(n *node) {
			n.AddDebs(pkg{Name: "store", Files: map[string]string{"/var/lib/store/seed": "x", "/var/lib/bound/seed": "y", "/usr/share/store/page": "z"}})
			n.apply(
				declare("User[ann]", "authorizedKeys: ["+key+"]"), declare("Package[store]", ""),
				memoryAt("/home", "mode=755"), memoryAt("/var/lib/store", "mode=755"), memoryAt("/volume", "mode=755"),
				declare("Directory[source]", "path: /volume/bound"),
				declare("Mount[bound]", "path: /var/lib/bound, device: /volume/bound, fstype: none, options: [bind]"),
				declare("Mount[packaged]", "path: /srv/pages, device: /usr/share/store, fstype: none, options: [bind]"),
				declare("File[source]", "path: /etc/source, content: x"),
				declare("Mount[file]", "path: /etc/view, device: /etc/source, fstype: none, options: [bind]"),
				declare("User[app]", "system: true"), memoryAt("/srv/app", "uid=app, mode=700"),
			).succeeded()
			n.sh(`for file in /home/ann/.profile /home/ann/.ssh/authorized_keys /var/lib/store/seed /volume/bound/seed; do
					test -s $file; same "$(findmnt -no FSTYPE -T $file)" tmpfs
				done
				test -s /srv/pages/page; test -s /etc/view; runuser -u app -- touch /srv/app/own`)
			n.apply().isSilent()
		},
		"a helper's package and credentials come first, and its mount is recognised": func(n *node) {
			// As the helper of EFS does, this one mounts another type, from another source.
			n.AddDebs(pkg{Name: "amazon-efs-utils", Files: map[string]string{
				"/usr/sbin/mount.efs": "#!/bin/sh\ntest -e /etc/share.key && exec mount -i -t tmpfs 127.0.0.1:/ \"$2\"\n",
			}, PostInstall: "chmod 755 /usr/sbin/mount.efs"})
			share := func(device string) []document {
				return []document{
					declare("Mount[share]", "path: /srv/share, fstype: efs, options: [tls, credentials=/etc/share.key], device: "+device),
					declare("File[key]", "path: /etc/share.key, content: x"), declare("Package[amazon-efs-utils]", ""), declare("User[bob]", "home: /srv/share/bob"),
				}
			}
			n.apply(share("'fs-1:/'")...).succeeded()
			n.sh(`same "$(findmnt -no SOURCE -T /srv/share/bob/.profile)" 127.0.0.1:/`)
			n.apply().isSilent()
			n.apply(share("'fs-2:/'")...).has("Mount[share]", "none failed", "does not swap")
		},
		"it is refused over files, a service's directory or another mount": func(n *node) {
			n.sh(`mkdir -p /mnt/full /mnt/top/sub /mnt/bare/empty; touch /mnt/full/data; install -d -o daemon /mnt/owned; mount -t tmpfs tmpfs /mnt/top/sub`)
			n.apply(memoryAt("/mnt/full", ""), memoryAt("/mnt/owned", ""), memoryAt("/mnt/top", ""), memoryAt("/mnt/bare", "")).
				has("Mount[/mnt/full]", "none failed", "would hide /mnt/full/data").has("Mount[/mnt/owned]", "none failed", "belongs to a service").
				has("Mount[/mnt/top]", "none failed", "/mnt/top/sub").has("Mount[/mnt/bare]", "create converged")
			n.sh(`test -e /mnt/full/data; mountpoint /mnt/top/sub; not grep -E 'full|owned|top' /etc/fstab`)
			n.apply(declare("Mount[full]", "path: /mnt/full, device: tmpfs, fstype: tmpfs, allowHiding: true")).succeeded()
			n.sh(`umount /mnt/full`)
			n.apply(memoryAt("/mnt/full", "")).succeeded()
			n.sh(`mountpoint /mnt/full`)
		},
		"a child is mounted again over its new parent, and follows it in fstab": func(n *node) {
			child := memoryAt("/mnt/parent/child", "")
			n.apply(child).succeeded()
			n.apply(child, declare("Mount[parent]", "path: /mnt/parent, device: tmpfs, fstype: tmpfs, allowHiding: true")).succeeded()
			n.sh(`mountpoint /mnt/parent/child; same "$(findmnt -sno TARGET | grep parent | xargs)" '/mnt/parent /mnt/parent/child'`)
			n.apply().isSilent()
		},
		"options are in force, or said not to be": func(n *node) {
			n.sh(`mkdir /mnt/shm; mount -t tmpfs tmpfs /mnt/shm`)
			for range 2 {
				n.apply(memoryAt("/mnt/shm", "size=1000001, nr_inodes=1k, noatime, sync")).succeeded()
				n.apply().isSilent()
				n.sh(`findmnt -O +size=980k,nr_inodes=1024,noatime,sync /mnt/shm; mount -o remount,size=8m /mnt/shm`)
			}
			n.apply(memoryAt("/mnt/shm", "mode=0750")).has("Mount[/mnt/shm]", "update drifted", "mode=0750 is not in force")
			n.sh(`findmnt -no OPTIONS /mnt/shm | not grep -E 'size=(8192|980)k|noatime|sync'; same "$(stat -c %a /mnt/shm)" 1777; umount /mnt/shm`)
			n.apply().succeeded()
			n.sh(`same "$(stat -c %a /mnt/shm)" 750`)
		},
		"absent takes all that is stacked on the path": func(n *node) {
			n.sh(`mkdir /mnt/stack; mount -t tmpfs one /mnt/stack; mount -t tmpfs two /mnt/stack`)
			n.apply(declare("Mount[stack]", "path: /mnt/stack, state: absent")).succeeded()
			n.sh(`not mountpoint /mnt/stack`)
		},
		"an undo says that a tmpfs has lost its files": func(n *node) {
			n.apply(memoryAt("/mnt/lost", ""), memoryAt("/mnt/void", "")).succeeded()
			n.sh(`touch /mnt/lost/data`)
			n.declare(declare("Mount[lost]", "path: /mnt/lost, state: absent"), declare("Mount[void]", "path: /mnt/void, state: absent"),
				declare("Check[bad]", "command: 'false', timeout: 1s"))
			if left := n.kedge("kedge apply --atomic").NotUndone; len(left) != 1 || left[0].Ref != "Mount[lost]" || !strings.Contains(left[0].Reason, "only in memory") {
				n.t.Errorf("not undone: %v", left)
			}
			n.sh(`mountpoint /mnt/lost; mountpoint /mnt/void`)
		},
		"a directory is bound to itself for its options": func(n *node) {
			n.sh(`mkdir /mnt/self; touch /mnt/self/data`)
			n.apply(declare("Mount[self]", "path: /mnt/self, device: /mnt/self, fstype: none, options: [bind, nodev, noexec]")).succeeded()
			n.sh(`findmnt -O +nodev,noexec /mnt/self; test -e /mnt/self/data; same "$(findmnt -sno OPTIONS /mnt/self)" bind,nodev,noexec`)
			n.apply().isSilent()
		},
		"options that are not the kernel's need no remount": func(n *node) {
			n.apply(memoryAt("/mnt/calm", "size=1m")).succeeded()
			n.declare(memoryAt("/mnt/calm", "size=1m, nofail, x-systemd.mount-timeout=5"))
			n.kedge(`unshare --mount sh -c 'mount --bind /bin/false /usr/bin/mount && exec "$@"' sh kedge apply`).succeeded()
			n.sh(`findmnt -s -O +nofail /mnt/calm`)
		},
	})
}
