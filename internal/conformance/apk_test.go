//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestApk(t *testing.T) {
	t.Parallel()
	m := testbed.Alpine(t, "testdata/apk/steps.txtar",
		pkg{Name: "one"}, pkg{Name: "two"},
		pkg{Name: "tool", Version: "1.9-r0"}, pkg{Name: "tool", Version: "1.10-r0"},
		pkg{Name: "legacy", Fields: []string{"depend = tool=1.9-r0"}},
		pkg{Name: "lib"}, pkg{Name: "app", Fields: []string{"depend = lib"}},
		pkg{Name: "editor", Fields: []string{"provides = cmd:edit=1.0-r0"}},
		pkg{Name: "fussy", PostInstall: "test -e /ready"},
	)
	m.Install(revertProgram)
	m.Run("mkdir /tmp/fleet; mv /etc/apk/keys/testbed.rsa.pub /tmp/fleet/key.pub; rm /etc/apk/repositories")
	const repository = "url: 'file://" + testbed.ApkDir + "', signingKey: key.pub"
	inWorld := func(entry string) string { return "grep -x " + entry + " /etc/apk/world" }
	runSteps(t, m, []softwareStep{
		{
			name:      "a key under another name",
			resources: []expected{{"Repository[vendor]", repository, "failed: the id must be"}},
			after:     "! ls /etc/apk/keys /etc/apk/repositories.d | grep vendor",
		},
		{
			name: "a bad name fails alone",
			resources: []expected{
				{"Repository[testbed]", repository, "create"}, {"Package[one]", "", "create"}, {"Package[app]", "", "create"},
				{"Package[cmd:edit]", "", "create"}, {"Package[onw]", "", "failed: no repository offers"},
			},
		},
		{
			name:      "what another package needs cannot be absent",
			resources: []expected{{"Package[lib]", "state: absent", "failed: lib: app"}, {"Package[one]", "state: absent", "remove"}},
		},
		{
			name:      "a dependency that is declared joins the world",
			resources: []expected{{"Package[lib]", "", "update: not marked as requested"}},
			after:     inWorld("lib"),
		},
		{name: "and stays without its parent", resources: []expected{{"Package[lib]", "", "none"}, {"Package[app]", "state: absent", "remove"}}},
		{name: "a version is a pin", resources: []expected{{"Package[tool]", "version: 1.9-r0", "create"}}, after: inWorld("tool=1.9-r0")},
		{name: "which a failure leaves", resources: []expected{{"Package[tool]", "version: 3-r0", "failed: tool=3-r0"}}, after: inWorld("tool=1.9-r0")},
		{name: "and which goes with the version", resources: []expected{{"Package[tool]", "", "update: held"}}, after: inWorld("tool") + "; grep V:1.9 /lib/apk/db/installed"},
		{name: "up, without a pin", resources: []expected{{"Package[tool]", "version: 1.10-r0, hold: false", "update"}}, after: inWorld("tool")},
		{
			name: "a revert never downgrades", command: "revert",
			resources: []expected{{"Package[tool]", "version: 1.9-r0", "skipped: never downgrades"}, {"Package[legacy]", "", "skipped: downgraded"}},
		},
		{name: "a hold pins what is there", resources: []expected{{"Package[tool]", "hold: true", "update"}}, after: inWorld("tool=1.10-r0")},
		{name: "down", resources: []expected{{"Package[tool]", "version: 1.9-r0", "update"}}, after: inWorld("tool=1.9-r0")},
		{name: "another constraint is drift", before: "apk add 'tool>1'", resources: []expected{{"Package[tool]", "", "update"}}, after: inWorld("tool")},
		{
			name: "a tag", before: "echo '@edge " + testbed.ApkDir + "' >/etc/apk/repositories",
			resources: []expected{{"Package[tool@edge]", "", "update"}}, after: inWorld("tool@edge"),
		},
		{name: "a script fails", resources: []expected{{"Package[fussy]", "", "failed: fussy"}, {"Package[two]", "", "create"}}},
		{name: "and does not turn green", resources: []expected{{"Package[fussy]", "", "failed: fussy"}}},
		{name: "until it works", before: "touch /ready", resources: []expected{{"Package[fussy]", "", "update"}}},
	})
}

func TestApkInstallsAndPrunesOnlyWhatIsDeclared(t *testing.T) {
	t.Parallel()
	m := testbed.Alpine(t, "testdata/apk/absent.txtar",
		pkg{Name: "lib"}, pkg{Name: "lib-doc"}, pkg{Name: "app", Fields: []string{"depend = lib"}},
		pkg{Name: "editor", Fields: []string{"provides = cmd:edit=1.0-r0"}},
	)
	runSteps(t, m, []softwareStep{{
		name: "the install that needs it fails alone",
		resources: []expected{
			{"Package[app]", "", "failed: would also install lib"}, {"Package[lib]", "state: absent", "none"}, {"Package[lib-doc]", "", "create"},
		},
		after: "! grep -E '^P:(app|lib)$' /lib/apk/db/installed",
	}})
	n := &node{Machine: m, t: t}
	n.apply(declare("Package[cmd:edit]", "", "prune: true")).succeeded()
	n.declare()
	n.apply().has("Package[cmd:edit]", "remove converged")
	n.sh(`not grep edit /etc/apk/world /lib/apk/db/installed`)
}
