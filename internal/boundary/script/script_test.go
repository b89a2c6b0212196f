package script_test

import (
	"strings"
	"testing"

	"kedge/internal/boundary"
	"kedge/internal/boundary/recordtest"
	"kedge/internal/boundary/script"
	"kedge/internal/boundary/setting"
	"kedge/internal/boundary/source"
)

func read(text string) boundary.Record {
	var list setting.List
	script.Read(&list, text, source.In("f"))
	return boundary.Record{Definitions: list.Definitions, Unknown: list.Unknown}
}

func TestRead(t *testing.T) {
	const unread = " cannot be read"
	for name, test := range map[string]struct{ script, want string }{
		"packages": {"#!/usr/bin/env bash\nset -eu\nexport V=1.2\napt-get update && sudo DEBIAN_FRONTEND=noninteractive apt-get -qy install \\\n a=${V} b c=$W\ndnf remove -y d\ndnf install e-1.2", `
			4 package.a = 1.2
			4 package.b = present?
			4 package.c = present?
			6 package.d = absent
			7 package.e-1.2 = present?
			7 package.e = 1.2 [tentative]`},
		"services and settings": {"systemctl enable --now a.service\nsystemctl disable b\ntimedatectl set-timezone UTC\nhostnamectl set-hostname web\nsysctl -w net/ipv4/ip_forward=1 >/dev/null 2>&1", `
			1 service.a.enabled = true
			1 service.a.state = running
			2 service.b.enabled = false
			3 timezone = UTC
			4 hostname = web
			5 sysctl.net.ipv4.ip_forward = 1`},
		"files": {"A=x\ncat >/a <<EOF\n$A\nEOF\ncat <<'EOF' | sudo tee /etc/sysctl.d/9.conf >/dev/null\n# $A\nk.v = 1\nEOF\necho y >>/a\necho z >>/b\nchmod 600 /a\nchown u:0 /a\nln -sf /usr/share/zoneinfo/Asia/Tokyo /etc/localtime\nmkdir -p /c\nrm -f /d", `
			2 file./a.content = "x\n"
			5 file./etc/sysctl.d/9.conf.content = "# $A\nk.v = 1\n"
			7 sysctl.k.v = 1
			9 file./a.content = "x\ny\n" [sensitive]
			10 file./b.content = present?
			11 file./a.mode = 0600
			12 file./a.owner = u
			12 file./a.group = root
			13 timezone = Asia/Tokyo
			14 file./c.content = a directory
			15 file./d.content = absent`},
		"accounts": {"groupadd -g 7 g\nuseradd -m -s /bin/sh -G b,a u\nusermod -aG c u\nusermod -a -G c v", `
			1 group.g.state = present
			1 group.g.gid = 7
			2 user.u.state = present
			2 user.u.shell = /bin/sh
			2 user.u.groups = a, b
			3 user.u.groups = a, b, c
			4 user.v.groups = ?`},
		"an unknown command casts doubt on its files": {"/usr/bin/sed -i s/a/b/ /etc/a", `
			1 file./etc/a.content = ? [tentative]
			1 ! the command /usr/bin/sed` + unread},
		"a condition makes its commands tentative": {"V=1\nif true; then V=2; apt-get install a=1; fi\napt-get install b=$V", `
			2 package.a = ? [tentative]
			3 package.b = present?
			2 ! this command` + unread},
		"an early exit": {"[ -e done ] && exit 0\napt-get install a=1", `
			2 package.a = ? [tentative]
			1 ! this command` + unread},
		"a test makes what follows it tentative": {"[ -e a ] && apt-get install a=1\n./fetch && apt-get install b=1", `
			1 package.a = ? [tentative]
			2 package.b = 1
			1 ! this command` + unread + "\n2 ! the command ./fetch" + unread},
		"a default is not a value": {"timedatectl set-timezone ${Z:-UTC}", "1 ! the command timedatectl" + unread},
		"an unknown option":        {"apt-get install --simulate a", "1 ! the command apt-get" + unread},
		"another language":         {"#!/usr/bin/python3\nprint(1)", "1 ! the script is not a shell script"},
		"a syntax error":           {"true\nif then", "2 ! the script is not valid shell, so none of it is read"},
		"deep nesting":             {strings.Repeat("( ", 1e6), "1 ! the script is nested too deeply to read"},
	} {
		t.Run(name, func(t *testing.T) { recordtest.Expect(t, read(test.script), "f", test.want) })
	}
}

func FuzzRead(f *testing.F) {
	f.Add("A=1; apt-get install -y a=$A && echo \"b\" | tee -a /etc/yum.repos.d/a.repo\ncat >/a <<E\n${A}\nE\nuseradd -G a u; chmod 1 /a")
	f.Fuzz(func(t *testing.T, text string) {
		for _, d := range read(text).Definitions {
			if source.HasHole(d.Item + d.Value) {
				t.Errorf("a hole got out: %+v", d)
			}
		}
	})
}
