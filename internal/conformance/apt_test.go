//go:build system

package conformance_test

import (
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"

	"kedge/internal/testbed"
)

// withDebs is a Debian machine with these packages on offer. It has the command `has NAME [VERSION]`, which succeeds for a fully installed package.
func withDebs(t *testing.T, packages ...pkg) *testbed.Machine {
	t.Parallel()
	m := testbed.Debian(t)
	m.AddDebs(packages...)
	m.Write("/usr/local/bin/has", `#!/bin/sh
dpkg-query -W -f '${db:Status-Status} ${Version}\n' "$1" | grep "^installed $2"`)
	return m
}

func TestAptInstallsAndRemoves(t *testing.T) {
	m := withDebs(t,
		pkg{Name: "one"}, pkg{Name: "two"}, pkg{Name: "g++x"}, pkg{Name: "abc"},
		pkg{Name: "conf", Files: map[string]string{"/etc/conf": "1"}},
		pkg{Name: "lib"}, pkg{Name: "app", Fields: []string{"Depends: lib"}},
		pkg{Name: "unmet", Fields: []string{"Depends: nowhere"}},
		pkg{Name: "pushy", Fields: []string{"Recommends: spam"}}, pkg{Name: "spam"},
		pkg{Name: "mta-a", Fields: []string{"Provides: mta, one", "Conflicts: mta"}},
		pkg{Name: "mta-b", Fields: []string{"Provides: mta", "Conflicts: mta"}},
		pkg{Name: "mailer", Fields: []string{"Depends: mta"}},
	)
	runSteps(t, m, []softwareStep{
		{
			name:   "bad names fail alone, and the rest is one transaction",
			before: "rm -rf /var/log/apt/history.log /var/lib/apt/lists/_*",
			resources: []expected{
				{"Package[two]", "", "create"}, {"Package[g++x]", "", "create"}, {"Package[mta-a]", "", "create"},
				{"Package[twp]", "", "failed: no repository offers"},
				{"Package[a.c]", "", "failed: no repository offers"},
				{"Package[mta]", "", "failed: virtual package; name one of mta-a, mta-b"},
			},
			after: "not has abc; test $(grep -c ^Start-Date /var/log/apt/history.log) = 1",
		},
		{
			name:      "a real name wins over a provider, which absent never removes",
			resources: []expected{{"Package[one]", "", "create"}, {"Package[mta]", "state: absent", "none"}},
			after:     "has one; has mta-a",
		},
		{
			name: "what cannot be resolved fails alone",
			resources: []expected{
				{"Package[unmet]", "", "failed: nowhere"}, {"Package[mta-b]", "", "failed: would also remove mta-a"},
				{"Package[app]", "", "create"}, {"Package[mailer]", "", "create"},
			},
			after: "has mta-a",
		},
		{
			name:      "a replacement and the removal are one step",
			resources: []expected{{"Package[mta-a]", "state: absent", "remove"}, {"Package[mta-b]", "", "create"}},
			after:     "has mailer",
		},
		{
			name:      "a removal takes nothing else along",
			resources: []expected{{"Package[lib]", "state: absent", "failed: would also remove app"}, {"Package[g++x]", "state: absent", "remove"}},
			after:     "has app",
		},
		{
			name:      "a dependency that is declared becomes manual",
			resources: []expected{{"Package[lib]", "", "update: not marked as requested"}, {"Package[app]", "state: absent", "remove"}},
			after:     "apt-get -y autoremove; has lib",
		},
		{
			name:      "what is declared absent does not come as a recommendation",
			resources: []expected{{"Package[pushy]", "", "create"}, {"Package[spam]", "state: absent", "none"}, {"Package[unheard-of]", "state: absent", "none"}},
			after:     "not has spam",
		},
		{
			name:      "left-over configuration is not an installed package",
			before:    "apt-get -y install conf; apt-get -y remove conf",
			resources: []expected{{"Package[conf]", "", "create"}},
		},
		{
			name:      "a dead source and a foreign locale stop nothing",
			before:    "echo 'deb [trusted=yes] file:/gone ./' >/etc/apt/sources.list.d/gone.list",
			command:   "LANGUAGE=de LC_ALL=de_DE.UTF-8 kedge apply",
			resources: []expected{{"Package[abc]", "", "create: /gone"}, {"Package[missing]", "", "failed: /gone"}},
		},
		{
			name:      "a quiet pass starts no process",
			before:    "chmod -x /usr/bin/apt* /usr/bin/dpkg*",
			resources: []expected{{"Package[abc]", "version: 1.0-1, hold: false", "none"}, {"Package[app]", "state: absent", "none"}},
		},
	})
}

