//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func withRPMs(t *testing.T, packages ...pkg) *testbed.Machine {
	t.Parallel()
	m := testbed.RHEL(t)
	m.AddRPMs(packages...)
	return m
}

func TestDnfInstallsAndRemoves(t *testing.T) {
	m := withRPMs(t,
		pkg{Name: "lib"}, pkg{Name: "app", Fields: []string{"Requires: lib", "Recommends: spam"}}, pkg{Name: "spam"},
		pkg{Name: "vim-enhanced", Fields: []string{"Provides: vim"}},
		pkg{Name: "unmet", Fields: []string{"Requires: nowhere"}},
		pkg{Name: "mta-a", Fields: []string{"Conflicts: mta-b"}}, pkg{Name: "mta-b"},
	)
	runSteps(t, m, []softwareStep{
		{
			name: "a bad name fails alone, and the rest is one transaction",
			resources: []expected{
				{"Package[app.noarch]", "version: '1.0'", "create"}, {"Package[vim]", "", "create"}, {"Package[mta-a]", "", "create"},
				{"Package[spam]", "state: absent", "none"}, {"Package[apq]", "", "failed: no repository offers"},
			},
			after: "not rpm -q spam; test $(rpm -qa --qf '%{INSTALLTID}\\n' | sort -u | wc -l) = 1",
		},
		{
			name: "a removal takes nothing else along, and never a provider",
			resources: []expected{
				{"Package[lib]", "state: absent", "failed: needed by (installed) app"}, {"Package[vim]", "state: absent", "none: vim-enhanced provides it"},
				{"Package[unmet]", "", "failed: nowhere"},
			},
			after: "rpm -q app vim-enhanced",
		},
		{
			name: "a replacement in one pass",
			resources: []expected{
				{"Package[mta-a]", "state: absent", "remove"}, {"Package[mta-b]", "", "create"}, {"Package[app]", "state: absent", "remove"},
			},
			after: "rpm -q lib",
		},
	})
}

func TestDnfVersionsAndHolds(t *testing.T) {
	kernel := []string{"Provides: installonlypkg(kernel)"}
	m := withRPMs(t,
		pkg{Name: "tool", Version: "1:1.9-1"}, pkg{Name: "tool", Version: "1:1.10-1"},
		pkg{Name: "legacy", Fields: []string{"Requires: tool = 1:1.9-1"}},
		pkg{Name: "kernel-core", Version: "5-1", Fields: kernel}, pkg{Name: "kernel-core", Version: "6-1", Fields: kernel},
	)
	m.Install(revertProgram)
	const old, current = "rpm -q tool-1.9-1", "rpm -q tool-1.10-1"
	runSteps(t, m, []softwareStep{
		{
			name:      "a version may leave out the epoch and the release",
			resources: []expected{{"Package[tool]", "version: '1.9', hold: true", "create"}, {"Package[kernel-core]", "version: 6-1", "create"}},
			after:     "dnf -y upgrade; " + old,
		},
		{name: "an undeclared hold stands", resources: []expected{{"Package[tool]", "version: 1.10-1", "failed: it is held"}}},
		{
			name:      "a declared one moves along, and kernels go side by side",
			resources: []expected{{"Package[tool]", "version: '1:1.10-1', hold: true", "update"}, {"Package[kernel-core]", "version: 5-1", "update"}},
			after:     current + " kernel-core-5 kernel-core-6; grep 1.10 /etc/dnf/plugins/versionlock.list",
		},
		{
			name: "a revert never downgrades", command: "revert", before: "dnf versionlock clear",
			resources: []expected{{"Package[tool]", "version: '1.9'", "skipped: never downgrades"}, {"Package[legacy]", "", "skipped: downgraded"}},
			after:     current,
		},
		{
			name:      "nor does another package move a declared version",
			resources: []expected{{"Package[tool]", "version: '1.10'", "none"}, {"Package[legacy]", "", "failed: tool"}}, after: current,
		},
		{name: "a release downgrades", resources: []expected{{"Package[tool]", "version: 1.9-1", "update"}}, after: old},
		{name: "a declared version meets a dependency", resources: []expected{{"Package[tool]", "version: 1.9-1", "none"}, {"Package[legacy]", "", "create"}}},
	})
}

func TestDnfRepositories(t *testing.T) {
	m := withRPMs(t, pkg{Name: "product", Version: "2-1"})
	m.Run(newKey, "vendor")
	m.BuildRPMs("/vendor", pkg{Name: "product"})
	m.Run("rpmsign -D '_gpg_name vendor' --addsign /vendor/*/*.rpm")
	m.BuildRPMs("/vendor", pkg{Name: "forged"})
	m.Run("createrepo_c /vendor")
	const vendor = "url: 'file:///vendor', signingKey: vendor.asc, priority: 1"
	runSteps(t, m, []softwareStep{
		{
			name:      "a wrong address leaves nothing",
			resources: []expected{{"Repository[vendor]", "url: 'file:///vendr', signingKey: vendor.asc", "failed: Failed to download metadata"}},
			after:     "test ! -e /etc/yum.repos.d/vendor.repo",
		},
		{
			name:      "signatures and priority count",
			resources: []expected{{"Repository[vendor]", vendor, "create"}, {"Package[product]", "", "create"}, {"Package[forged]", "", "failed: GPG"}},
			after:     "rpm -q product-1.0",
		},
		{name: "disabled", resources: []expected{{"Repository[vendor]", vendor + ", enabled: false", "update"}}, after: "! dnf repolist | grep vendor"},
	})
}
