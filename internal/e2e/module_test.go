//go:build system

package e2e_test

import (
	"os"
	"testing"

	"kedge/internal/testbed"
)

// The machine's network is only a loopback.
func TestTheInstalledPackageAddsModulesWithNoNetwork(t *testing.T) {
	t.Parallel()
	m := testbed.Debian(t)
	m.Copy("/root", os.DirFS(buildPackages(t)))
	m.Run(`rm "$(command -v kedge)"; dpkg -i /root/kedge_*.deb; useradd -m ann`)
	m.Write("/srv/library/greeting/module.yaml", `
type: Module
name: Greeting
params: {text: {type: string}}
---
type: File
name: text
desired: {path: "/srv/{{ name }}", content: "{{ upper params.text }}"}
`)
	m.Write("/home/ann/fleet/datum.yaml", `
datum: v1alpha1
type: Fleet
name: test
---
type: Layer
name: all
---
type: Greeting
name: door
desired: {text: welcome}
---
type: Timer
name: report
desired: {onCalendar: daily, command: [/bin/true]}
`)
	m.Run(`cd /srv/library; git init -q; git add .; git -c user.name=Test -c user.email=test@example.com commit -qm one; git tag v1
		chown -R ann: /home/ann; cd /home/ann/fleet
		runuser -u ann -- /usr/bin/kedge module add file:///srv/library//greeting@v1 std/timer
		grep "$(git -C /srv/library rev-parse v1)" modules/greeting/kedge-module.lock
		grep '"kedge v1.2.3"' modules/timer/kedge-module.lock
		rm -r /srv/library
		kedge apply
		test "$(cat /srv/door)" = WELCOME
		systemctl is-active job-report.timer`)
}
