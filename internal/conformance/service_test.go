//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

const running = "state: running"

func TestSystemd(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"enabled is not a boolean": func(n *node) {
			n.sh(unitFunction + `printf '[Service]\nExecStart=/bin/true\n' >/etc/systemd/system/static.service
				unit real ExecStart=/bin/true; ln -s real.service /etc/systemd/system/alias.service
				unit brief ExecStart=/bin/true; systemctl enable --runtime brief
				unit each@ ExecStart=/bin/true
				printf '#!/bin/sh\n### BEGIN INIT INFO\n# Provides: sysv\n# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n' >/etc/init.d/sysv
				chmod 755 /etc/init.d/sysv; systemctl daemon-reload`)
			var enabled []document
			for _, name := range []string{"alias", "brief", "each@one", "sysv"} {
				enabled = append(enabled, declare("Service["+name+"]", "enabled: true"))
			}
			n.apply(enabled...).succeeded()
			n.sh(`same "$(systemctl is-enabled real brief each@one sysv each@two | xargs)" 'enabled enabled enabled enabled disabled'`)
			n.apply().isSilent()
			n.apply(declare("Service[static]", "enabled: true")).has("Service[static]", "none drifted", "static", "cannot be enabled")
		},
		"a mask stays": func(n *node) {
			n.sh(`for name in held paused; do printf '[Service]\nExecStart=/bin/sleep 1000\n' >/usr/lib/systemd/system/$name.service; done
				systemctl add-wants multi-user.target held paused; systemctl mask held; systemctl mask --runtime paused`)
			n.apply(declare("Service[paused]", "enabled: true")).has("Service[paused]", "none failed", "masked")
			n.apply(declare("Service[held]", "enabled: true"), declare("Service[paused]", running)).
				has("Service[held]", "none failed", "masked").has("Service[paused]", "none failed", "masked")
			n.apply(declare("Service[held]", "state: stopped, enabled: false")).isSilent()
		},
		"a missing unit": func(n *node) {
			n.apply(declare("Service[nothing]", running)).has("Service[nothing]", "none failed", "no such service")
			n.apply(declare("Service[nothing]", "state: stopped, enabled: false")).isSilent()
		},
		"a unit and its first drop-in are read before they are used": func(n *node) {
			unit := declare("File[unit]", `path: /etc/systemd/system/fresh.service, content: "[Service]\nExecStart=/bin/sleep 2001\n"`)
			n.declare(unit, declare("Service[fresh]", running))
			n.plan().has("Service[fresh]", "update drifted")
			n.apply().succeeded()
			n.apply(unit,
				declare("File[drop-in]", `path: /etc/systemd/system/fresh.service.d/a.conf, content: "[Service]\nExecStart=\nExecStart=/bin/sleep 2002\n"`),
				declare("Service[fresh]", running, `reloadOn: ["File[drop-in]"]`),
			).succeeded()
			n.sh(`pgrep -fx '/bin/sleep 2002'; not pgrep -fx '/bin/sleep 2001'`)
		},
		"what dies after starting has failed": func(n *node) {
			n.secret("token", "hunter2-hunter2")
			n.sh(unitFunction + `unit dies "ExecStart=/bin/sh -c 'echo bad token \$\$(cat /etc/token); sleep 0.1; exit 3'"
				unit loops "ExecStart=/bin/sh -c 'sleep 0.1; exit 3'" Restart=always RestartSec=0
				unit refuses Type=exec ExecStart=/nowhere
				unit lives 'ExecStart=/bin/sleep 1000'`)
			n.apply(
				declare("File[token]", "path: /etc/token, secretRef: token"),
				declare("Service[dies]", running), declare("Service[loops]", running), declare("Service[refuses]", running), declare("Service[lives]", running),
			).has("Service[dies]", "update failed", "did not stay up", "bad token").
				has("Service[loops]", "update failed", "did not stay up").
				has("Service[refuses]", "update failed", "203/EXEC").
				has("Service[lives]", "update converged")
			n.sh(`systemctl stop loops`)
		},
		"a used-up start limit is lifted": func(n *node) {
			n.sh(`printf '[Unit]\nStartLimitBurst=1\nStartLimitIntervalSec=1h\n[Service]\nType=oneshot\nExecStart=test -e /mended\n' >/etc/systemd/system/limited.service
				not systemctl start limited; touch /mended; not systemctl start limited`)
			n.apply(declare("Service[limited]", running)).succeeded()
		},
		"a one-off job runs once, and again when triggered": func(n *node) {
			n.sh(unitFunction + `unit job Type=oneshot "ExecStart=/bin/sh -c 'echo run >>/tmp/runs'"`)
			job := declare("Service[job]", running, `restartOn: ["File[input]"]`)
			n.apply(declare("File[input]", "path: /etc/input, content: one"), job).succeeded()
			n.apply().isSilent()
			n.apply(declare("File[input]", "path: /etc/input, content: two"), job).succeeded()
			n.sh(`same "$(xargs </tmp/runs)" 'run run'`)
		},
		"a trigger starts nothing that is not declared running": func(n *node) {
			n.sh(unitFunction + `unit idle 'ExecStart=/bin/sleep 1000'`)
			n.apply(declare("File[idle]", "path: /etc/idle, content: x"), declare("Service[idle]", "enabled: false", `restartOn: ["File[idle]"]`)).succeeded()
			n.sh(`not systemctl is-active idle`)
		},
		"what defeats Kedge is named": func(n *node) {
			n.sh(unitFunction + `unit lazy 'ExecStart=/bin/sleep 1000'; unit hollow ExecStart=/bin/true RemainAfterExit=yes
				printf '[Socket]\nListenStream=/run/lazy.sock\n' >/etc/systemd/system/lazy.socket; systemctl start hollow`)
			n.apply(declare("Service[lazy.socket]", running)).succeeded()
			n.sh(`systemctl is-active lazy.socket; systemctl start lazy`)
			n.apply(declare("File[lazy]", "path: /etc/lazy, content: x"), declare("Service[lazy]", running, `restartOn: ["File[lazy]"]`)).
				has("Service[lazy]", "update converged", "lazy.socket holds its addresses")
			n.apply(declare("Service[lazy]", "state: stopped"), declare("Service[hollow]", running)).
				has("Service[lazy]", "update converged", "lazy.socket can start it again").
				has("Service[hollow]", "none converged", "no process")
		},
		"Kedge restarts its own service once, after the pass": func(n *node) {
			n.declare(declare("File[self]", "path: /etc/self, content: x"), declare("Service[self]", running, `restartOn: ["File[self]"]`))
			n.sh(unitFunction + `unit self "ExecStart=/bin/sh -c 'echo start >>/tmp/self; kedge apply --repo ` + fleetDir + `; echo done >>/tmp/self; exec sleep 1000'"
				systemctl start self`)
			n.Await(`test "$(grep -c start /tmp/self) $(tail -1 /tmp/self)" = '2 done'`)
			n.apply().isSilent()
		},
		"without a running systemd, a service is only enabled": func(n *node) {
			n.sh(unitFunction + `unit asleep 'ExecStart=/bin/sleep 1000'`)
			n.declare(declare("Service[asleep]", "state: running, enabled: true"))
			n.kedge(`unshare --mount sh -c 'mount -t tmpfs tmpfs /run && exec "$@"' sh kedge apply`).
				has("Service[asleep]", "update skipped", "systemd is not running")
			n.sh(`systemctl is-enabled asleep; not systemctl is-active asleep`)
		},
		"anyone can plan": func(n *node) {
			n.declare(declare("Service[dbus]", running), declare("User[daemon]", "locked: false"))
			n.kedge("setpriv --reuid=nobody --regid=nogroup --clear-groups env HOME=/tmp/nobody kedge plan").
				has("Service[dbus]", "none converged").has("User[daemon]", "skip skipped", "only root")
		},
	})
}

