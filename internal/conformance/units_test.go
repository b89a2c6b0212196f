//go:build system

package conformance_test

import (
	"strconv"
	"testing"

	"kedge/internal/testbed"
)

const (
	switchedOff = "state: stopped, enabled: false"
	// putFunction writes a unit: its file under /etc/systemd/system, then its lines.
	putFunction = `cd /etc/systemd/system
put() { file=$1; shift; mkdir -p "$(dirname "$file")"; printf '%s\n' "$@" >"$file"; }
idle='ExecStart=/bin/sleep infinity'
`
)

func unitFile(name, text string, more ...string) document {
	return declare("File["+name+"]", "path: /etc/systemd/system/"+name+", content: "+strconv.Quote(text), more...)
}

func TestAUnitIsMoreThanItsName(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"its parts are judged": func(n *node) {
			n.sh(putFunction + `put db.service [Unit] 'Wants=db@a.service db@b.service db-setup.service db-extra.service' [Service] Type=oneshot ExecStart=/bin/true RemainAfterExit=yes
				put db@.service [Unit] PartOf=db.service [Service] "ExecStart=/bin/sh -c 'test ! -e /broken || { echo no data >&2; exit 1; }; exec sleep infinity'"
				put db-setup.service [Unit] PartOf=db.service [Service] Type=oneshot ExecStart=/bin/true
				put db-extra.service [Unit] PartOf=db.service ConditionPathExists=/nowhere [Service] "$idle"
				systemctl start db db@a db@b db-setup`)
			n.apply(declare("Service[db]", running)).isSilent()
			other := n.sh(`systemctl kill -s KILL db@a; until systemctl is-failed -q db@a; do sleep 0.02; done; systemctl show -P MainPID db@b; touch /broken`)
			n.apply().has("Service[db]", "update failed", "db@a.service", "no data")
			n.sh(`rm /broken`)
			n.apply().has("Service[db]", "update converged", "db@a.service is crashed")
			n.sh(`systemctl is-active db@a; same "$(systemctl show -P MainPID db@b)" ` + other + `; systemctl stop db@b`)
			n.apply(declare("Service[db]", running), declare("Service[db@b]", "state: stopped")).isSilent()
			n.sh(`systemctl stop db db@a; systemctl start db@c`)
			n.apply(declare("Service[db]", "state: stopped")).succeeded()
			n.sh(`not systemctl is-active db@c`)
		},
		"an alias stands for it, also once disabling has removed that": func(n *node) {
			n.sh(putFunction + `put proper.service [Service] "$idle" [Install] WantedBy=multi-user.target Alias=nick.service; systemctl enable --now proper`)
			for range 2 {
				n.apply(declare("Service[nick]", switchedOff)).has("Service[nick]", "update converged")
				n.sh(`not systemctl is-active proper; not systemctl is-enabled proper; systemctl start proper`)
			}
			n.apply(declare("Service[nick]", "enabled: true")).succeeded()
			n.sh(`systemctl is-enabled proper; systemctl is-active nick`)
		},
		"it stops before its file goes": func(n *node) {
			n.sh(putFunction + `for name in old old-each@ old-job old-trigger; do
					put $name.service [Service] "$idle" 'ExecStop=/bin/cp %y /run/stopped-%N' [Install] WantedBy=multi-user.target
				done
				put old-job.timer [Timer] OnCalendar=yearly [Install] WantedBy=timers.target
				systemctl enable --now old old-each@1 old-job.timer old-trigger; systemctl start old-job`)
			documents := []document{
				declare("Service[old]", switchedOff), declare("Service[old-each@1]", switchedOff), declare("Service[old-job.timer]", switchedOff),
				declare("Service[old-trigger]", switchedOff, "restartOn: ['File[old-trigger.service]']"),
			}
			for _, name := range []string{"old.service", "old-each@.service", "old-job.service", "old-job.timer", "old-trigger.service"} {
				documents = append(documents, declare("File["+name+"]", "state: absent, path: /etc/systemd/system/"+name))
			}
			n.apply(documents...).succeeded()
			n.sh(`not systemctl is-active old old-each@1 old-job old-job.timer old-trigger; same "$(find /etc/systemd -name 'old*')" ''
				ls /run/stopped-old /run/stopped-old-each@1 /run/stopped-old-job /run/stopped-old-trigger`)
			n.apply().isSilent()
		},
		"it is stopped after its file has gone": func(n *node) {
			n.sh(putFunction + `put lost.service [Service] "$idle" 'ExecStop=/bin/touch /run/stopped-lost' [Install] WantedBy=multi-user.target
				systemctl enable --now lost; rm lost.service`)
			n.apply(declare("Service[lost]", switchedOff)).has("Service[lost]", "update converged")
			n.sh(`not systemctl is-active lost; same "$(find /etc/systemd -name 'lost*')" ''; test -e /run/stopped-lost`)
			n.apply().isSilent()
		},
		"a pruned timer takes its job along": func(n *node) {
			n.apply(
				unitFile("tick.service", "[Service]\nExecStart=/bin/sleep 5001\n", "prune: true"),
				unitFile("tick.timer", "[Timer]\nOnActiveSec=1ms\nAccuracySec=1ms\n", "prune: true"),
				declare("Service[tick.timer]", running, "prune: true"),
			).succeeded()
			n.Await(`pgrep -fx '/bin/sleep 5001'`)
			n.declare()
			n.apply().succeeded()
			n.sh(`not pgrep -fx '/bin/sleep 5001'; same "$(systemctl list-units --all --plain --no-legend 'tick*')" ''`)
		},
		"systemd is executed anew in mid-pass": func(n *node) {
			n.sh(putFunction + `for name in first last; do put $name.service [Service] Type=oneshot RemainAfterExit=yes ExecStart=/bin/true; done
				put upgrade.service [Service] Type=oneshot RemainAfterExit=yes "ExecStart=/bin/sh -c 'echo >>/run/upgrades; systemctl daemon-reexec; sleep 0.3'"`)
			n.apply(
				declare("Service[first]", running),
				declare("Exec[reexec]", `command: "touch /run/reexec; systemctl daemon-reexec", creates: /run/reexec`, "requires: ['Service[first]']"),
				declare("Service[upgrade]", running, "requires: ['Exec[reexec]']"),
				declare("Service[last]", running, "requires: ['Service[upgrade]']"),
			).succeeded()
			n.sh(`systemctl is-active upgrade; systemctl is-active last; same "$(wc -l </run/upgrades)" 1`)
		},
	})
}

