//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/protocol"
)

func TestAptDoesExactlyWhatIsDeclared(t *testing.T) {
	packages := []pkg{
		{Name: "mta-a", Fields: []string{"Provides: mta"}}, {Name: "mta-b", Fields: []string{"Provides: mta", "Depends: spool"}}, {Name: "spool"},
		{Name: "mailer", Fields: []string{"Depends: mta-a | mta-b"}}, {Name: "bystander"},
		{Name: "phased", Version: "20240101"}, {Name: "phased", Version: "20250101", Fields: []string{"Phased-Update-Percentage: 0"}},
	}
	for _, v := range []string{"1.0", "2.0", "3.0"} {
		packages = append(packages,
			pkg{Name: "db", Version: v, Fields: []string{"Depends: db-common (= " + v + ")"}},
			pkg{Name: "db-common", Version: v, Fields: []string{"Depends: db-data (>= " + v + "), db-data (<< " + v + ".1~)"}},
			pkg{Name: "db-data", Version: v}, pkg{Name: "db-plugin", Version: v, Fields: []string{"Depends: db (= " + v + ")"}})
	}
	const automatic = `; same "$(apt-mark showauto | grep ^db- | xargs)" 'db-common db-data'; apt-get check`
	runSteps(t, withDebs(t, packages...), []softwareStep{
		{
			name: "a removal brings no alternative", before: "apt-get -y install mta-a mailer",
			resources: []expected{{"Package[mta-a]", "state: absent", "failed: in its place"}, {"Package[bystander]", "", "create"}},
			after:     "has mta-a; not has mta-b",
		},
		{
			name:      "unless that is declared",
			resources: []expected{{"Package[mta-a]", "state: absent", "remove"}, {"Package[mta-b]", "", "create"}}, after: "has mailer; has spool",
		},
		{name: "an old version brings its own siblings", resources: []expected{{"Package[db]", "version: '2.0'", "create"}}, after: "has db-data 2.0" + automatic},
		{
			name: "and they move along", before: "apt-get -y install db-plugin=2.0",
			resources: []expected{{"Package[db]", "version: '1.0'", "update"}}, after: "has db-data 1.0; has db-plugin 1.0" + automatic,
		},
		{
			name: "but not against a hold", before: "apt-mark hold db-data",
			resources: []expected{{"Package[db]", "version: '2.0'", "failed"}}, after: "has db 1.0; has db-data 1.0",
		},
		{name: "versions of only digits", resources: []expected{{"Package[phased]", "version: 20240101", "create"}}},
		{name: "are listed as they are", resources: []expected{{"Package[phased]", "version: 1", "failed: apt has only 20250101, 20240101"}}},
		{name: "a version that is being phased in", resources: []expected{{"Package[phased]", "version: 20250101", "update"}}, after: "has phased 20250101"},
		{
			name: "a declared version wins over apt's preferences", before: `printf 'Package: *\nPin: origin ""\nPin-Priority: 1002\n' >/etc/apt/preferences.d/all`,
			resources: []expected{{"Package[phased]", "version: 20240101", "update"}}, after: "has phased 20240101",
		},
	})
}

func TestAptSourcesAgree(t *testing.T) {
	m := withDebs(t, pkg{Name: "plain"})
	m.Run("apt-get -y install gpg gpg-agent")
	m.Run(newKey, "old")
	m.Run(newKey, "new")
	m.Write("/usr/local/bin/publish", `#!/bin/sh -e
cd /vendor; rm -f dists/s/InRelease
apt-ftparchive -o APT::FTPArchive::Release::Suite=s -o 'APT::FTPArchive::Release::Components=a b c' release dists/s | gpg --clearsign --local-user "$1" >InRelease
mv InRelease dists/s/`)
	m.Run(`for c in a b c; do d=/vendor/dists/s/$c/binary-$(dpkg --print-architecture); mkdir -p $d; : >$d/Packages; done; publish old`)
	part := func(component, key, outcome string) expected {
		return expected{"Repository[" + component + "]", "url: 'file:///vendor', suite: s, components: [" + component + "], signingKey: " + key, outcome}
	}
	const works, other = "apt-get update --error-on=any; apt-get check", "/etc/apt/sources.list.d/other.list"
	runSteps(t, m, []softwareStep{
		{
			name: "apt is asked about what Kedge cannot see", before: `echo 'deb [signed-by=/tmp/fleet/old.gpg] "file:///vendor" s a' >` + other,
			resources: []expected{part("b", "old.asc", "failed: Conflicting values")}, after: works + "; rm " + other,
		},
		{name: "two components share a key", resources: []expected{part("b", "old.asc", "create"), part("c", "old.asc", "create")}, after: works},
		{
			name:      "a third joins them",
			resources: []expected{part("a", "old.asc", "create"), part("b", "old.asc", "update"), part("c", "old.asc", "update")}, after: works,
		},
		{
			name: "the key changes", before: "publish new",
			resources: []expected{part("a", "new.gpg", "update"), part("b", "new.gpg", "update"), part("c", "new.gpg", "update")}, after: works,
		},
		{
			name:      "the first leaves",
			resources: []expected{{"Repository[a]", "state: absent", "remove"}, part("b", "new.gpg", "update"), part("c", "new.gpg", "update")}, after: works,
		},
		{name: "one is left over", resources: []expected{part("c", "new.gpg", "none")}, after: works},
		{name: "another key is refused", resources: []expected{part("a", "old.asc", "failed: another key")}, after: works},
	})
}