func TestAptVersionsAndHolds(t *testing.T) {
	conffile := func(text string) map[string]string { return map[string]string{"/etc/tool": text} }
	m := withDebs(t,
		pkg{Name: "tool", Version: "1:1.9-1", Files: conffile("old")}, pkg{Name: "tool", Version: "1:1.10-1", Files: conffile("new")},
		pkg{Name: "modern", Fields: []string{"Depends: tool (>= 1:1.10)"}},
		pkg{Name: "epoch", Version: "1:5-1"}, pkg{Name: "epoch", Version: "2:1-1"},
	)
	m.Install(revertProgram)
	const held, free = "apt-mark showhold | grep -x tool", `test -z "$(apt-mark showhold)"`
	runSteps(t, m, []softwareStep{
		{name: "a version may leave out the epoch", resources: []expected{{"Package[tool]", "version: 1.9-1", "create"}}, after: "has tool 1:1.9-1"},
		{name: "no version means any", resources: []expected{{"Package[tool]", "", "none"}}},
		{name: "a missing version", resources: []expected{{"Package[tool]", "version: 3-1", "failed: apt has only 1:1.10-1, 1:1.9-1"}}},
		{
			name:      "another package does not move a declared version",
			resources: []expected{{"Package[tool]", "version: 1.9-1", "none"}, {"Package[modern]", "", "failed: tool"}},
			after:     "has tool 1:1.9-1",
		},
		{
			name: "somebody else's hold stands", before: "apt-mark hold tool",
			resources: []expected{{"Package[tool]", "version: 1.10-1", "failed: it is held"}}, after: held,
		},
		{name: "even against removal", resources: []expected{{"Package[tool]", "state: absent", "failed: it is held"}}},
		{name: "held is still installed", resources: []expected{{"Package[tool]", "version: 1.9-1", "none"}}},
		{
			name: "a declared hold moves along, and an edited conffile stays", before: "echo mine >/etc/tool",
			resources: []expected{{"Package[tool]", "version: 1.10-1, hold: true", "update"}},
			after:     "has tool 1:1.10-1; grep mine /etc/tool; " + held,
		},
		{name: "a failure puts the hold back", resources: []expected{{"Package[tool]", "version: 3-1, hold: false", "failed"}}, after: held},
		{
			name: "a revert never downgrades", command: "revert", before: "apt-get -y install epoch",
			resources: []expected{{"Package[tool]", "version: 1.9-1, hold: true", "skipped: never downgrades"}, {"Package[epoch]", "version: 5-1", "skipped"}},
			after:     "has tool 1:1.10-1; has epoch 2:1-1",
		},
		{name: "a release does", resources: []expected{{"Package[tool]", "version: '1:1.9-1', hold: false", "update"}}, after: "has tool 1:1.9-1; " + free},
		{name: "a revert may upgrade", command: "revert", resources: []expected{{"Package[tool]", "version: 1.10-1", "update"}}},
		{name: "a hold alone", resources: []expected{{"Package[tool]", "hold: true", "update: not held"}}, after: held},
		{name: "a declared hold yields to removal", resources: []expected{{"Package[tool]", "state: absent, hold: false", "remove"}}, after: free},
	})
}

