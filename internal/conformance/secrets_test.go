//go:build system

package conformance_test

import (
	"strings"
	"testing"

	"kedge/internal/testbed"
)

// asNobody runs a command as a user who has no rights.
const asNobody = "setpriv --reuid=nobody --regid=nogroup --clear-groups "

func TestSecretsStayPrivate(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a file that everybody could read": func(n *node) {
			n.secret("key", "hunter2-file")
			n.sh(`cd /srv; for f in taken right declared; do echo old >$f; done; printf hunter2-file >right`)
			n.policy = "prune: true"
			n.apply(
				declare("File[taken]", `path: /srv/taken, content: "{{ slice secrets.key 0 7 }}"`),
				declare("File[right]", `path: /srv/right, secretRef: key`),
				declare("File[declared]", `path: /srv/declared, secretRef: key, mode: "0644"`),
			).succeeded().has("File[right]", "update converged", "mode 0644 → 0640")
			n.sh(`not ` + asNobody + `cat /srv/taken; not ` + asNobody + `cat /srv/right; ` + asNobody + `cat /srv/declared`)
			n.apply().isSilent()
			n.declare()
			n.apply().succeeded()
			n.sh(`same "$(` + asNobody + `cat /srv/taken)" old`)
		},
		"a line in a file that everybody can read": func(n *node) {
			n.secret("key", "hunter2-line")
			n.sh(`echo A=1 >/srv/environment`)
			line := declare("Line[key]", `path: /srv/environment, line: "KEY={{ secrets.key }}"`)
			n.apply(line).has("Line[key]", "none failed", "every user can read /srv/environment")
			n.sh(`same "$(` + asNobody + `cat /srv/environment)" A=1`)
			n.apply(line, declare("File[environment]", `path: /srv/environment, mode: "0640"`)).succeeded()
			n.sh(`grep hunter2 /srv/environment; not ` + asNobody + `cat /srv/environment; chmod o+r /srv/environment`)
			n.apply(line).has("Line[key]", "none failed", "every user can read")
		},
		"validators quote the file that another includes": func(n *node) {
			n.sh(`apt-get -qq -y install nginx-light sudo`)
			n.secrets = append(n.secrets, "zx81kq")
			auth := declare("File[auth]", `path: /etc/nginx/conf.d/auth.conf, validate: nginx, content: "proxy_set_header X-Token {{ secrets.key }};"`)
			site := func(text string) document {
				return declare("File[site]", `path: /etc/nginx/conf.d/site.conf, validate: nginx, content: "`+text+`"`)
			}
			for _, secret := range []string{"k7;zx81kq", "k7$zx81kq"} {
				n.secret("key", secret)
				n.apply(auth, site("server { listen 8080; }")).has("File[site]", "create failed", "auth.conf", "sensitive")
			}
			n.secret("key", "k7-zx81kq")
			n.apply(auth, site("proxy_set_header;")).has("File[site]", "create failed", `"proxy_set_header" directive in /etc/nginx/conf.d/site.conf:1`)
			n.apply(
				declare("File[part]", `path: /srv/sudo-part, content: "not {{ slice secrets.key 3 }} sudoers\n"`),
				declare("File[rules]", `path: /srv/sudo-rules, validate: sudoers, content: "@include /srv/sudo-part\n"`),
			).has("File[rules]", "create failed", "/srv/sudo-part:1", "sensitive")
		},
		"a kill leaves a staged copy": func(n *node) {
			n.secret("key", "hunter2-litter")
			n.declare(declare("File[key]", `path: /srv/litter/key, secretRef: key, validate: [sh, -c, 'kill -KILL $PPID', '%s']`))
			n.sh(`not kedge apply --repo ` + fleetDir + `; grep -r hunter2 /srv/litter`)
			n.declare()
			n.apply().succeeded()
			n.sh(`not grep -r hunter2 /srv/litter`)
		},
		"input is in no list of processes": func(n *node) {
			n.secret("key", "hunter2-input")
			n.apply(declare("Exec[login]", `command: 'cat /proc/[0-9]*/cmdline >/tmp/listed; cat /dev/stdin >/tmp/input', input: "{{ secrets.key }}", user: daemon, creates: /tmp/input`)).succeeded()
			n.sh(`same "$(cat /tmp/input)" hunter2-input; grep -a /tmp/listed /tmp/listed; not grep hunter2-inpu[t] /tmp/listed`)
		},
		"an error quotes what a helper made of a secret": func(n *node) {
			n.secret("key", "user:hunter2-part")
			n.secrets = append(n.secrets, "hunter2-part")
			n.apply(declare("Exec[part]", `command: ["/opt/{{ slice secrets.key 5 }}"], creates: /srv/never`)).has("Exec[part]", "update failed", "no such program")
		},
	})
}