func TestDnfDoesExactlyWhatIsDeclared(t *testing.T) {
	m := withRPMs(t,
		pkg{Name: "curl-minimal", Fields: []string{"Provides: curl, fetcher", "Conflicts: curl"}}, pkg{Name: "curl"},
		pkg{Name: "user", Fields: []string{"Requires: curl"}},
		pkg{Name: "former"}, pkg{Name: "a-successor-whose-name-is-too-long-for-its-column", Fields: []string{"Obsoletes: former < 2"}},
		pkg{Name: "tool", Version: "1.9-1"}, pkg{Name: "tool", Version: "1.10-1"},
		pkg{Name: "kernel-core", Files: map[string]string{"/usr/lib/modules/9/vmlinuz": ""}},
	)
	const successor, list = "Package[a-successor-whose-name-is-too-long-for-its-column]", "/etc/dnf/plugins/versionlock.list"
	runSteps(t, m, []softwareStep{
		{
			name: "the only provider of a declared name stays", before: "rpm -i /opt/rpms/*/curl-minimal* /opt/rpms/*/tool-1.9*",
			resources: []expected{{"Package[curl-minimal]", "state: absent", "failed: nothing else provides fetcher"}, {"Package[fetcher]", "", "failed"}},
			after:     "rpm -q curl-minimal",
		},
		{
			name: "a provider gives way to the real package, and an obsolete one is itself", before: "rpm -i /opt/rpms/*/user*",
			resources: []expected{{"Package[curl-minimal]", "state: absent", "remove"}, {"Package[curl]", "", "create"}, {"Package[former]", "", "create"}},
			after:     "rpm -q curl user former",
		},
		{name: "a successor removes nothing unasked", resources: []expected{{successor, "", "failed: would also remove former"}}, after: "rpm -q former"},
		{name: "but may when asked", resources: []expected{{successor, "", "create"}, {"Package[former]", "state: absent", "remove"}}, after: "not rpm -q former"},
		{
			name: "a raw lock is a hold", before: "dnf versionlock add --raw 'tool-1.9*'",
			resources: []expected{{"Package[tool]", "version: '1.10'", "failed: it is held"}},
		},
		{name: "and is released", resources: []expected{{"Package[tool]", "hold: false", "update"}}, after: "not grep tool " + list},
		{
			name: "an excluded version is no hold", before: "echo '!tool-0:1.10-1.*' >" + list,
			resources: []expected{{"Package[tool]", "hold: true", "update"}}, after: "grep ^tool-0:1.9 " + list,
		},
		{name: "and outlasts one", resources: []expected{{"Package[tool]", "hold: false", "update"}}, after: `same "$(grep tool ` + list + `)" '!tool-0:1.10-1.*'`},
		{
			name: "a lock on many is not released for one", before: "echo 'to*-1.9*' >" + list,
			resources: []expected{{"Package[tool]", "hold: false", "failed: other packages too"}}, after: "grep 1.9 " + list + "; : >" + list,
		},
		{
			name: "dnf 5 tells holds from exclusions too",
			before: `entry() { printf '[[packages]]\nname = "%s"\n[[packages.conditions]]\nkey = "evr"\ncomparator = "%s"\nvalue = "1.0-1"\n' "$@"; }
				{ entry tool '!='; entry curl =; } >/etc/dnf/versionlock.toml`,
			resources: []expected{{"Package[tool]", "hold: false", "none"}, {"Package[curl]", "hold: true", "none"}},
		},
	})
	n := &node{Machine: m, t: t}
	n.apply().isSilent()
	if after := n.apply(declare("Package[kernel-core]", "")); after.HostState != protocol.HostAwaitingReboot {
		t.Errorf("a new kernel leaves the host awaiting no reboot:\n%s", after)
	}
}