func TestAptArchitectures(t *testing.T) {
	m := withDebs(t, pkg{Name: "plain"})
	native := m.Run("dpkg --add-architecture s390x; dpkg --print-architecture")
	m.AddDebs(pkg{Name: "multi", Arch: native, Fields: []string{"Multi-Arch: same"}}, pkg{Name: "multi", Arch: "s390x", Fields: []string{"Multi-Arch: same"}})
	runSteps(t, m, []softwareStep{
		{name: "foreign", resources: []expected{{"Package[multi:s390x]", "hold: true", "create"}, {"Package[multi]", "state: absent", "none"}}},
		{name: "native", resources: []expected{{"Package[multi]", "hold: false", "create"}, {"Package[plain:" + native + "]", "", "create"}}},
		{
			name:      "one of the two goes",
			resources: []expected{{"Package[multi:" + native + "]", "state: absent", "remove"}, {"Package[multi:s390x]", "hold: true", "none"}},
		},
	})
}

func TestAptRecoversFromBrokenTransactions(t *testing.T) {
	m := withDebs(t,
		pkg{Name: "good"}, pkg{Name: "also-good"}, pkg{Name: "later"}, pkg{Name: "unpacked"}, pkg{Name: "torn"},
		pkg{Name: "fussy", PostInstall: "test -e /ready || { echo fussy is not ready; exit 1; }"},
		pkg{Name: "crash", PostInstall: "test -e /crashed || { touch /crashed; kill -9 $PPID; }"},
	)
	runSteps(t, m, []softwareStep{
		{
			name:      "a script fails",
			resources: []expected{{"Package[fussy]", "", "failed: fussy is not ready"}, {"Package[good]", "", "create"}},
		},
		{
			name:      "and does not turn green, or stop others",
			resources: []expected{{"Package[fussy]", "", "failed: fussy is not ready"}, {"Package[also-good]", "", "create"}},
		},
		{name: "until it works", before: "touch /ready", resources: []expected{{"Package[fussy]", "", "update: half-configured"}}},
		{name: "unpacked is not installed", before: "dpkg --unpack /opt/debs/unpacked_*", resources: []expected{{"Package[unpacked]", "", "update: unpacked"}}},
		{
			name:      "half-installed is unpacked again",
			before:    "dpkg -i /opt/debs/torn_*; sed -i '/^Package: torn/{n;s/.*/Status: install reinstreq half-installed/}' /var/lib/dpkg/status",
			resources: []expected{{"Package[torn]", "", "update: half-installed"}},
		},
		{
			name: "dpkg was killed", before: "not dpkg -i /opt/debs/crash_*; not apt-get -y install later",
			resources: []expected{{"Package[later]", "", "create"}}, after: "has crash",
		},
	})
}

// slow is a package whose script runs from when it makes /started until somebody makes /proceed.
var slow = pkg{Name: "slow", PostInstall: "touch /started; until test -e /proceed; do sleep 0.05; done; echo configured"}

func TestAptWaitsForTheLock(t *testing.T) {
	m := withDebs(t, slow, pkg{Name: "patient"})
	m.Run("apt-get -y install slow >/dev/null 2>&1 &")
	m.Await("test -e /started")
	runSteps(t, m, []softwareStep{{
		name: "until it is stopped", command: "timeout 2 kedge apply",
		resources: []expected{{"Package[patient]", "", "failed: apt-get (process"}},
	}, {
		name: "until it is free", before: "(sleep 0.5; touch /proceed) >/dev/null 2>&1 &",
		resources: []expected{{"Package[patient]", "", "create"}}, after: "has slow",
	}})
}

func TestAptTransactionOutlivesTheService(t *testing.T) {
	m := withDebs(t, slow)
	(&node{Machine: m, t: t}).declare(declare("Package[slow]", "hold: true"))
	for signal, check := range map[string]string{"TERM": "has slow; apt-mark showhold | grep slow", "KILL": "has slow"} {
		m.Run("rm -f /started /proceed; dpkg --force-hold --purge slow; systemd-run --collect --unit=kedge-$1 kedge apply --repo "+fleetDir, signal)
		m.Await("test -e /started")
		m.Run("systemctl kill --signal=$1 kedge-$1; touch /proceed", signal)
		m.Await("! systemctl is-active kedge-$1 && ! pgrep apt-get", signal)
		m.Run(check)
	}
}

