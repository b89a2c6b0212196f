package repository_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"kedge/internal/boundary"
	"kedge/internal/boundary/cloudinit"
	"kedge/internal/boundary/repository"
	"kedge/internal/fleet"
)

const header = `{datum: v1alpha1, type: Fleet, name: f}
---
{datum: v1alpha1, type: Host, name: web}
---
{datum: v1alpha1, type: Layer, name: base}
`

// meet audits a cloud-config against resources, each written as "Type name desired", and lists the overlap.
func meet(t *testing.T, config string, resources []string) string {
	t.Helper()
	documents := header
	for _, resource := range resources {
		parts := strings.SplitN(resource, " ", 3)
		documents += fmt.Sprintf("---\n{datum: v1alpha1, type: %s, name: %s, desired: %s}\n", parts[0], parts[1], parts[2])
	}
	repo, err := fleet.Load(fstest.MapFS{
		"datum.yaml": {Data: []byte(documents)},
		"tree/a":     {Data: []byte("a")},
		"large":      {Data: []byte(strings.Repeat("x", 2<<20))},
	})
	if err != nil {
		t.Fatal(err)
	}
	configured, err := repository.Read(repo, ".", fleet.Target{}, []string{"web"})
	if err != nil {
		t.Fatal(err)
	}
	provisioned, err := cloudinit.ReadFile("f", "#cloud-config\n"+config)
	if err != nil {
		t.Fatal(err)
	}
	var lines []string
	for _, f := range boundary.Audit(boundary.Input{Provisioning: []boundary.Record{provisioned}, Config: configured, Baked: boundary.BakedByDefault}).Overlap {
		line := "=" + f.Attribute()
		if f.Conflict {
			line = "!" + f.Attribute()
		} else if f.Unknown {
			line = "?" + f.Attribute()
		}
		if f.Provisioning == "(sensitive)" {
			line += "(hidden)"
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, " ")
}

// In want, = marks agreement, ! a conflict and ? an unknown.
func TestWhereUserDataMeetsAManifest(t *testing.T) {
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f"
	for name, test := range map[string]struct {
		config    string
		resources []string
		want      string
	}{
		"packages": {
			"packages: [[a, 1.10], [b, 1], c, d, [e, 1], f, [g, 1.*], h-1.2]",
			[]string{
				"Package a {version: 1.10}", "Package b {version: 2}", "Package c {}", "Package d {version: 1}",
				"Package e {}", "Package f {state: absent}", "Package g {version: 1.2}", "Package h {version: 1.2-3.el9}",
			},
			"=package.a !package.b =package.c ?package.d =package.e !package.f ?package.g ?package.h",
		},
		"a file": {
			"write_files: [{path: /etc//a, content: x, owner: '0:33'}]",
			[]string{"File a {path: /etc/a, content: x, mode: 664, owner: root, group: www-data}"},
			"=file./etc/a.content !file./etc/a.mode =file./etc/a.owner ?file./etc/a.group",
		},
		"other things at a file's path": {
			"write_files: [{path: /a}, {path: /b}, {path: /c}, {path: /d, append: true}, {path: /e, content: x}]",
			[]string{
				"File a {path: /a, state: absent}", "Symlink b {path: /b, target: /x}", "Directory c {path: /c}",
				"File d {path: /d, content: x}", "File e {path: /e, source: large}",
			},
			"!file./c.content !file./a.content ?file./d.content !file./e.content !file./b.content",
		},
		"a purged tree": {
			"write_files: [{path: /app/a, content: a}, {path: /app/stray}, {path: /application}]",
			[]string{"Directory app {path: /app, source: tree, purge: true}"},
			"=file./app/a.content !file./app/stray.content",
		},
		"lines": {
			`{manage_etc_hosts: true, write_files: [{path: /a, content: "x\ny\n"}, {path: /b, content: "x\n"}]}`,
			[]string{"Line a {path: /a, line: y}", "Line b {path: /b, line: x}", "Line c {path: /b, line: y}", "Line d {path: /etc/hosts, line: z}"},
			"=file./a.content !file./b.content !file./etc/hosts.content",
		},
		"secrets and facts": {
			"{write_files: [{path: /a, content: x}, {path: /b, content: x}, {path: /c, content: x}], users: [{name: u, passwd: x}]}",
			[]string{
				"File a {path: /a, secretRef: s}", "File b {path: /b, content: y, sensitive: true}",
				`File c {path: /c, content: "{{ facts.ipv4 }}"}`, "User u {passwordRef: s}",
			},
			"=user.u.state ?user.u.password(hidden) ?file./a.content(hidden) !file./b.content(hidden) ?file./c.content",
		},
		"accounts": {
			"{groups: [g], users: [{name: u, shell: /bin/sh, groups: [b, a], ssh_authorized_keys: [" + key + " old]}, {name: v, groups: 'a,b'}, w]}",
			[]string{
				"Group g {gid: 7}", "User u {shell: /bin/bash, groups: [a, b], authorizedKeys: [" + key + " new]}",
				"User v {memberOf: [a]}", "User w {state: absent}",
			},
			"=group.g.state =user.u.state =user.u.groups !user.u.shell =user.u.authorized_keys =user.v.state =user.v.groups !user.w.state",
		},
		"a repository": {
			"apt: {sources: {r: {source: 'deb https://a.example/ stable main'}}}",
			[]string{"Repository r {url: 'https://a.example', suite: testing, components: [main], unsigned: true}"},
			"=repository.r.url !repository.r.suite =repository.r.components",
		},
		"kernel parameters and services": {
			`{write_files: [{path: /etc/sysctl.d/1.conf, content: "a/b = 1\t2\nc.d=1"}], runcmd: [systemctl disable --now s]}`,
			[]string{"Sysctl a.b {value: 1 2}", "Sysctl c.d {value: 2}", "Service s {state: running, enabled: false}"},
			"=sysctl.a.b !sysctl.c.d !service.s.state =service.s.enabled",
		},
		"settings that are files to a manifest": {
			"{timezone: UTC, hostname: web.example.net, manage_resolv_conf: true, resolv_conf: {nameservers: [192.0.2.1], searchdomains: [a]}}",
			[]string{
				"Symlink z {path: /etc/localtime, target: /usr/share/zoneinfo/Asia/Tokyo}", `File h {path: /etc/hostname, content: "{{ host }}\n"}`,
				`File r {path: /etc/resolv.conf, content: "# ours\nsearch a\nnameserver 192.0.2.1\n"}`,
			},
			"=hostname =file./etc/resolv.conf.content !timezone",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := meet(t, test.config, test.resources); got != test.want {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}

func TestASettingIsFoundByEveryRoute(t *testing.T) {
	const (
		key, otherKey = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl", "ssh-ed25519 AAAAC3Nz"
		user          = `User ops {authorizedKeys: ["` + key + `"]}`
		keysFile      = "/home/ops/.ssh/authorized_keys"
		swappiness    = `Sysctl vm.swappiness {value: "10"}`
		nginx         = `Package nginx {version: "1.24"}`
	)
	for name, test := range map[string]struct{ config, resource, want string }{
		"an architecture for apt": {"packages: ['nginx:amd64=1.22']", nginx, "!package.nginx"},
		"an architecture for dnf": {"runcmd: [dnf install -y nginx-1.22.x86_64]", nginx, "!package.nginx"},
		"a script that cloud-init finds": {
			`write_files: [{path: /var/lib/cloud/scripts/per-boot/a, permissions: "0755", content: "#!/bin/sh\napt-get install nginx=1.22"}]`,
			nginx, "!package.nginx",
		},
		"/proc/sys":                {"runcmd: [echo 60 > /proc/sys/vm/swappiness]", swappiness, "!sysctl.vm.swappiness"},
		"/proc/sys from a command": {"runcmd: [nproc > /proc/sys/vm/swappiness]", swappiness, "?sysctl.vm.swappiness"},
		"the file that is loaded last": {
			"write_files: [{path: /etc/sysctl.d/99.conf, content: vm.swappiness=60}, {path: /etc/sysctl.d/10.conf, content: vm.swappiness=10}]",
			swappiness, "!sysctl.vm.swappiness",
		},
		"the same keys in a file": {"write_files: [{path: " + keysFile + `, content: "# ops\n` + key + ` me\n"}]`, user, "=user.ops.authorized_keys"},
		"other keys in a file":    {"write_files: [{path: " + keysFile + ", content: " + otherKey + "}]", user, "!user.ops.authorized_keys"},
		"a key that is appended": {
			"users: [{name: ops, ssh_authorized_keys: [" + key + "]}]\nruncmd: [echo " + otherKey + " >> " + keysFile + "]",
			user, "=user.ops.state ?user.ops.authorized_keys",
		},
		"keys on top of a file": {
			"users: [{name: ops, ssh_authorized_keys: [" + key + "]}]\nwrite_files: [{path: " + keysFile + ", content: " + otherKey + "}]",
			user, "=user.ops.state ?user.ops.authorized_keys",
		},
		"sudo rules in a purged directory": {
			"users: [{name: ops, sudo: 'ALL=(ALL) ALL'}]", "Directory d {path: /etc/sudoers.d, purge: true}",
			"!file./etc/sudoers.d/90-cloud-init-users.content",
		},
		"a password in a URL": {
			"yum_repos: {app: {baseurl: 'https://me:hunter2@example.net/el9'}}", "Repository app {url: 'https://example.net/el9', unsigned: true}",
			"!repository.app.url(hidden)",
		},
		"a file that is made private afterwards": {
			"runcmd: [echo 1234 > /etc/pin, chmod 600 /etc/pin]", "File f {path: /etc/pin, content: x}", "!file./etc/pin.content(hidden)",
		},
	} {
		t.Run(name, func(t *testing.T) {
			if got := meet(t, test.config, []string{test.resource}); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
