//go:build system

package conformance_test

import (
	"strings"
	"testing"

	"kedge/internal/testbed"
)

// Each format is read by a program that uses it.
func TestSettingConforms(t *testing.T) {
	setting := func(fields, set, key string) suiteCase {
		return suiteCase{
			provider: "posix-file",
			present:  []document{declare("Setting[s]", fields+", set: "+set)},
			absent:   []document{declare("Setting[s]", fields+", unset: ["+key+"]")},
		}
	}
	all := map[string]func(*node){}
	add := func(format string, c suiteCase, setup, read, value, drift string) {
		c.setup, c.holds, c.gone = setup, `same "$(`+read+`)" '`+value+`'`, `not test "$(`+read+`)" = '`+value+`'`
		c.drifts = map[string]string{"edited": drift, "as it was found": setup}
		all[format] = c.run
	}
	add("ini", setting("path: /etc/gitconfig, format: ini", "{user: {name: Ada L}}", "user.name"),
		`printf '[user]\n\temail = a@example.com\n' >/etc/gitconfig`, `git config --system user.name`, "Ada L", `git config --system --add user.name Eve`)
	add("flat", setting("path: /etc/login.defs, format: flat, separator: ' '", "{UID_MIN: 5000}", "UID_MIN"),
		`echo 'UID_MIN 1000' >/etc/login.defs`, `rm -rf /tmp/r; mkdir -p /tmp/r/etc; cp /etc/login.defs /etc/passwd /etc/group /tmp/r/etc; useradd -P /tmp/r -N u; sed -n 's/^u:.:\([0-9]*\).*/\1/p' /tmp/r/etc/passwd`,
		"5000", `echo 'UID_MIN 7000' >>/etc/login.defs`)
	add("env", setting("path: /etc/default/app, format: env", `{OPTS: "-a $b"}`, "OPTS"),
		`rm -f /etc/default/app`, `systemd-run -q --wait --pipe -p EnvironmentFile=-/etc/default/app printenv OPTS`, "-a $b", `echo OPTS=x >>/etc/default/app`)
	add("json", setting("path: /etc/app.json, format: json", "{log: {keep: 7}}", "log.keep"),
		`echo '{"log": {}}' >/etc/app.json`, `python3 -c 'import json; print(json.load(open("/etc/app.json"))["log"].get("keep"))'`, "7", `sed -i s/7/8/ /etc/app.json`)
	add("toml", setting("path: /etc/app.toml, format: toml", "{log: {keep: 7}}", "log.keep"),
		`echo '[log]' >/etc/app.toml`, `python3 -c 'import tomllib; print(tomllib.load(open("/etc/app.toml", "rb"))["log"].get("keep"))'`, "7", `sed -i s/7/8/ /etc/app.toml`)
	add("yaml", setting("path: /etc/app.yaml, format: yaml", "{log: {keep: 7}}", "log.keep"),
		`echo 'log:' >/etc/app.yaml`, `cat /etc/app.yaml`, "log:\n  keep: 7", `sed -i s/7/8/ /etc/app.yaml`)
	scenarios(t, testbed.Library, all)
}

