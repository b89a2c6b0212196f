//go:build system

package native_test

import (
	"fmt"
	"strings"
	"testing"

	"kedge/internal/testbed"
)

// declare replaces the repository of a container.
func declare(m *testbed.Machine, short string) {
	m.Write("/srv/fleet/datum.yaml", repositoryHead+documents(short))
}

const apply = "kedge apply --repo /srv/fleet"

func expectFailure(t *testing.T, m *testbed.Machine, causes ...string) {
	t.Helper()
	result := m.Try(apply)
	for _, cause := range causes {
		if result.Code != 1 || !strings.Contains(result.Stdout, cause) {
			t.Errorf("want a failure with %q, got %s", cause, result)
		}
	}
}

// TestKillAtAnyMoment kills apply before its first system call that changes a name or syncs, then
// before its second, and so on until one pass is left to finish.
func TestKillAtAnyMoment(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Install("./internal/node/engine/native/testdata/killer")
	version := func(n int) {
		declare(m, fmt.Sprintf(`
			File[a] {path: /srv/app/a, content: "a%[1]d", mode: 640, owner: daemon}
			File[b] {path: /srv/app/b, content: "b%[1]d", validate: [test, -s, "%%s"]}
			Symlink[c] {path: /srv/app/c, target: "c%[1]d"}
			Exec[files] {command: "cat a b > ../seen-files", cwd: /srv/app, runOn: ["File[*]"]}
			Exec[link] {command: "readlink c > ../seen-link", cwd: /srv/app, runOn: ["Symlink[c]"]}`, n))
	}
	version(0)
	m.Run(apply)
	for n := 1; ; n++ {
		version(n)
		killed := m.Run("killer $1 "+apply, fmt.Sprint(n)) == "killed"
		for file, got := range map[string]string{"a": m.Read("/srv/app/a"), "b": m.Read("/srv/app/b"), "c": m.Run("readlink /srv/app/c")} {
			if got != fmt.Sprint(file, n) && got != fmt.Sprint(file, n-1) {
				t.Errorf("after kill %d, %s is %q", n, file, got)
			}
		}
		expect(t, fmt.Sprint("the machine after kill ", n),
			m.Run("stat -c '%a %U' /srv/app/a; "+apply+" >/dev/null; cat /srv/seen-*; ls -A /srv/app"),
			fmt.Sprintf("640 daemon\na%[1]db%[1]dc%[1]d\na\nb\nc", n))
		if !killed {
			if n < 20 {
				t.Errorf("only %d moments were tried", n)
			}
			return
		}
	}
}

func TestFullDisk(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	for _, full := range []string{"/srv/app", "/var/lib/kedge"} {
		version := func(content string) {
			declare(m, `File[a] {path: /srv/app/a, content: `+content+`}
				Exec[restart] {command: "cat /srv/app/a >> /srv/seen", runOn: ["File[a]"]}`)
		}
		m.Run("mkdir -p $1; mount -t tmpfs -o size=256k,mode=755 none $1; rm -f /srv/seen", full)
		version("old")
		m.Run(apply)
		m.Run("! cat /dev/zero > $1/filler", full)
		m.Run(apply)
		version("new")
		expectFailure(t, m, "no space left on device", "Exec[restart]  it needs File[a]")
		expect(t, "the files on a full "+full, m.Run("cat /srv/app/a; ls -A /srv/app | grep -v filler"), "olda")
		m.Run("rm $1/filler; "+apply, full)
		expect(t, "the restarts", m.Read("/srv/seen"), "oldnew")
	}
}

func TestUserCannotRedirectAWrite(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run(`useradd -m eve; mkdir /srv/private; echo original > /srv/private/f; cd /home/eve
		ln /srv/private/f hard
		ln -s /srv/private by-root
		runuser -u eve -- sh -c 'mkdir own; ln -s own to-own; ln -s /srv/private to-dir; ln -s /srv/private/f to-file; ln -s /srv/private/f at-file; ln -s /srv/new dangling; ln -s /srv/private /tmp/shared'`)
	declare(m, `
		File[at-file] {path: /home/eve/at-file, content: x, owner: eve}
		File[by-root] {path: /home/eve/by-root/f, content: x}
		File[dangling] {path: /home/eve/dangling/f, content: x}
		File[hard] {path: /home/eve/hard, owner: eve}
		File[shared] {path: /tmp/shared/f, state: absent}
		File[to-own] {path: /home/eve/to-own/f, content: x}
		Directory[to-dir] {path: /home/eve/to-dir/d, owner: eve}
		Line[to-file] {path: /home/eve/to-file, line: x}`)
	expectFailure(t, m, "unsafe link", "1 created, 1 updated, 6 failed")
	expect(t, "root's files", m.Run("ls /srv /srv/private | xargs; stat -c %U /srv/private/f; cat /srv/private/f /home/eve/own/f"),
		"/srv: fleet private /srv/private: f\nroot\noriginal\nx")
}

func TestReplacementKeepsUndeclaredMetadata(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run(`apt-get install -y acl >/dev/null 2>&1; mkdir /srv/app; cd /srv/app; touch acl plain setuid taken source mounted
		chown daemon:adm acl setuid taken; chmod 640 acl; setfacl -m u:bin:rw acl; chmod 4755 setuid taken; setfacl -d -m u:bin:rw .
		mount --bind source mounted`)
	const describe = "cd /srv/app; getfacl acl plain setuid"
	before := m.Run(describe)
	declare(m, `
		File[acl] {path: /srv/app/acl, content: x}
		File[plain] {path: /srv/app/plain, content: x}
		File[setuid] {path: /srv/app/setuid, content: x}
		File[taken] {path: /srv/app/taken, content: x, owner: root}
		File[mounted] {path: /srv/app/mounted, content: x}`)
	if output := m.Run(apply); !strings.Contains(output, "written in place") || !strings.Contains(output, "5 updated") {
		t.Error(output)
	}
	expect(t, "the metadata", m.Run(describe), before)
	expect(t, "the rest", m.Run("cd /srv/app; stat -c %a taken; cat source"), "755\nx")
}