func TestOpenRC(t *testing.T) {
	scenarios(t, testbed.OpenRC, map[string]func(*node){
		"what dies after starting has failed": func(n *node) {
			n.sh(scriptFunction + `script dies command=/bin/sleep command_args=0.3 command_background=true
				script loops supervisor=supervise-daemon command=/bin/sleep command_args=0.3 respawn_max=0
				script refuses 'start() { eerror no licence; return 1; }'`)
			n.apply(declare("Service[dies]", running), declare("Service[loops]", running), declare("Service[refuses]", running), declare("Service[nothing]", running)).
				has("Service[dies]", "update failed", "did not stay up").has("Service[loops]", "update failed", "did not stay up").
				has("Service[refuses]", "update failed", "no licence").has("Service[nothing]", "none failed", "no such service")
			n.sh(`rc-service loops stop`)
		},
		"a crash is found with no pid file, and mended when stop fails": func(n *node) {
			n.sh(scriptFunction + `script bare 'start() { start-stop-daemon --start --background --exec /bin/sleep -- 3001; }' 'stop() { return 1; }'
				rc-service bare start`)
			n.Await(`pgrep -fx '/bin/sleep 3001'`)
			n.apply(declare("Service[bare]", running)).isSilent()
			n.sh(`kill -KILL $(pgrep -fx '/bin/sleep 3001')`)
			n.apply().has("Service[bare]", "update converged", "crashed")
			n.sh(`pgrep -fx '/bin/sleep 3001'`)
		},
		"a start that is under way is awaited": func(n *node) {
			n.sh(scriptFunction + `script slow 'start() { echo start >>/tmp/slow; sleep 0.7; }'; rc-service slow start >/dev/null 2>&1 &`)
			n.Await(`test -e /tmp/slow`)
			n.apply(declare("Service[slow]", running)).succeeded()
			n.sh(`rc-service slow status; same "$(cat /tmp/slow)" start`)
		},
		"Kedge restarts its own service once, after the pass": func(n *node) {
			n.declare(declare("File[self]", "path: /etc/self, content: x"), declare("Service[self]", running, `restartOn: ["File[self]"]`))
			n.Write("/tmp/self", `#!/bin/sh
				until rc-service self status; do sleep 0.05; done
				if [ -e /etc/self ]; then exec sleep 4001; else exec kedge apply --repo `+fleetDir+`; fi`)
			n.sh(scriptFunction + `script self command=/tmp/self command_background=true; rc-service self start`)
			n.Await(`pgrep -fx 'sleep 4001'`)
			n.apply().isSilent()
		},
		"what cannot reload is restarted": func(n *node) {
			n.sh(scriptFunction + `script can extra_started_commands=reload 'start() { echo start >>/tmp/can; }' 'reload() { echo reload >>/tmp/can; }'
				script cannot 'start() { echo start >>/tmp/cannot; }'; rc-service can start; rc-service cannot start`)
			trigger := `reloadOn: ["File[conf]"]`
			n.apply(declare("File[conf]", "path: /etc/conf, content: x"), declare("Service[can]", running, trigger), declare("Service[cannot]", running, trigger)).succeeded()
			n.sh(`same "$(cat /tmp/can /tmp/cannot | xargs)" 'start reload start start'`)
		},
	})
}