func TestSettingsOfSSHD(t *testing.T) {
	const (
		reset  = `rm -f /etc/ssh/sshd_config.d/*; cp /usr/share/openssh/sshd_config /etc/ssh/sshd_config; `
		dropIn = "/etc/ssh/sshd_config.d/"
	)
	setting := func(path, fields string) document {
		return declare("Setting[s]", "format: sshd, path: "+path+", "+fields)
	}
	boot := func(t testbed.T) *testbed.Machine {
		m := testbed.Debian(t)
		m.Run("apt-get -qq -y install openssh-server >/dev/null")
		return m
	}
	scenarios(t, boot, map[string]func(*node){
		"it conforms": suiteCase{
			provider: "posix-file", setup: reset,
			present: []document{setting("/etc/ssh/sshd_config", "set: {LoginGraceTime: 1m, PermitRootLogin: prohibit-password, Match User git: {X11Forwarding: false}}")},
			holds:   `sshd -T | grep -qx 'logingracetime 60' && sshd -T -C user=git | grep -qx 'x11forwarding no'`,
			drifts:  map[string]string{"edited": `sed -i '1i logingracetime 5' /etc/ssh/sshd_config`, "as it was found": reset},
			absent:  []document{setting("/etc/ssh/sshd_config", "unset: [LoginGraceTime]")},
			gone:    `sshd -T | grep -qx 'logingracetime 120'`,
		}.run,
		"another file wins": func(n *node) {
			n.sh(reset)
			n.apply(setting(dropIn+"60.conf", "set: {LoginGraceTime: 1m}")).succeeded()
			n.sh(`echo 'LoginGraceTime 60' >` + dropIn + `50.conf`)
			n.apply().isSilent()
			n.sh(`echo 'LoginGraceTime 5' >` + dropIn + `50.conf`)
			n.plan().has("Setting[s]", "none failed", "sshd -T disagrees: line 1 of "+dropIn+"50.conf sets logingracetime first")
			n.apply(setting("/etc/ssh/sshd_config", "set: {LoginGraceTime: 9}")).has("Setting[s]", "update failed", dropIn+"50.conf")
			n.apply(setting(dropIn+"00.conf", "set: {LoginGraceTime: 9}")).succeeded()
			n.sh(`sshd -T | grep -qx 'logingracetime 9'`)
		},
		"a later Setting takes away what wins": func(n *node) {
			n.sh(reset + `echo 'MaxAuthTries 9' >` + dropIn + `50.conf`)
			n.apply(setting("/etc/ssh/sshd_config", "set: {MaxAuthTries: 2}"),
				declare("Setting[z]", "format: sshd, path: "+dropIn+"50.conf, unset: [MaxAuthTries]")).succeeded()
			n.sh(`sshd -T | grep -qx 'maxauthtries 2'`)
		},
		"nothing includes the file": func(n *node) {
			n.sh(reset + `sed -i /^Include/d /etc/ssh/sshd_config`)
			n.apply(setting(dropIn+"00.conf", "set: {MaxAuthTries: 2}")).has("Setting[s]", "create failed", "/etc/ssh/sshd_config does not include")
		},
		"what sshd refuses is not written": func(n *node) {
			n.sh(reset)
			n.apply(setting("/etc/ssh/sshd_config", "set: {MaxAuthTrys: 2}")).has("Setting[s]", "update failed", "Bad configuration option: MaxAuthTrys")
			n.sh(`cmp /usr/share/openssh/sshd_config /etc/ssh/sshd_config`)
		},
		"an sshd from before -G is asked with -T": func(n *node) {
			n.sh(reset + `printf '#!/bin/sh\n[ $1 != -G ] || { echo "unknown option -- G" >&2; exit 1; }\nexec /usr/sbin/sshd "$@"\n' >/usr/local/sbin/sshd; chmod +x /usr/local/sbin/sshd`)
			defer n.sh(`rm /usr/local/sbin/sshd`)
			n.sh(`echo 'LoginGraceTime 60' >` + dropIn + `50.conf`)
			n.apply(setting(dropIn+"60.conf", "set: {LoginGraceTime: 1m}")).succeeded()
			n.apply(setting(dropIn+"60.conf", "set: {LoginGraceTime: 2m}")).has("Setting[s]", "update failed", "sshd -T disagrees")
		},
		"a quiet pass does not start sshd": func(n *node) {
			n.sh(reset + `printf '#!/bin/sh\necho "$@" >>/tmp/calls\nexec /usr/sbin/sshd "$@"\n' >/usr/local/sbin/sshd; chmod +x /usr/local/sbin/sshd`)
			defer n.sh(`rm /usr/local/sbin/sshd`)
			n.apply(setting(dropIn+"00.conf", "set: {X11Forwarding: false, AllowGroups: [a, b]}")).succeeded()
			if calls := n.sh(`cat /tmp/calls; rm /tmp/calls`); !strings.Contains(calls, "-f /etc/ssh/sshd_config\n") {
				n.t.Errorf("after the change sshd was asked only:\n%s", calls)
			}
			n.apply().isSilent()
			n.sh(`not test -e /tmp/calls`)
		},
	})
}
