package fleet_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"kedge/internal/fleet"
	"kedge/internal/manifest"
)

func TestEveryFieldReachesTheManifest(t *testing.T) {
	sum := strings.Repeat("aB", 32)
	files := tree(`
@File f
desired: {path: /etc//f, source: files/f, owner: 0, group: adm, mode: 4755, allowPrivileged: yes, validate: [check, "%s"]}
@File g
desired: {path: /g, validate: SSHD, sensitive: true}
rebootRequired: true
drift: report
@Directory d
desired: {path: /d/, source: files, purge: true, mode: 1777}
@Symlink s
desired: {path: /s, target: ../t, owner: u}
@Line l
desired: {path: /l, line: "a = b", match: "^a ="}
@Archive a
desired: {path: /a, url: "https://example.com/a.tgz", sha256: ` + sum + `, stripComponents: 1}
@Package libc6:i386
desired: {version: 1.10, hold: no}
@Repository r
desired: {url: "https://example.com/$releasever", signingKey: files/f, enabled: true, suite: stable, components: main contrib, priority: 10}
@Service getty@tty1
desired: {state: Stopped, enabled: False}
@Sysctl net/ipv4/conf/eth0.100/rp_filter
desired: {value: "1   2"}
@User u
desired: {uid: 1000, primaryGroup: g, groups: [], memberOf: adm, home: /home/u, shell: /bin/sh, comment: "", system: true, passwordRef: hash, authorizedKeys: [k 1], locked: false}
@Group g
desired: {name: staff, gid: 50, system: true}
@Mount m
desired: {path: /m, device: UUID=1, fstype: ext4, options: "noatime,nodev"}
@Exec e
desired: {command: a | b, user: u, cwd: /, env: {A: 1}, timeout: 90, creates: /c, unless: [test, ""], onlyIf: "true", runOn: ["File[*]"]}
@Check c
desired: {http: "http://localhost/", status: 204, contains: ok, timeout: 1m}
-- files/f --
{{ bytes }}
-- files/sub/link --
-> ../f
`)
	files["files/f"].Mode = 0o755
	m := resolve(t, files, fleet.Target{Secret: secretsOf(map[string]string{"hash": "$6$salt$hash\n"})})
	var got []manifest.Desired
	for _, resource := range m.Resources {
		got = append(got, resource.Desired)
	}
	source := content("{{ bytes }}\n")
	same(t, got, []manifest.Desired{
		&manifest.Repository{ID: "r", URL: "https://example.com/$releasever", SigningKey: source, Enabled: new(true), Suite: "stable", Components: []string{"main", "contrib"}, Priority: new(10)},
		&manifest.Group{Name: "staff", GID: new(50), System: true},
		&manifest.User{
			Name: "u", UID: new(1000), PrimaryGroup: "g", Groups: []string{}, MemberOf: []string{"adm"}, Home: "/home/u", Shell: "/bin/sh",
			Comment: new(""), System: true, PasswordHash: "$6$salt$hash", AuthorizedKeys: []string{"k 1"}, Locked: new(false),
		},
		&manifest.Package{Name: "libc6:i386", Version: "1.10", Hold: new(false)},
		&manifest.Mount{Path: "/m", Device: "UUID=1", FSType: "ext4", Options: []string{"noatime", "nodev"}},
		&manifest.Directory{Path: "/d", Mode: new(manifest.Mode(0o1777)), Purge: true, Tree: []manifest.TreeEntry{
			{Path: "f", Content: source, Executable: true}, {Path: "sub"}, {Path: "sub/link", Target: "../f"},
		}},
		&manifest.Archive{Path: "/a", URL: "https://example.com/a.tgz", SHA256: strings.ToLower(sum), StripComponents: 1},
		&manifest.File{
			Path: "/etc/f", Content: source, Ownership: manifest.Ownership{Owner: "0", Group: "adm"},
			Mode: new(manifest.Mode(0o4755)), Validation: manifest.Validation{ValidateCommand: []string{"check", "%s"}},
		},
		&manifest.File{Path: "/g", Validation: manifest.Validation{Validator: "sshd"}},
		&manifest.Symlink{Path: "/s", Target: "../t", Ownership: manifest.Ownership{Owner: "u"}},
		&manifest.Line{Path: "/l", Line: "a = b", Match: "^a ="},
		&manifest.Sysctl{Name: "net.ipv4.conf.eth0/100.rp_filter", Value: "1 2"},
		&manifest.Exec{
			Command: []string{"/bin/sh", "-c", "a | b"}, User: "u", Cwd: "/", Env: map[string]string{"A": "1"}, Timeout: 90 * time.Second,
			Creates: "/c", Unless: []string{"test", ""}, OnlyIf: []string{"/bin/sh", "-c", "true"},
			RunOn: []manifest.Ref{{Type: manifest.TypeFile, Name: "f"}, {Type: manifest.TypeFile, Name: "g"}},
		},
		&manifest.Service{Name: "getty@tty1", Running: new(false), Enabled: new(false)},
		&manifest.Check{HTTP: "http://localhost/", Status: 204, Contains: "ok", Timeout: time.Minute},
	})
	g := find(t, m, "File[g]")
	same(t, []bool{g.Sensitive, g.RebootRequired, g.ReportDrift, find(t, m, "File[f]").Sensitive}, []bool{true, true, true, false})
}