func TestCommands(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"a guard asks the program that the command installs": func(n *node) {
			n.apply(declare("Exec[tool]", `command: [cp, /usr/bin/true, /usr/local/bin/tool], unless: [tool, --version]`)).succeeded()
			n.sh(`tool`)
			n.apply(declare("Exec[remove]", `command: [rm, /usr/local/bin/tool], onlyIf: [tool]`)).succeeded()
			n.sh(`not tool`)
			n.apply().isSilent()
		},
		"the working directory is gone": func(n *node) {
			n.sh(`mkdir /srv/build`)
			n.policy = "prune: true"
			n.apply(declare("Exec[build]", `command: 'touch /srv/built; rmdir /srv/build', cwd: /srv/build, unless: test -e /srv/built, undo: rm /srv/built`)).succeeded()
			n.unchangedBy("a second apply", func() { n.apply().isSilent() })
			n.apply(declare("Exec[venv]", `command: mkdir bin, cwd: /srv/venv, user: daemon, unless: test -d bin`)).has("Exec[venv]", "update failed", "/srv/venv does not exist")
			n.sh(`not test -e /srv/built; not ls -d /tmp/kedge-*`)
		},
		"the environment and the umask are fixed": func(n *node) {
			const report = `command: 'echo $USER $LOGNAME $HOME $(id -G) >/tmp/env-$USER; echo >/dev/stdout; echo >/dev/stderr', `
			n.declare(declare("Exec[root]", report+`creates: /tmp/env-root`), declare("Exec[daemon]", report+`user: daemon, creates: /tmp/env-daemon`))
			n.sh(`usermod -aG adm daemon`)
			n.kedge("umask 077; env -u USER -u HOME kedge apply").succeeded()
			n.sh(`same "$(` + asNobody + `cat /tmp/env-root)" "root root /root 0"; same "$(cat /tmp/env-daemon)" "daemon daemon /usr/sbin $(id -G daemon)"`)
		},
		"a failure shows its cause": func(n *node) {
			failing := func(name, script string) document {
				return declare("Exec["+name+"]", `creates: /srv/never, command: '`+script+`'`)
			}
			n.apply(
				failing("long", `seq 300000 >&2; echo the-cause >&2; exit 1`),
				failing("mixed", `echo a warning >&2; echo the-cause; exit 1`),
				failing("bar", `yes 50% | head -c 2000000 | tr "\n" "\r"; printf "\a\377 the-cause"; exit 1`),
				declare("Exec[stuck]", `creates: /srv/never, timeout: 2s, command: echo the-cause; sleep 600`),
			).has("Exec[long]", "update failed", "300000\nthe-cause").has("Exec[mixed]", "update failed", "the-cause", "a warning").
				has("Exec[bar]", "update failed", "the-cause").has("Exec[stuck]", "update failed", "timed out", "the-cause")
		},
		"large input": func(n *node) {
			n.values = "{text: " + strings.Repeat("x", 300_000) + "}"
			n.apply(
				declare("Exec[echoes]", `command: [tee, /srv/copy], input: "{{ values.text }}", creates: /srv/copy`),
				declare("Exec[ignores]", `command: [touch, /srv/ignored], input: "{{ values.text }}", creates: /srv/ignored`),
			).succeeded()
			n.sh(`same "$(wc -c </srv/copy)" 300000`)
		},
		"a value is no code": func(n *node) {
			n.Write("/tmp/values.yaml", `word: "a; touch /srv/injected"`)
			n.declare(
				declare("Exec[bare]", `command: "echo {{ values.word }} >/srv/bare", creates: /srv/bare`),
				declare("Exec[quoted]", `command: "echo {{ shellQuote values.word }} >/srv/quoted", creates: /srv/quoted`),
			)
			n.kedge("kedge apply --values /tmp/values.yaml").has("Exec[bare]", "none failed", "the shell would interpret values.word")
			n.sh(`not test -e /srv/injected; same "$(cat /srv/quoted)" "a; touch /srv/injected"`)
		},
		"the command of a killed pass is awaited": func(n *node) {
			n.declare(declare("Exec[migrate]", `command: 'echo start >>/srv/log; sleep 3; echo end >>/srv/log; touch /srv/migrated', creates: /srv/migrated`))
			n.killDuringCommand()
			n.apply().isSilent()
			n.sh(`same "$(echo $(cat /srv/log))" "start end"`)
		},
		"the command of a killed pass keeps its time limit": func(n *node) {
			n.declare(declare("Exec[hang]", `command: 'if mkdir /srv/hung; then sleep 601; fi; touch /srv/through', creates: /srv/through, timeout: 3s`))
			n.killDuringCommand()
			n.apply().succeeded().has("Exec[hang]", "update converged")
			n.sh(`not pgrep -fx 'sleep 601'`)
		},
	})
}

func (n *node) killDuringCommand() {
	n.t.Helper()
	n.sh(`kedge apply --repo ` + fleetDir + ` >/dev/null 2>&1 &
until test -s /var/lib/kedge/running.json && pgrep -x sleep; do kill -0 $!; sleep 0.02; done; kill -KILL $!; wait`)
}
