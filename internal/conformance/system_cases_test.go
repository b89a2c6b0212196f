//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

const (
	// unitFunction writes a systemd service: its name, then the lines of [Service].
	unitFunction = `unit() {
	name=$1; shift
	printf '%s\n' '[Service]' "$@" '[Install]' WantedBy=multi-user.target >"${root:-}/etc/systemd/system/$name.service"
}
`
	// scriptFunction writes an OpenRC service: its name, then its lines.
	scriptFunction = `script() {
	name=$1; shift
	printf '%s\n' '#!/sbin/openrc-run' 'pidfile=/run/$RC_SVCNAME.pid' "$@" >"${root:-}/etc/init.d/$name"
	chmod 755 "${root:-}/etc/init.d/$name"
}
`
	// imageSetup makes /image a tree with the machine's programs and an /etc of its own.
	imageSetup = `root=/image
mkdir -p /image/usr /image/var/lib /image/home
cp -a /etc /bin /sbin /lib /lib64 /image/
mount --bind -o ro /usr /image/usr
`
)

func TestServiceConforms(t *testing.T) {
	up := []document{declare("Service[app]", "state: running, enabled: true")}
	down := []document{declare("Service[app]", "state: stopped, enabled: false")}
	conform(t,
		suiteCase{
			name: "systemd", machine: testbed.Debian, provider: "systemd",
			setup:   unitFunction + `unit app 'ExecStart=/bin/sleep 1001'`,
			present: up,
			holds:   `pgrep -fx '/bin/sleep 1001'; same "$(systemctl is-enabled app)" enabled`,
			drifts: map[string]string{
				"killed":   `systemctl kill -s KILL app; until systemctl is-failed app; do sleep 0.02; done`,
				"unlinked": `rm /etc/systemd/system/multi-user.target.wants/app.service`,
			},
			absent: down,
			gone:   `not pgrep -fx '/bin/sleep 1001'; same "$(systemctl is-enabled app)" disabled`,
		},
		suiteCase{
			name: "openrc", machine: testbed.OpenRC, provider: "openrc",
			setup:   scriptFunction + `script app command=/bin/sleep command_args=1001 command_background=true; script app-other; rc-update add app-other`,
			present: up,
			holds:   `pgrep -fx '/bin/sleep 1001'; rc-service app status; rc-update show default | grep ' app |'`,
			drifts: map[string]string{
				"killed":   `kill -KILL $(cat /run/app.pid); while rc-service app status; do sleep 0.02; done`,
				"unlinked": `rc-update del app default`,
			},
			absent: down,
			gone:   `not pgrep -fx '/bin/sleep 1001'; same "$(rc-update show default | tr -d ' ')" 'app-other|default'`,
		},
		suiteCase{
			name: "systemd in an image", machine: testbed.Debian, provider: "systemd", root: "/image",
			setup:   imageSetup + unitFunction + `unit app 'ExecStart=/bin/sleep 1001'; root= unit app 'ExecStart=/bin/sleep 1001'`,
			present: up,
			holds:   `systemctl --root=/image is-enabled app; not systemctl is-enabled app; not systemctl is-active app`,
			drifts:  map[string]string{"disabled": `systemctl --root=/image disable app`},
			absent:  down,
			gone:    `same "$(systemctl --root=/image is-enabled app)" disabled`,
		},
	)
}

func TestSysctlConforms(t *testing.T) {
	conform(t, suiteCase{
		name: "proc-sys", machine: testbed.Debian, provider: "proc-sys",
		present: []document{
			declare("Sysctl[net.ipv4.ip_local_port_range]", `value: "20000  30000"`),
			declare("Sysctl[net.ipv4.ip_default_ttl]", "value: 77"),
		},
		holds: `same "$(sysctl -n net.ipv4.ip_local_port_range | xargs)" '20000 30000'
			sysctl -w net.ipv4.ip_local_port_range='21000 22000'
			/usr/lib/systemd/systemd-sysctl --prefix=net.ipv4
			booted=$(sysctl -n net.ipv4.ip_local_port_range | xargs)
			sysctl -w net.ipv4.ip_local_port_range='20000 30000'
			same "$booted" '20000 30000'`,
		drifts: map[string]string{
			"live":  `sysctl -w net.ipv4.ip_local_port_range='40000 50000'`,
			"saved": `sed -i s/30000/31000/ /etc/sysctl.d/*kedge.conf`,
		},
		absent: []document{declare("Sysctl[net.ipv4.ip_local_port_range]", "state: absent")},
		gone:   `not grep -r port_range /etc/sysctl.d; grep -r 'ip_default_ttl = 77' /etc/sysctl.d`,
	})
}