func TestEnablementIsLinks(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"they are those that systemctl makes": func(n *node) {
			n.sh(putFunction + `put /opt/e-linked.service [Service] "$idle" [Install] WantedBy=multi-user.target Alias=e-linked-too.service; ln -s /opt/e-linked.service .
				put e-many.service [Service] "$idle" [Install] 'WantedBy = a.target \' '# no.target' ' b.target' RequiredBy=c.target UpheldBy=d.target Also=e-many.socket
				put e-many.socket [Socket] ListenStream=/run/many [Install] WantedBy=sockets.target Also=e-many.service
				put e-moved.service [Service] "$idle" [Install] WantedBy=a.target; put e-moved.service.d/a.conf [Install] WantedBy= WantedBy=b.target
				put e-each@.service [Service] "$idle" [Install] 'WantedBy=%p-%i.target' Alias=e-any@.service
				put e-default@.service [Service] "$idle" [Install] WantedBy=a.target DefaultInstance=zero
				put e-host.service [Service] "$idle" [Install] WantedBy=%H.target
				put e-lazy.service [Service] "$idle" [Install] Also=e-lazy.socket
				put e-lazy.socket [Socket] ListenStream=/run/lazy [Install] WantedBy=sockets.target`)
			const links = `find /etc/systemd/system -name 'e-*' -type l | sort | while read -r link; do echo "$link $(readlink -f "$link")"; done`
			all := func(desired string) (documents []document) {
				for _, name := range []string{"e-linked", "e-many", "e-moved", "e-each@one", "e-default@", "e-host", "e-lazy"} {
					documents = append(documents, declare("Service["+name+"]", desired))
				}
				return documents
			}
			before := n.sh(links)
			n.apply(all("enabled: true")...).succeeded()
			n.apply().isSilent()
			made := n.sh(links)
			n.apply(all("enabled: false")...).succeeded()
			wantSameState(n.t, "the links after disabling", before, n.sh(links))
			wantSameState(n.t, "the links of systemctl", n.sh(`systemctl --no-reload enable e-linked e-many e-moved e-each@one e-default@ e-host e-lazy; `+links), made)
		},
		"other links stay": func(n *node) {
			n.sh(putFunction + `put mine.service [Service] "$idle" [Install] WantedBy=multi-user.target Also=mine.socket; ln -s mine.service my-alias.service
				put mine.socket [Socket] ListenStream=/run/mine [Install] WantedBy=sockets.target; systemctl --no-reload enable mine`)
			n.apply(declare("Service[mine]", "enabled: false"), declare("Service[mine.socket]", "enabled: true")).succeeded()
			n.sh(`test -L /etc/systemd/system/my-alias.service; systemctl is-enabled mine.socket; systemctl show -P Wants multi-user.target | not grep -w mine.service`)
			n.declare(declare("Exec[fail]", "command: 'false', creates: /nowhere"), declare("Service[mine]", "enabled: true"))
			n.kedge("kedge apply --atomic").has("Service[mine]", "update converged")
			n.sh(`systemctl is-enabled mine.socket; not test -L /etc/systemd/system/multi-user.target.wants/mine.service`)
		},
		"a new WantedBy is followed": func(n *node) {
			for _, target := range []string{"network-online.target", "multi-user.target"} {
				n.apply(unitFile("w.service", "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy="+target), declare("Service[w]", "enabled: true")).succeeded()
				n.sh(`systemctl show -P Wants ` + target + ` | grep -w w.service`)
			}
		},
		"a generated unit is as its source says": func(n *node) {
			n.sh(`printf '%s\n' 'tmpfs /mnt/on tmpfs defaults' 'tmpfs /mnt/off tmpfs noauto' >>/etc/fstab; systemctl daemon-reload`)
			n.apply(declare("Service[mnt-on.mount]", "enabled: true"), declare("Service[mnt-off.mount]", "enabled: false")).isSilent()
			n.apply(declare("Service[mnt-off.mount]", "enabled: true")).has("Service[mnt-off.mount]", "none drifted", "generated")
		},
		"a SysV script's tool is given no root": func(n *node) {
			n.Write("/usr/lib/systemd/systemd-sysv-install", `#!/bin/sh
				case $1 in is-enabled) test -e /etc/$2.on;; enable) touch /etc/$2.on;; *) echo "$1: unknown option" >&2; exit 2;; esac`)
			n.Write("/etc/init.d/legacy", "#!/bin/sh\n")
			n.apply(declare("Service[legacy]", "enabled: true")).has("Service[legacy]", "update converged")
			n.sh(`systemctl is-enabled legacy`)
		},
	})
}

