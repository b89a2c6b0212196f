//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestEditsConform(t *testing.T) {
	conform(t,
		suiteCase{
			name: "Block", machine: testbed.OpenRC, provider: "posix-file",
			setup:   `echo '192.0.2.9 db mine' >>/etc/hosts; cp /etc/hosts /tmp/hosts`,
			present: []document{declare("Block[peers]", `path: /etc/hosts, content: "192.0.2.1 db\n192.0.2.2 cache\n", before: mine$`)},
			holds:   `address() { getent -s files hosts $1 | head -1 | cut -d' ' -f1; }; same "$(address db) $(address cache) $(address mine)" '192.0.2.1 192.0.2.2 192.0.2.9'`,
			drifts:  map[string]string{"changed": `sed -i /cache/d /etc/hosts`, "removed": `cp /tmp/hosts /etc/hosts`},
			absent:  []document{declare("Block[peers]", "path: /etc/hosts, state: absent")},
			gone:    `cmp /etc/hosts /tmp/hosts`,
		},
		suiteCase{
			name: "replace", machine: testbed.OpenRC, provider: "posix-file",
			setup:   `printf 'A="quiet splash"\nB=quiet\n' >/etc/default/boot`,
			present: []document{declare("Line[loud]", `path: /etc/default/boot, match: '(="?)quiet', replace: '${1}loud'`)},
			holds:   `. /etc/default/boot; same "$A $B" 'loud splash loud'`,
			drifts:  map[string]string{"added": `echo B=quiet >>/etc/default/boot`},
		},
	)
}

func TestTheRealProgramsJudgeAnEdit(t *testing.T) {
	t.Parallel()
	n := newNode(t, testbed.Debian)
	n.sh(`apt-get -qy install nginx-light sudo openssh-server >/dev/null
		printf '[Service]\nExecStart=/bin/true\n' >/etc/systemd/system/edited.service`)
	edits := func(nginx, sshd, sudoers, unit string) []document {
		return []document{
			declare("Block[nginx]", `path: /etc/nginx/sites-enabled/default, after: '^\s*server_name', validate: nginx, content: "`+nginx+`"`),
			declare("Block[sshd]", "path: /etc/ssh/sshd_config, validate: sshd, content: "+sshd),
			declare("Line[sudoers]", "path: /etc/sudoers, before: includedir, validate: sudoers, line: "+sudoers),
			declare("Line[unit]", "path: /etc/systemd/system/edited.service, section: Service, validate: systemd-unit, line: "+unit),
		}
	}
	n.declare(edits("retrun 204;", "MaxAuthTrys 2", "daemon ALL", "Nise=5")...)
	n.sh(`mkdir -p /run/sshd; find /etc -type f -exec md5sum {} + | sort >/tmp/before`)
	n.apply().has("Block[nginx]", "update failed", "retrun").has("Block[sshd]", "update failed", "MaxAuthTrys").
		has("Line[sudoers]", "update failed", "syntax error").has("Line[unit]", "update failed", "Nise")
	n.sh(`find /etc -type f -exec md5sum {} + | sort | diff /tmp/before -`)

	n.apply(edits("return 204;", "MaxAuthTries 2", "daemon ALL=/bin/true", "Nice=5")...).succeeded()
	n.sh(`nginx -T 2>&1 | grep -x 'return 204;'; sshd -T | grep -x 'maxauthtries 2'; sudo -l -U daemon /bin/true
		systemctl daemon-reload; same "$(systemctl show -P Nice edited)" 5`)
	n.apply().isSilent()
}