func TestMountConforms(t *testing.T) {
	conform(t,
		suiteCase{
			name: "tmpfs", machine: testbed.Debian, provider: "fstab",
			setup:   `printf '# mine\nproc /proc proc defaults' >/etc/fstab`,
			present: []document{declare("Mount[scratch]", "path: /srv/my scratch, device: tmpfs, fstype: tmpfs, options: [size=4m, noexec]")},
			holds: `findmnt -t tmpfs -O +noexec,size=4096k '/srv/my scratch'
				same "$(findmnt -sno SOURCE,FSTYPE,OPTIONS '/srv/my scratch' | xargs)" 'tmpfs tmpfs size=4m,noexec'`,
			drifts: map[string]string{
				"unmounted": `umount '/srv/my scratch'`,
				"remounted": `mount -o remount,exec '/srv/my scratch'`,
				"resized":   `sed -i s/4m/8m/ /etc/fstab; mount -o remount,size=8m '/srv/my scratch'`,
			},
			absent: []document{declare("Mount[scratch]", "path: /srv/my scratch, state: absent")},
			gone:   `not findmnt '/srv/my scratch'; same "$(xargs </etc/fstab)" '# mine proc /proc proc defaults'`,
		},
		suiteCase{
			name: "bind", machine: testbed.OpenRC, provider: "fstab",
			setup:   `mkdir /srv/data; touch /srv/data/file`,
			present: []document{declare("Mount[view]", "path: /srv/view, device: /srv/data, fstype: none, options: [bind, ro]")},
			holds:   `test -f /srv/view/file; findmnt -O ro /srv/view; findmnt -s /srv/view; test -w /srv/data`,
			drifts:  map[string]string{"writable": `mount -o remount,bind,rw /srv/view`},
			absent:  []document{declare("Mount[view]", "path: /srv/view, state: absent")},
			gone:    `not findmnt /srv/view; not findmnt -s /srv/view; test -f /srv/data/file`,
		},
	)
}

const (
	// hash is of the password "correct horse", from `openssl passwd -5 -salt kedge`.
	hash = "$5$kedge$tWmfKd0awICHcy3AEspp6M9iMBiX6p/VTd0X.wmHbOA"
	key  = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIGtlZGdlIHRlc3Qga2V5IGtlZGdlIHRlc3Qga2V5 ada@laptop"
)

var accountProviders = []struct {
	name    string
	machine func(testbed.T) *testbed.Machine
}{{"shadow", testbed.Debian}, {"busybox", testbed.OpenRC}}

func TestGroupConforms(t *testing.T) {
	var cases []suiteCase
	for _, p := range accountProviders {
		cases = append(cases, suiteCase{
			name: p.name, machine: p.machine, provider: p.name,
			present: []document{declare("Group[deploy]", "gid: 4200"), declare("Group[metrics]", "system: true")},
			holds:   `same "$(getent group deploy | cut -d: -f3)" 4200; test "$(getent group metrics | cut -d: -f3)" -lt 1000`,
			drifts:  map[string]string{"removed": `groupdel deploy || delgroup deploy`},
			absent:  []document{declare("Group[deploy]", "state: absent")},
			gone:    `not getent group deploy; getent group metrics`,
		})
	}
	conform(t, cases...)
}

func TestUserConforms(t *testing.T) {
	var cases []suiteCase
	for _, p := range accountProviders {
		cases = append(cases, suiteCase{
			name: p.name, machine: p.machine, provider: p.name,
			secrets: map[string]string{"ada": hash + "\n"},
			present: []document{
				declare("User[ada]", `uid: 4201, primaryGroup: team, groups: [adm, video], home: /srv/people/ada, shell: /bin/bash,
  comment: Ada L., passwordRef: ada, locked: false, authorizedKeys: [`+key+`]`),
				declare("Group[team]", "gid: 4200"),
			},
			holds: `same "$(getent passwd ada)" 'ada:x:4201:4200:Ada L.:/srv/people/ada:/bin/bash'
				same "$(id -Gn ada)" 'team adm video'
				same "$(getent shadow ada | cut -d: -f2,8)" '` + hash + `:'
				cd /srv/people/ada
				same "$(stat -c %U . .bashrc | xargs) $(stat -c %U:%a .ssh .ssh/authorized_keys | xargs)" 'ada ada ada:700 ada:600'
				same "$(cat .ssh/authorized_keys)" '` + key + `'`,
			drifts: map[string]string{
				"fields":   `sed -i 's|^ada:.*|ada:x:4201:100:Eve:/home/eve:/bin/sh|' /etc/passwd`,
				"groups":   `usermod -G sudo,adm ada || { addgroup ada sudo; delgroup ada video; }`,
				"password": `echo 'ada:!$5$other$hash' | chpasswd -e`,
				"keys":     `echo 'ssh-rsa AAAA eve' >>/srv/people/ada/.ssh/authorized_keys; chmod 777 /srv/people/ada/.ssh`,
			},
			absent: []document{declare("User[ada]", "state: absent"), declare("Group[team]", "state: absent")},
			gone:   `not grep -w ada /etc/passwd /etc/shadow /etc/group; not getent group team; test -f /srv/people/ada/.bashrc`,
		})
	}
	conform(t, append(cases, suiteCase{
		name: "shadow in an image", machine: testbed.Debian, provider: "shadow", root: "/image",
		setup:   imageSetup,
		secrets: map[string]string{"ada": hash},
		present: []document{declare("User[ada]", "memberOf: [adm], passwordRef: ada, authorizedKeys: ["+key+"]")},
		holds: `same "$(chroot /image id -Gn ada)" 'ada adm'; grep -F 'ada:` + hash + `:' /image/etc/shadow
			grep laptop /image/home/ada/.ssh/authorized_keys; not grep -w ada /etc/passwd /etc/shadow /etc/group; not test -e /home/ada`,
		drifts: map[string]string{"groups": `chroot /image usermod -G '' ada`},
		absent: []document{declare("User[ada]", "state: absent")},
		gone:   `not grep -w ada /image/etc/passwd`,
	})...)
}