func TestWhatSystemdWillNotDo(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"an unmet condition skips it until it is met": func(n *node) {
			n.sh(putFunction + `put metal.service [Unit] ConditionVirtualization=no [Service] "$idle"
				put later.service [Unit] ConditionPathExists=/run/go [Service] Type=oneshot 'ExecStart=/bin/touch /run/went'
				put asks.service [Service] Type=oneshot 'ExecCondition=/bin/test -e /run/go' 'ExecStart=/bin/touch /run/asked'`)
			n.declare(declare("Service[metal]", running), declare("Service[later]", running), declare("Service[asks]", running))
			for range 2 {
				n.apply().has("Service[metal]", "skip skipped", "ConditionVirtualization=no").
					has("Service[later]", "skip skipped", "ConditionPathExists=/run/go").has("Service[asks]", "skip skipped", "ExecCondition")
			}
			n.plan().has("Service[metal]", "skip skipped", "ConditionVirtualization=no")
			n.sh(`touch /run/go`)
			n.plan().has("Service[later]", "update drifted")
			n.apply(declare("Service[later]", running), declare("Service[asks]", running)).succeeded()
			n.sh(`ls /run/went /run/asked`)
		},
		"what refuses to be stopped is reloaded, or stays owed its restart": func(n *node) {
			n.sh(putFunction + `put audit.service [Unit] RefuseManualStop=yes [Service] "$idle"
				put audit2.service [Unit] RefuseManualStop=yes [Service] "$idle" 'ExecReload=/bin/touch /run/reloaded'; systemctl start audit audit2`)
			const trigger = "reloadOn: ['File[rules]']"
			n.apply(declare("File[rules]", "path: /etc/rules, content: x"), declare("Service[audit]", running, trigger), declare("Service[audit2]", running, trigger)).
				has("Service[audit]", "skip skipped", "RefuseManualStop").has("Service[audit2]", "update converged")
			n.apply().has("Service[audit]", "skip skipped")
			n.sh(`test -e /run/reloaded; systemctl kill audit; while systemctl is-active audit; do sleep 0.02; done; systemctl start audit`)
			n.apply().succeeded()
			n.apply().isSilent()
		},
		"a socket is started although its service runs": func(n *node) {
			n.sh(putFunction + `put early.socket [Socket] ListenStream=/run/early.sock
				put early.service [Service] "ExecStart=/bin/sh -c 'echo \$\$LISTEN_FDS >/run/handed; exec sleep infinity'"; systemctl start early`)
			n.apply(declare("Service[early.socket]", running)).has("Service[early.socket]", "update failed", "already active")
			n.apply(declare("Service[early.socket]", running), declare("Service[early]", running)).succeeded()
			n.Await(`systemctl is-active early && systemctl is-active early.socket && grep -x 1 /run/handed`)
		},
		"a socket's restart restarts its service once, and what needs that": func(n *node) {
			n.sh(putFunction + `put front.socket [Socket] ListenStream=/run/front.sock
				put front.service [Service] "ExecStartPre=/bin/sh -c 'echo >>/run/front.starts'" "$idle"
				put back.service [Unit] Requires=front.service After=front.service [Service] "$idle"
				systemctl start front.socket; systemctl start back; : >/run/front.starts`)
			n.apply(declare("File[front]", "path: /etc/front, content: x"),
				declare("Service[front.socket]", running, `restartOn: ["File[front]"]`), declare("Service[front]", running, `restartOn: ["File[front]"]`)).succeeded()
			n.sh(`systemctl is-active front; systemctl is-active back; test "$(wc -l </run/front.starts)" = 1`)
		},
		"a unit with a line that it would ignore is refused": func(n *node) {
			validated := func(name, lines string, more string) document {
				return declare("File["+name+"]", "validate: systemd-unit, "+more+"path: /etc/systemd/system/"+name+", content: "+strconv.Quote("[Service]\n"+lines+"\n"))
			}
			const starts = "ExecStart=/bin/true\n"
			n.sh(putFunction + `put vendor.service [Service] "$idle" Sloppy=yes; put tuned.service [Service] "$idle"`)
			n.apply(
				validated("key.service", starts+"Usr=nobody", ""), validated("value.service", starts+"Restart=alwys", ""),
				validated("section.service", starts+"[Instal]", ""), validated("tuned.service.d/a.conf", "LimitNOFILE=lots", ""),
				validated("private.service", starts+"Environment=hunter2", "sensitive: true, "),
				validated("dated.service", starts+"User=nobody\nKillMode=none\nPIDFile=/var/run/x.pid\nX-Own=1", ""),
				validated("vendor.service.d/a.conf", "Restart=always", ""),
			).has("File[key.service]", "create failed", "line 3", "Usr").has("File[value.service]", "create failed", "alwys").
				has("File[section.service]", "create failed", "Instal").has("File[tuned.service.d/a.conf]", "create failed", "lots").
				has("File[private.service]", "create failed", "line 3").
				has("File[dated.service]", "create converged").has("File[vendor.service.d/a.conf]", "create converged")
			n.sh(`not systemctl cat key value section private; kedge apply --repo ` + fleetDir + ` 2>&1 | not grep hunter2`)
		},
		"/etc/sysctl.conf counts only through a link": func(n *node) {
			n.sh(`echo net.ipv4.ip_default_ttl=50 >/etc/sysctl.conf`)
			const boot = `/usr/lib/systemd/systemd-sysctl --prefix=net.ipv4; sysctl -n net.ipv4.ip_default_ttl`
			n.apply(declare("Sysctl[net.ipv4.ip_default_ttl]", "value: 77")).succeeded()
			if reason, booted := n.apply().unit("Sysctl[net.ipv4.ip_default_ttl]").Reason, n.sh(boot); reason != "" || booted != "77" {
				n.t.Fatalf("it warns %q, and a boot sets %s", reason, booted)
			}
			n.sh(`ln -s ../sysctl.conf /etc/sysctl.d/zzz.conf; same "$(` + boot + `)" 50`)
			n.apply().has("Sysctl[net.ipv4.ip_default_ttl]", "update converged", "zzz.conf sets another value")
		},
	})
}

func TestOpenRCScripts(t *testing.T) {
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"a reload that would do nothing is a restart": func(n *node) {
			// From version 0.63, every script has a reload that succeeds.
			n.sh(scriptFunction + `script mute 'start() { echo start >>/tmp/mute; }'; rc-service mute start
				sed -i '/eerror .*unknown function/s/.*/exit 0/' /usr/lib/rc/sh/openrc-run.sh; rc-service mute reload`)
			n.apply(declare("File[conf]", "path: /etc/conf, content: x"), declare("Service[mute]", running, "reloadOn: ['File[conf]']")).succeeded()
			n.sh(`same "$(xargs </tmp/mute)" 'start start'`)
		},
		"it stops before its script goes": func(n *node) {
			n.sh(scriptFunction + `script old command=/bin/sleep command_args=6001 command_background=true; rc-update add old default; rc-service old start`)
			n.apply(declare("File[old]", "path: /etc/init.d/old, state: absent"), declare("Service[old]", switchedOff)).succeeded()
			n.sh(`not pgrep -fx '/bin/sleep 6001'; same "$(find /etc/runlevels -name old)" ''`)
		},
	})
}