func TestAptInAnotherRoot(t *testing.T) {
	m := withDebs(t, pkg{Name: "daemon", PostInstall: "/usr/sbin/policy-rc.d daemon start || echo $? >/verdict"})
	m.Run(`mkdir /image /run/upper /run/work /run/lower; mount --bind / /run/lower
		mount -t overlay overlay -o lowerdir=/run/lower,upperdir=/run/upper,workdir=/run/work /image; mount --bind /dev /image/dev`)
	m.Write("/image/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 0 # the image's own\n")
	runSteps(t, m, []softwareStep{{
		name: "nothing starts, and nothing outside changes", command: "kedge apply --root /image",
		resources: []expected{
			{"Package[daemon]", "", "create"}, {"Package[nginx-light]", "", "create"},
			{"Repository[later]", "url: 'file:///later', suite: ./, unsigned: true, enabled: false", "create"},
		},
		after: `test -x /image/usr/sbin/nginx; grep 101 /image/verdict; grep own /image/usr/sbin/policy-rc.d
			not pgrep nginx; not has daemon; test ! -e /etc/apt/sources.list.d/later.sources`,
	}})
}

func TestAptRepositories(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Run("apt-get -y install gpg gpg-agent")
	m.Run(newKey, "vendor")
	m.Run(newKey, "stranger")
	m.BuildDebs("/vendor/pool", pkg{Name: "product"})
	m.Run(`cd /vendor; binary=dists/stable/main/binary-$(dpkg --print-architecture); mkdir -p $binary
		apt-ftparchive packages pool >$binary/Packages
		apt-ftparchive -o APT::FTPArchive::Release::Suite=stable -o APT::FTPArchive::Release::Components=main release dists/stable |
			gpg --clearsign --local-user vendor >InRelease; mv InRelease dists/stable/`)

	// The mirror loses the first download, as one does that has moved on since the refresh.
	var lost atomic.Bool
	listener := m.Listen()
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { //nolint:errcheck // ends with the listener
		file := m.Try(`cat "$1"`, path.Join("/vendor", r.URL.Path))
		if file.Code != 0 || strings.HasSuffix(r.URL.Path, ".deb") && !lost.Swap(true) {
			http.NotFound(w, r)
			return
		}
		_, _ = w.Write([]byte(file.Stdout))
	}))
	url := "http://" + listener.Addr().String()
	vendor := func(fields, outcome string) expected {
		return expected{"Repository[vendor]", "url: '" + url + "', suite: stable, " + fields, outcome}
	}
	const nothing, intact = "not ls /etc/apt/sources.list.d/vendor*; not ls /etc/apt/keyrings/vendor*", "cmp /tmp/fleet/vendor.asc /etc/apt/keyrings/vendor.asc; apt-get update --error-on=any"
	runSteps(t, m, []softwareStep{
		{name: "the wrong key leaves nothing", resources: []expected{vendor("signingKey: stranger.asc", "failed: not signed")}, after: nothing},
		{name: "a binary key", resources: []expected{vendor("signingKey: vendor.gpg", "create"), {"Package[product]", "", "create"}}},
		{
			name: "an armoured key, as an editor saved it", before: `{ printf '\357\273\277'; sed 's/$/\r/' /tmp/fleet/vendor.asc; } >/tmp/fleet/saved.gpg`,
			resources: []expected{vendor("signingKey: saved.gpg", "update")}, after: intact + "; test ! -e /etc/apt/keyrings/vendor.gpg",
		},
		{name: "a bad change of key is undone", resources: []expected{vendor("signingKey: stranger.asc", "failed")}, after: intact},
		{name: "and so is a misspelt component", resources: []expected{vendor("signingKey: vendor.asc, components: [mian]", "failed: mian")}, after: intact},
		{name: "disabled", resources: []expected{vendor("signingKey: vendor.asc, enabled: false", "update")}, after: "! apt-get update | grep http"},
		{name: "absent", resources: []expected{{"Repository[vendor]", "state: absent", "remove"}}, after: nothing},
	})
}