// Every program but kedge is made to fail, so a pass that ran one could not be silent.
func TestAQuietPassStartsNoProcess(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	n.secret("ada", hash)
	n.apply(
		declare("Package[bash]", ""), declare("Service[dbus]", running), declare("Service[systemd-pstore]", "state: stopped, enabled: true"),
		declare("Group[team]", ""), declare("User[ada]", "groups: [team], passwordRef: ada, authorizedKeys: ["+key+"]"), declare("User[eve]", "state: absent"),
		declare("Sysctl[net.ipv4.ip_default_ttl]", "value: 77"), declare("Mount[scratch]", "path: /scratch, device: tmpfs, fstype: tmpfs"),
	).succeeded()
	n.Write("/tmp/trap", "#!/bin/sh\necho \"$0\" >>/tmp/started\nexit 1\n")
	n.sh(`: >/tmp/started; for program in /usr/bin/* /usr/sbin/*; do echo "/tmp/traps/${program##*/}"; done | sort -u >/tmp/names
		mkdir /tmp/traps; perl -lne 'symlink "/tmp/trap", $_' /tmp/names`)
	n.kedge(`unshare --mount sh -c 'mount --bind /tmp/traps /usr/local/sbin && exec "$@"' sh kedge apply`).isSilent()
	n.sh(`same "$(cat /tmp/started)" ''`)
}
