//go:build system

package conformance_test

import "testing"

func TestLibraryBase(t *testing.T) {
	conformModules(t, alternativeCase(), kernelModuleCase(), chronyCase(), systemCase())
}

func systemCase() moduleCase {
	system := func(params string) []document { return []document{use("System[main]", params)} }
	return moduleCase{
		name: "system",
		functions: `zone() { date -d @0 +%z; }
			month() { env -i sh -c 'set -a; . /etc/locale.conf; date -d 2000-03-15 +%B'; }`,
		present: system(`hostname: web-1.example.com, timezone: Asia/Tokyo, locale: de_DE.UTF-8`),
		holds:   `same "$(hostname) $(zone) $(month)" 'web-1.example.com +0900 März'; getent hosts web-1`,
		drifts: map[string]string{
			"all": `hostname other; ln -sf /usr/share/zoneinfo/Etc/UTC /etc/localtime; rm /usr/lib/locale/locale-archive`,
		},
		changed:      system(`hostname: web-2, timezone: America/Lima, locale: C.UTF-8`),
		holdsChanged: `same "$(hostname) $(zone) $(month)" 'web-2 -0500 March'; getent hosts web-2; not getent hosts web-1`,
		more: func(n *node) {
			n.apply(system(`hostname: testbed, timezone: Europe, locale: xx_YY.UTF-8`)...).
				has("System[main]/File[timezone]", "update failed", "no time zone Europe").
				has("System[main]/Line[locale-list]", "update failed", "no locale xx_YY")
			n.sh(`same "$(date -d @0 +%z)" -0500; grep -x LANG=C.UTF-8 /etc/locale.conf`)
			// Nothing is pruned by the first pass under a new name.
			n.apply(system(`hostname: testbed, timezone: America/Lima, locale: C.UTF-8`)...).succeeded()
		},
		gone: `same "$(hostname) $(cat /etc/hostname) $(zone) $(month)" 'testbed testbed +0000 March'; not grep 127.0.1.1 /etc/hosts`,
	}
}

func alternativeCase() moduleCase {
	choose := func(path string) []document { return []document{use("Alternative[greet]", "path: "+path)} }
	return moduleCase{
		name: "alternative",
		setup: `for n in 1 2 3; do
			printf '#!/bin/sh\necho %s\n' $n >/opt/greet$n; chmod +x /opt/greet$n; update-alternatives --install /usr/bin/greet greet /opt/greet$n $n
		done`,
		present: choose("/opt/greet1"), holds: `same "$(greet)" 1`,
		drifts:  map[string]string{"auto": `update-alternatives --auto greet`, "link": `ln -sf /opt/greet2 /etc/alternatives/greet`},
		changed: choose("/opt/greet2"), holdsChanged: `same "$(greet)" 2`,
		more: func(n *node) {
			n.apply(choose("/bin/true")...).has("Alternative[greet]/Script[choice]", "update failed", "not registered")
			n.sh(`same "$(greet)" 2`)
		},
		gone: `same "$(greet)" 3`,
	}
}

// The machine shares its kernel, so modprobe only says what it would do.
func kernelModuleCase() moduleCase {
	return moduleCase{
		name:         "kernel-module",
		present:      []document{use("KernelModule[no-such]", "options: {size: 16, fast: true}")},
		holds:        `same "$(modprobe --showconfig | grep no_such | xargs)" 'options no_such fast=1 options no_such size=16'`,
		drifts:       map[string]string{"removed": `rm /etc/modprobe.d/kedge-*`},
		changed:      []document{use("KernelModule[no-such]", "disabled: true")},
		holdsChanged: `modprobe --showconfig | grep -x 'blacklist no_such'; modprobe --dry-run --verbose no_such | grep '^install /bin/false'`,
		gone:         `not grep -rs no-such /etc/modprobe.d`,
	}
}

// The machine shares its clock, so every chronyd runs with -x, and as a unit, which may not set it.
func chronyCase() moduleCase {
	chrony := func(params string) []document { return []document{use("Chrony[main]", "setClock: false, "+params)} }
	return moduleCase{
		name: "chrony",
		setup: `apt-get -qy install systemd-timesyncd
			cd /tmp; dpkg-deb --extract /opt/debs/chrony_*.deb upstream
			for address in 127.0.0.2 127.0.0.3; do
				systemd-run --unit=time-$address /tmp/upstream/usr/sbin/chronyd -x -d -u root 'local stratum 3' allow "bindaddress $address" 'cmdport 0' 'bindcmdaddress /' "pidfile /tmp/$address.pid"
			done`,
		functions: eventuallyFunction + `
			answered() { chronyc -n ntpdata $1 | grep -E 'Total good RX *: [1-9]'; }
			asks() { same "$(chronyc -nc sources | cut -d, -f3)" $1; eventually answered $1; }`,
		present: chrony(`servers: [127.0.0.2]`),
		holds:   `asks 127.0.0.2; chronyc accheck 127.0.0.9 | grep denied`,
		drifts: map[string]string{
			"stopped": `systemctl stop chrony`, "edited": `sed -i s/127.0.0.2/127.0.0.3/ /etc/chrony/chrony.conf; systemctl restart chrony`,
		},
		changed:      chrony(`pools: [127.0.0.3], allow: [127.0.0.8/29]`),
		holdsChanged: `asks 127.0.0.3; chronyc accheck 127.0.0.9 | grep allowed`,
		more: func(n *node) {
			// The default mode can be followed only as far as the unit, which finds that it may not set the clock.
			n.apply(use("Chrony[main]", "servers: [127.0.0.2]")).
				has("Chrony[main]/File[config]", "update converged").has("Chrony[main]/Service[chrony]", "skip skipped", "CAP_SYS_TIME")
			n.apply(chrony(`servers: [127.0.0.2]`)...).succeeded()
		},
		gone: `not systemctl is-active chrony; not pgrep -u _chrony`,
	}
}
