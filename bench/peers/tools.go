//go:build system

package main

import (
	"fmt"
	"io"

	"kedge/internal/testbed"
)

// sourceDir holds a directory for each tool, with its policy and, under files/, the content.
const sourceDir = testbed.DiskDir + "/source"

// addPuppet keeps Facter from asking a cloud's metadata address, although the machine has no network to ask it on.
const addPuppet = `
add puppet-agent
for unit in /usr/lib/systemd/system/puppet*.service; do ln -sf /dev/null /etc/systemd/system/$(basename $unit); done
mkdir -p /etc/facter /etc/puppetlabs/facter
echo 'facts : { blocklist : [ "EC2", "az_metadata", "gce", "cloud" ] }' | tee /etc/facter/facter.conf >/etc/puppetlabs/facter/facter.conf
`

var image = &testbed.Image{Name: "peers", Parent: testbed.DebianImage, Systemd: true, Recipe: addPuppet + `
add cron nginx-light cfengine3 python3
systemctl disable cron nginx
for unit in /usr/lib/systemd/system/cf*.service; do ln -sf /dev/null /etc/systemd/system/$(basename $unit); done
mkdir -p /var/lib/cfengine3/modules/packages
install "$(find /usr/share/cfengine3 -name 'apt_get*' -type f | head -1)" /var/lib/cfengine3/modules/packages/apt_get
`}

type tool struct {
	name string
	// version is a script that prints it.
	version string
	command []string
	// policy is the file that write fills, within the tool's directory.
	policy string
	write  func(out io.Writer, w workload)
}

var kedge = tool{
	name:    "Kedge",
	command: []string{"kedge", "apply", "--repo", sourceDir + "/Kedge", "--host", "bench", "--state", testbed.DiskDir + "/state"},
	policy:  "datum.yaml",
	write:   writeKedge,
}

var cfengine = tool{
	name:    "CFEngine",
	version: `cf-agent --version | awk '{print $NF; exit}'`,
	command: []string{"cf-agent", "-K", "-f", sourceDir + "/CFEngine/promises.cf"}, // without locks, it is at its fastest
	policy:  "promises.cf",
	write:   writeCFEngine,
}

var puppet = tool{
	name:    "Puppet",
	version: "puppet --version",
	command: []string{"puppet", "apply", sourceDir + "/Puppet/site.pp"},
	policy:  "site.pp",
	write:   writePuppet,
}

var peers = []tool{cfengine, puppet}

func writeKedge(out io.Writer, w workload) {
	document := func(kind, name, desired string, args ...any) {
		fmt.Fprintf(out, "---\ndatum: v1alpha1\ntype: %s\nname: %s\n", kind, name)
		if desired != "" {
			fmt.Fprintf(out, "desired:\n  "+desired+"\n", args...)
		}
	}
	const owned = "path: %s\n  owner: root\n  group: root\n  mode: %q"
	document("Fleet", "bench", "")
	document("Host", "bench", "")
	document("Layer", "all", "")
	for _, name := range w.packages {
		document("Package", name, "state: present")
	}
	for _, name := range w.users {
		document("Group", name, "state: present")
		document("User", name, "primaryGroup: %s\n  shell: /bin/sh", name)
	}
	for i, path := range w.directories {
		document("Directory", fmt.Sprint("d", i), owned, path, "0755")
	}
	for _, f := range w.files {
		document("File", f.name, owned+"\n  source: files/%s", f.path, f.mode, f.name)
	}
	for _, name := range w.services {
		document("Service", name, "state: running\n  enabled: true")
	}
}

func writePuppet(out io.Writer, w workload) {
	const owned = "file { '%s': owner => 'root', group => 'root', mode => '%s', %s }\n"
	for _, name := range w.packages {
		fmt.Fprintf(out, "package { '%s': ensure => installed }\n", name)
	}
	for _, name := range w.users {
		fmt.Fprintf(out, "group { '%s': ensure => present }\nuser { '%[1]s': ensure => present, gid => '%[1]s', shell => '/bin/sh' }\n", name)
	}
	for _, path := range w.directories {
		fmt.Fprintf(out, owned, path, "0755", "ensure => directory")
	}
	for _, f := range w.files {
		fmt.Fprintf(out, owned, f.path, f.mode, "source => '"+sourceDir+"/Puppet/files/"+f.name+"'")
	}
	for _, name := range w.services {
		fmt.Fprintf(out, "service { '%s': ensure => running, enable => true }\n", name)
	}
}

// writeCFEngine leaves out the standard library, which CFEngine would take time to parse, and lets it cache the list of packages.
func writeCFEngine(out io.Writer, w workload) {
	fmt.Fprint(out, `body common control { bundlesequence => { "main" }; }
body agent control { ifelapsed => "0"; }
body perms rooted(mode) { owners => { "root" }; groups => { "root" }; mode => "$(mode)"; rxdirs => "false"; }
body copy_from local(path) { source => "$(path)"; compare => "digest"; copy_backup => "false"; }
body classes on_repair(class) { promise_repaired => { "$(class)" }; }
body package_module apt_get { interpreter => "/usr/bin/python3"; query_installed_ifelapsed => "60"; query_updates_ifelapsed => "100000"; }
bundle agent main {
`)
	section := func(kind, promise string, names []string) {
		fmt.Fprintln(out, kind+":")
		for _, name := range names {
			fmt.Fprintf(out, promise+";\n", name)
		}
	}
	section("classes", `"%s_runs" expression => returnszero("/usr/bin/systemctl -q is-active %[1]s", "noshell")`, w.services)
	section("classes", `"%s_enabled" expression => returnszero("/usr/bin/systemctl -q is-enabled %[1]s", "noshell")`, w.services)
	section("classes", `"%s_group" expression => groupexists("%[1]s")`, w.users)
	section("packages", `"%s" policy => "present", package_module => apt_get`, w.packages)
	section("commands", `!(%s_runs.%[1]s_enabled):: "/usr/bin/systemctl enable --now %[1]s"`, w.services)
	section("commands", `!%s_group:: "/usr/sbin/groupadd %[1]s" classes => on_repair("%[1]s_group")`, w.users)
	section("users", `%s_group:: "%[1]s" policy => "present", group_primary => "%[1]s", shell => "/bin/sh"`, w.users)
	section("files", `"%s/." create => "true", perms => rooted("0755")`, w.directories)
	for _, f := range w.files {
		fmt.Fprintf(out, "%q copy_from => local(%q), perms => rooted(%q);\n", f.path, sourceDir+"/CFEngine/files/"+f.name, f.mode)
	}
	fmt.Fprintln(out, "}")
}
