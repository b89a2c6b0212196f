//go:build system

package conformance_test

import (
	"testing"

	"kedge/internal/testbed"
)

// vendorUnit is a script's function that installs a service as a package would.
const vendorUnit = `vendor() {
	printf '[Service]\nExecStart=/bin/sleep infinity\n[Install]\nWantedBy=multi-user.target\n' >"/usr/lib/systemd/system/$1.service"
	systemctl daemon-reload
}
`

func TestMaskedConforms(t *testing.T) {
	conform(t, suiteCase{
		name: "systemd", machine: testbed.Debian, provider: "systemd",
		setup:   vendorUnit + `vendor noisy; systemctl enable --now noisy`,
		present: []document{declare("Service[noisy]", "masked: true, state: stopped, enabled: false")},
		holds:   `same "$(systemctl is-enabled noisy)" masked; not systemctl start noisy; not systemctl is-active noisy`,
		drifts: map[string]string{
			"unmasked":          `systemctl unmask noisy; systemctl unmask --runtime noisy; systemctl enable --now noisy`,
			"masked until boot": `systemctl unmask noisy; systemctl mask --runtime noisy`,
		},
		absent: []document{declare("Service[noisy]", "masked: false, state: running, enabled: true")},
		gone:   `same "$(systemctl is-enabled noisy)" enabled; systemctl is-active noisy`,
	})
}

func TestMasks(t *testing.T) {
	scenarios(t, testbed.Debian, map[string]func(*node){
		"undo and pruning": func(n *node) {
			n.sh("rm -rf /var/lib/kedge")
			reversal{
				setup: vendorUnit + `vendor up; vendor down; vendor linked; vendor busy
					systemctl enable --now up busy; systemctl enable linked; systemctl mask down linked`,
				state: `systemctl show -p Id,LoadState,ActiveState,UnitFileState up down linked busy future; find /etc/systemd/system -type l | sort`,
				change: []document{
					declare("Service[up]", "masked: true, state: stopped, enabled: false"), declare("Service[busy]", "masked: true"),
					declare("Service[down]", "masked: false, state: running, enabled: true"), declare("Service[linked]", "masked: false, enabled: true"),
					declare("Service[future]", "masked: true"),
				},
			}.run(n)
		},
		"a unit file is never replaced by a mask": func(n *node) {
			n.sh(`printf '[Service]\nExecStart=/bin/true\n' >/etc/systemd/system/own.service; ln -s /dev/null /usr/lib/systemd/system/vendors.service`)
			n.apply(declare("Service[own]", "masked: true"), declare("Service[vendors]", "masked: false"), declare("Service[none]", "masked: false")).
				has("Service[own]", "none failed", "its unit file is at /etc/systemd/system/own.service").
				has("Service[vendors]", "none failed", "masked by /usr/lib/systemd/system/vendors.service").
				has("Service[none]", "none converged")
			n.sh(`grep ExecStart /etc/systemd/system/own.service`)

			n.declare(
				declare("Service[own]", "masked: true", `requires: ["Exec[clear]"]`),
				declare("Exec[clear]", "command: [rm, /etc/systemd/system/own.service], onlyIf: [test, -f, /etc/systemd/system/own.service]"),
			)
			n.plan().has("Service[own]", "update drifted")
			n.apply().succeeded()
			n.sh(`same "$(systemctl is-enabled own)" masked`)
		},
	})
}

func TestOpenRCHasNoMasks(t *testing.T) {
	t.Parallel()
	newNode(t, testbed.OpenRC).apply(declare("Service[a]", "masked: true"), declare("Service[b]", "masked: false")).
		has("Service[a]", "none failed", "has no masks").has("Service[b]", "none converged")
}