func TestRemovalStopsAtAMount(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run("cd /srv; mkdir -p data purged/bound purged/other removed/bound; touch data/precious; mount --bind data purged/bound; mount --bind data removed/bound; mount -t tmpfs none purged/other; touch purged/other/precious")
	declare(m, `
		Directory[purged] {path: /srv/purged, purge: true}
		Directory[removed] {path: /srv/removed, state: absent}`)
	expectFailure(t, m, "x Directory[removed]", "1 failed, 1 unchanged")
	m.Run("test -e /srv/data/precious; test -e /srv/purged/other/precious")
}

func TestExecRunsAsAUserAndInsideARoot(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run("useradd -m -G adm ann; mkdir -p /srv/image/usr; mount --bind -o ro /usr /srv/image/usr; cp -a /bin /lib* /srv/image")
	declare(m, `Exec[who] {command: 'echo $(id -un) $(id -Gn) > ~/who', user: ann, creates: /home/ann/who}`)
	expect(t, "the user", m.Run(apply+" >/dev/null; cat /home/ann/who"), "ann ann adm")
	declare(m, `Exec[mark] {command: [touch, /mark], creates: /mark}`)
	m.Run(apply + " --root /srv/image; test -e /srv/image/mark; test ! -e /mark")
}

func TestValidatorsUseTheRealPrograms(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run("DEBIAN_FRONTEND=noninteractive apt-get install -y nginx-light sudo openssh-server >/dev/null 2>&1; systemctl stop ssh")
	// The site is valid only together with the format, and is reached only through the link.
	good := `
		File[format] {path: /etc/nginx/conf.d/format.conf, content: "log_format brief $status;", validate: nginx}
		File[site] {path: /etc/nginx/sites-available/site, content: "server { listen 81; access_log /tmp/log brief; }", validate: nginx}
		Symlink[site] {path: /etc/nginx/sites-enabled/site, target: /etc/nginx/sites-available/site}
		File[sshd] {path: /etc/ssh/sshd_config.d/a.conf, content: "PermitRootLogin no\n", validate: sshd}
		File[sudo] {path: /etc/sudoers.d/a, content: "daemon ALL=(ALL) ALL\n", mode: 440, validate: sudoers}
		File[unit] {path: /etc/systemd/system/a.service, content: "[Service]\nExecStart=/bin/true\n", validate: systemd-unit}
		File[drop-in] {path: /etc/systemd/system/nginx.service.d/a.conf, content: "[Service]\nExecStartPost=/bin/true\n", validate: systemd-unit}`
	bad := strings.NewReplacer("listen", "lisen", "RootLogin", "Nonsense", "ALL=(ALL)", "(((", "ExecStartPost", "ExecStart", "ExecStart", "Nice").Replace(good)
	declare(m, bad)
	expectFailure(t, m, `unknown directive "lisen" in /etc/nginx/sites-enabled/site`, "PermitNonsense", "syntax error", "1 blocked, 6 failed")
	m.Run("nginx -t")
	declare(m, good)
	m.Run(apply + "; nginx -t")
	const everything = "cd /etc; find nginx ssh sudoers.d systemd . -maxdepth 3 -type f -exec md5sum {} + | sort"
	before := m.Run(everything)
	declare(m, bad)
	expectFailure(t, m, "5 failed")
	expect(t, "the files", m.Run(everything), before)

	declare(m, `File[sshd] {path: /etc/ssh/sshd_config, content: "HostKey /missing\n", validate: sshd}`)
	expectFailure(t, m, "no hostkeys available")
	declare(m, `File[sshd] {path: /etc/ssh/sshd_config, content: "Port 22\n", validate: sshd}`)
	m.Run("rm /etc/ssh/ssh_host_*; " + apply)
}

func TestUnitsThatNeedEachOtherAreValidInOnePass(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	declare(m, `
		File[socket] {path: /etc/systemd/system/a.socket, content: "[Socket]\nListenStream=/run/a\n", validate: systemd-unit}
		File[service] {path: /etc/systemd/system/a.service, content: "[Unit]\nRequires=a.socket\n[Service]\nExecStart=/usr/local/bin/a\n", validate: systemd-unit}
		File[drop-in] {path: /etc/systemd/system/a.service.d/a.conf, content: "[Service]\nNice=1\n", validate: systemd-unit}
		Symlink[program] {path: /usr/local/bin/a, target: /bin/true}`)
	m.Run(apply)
}

// TestNewPathsAreRelabelled has a stand-in for restorecon, since a container cannot load a policy.
func TestNewPathsAreRelabelled(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run("mount -t tmpfs none /sys/fs; mkdir /sys/fs/selinux; touch /sys/fs/selinux/enforce /srv/old")
	m.Write("/usr/sbin/restorecon", "#!/bin/sh\nxargs echo >> /srv/labelled\n")
	declare(m, `
		File[new] {path: /srv/parent/new, content: x}
		File[old] {path: /srv/old, content: x}`)
	m.Run(apply + "; " + apply)
	expect(t, "the relabelled paths", m.Read("/srv/labelled"), "/srv/parent /srv/parent/new")
}