// Providers rely on these being refused, whether they are written out or arrive through a placeholder.
func TestUnsafeValuesAreRefused(t *testing.T) {
	for field, bad := range map[string][]string{
		"File path":           {"etc/f", "/a/../b", "/a/..", "/", "/a/", "/a\nb", "/a\x00", ""},
		"File owner":          {"-root", "a:b", " a", "a\nb", "", "4294967295"},
		"File mode":           {"888", "u+x", "17777", "64", "-644"},
		"File validate":       {"nginx -t", "ngnix"},
		"File secretRef":      {"../shadow", "/etc/shadow", "a/../../b", ""},
		"File source":         {"/etc/shadow", ""},
		"Directory path":      {"/", "//", "/."},
		"Symlink target":      {"", "a\nb"},
		"Line line":           {"a\nb", "a\rb", ""},
		"Line match":          {"(", ""},
		"Package name":        {"-y", "nginx-", "lib*", "?essential", "~i", "a=1", "a b", "./a", "a.rpm", "@group", "a/sid"},
		"Package version":     {"-1", "1.*", ">=1", "1 2", "1-"},
		"Repository id":       {"../a", "a b", "a]", ".a"},
		"Repository url":      {"example.com", "ftp://example.com", "https://a b", "https://a/\nTrusted: yes"},
		"Repository suite":    {"a b", "a\nb"},
		"Service name":        {"--now", "a*", "a/b", "a b"},
		"Service state":       {"absent"},
		"Sysctl name":         {"kernel", "net/../../etc", "a..b", "a.//.b", "a.*", "-a.b", "a.b=c"},
		"Sysctl value":        {"1\nkernel.panic=1"},
		"User name":           {"-o", "a:b", "1000", "a,b", "a/b"},
		"User uid":            {"-1", "4294967295", "1e3"},
		"User comment":        {"a:b", "a\nb"},
		"User shell":          {"sh", "/a:b"},
		"User groups":         {"-a", "a:b"},
		"Mount device":        {"-o", "a\nb", "#a", ""},
		"Mount fstype":        {"a b", "-t"},
		"Mount options":       {"a\nb", "-o"},
		"Archive sha256":      {"abc", ""},
		"Exec command":        {"", " ", "a\x00"},
		"Exec timeout":        {"0", "-1s", "soon"},
		"Check tcp":           {"localhost", "localhost:0", "localhost:70000"},
		"Check status":        {"42"},
		"Repository unsigned": {"maybe"},
	} {
		kind, name, _ := strings.Cut(field, " ")
		for _, value := range bad {
			t.Run(fmt.Sprintf("%s %q", field, value), func(t *testing.T) {
				_, err := fleet.Load(tree(fmt.Sprintf("@%s a.b\ndesired: {%s: %q}", kind, name, value)))
				failsWith(t, err, name+" must")
				templated := load(t, tree(fmt.Sprintf("@%s a.b\ndesired: {%s: '{{ values.v }}'}", kind, name)))
				_, err = templated.Resolve(fleet.Target{Host: "h", Values: map[string]any{"v": value}})
				failsWith(t, err, name+" must")
			})
		}
	}
}

func TestPlaceholderAloneKeepsItsShape(t *testing.T) {
	m := resolve(t, tree(`
values: {groups: [a, b], env: {A: 1.10}, arguments: [x y, z], id: 1000000}
@User u
desired: {groups: "{{ values.groups }}", memberOf: [c, "{{ values.groups }}"], uid: "{{ values.id }}", authorizedKeys: "{{ get values.none }}"}
@Exec e
desired: {command: [run, "{{ values.arguments }}"], env: "{{ values.env }}", creates: /c}
`), fleet.Target{})
	same(t, find(t, m, "User[u]").Desired, &manifest.User{Name: "u", UID: new(1000000), Groups: []string{"a", "b"}, MemberOf: []string{"c", "a", "b"}, AuthorizedKeys: []string{}})
	same(t, find(t, m, "Exec[e]").Desired, &manifest.Exec{Command: []string{"run", "x y", "z"}, Env: map[string]string{"A": "1.10"}, Creates: "/c"})
}

func TestEmptyPlaceholderDoesNotNameTheDirectoryAbove(t *testing.T) {
	document := func(field string) *fleet.Repository { return load(t, tree("@"+field+"}")) }
	target := fleet.Target{Host: "h", Values: map[string]any{"empty": "", "dir": "/srv/app/"}}
	for _, field := range []string{
		"Directory a\ndesired: {state: absent, path: '/srv/{{ values.empty }}'",
		"Directory a\ndesired: {purge: true, path: '{{ values.dir }}{{ get values.missing }}/'",
		"User a\ndesired: {home: '/home/{{ values.empty }}'",
	} {
		_, err := document(field).Resolve(target)
		failsWith(t, err, "ends in a placeholder that is empty")
	}
	for _, path := range []string{"{{ values.dir }}", "{{ values.empty }}/srv/", "/srv/app{{ values.empty }}/", "/srv/{{ values.empty }}app"} {
		if _, err := document("Directory a\ndesired: {path: '" + path + "'").Resolve(target); err != nil {
			t.Error(err)
		}
	}
}

func TestOwnerMayComeFromADirectoryService(t *testing.T) {
	file := find(t, resolve(t, tree(`@File f
desired: {path: /f, owner: CORP\józef, group: domain users}`), fleet.Target{}), "File[f]").Desired.(*manifest.File)
	if want := (manifest.Ownership{Owner: `CORP\józef`, Group: "domain users"}); file.Ownership != want {
		t.Errorf("got %+v", file.Ownership)
	}
}
