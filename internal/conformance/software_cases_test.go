//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

func TestPackageConforms(t *testing.T) {
	versions := []pkg{{Name: "tool", Version: "1.9-1"}, {Name: "tool", Version: "1.10-1"}}
	absent := []document{declare("Package[tool]", "state: absent")}
	conform(t,
		suiteCase{
			name: "apt", machine: testbed.Debian, provider: "apt",
			prepare: func(_ *testing.T, m *testbed.Machine) { m.AddDebs(versions...) },
			present: []document{declare("Package[tool]", "version: 1.9-1, hold: false")},
			holds:   `same "$(dpkg-query -W -f '${Status} ${Version}' tool)" 'install ok installed 1.9-1'; apt-mark showmanual | grep -x tool; apt-get check`,
			drifts: map[string]string{
				"removed":   `dpkg --remove tool`,
				"upgraded":  `apt-get -y upgrade`,
				"held":      `apt-mark hold tool`,
				"automatic": `apt-mark auto tool`,
			},
			absent: absent,
			gone:   `not dpkg --status tool`,
		},
		suiteCase{
			name: "dnf", machine: testbed.RHEL, provider: "dnf",
			prepare: func(_ *testing.T, m *testbed.Machine) { m.AddRPMs(versions...) },
			present: []document{declare("Package[tool]", "version: 1.9-1")},
			holds:   `rpm -q tool-1.9-1; rpm --verify tool`,
			drifts:  map[string]string{"removed": `rpm --erase tool`, "upgraded": `rpm --upgrade /opt/rpms/*/tool-1.10*`},
			absent:  absent,
			gone:    `not rpm -q tool`,
		},
		suiteCase{
			name: "apk", provider: "apk",
			machine: func(t testbed.T) *testbed.Machine {
				return testbed.Alpine(t, "testdata/apk/package.txtar", pkg{Name: "tool", Version: "1.9-r0"}, pkg{Name: "tool", Version: "1.10-r0"})
			},
			present: []document{declare("Package[tool]", "version: 1.9-r0")},
			holds:   `grep -x V:1.9-r0 /lib/apk/db/installed; same "$(cat /etc/apk/world)" tool=1.9-r0`,
			drifts:  map[string]string{"removed": `apk del tool`, "unpinned": `apk add tool`, "upgraded": `apk add --upgrade tool`},
			absent:  absent,
			gone:    `not grep tool /lib/apk/db/installed /etc/apk/world`,
		},
	)
}

func TestRepositoryConforms(t *testing.T) {
	absent := []document{declare("Repository[testbed]", "state: absent")}
	conform(t,
		suiteCase{
			name: "apt", machine: testbed.Debian, provider: "apt",
			setup:   `rm /etc/apt/sources.list.d/testbed.list; apt-get update`,
			present: []document{declare("Repository[testbed]", "url: 'file://"+testbed.DebDir+"', suite: ./, unsigned: true")},
			holds:   `apt-get --simulate install cron`,
			drifts: map[string]string{
				"deleted":  `rm /etc/apt/sources.list.d/testbed.sources`,
				"disabled": `echo 'Enabled: no' >>/etc/apt/sources.list.d/testbed.sources`,
			},
			absent: absent,
			gone:   `not apt-get --simulate install cron`,
		},
		suiteCase{
			name: "dnf", machine: testbed.RHEL, provider: "dnf",
			setup:   `rm /etc/yum.repos.d/testbed.repo`,
			present: []document{declare("Repository[testbed]", "url: 'file://"+testbed.RPMDir+"', unsigned: true")},
			holds:   `dnf repolist | grep ^testbed`,
			drifts:  map[string]string{"disabled": `sed -i 's/^enabled=.*/enabled=0/' /etc/yum.repos.d/testbed.repo`},
			absent:  absent,
			gone:    `same "$(ls /etc/yum.repos.d)" ''`,
		},
		suiteCase{
			name: "apk", provider: "apk",
			machine: func(t testbed.T) *testbed.Machine {
				return testbed.Alpine(t, "testdata/apk/repository.txtar", pkg{Name: "tool"})
			},
			setup:   `mkdir ` + fleetDir + `; mv /etc/apk/keys/testbed.rsa.pub ` + fleetDir + `; rm /etc/apk/repositories`,
			present: []document{declare("Repository[testbed]", "url: 'file://"+testbed.ApkDir+"', signingKey: testbed.rsa.pub")},
			holds:   `apk add --simulate tool`,
			drifts:  map[string]string{"emptied": `: >/etc/apk/repositories.d/testbed.list`, "key deleted": `rm /etc/apk/keys/testbed.rsa.pub`},
			absent:  absent,
			gone:    `not apk add --simulate tool; same "$(ls /etc/apk/keys)" ''`,
		},
	)
}
